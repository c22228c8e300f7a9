/* Agents that start together, by something other than a command for each host: one srun, or a rendezvous.
 *
 * They share an invitation to call back (callback.h). Each proves the group's secret with its own host's name
 * after it, which tells the head who it is.
 */
#pragma once

#include <sys/types.h>

#include "base/list.h"
#include "mpiexec/common/support.h"

struct agent_group {
    struct link link;
    char *label;          /* from FRAME_OPEN; hosts that have the same start together */
    struct words command; /* likewise; it ends with mpiexec and AGENT_OPTION */
    struct words names;
    int *hosts; /* in the order of the names */
    char *secret;
    char *invitation;
    bool tolerates_faults; /* the job goes on when a host is lost */
};

/* It reports each agent that ends, or cannot start, with tree_end_agent. */
struct group_launcher {
    /* Optional. Runs before the head listens for a group. */
    void (*prepare)(void);

    void (*start)(const struct agent_group *group);

    /* The tree has removed this agent. If it is abandoned, it may still run, or never start. */
    void (*forget)(int host, bool is_abandoned);

    /* Optional. Gets each child process that has been reaped. */
    void (*child_ended)(pid_t pid, int wait_status);

    /* Runs before each turn of the loop. Returns when to run again at the latest. */
    int64_t (*progress)(int64_t now);

    /* Optional. Whether mpiexec must wait for it although all agents have ended. */
    bool (*is_busy)(void);
};

/* From malloc. */
static inline char *agent_group_secret_for(const char *secret, const char *name)
{
    return format_text("%s/%s", secret, name);
}
