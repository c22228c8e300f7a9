/* Writes the timeline of --trace in Chrome's trace format. The calls do nothing unless a file is open. */
#pragma once

#include "mpiexec/common/support.h"

struct span {
    const char *function;
    int track; /* one for each process */
    int thread;
    int64_t start_time;
    int64_t time;
    int64_t calls;
    int awaited;
    const char *comm;
    bool is_unfinished;
};

/* Quits if the file cannot be made. */
void trace_open(const char *path);

/* Texts may hold any bytes. */
void trace_name_track(int track, const char *name);
void trace_add(const struct span *span);

/* Returns NULL, or what went wrong, from malloc. */
char *trace_close(void);
