/* Open MPI's rank files and Hydra's rank maps. Both return NULL, or an error message from malloc. */
#pragma once

#include "mpiexec/placement/mapping.h"

/* Lines such as "rank 0=node1 slot=1:0-2" and "rank 1=+n0 slot=4", in any order. */
char *rank_file_parse(struct mapping *mapping, const char *text, size_t length);

/* The positions of the ranks' hosts: "0,1,1", or "(vector,(FIRST,HOSTS,RANKS_ON_EACH),...)". */
char *rank_map_parse(struct mapping *mapping, const char *text);
