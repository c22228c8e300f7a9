/* Passes on signals, and ends jobs. Nothing here does I/O.
 *
 * A job that is to end gets a signal, SIGTERM as a rule. Each agent kills the ranks that do not handle it
 * (agent/rank_signals.h). The others get SIGKILL at the end of the grace period, or as soon as the deadlock
 * detector finds that all of them are stuck in MPI.
 */
#pragma once

#include "mpiexec/common/signals.h"
#include "mpiexec/head/launch.h"

struct supervisor;

/* The latest time that a signal was acted on. */
struct signal_record {
    bool has_come;
    int host; /* whose agent got it, or HEAD */
    int64_t time;
};

struct ending {
    int64_t stop_time; /* after which hosts that have not asked for time are no longer waited for */
    struct signal_record signals[NSIG];
    uint64_t own_signals; /* those that the head itself has got */
    int64_t own_ending_time;
};

/* These send the signal after the delay, to one job or to all. They do nothing to a job that is ending. */
void ending_start_job(const struct supervisor *supervisor, struct launch *launch, int number, int64_t delay);
void ending_start(struct supervisor *supervisor, int number, int64_t delay);

/* These cut the grace period short. */
void ending_kill_job(struct supervisor *supervisor, struct launch *launch);
void ending_kill(struct supervisor *supervisor);

/* For a signal that the head got, or the agent of a host. */
void ending_take_signal(struct supervisor *supervisor, int host, int number);

/* Sends the job's signal if it is due. Returns when to call it again at the latest. */
int64_t ending_progress(struct supervisor *supervisor, struct launch *launch);

/* When the agents are to be stopped even though ranks are left, or FOREVER. */
int64_t ending_stop_time(const struct supervisor *supervisor);
