/* The launch tree: the agents below this process, each started by fork, ssh or a scheduler's command.
 *
 * A silent agent may just be stopped, so silence alone never removes it. A host is lost when the command that
 * started its agent exits, or when its kernel does not answer either (keepalive.h).
 */
#pragma once

#include <sys/types.h>

#include "mpiexec/link/agent_group.h"
#include "mpiexec/link/frame.h"

/* `pass_up` gets the frames that go to the head, including a FRAME_HOST_LOST for each agent that ends. */
void tree_open(void (*pass_up)(struct frame *frame));

/* Only the head has one, and only where hosts are opened with LAUNCHER_GROUP. */
void tree_set_group_launcher(const struct group_launcher *launcher, bool tolerates_faults);

/* For the group launcher: removes a host's agent, unless it is gone already. Frees the reason. */
void tree_end_agent(int host, char *reason);

/* For the group launcher: passes a signal up as if the host's agent had got it. */
void tree_report_signal(int host, int number);

/* Adds the agent that the head forked. */
void tree_add_local(pid_t pid, int descriptor);

/* Acts on a FRAME_OPEN that is for this process. */
void tree_start_agent(struct reader *fields);

/* Sends a frame on toward its host. It is dropped if that host is lost. */
void tree_pass_down(const struct frame *frame);

/* Call it at this interval. Sends a heartbeat to each remote agent, and reports the silent ones. */
void tree_send_heartbeats(int64_t interval);

/* Call it after sending FRAME_STOP. Kills the agents that do not exit in time. */
void tree_expect_end(void);

/* Call it for each child process that has been reaped. */
void tree_child_ended(pid_t pid, int wait_status);

/* Call it before each turn of the loop. Returns when to call it again at the latest. */
int64_t tree_progress(int64_t now);

bool tree_is_empty(void);
