/* How much of the machine this process may use. */
#pragma once

/* The CPUs' worth of time that its cgroups allow, rounded up. INT_MAX without a quota. */
int cpus_in_quota(void);

/* The lesser of that and the CPUs in its affinity mask. */
int cpus_available(void);
