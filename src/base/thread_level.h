/* The four levels of thread support, and their names, as in "MPI_THREAD_FUNNELED". */
#pragma once

#include <stdbool.h>

/* NULL if the number is no level. */
const char *thread_level_name(int level);

/* False if the text names no level. */
bool thread_level_find(const char *name, int *level);
