/* Streams, and when their work runs.
 *
 * Work runs as late as it may: when something waits for it, or asks about it often enough. Only the work up
 * to a host function or a value's write runs by itself, on two threads of the stand-in, since the program can
 * see those without a call. One of these threads calls all host functions, one at a time.
 */
#pragma once

#include "contexts.h"

enum stream_role { STREAM_UNUSED, STREAM_CREATED, STREAM_LEGACY, STREAM_PER_THREAD };

/* It is never freed. Its counts go on when it serves again, so that old marks stay reached. */
struct CUstream_st {
    struct link link;
    enum stream_role role;
    cuda_context context;
    const void *thread; /* of STREAM_PER_THREAD */
    bool is_blocking;
    bool is_capturing;
    struct capture {
        const void *thread;
        unsigned mode;
        bool is_broken;
    } capture;
    bool is_calling; /* a host function */
    struct list queue;
    uint64_t issued;
    uint64_t done;
    uint64_t visible; /* the work up to here runs by itself */
};

/* The point that a stream reaches when `count` items are done. All zeros is always reached. */
struct mark {
    cuda_stream stream;
    uint64_t count;
};

/* The start of a larger struct from malloc, which is freed when it is done. */
struct work {
    struct link link;
    bool (*run)(struct work *work, cuda_context context); /* false if it cannot yet; may be NULL */
    struct mark prerequisite;
    cuda_host_function *host_function;
    void *argument;
    bool is_visible;
};

extern struct list streams;

/* Replaces a handle, which may be one of the special ones, by its stream. */
cuda_result stream_resolve(cuda_stream *stream);
void streams_destroy_all(cuda_context context);

/* For a call that is unsafe during a capture. It breaks the captures that forbid it to this thread. */
cuda_result streams_check_captures(void);

/* The work also follows what the legacy stream's rules put before it. */
struct mark work_add(cuda_stream stream, struct work *work);

/* Runs a seeded part of the work, perhaps none. True if the mark is reached. */
bool work_poll(struct mark mark);

/* Gives up the lock while it waits. Always true. */
bool work_finish(struct mark mark);

/* Applies one of those two to the end of a stream. The legacy stream stands for the blocking ones too. */
bool work_check_stream(cuda_stream stream, bool (*check)(struct mark mark));

/* NULL stands for every context. */
void work_finish_all(cuda_context context);
