/* What the processes that started this one have open and in memory, as far as /proc shows it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* Finds the file whose path holds `part` in the nearest ancestor that maps one. */
bool ancestors_find_mapping(const char *part, char path[PATH_MAX]);

/* Finds the nearest ancestor but init whose descriptor is the socket with this inode, or any socket for 0,
 * and the descriptor's flags, such as O_CLOEXEC. */
bool ancestors_find_socket(int descriptor, ino_t inode, pid_t *owner, int *flags);

/* Whether the leader of this process's session has this name. */
bool ancestors_session_is_led_by(const char *name);
