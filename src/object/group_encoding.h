/* Serializes groups, for a process that may not know their members' jobs. */
#pragma once

#include "engine/group.h"

/* Includes the ids, sizes and hosts of the members' jobs, and the network addresses that are known. The bytes
 * come from malloc. */
int group_encode(const struct group *group, void **bytes, int64_t *length);

/* Gives a group with one reference and no handle. Malformed input is an error. */
int group_decode(const void *bytes, int64_t length, struct group **group);
