/* How much of the machine this process may use. */
#pragma once

enum { PERCENT = 100 };

/* So many cpu_set_t have room for 16,384 CPUs. */
enum { CPU_MASK_SETS = 16 };

/* The time that its cgroups allow, in percent of one CPU's. INT_MAX without a quota. */
int cpus_quota_percent(void);

/* That in whole CPUs, rounded up. */
int cpus_in_quota(void);

/* The lesser of that and the CPUs in its affinity mask. */
int cpus_available(void);
