/* What each kind of file system promises when several hosts use one file. */
#pragma once

#include "os/compiler.h"

/* From the strongest promise to none. consistency.h says what Dunlin adds to each. */
enum coherence {
    COHERENCE_LOCAL,        /* one host, and so one cache */
    COHERENCE_FULL,         /* the hosts' caches act as one */
    COHERENCE_EXACT_WRITES, /* caches go stale, but send back only the bytes that were written */
    COHERENCE_WHEN_DIRECT,  /* caches send back whole pages, but O_DIRECT avoids them at any alignment */
    COHERENCE_UNKNOWN,
};

struct filesystem {
    enum coherence coherence;
    bool is_mappable; /* see strided_write.h */
    bool is_fuse;
};

/* Both give COHERENCE_UNKNOWN if the kernel does not answer. */
struct filesystem filesystem_of_descriptor(int descriptor);
struct filesystem filesystem_of_path(const char *path);

static inline bool filesystem_goes_stale(struct filesystem filesystem)
{
    return filesystem.coherence > COHERENCE_FULL;
}
