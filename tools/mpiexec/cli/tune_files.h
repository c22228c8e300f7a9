/* Open MPI's --tune files, which hold MCA parameters and variables. */
#pragma once

#include "mpiexec/cli/parser.h"

/* Takes a list of files, with commas between. */
void read_tune_files(struct parser *parser);
