/* What the processes that started this one have open and in memory, as far as /proc shows it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* Finds the file whose path holds `part` in the nearest ancestor that maps one. */
bool ancestors_find_mapping(const char *part, char path[PATH_MAX]);

/* Finds the nearest ancestor but init that has the descriptor open, and its flags, such as O_CLOEXEC. */
bool ancestors_find_descriptor(int descriptor, pid_t *owner, int *flags);
