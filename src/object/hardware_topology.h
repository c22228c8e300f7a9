/* The hardware resources that a process is bound to, for MPI_Comm_split_type. hwloc is loaded on first use;
 * without it, only the host is known. */
#pragma once

#include "object/info.h"

/* From the whole host down to a hardware thread. */
enum { LEVEL_HOST, HARDWARE_LEVELS = 9 };

enum { INSTANCE_SEVERAL = -1, INSTANCE_ABSENT = -2 };

/* For each level, the number within the host of the one instance that this process may run on. */
void hardware_locate(int instances[HARDWARE_LEVELS]);

/* As in "hwloc://Core". */
const char *hardware_level_name(int level);

/* Takes such a name in any case, with or without its prefix. Negative if there is no such level. */
int hardware_find_level(const char *name);

/* MPI_Get_hw_resource_info. */
int hardware_describe(struct info **info);
