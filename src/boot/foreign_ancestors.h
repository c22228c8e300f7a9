/* What the processes that started this one have in memory, as far as /proc shows it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Finds the file whose path holds `part` in the nearest ancestor that maps one. */
bool ancestors_find_mapping(const char *part, char path[PATH_MAX]);
