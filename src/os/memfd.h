/* Memory that has a descriptor and no name in any file system. */
#pragma once

#include <sys/mman.h>

/* It is empty, may be sealed, and closes on exec. The label shows in /proc. -1 with errno set on failure. */
static inline int memfd_open(const char *label)
{
    return memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING);
}
