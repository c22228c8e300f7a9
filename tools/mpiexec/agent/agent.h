/* The agent is the part of mpiexec that runs on each host, as the parent of the host's ranks.
 *
 * It is a separate process in its own session, even on the head's host, so that it outlives a head that is
 * killed. When its link to its parent ends for any reason, it kills all of its descendants.
 */
#pragma once

#include "mpiexec/link/frame.h"

struct agent {
    int host;
    struct words own_environment; /* as it was before mpiexec's variables were added */
    struct capture capture;
    bool keeps_detached;
    struct writer *to_head; /* the queue of outgoing frames */
};

extern struct agent agent;

void agent_run(int input, int output, bool is_remote);

/* Runs an agent that connects back to its parent (mpiexec/link/callback.h). */
void agent_call_back(const char *invitation, const char *secret);

/* Begins a frame to the head whose first fields are a job and a rank. */
size_t agent_begin_frame(enum frame_kind kind, int job, int rank);
