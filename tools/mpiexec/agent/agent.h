/* The part of mpiexec that runs on each host, as the parent of the host's ranks.
 *
 * It is a process of its own even on the head's host, in a session of its own, so that it outlives a head
 * that is killed. When its link ends, for whatever reason, it kills all of its descendants.
 */
#pragma once

#include "mpiexec/link/frame.h"

struct agent {
    int host;
    struct capture capture;
    struct binding binding;
    struct writer *to_head; /* frames are put here */
};

extern struct agent agent;

void agent_run(int input, int output, bool is_remote);

/* Runs as an agent whose link is a connection to its parent (mpiexec/link/callback.h). The secret is in
 * the variable, or if that is NULL on standard input. */
void agent_call_back(const char *invitation, const char *variable);

/* Begins a frame to the head whose first fields are a job and a rank. */
size_t agent_begin_frame(enum frame_kind kind, int job, int rank);
