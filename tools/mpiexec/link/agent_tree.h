/* The agents below this process, each started by a fork, by ssh or by a scheduler's command.
 *
 * Silence never ends a branch, since its agent may be stopped. A host is lost when the command that started
 * its agent ends, or when its kernel does not answer either (keepalive.h).
 */
#pragma once

#include <sys/types.h>

#include "mpiexec/link/frame.h"

/* Frames on their way to the head are passed to the function, FRAME_HOST_LOST for each branch that ends too.
 */
void tree_open(void (*pass_up)(struct frame *frame));

/* Adds the agent that the head forked. */
void tree_add_local(pid_t pid, int descriptor);

/* Acts on a FRAME_OPEN that is for this process. */
void tree_grow(struct reader *fields);

/* Sends a frame on toward its host. It is dropped if that host is lost. */
void tree_pass_down(const struct frame *frame);

/* Call it at this interval. Sends a pulse to each remote agent, and reports those that are silent. */
void tree_pulse(int64_t interval);

/* The agents have been told to stop. Those that don't are killed. */
void tree_expect_end(void);

/* Tells of a child that has been reaped. */
void tree_child_ended(pid_t pid, int wait_status);

/* Call it before each turn of the loop. Returns when to call it again at the latest. */
int64_t tree_tend(int64_t now);

bool tree_is_empty(void);
