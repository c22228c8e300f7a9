/* Detects deadlocks, and takes snapshots of what the ranks are doing. Nothing here does I/O.
 *
 * A rank reports each wait that lasts (wire/control_protocol.h). Once all running ranks wait, and their
 * balances show no packet in flight, the detector probes them in waves, each after the previous one is
 * answered. If a whole wave finds every rank in the same wait with the same activity count, there was an
 * instant at which all were blocked and nothing could wake them. No timeout is involved, so a slow or stopped
 * rank only delays the result.
 *
 * A snapshot is a wave that also asks for wait reports, and has the agents sample every process twice.
 */
#pragma once

#include "mpiexec/common/support.h"
#include "wire/control_protocol.h"
#include "wire/names.h"

struct supervisor;
struct launch;

/* The wait that a rank reported last. The texts are from malloc, or NULL. */
struct rank_wait {
    int wave;
    enum deadlock_action action;
    uint64_t activity;
    struct writer balances;
    char *call; /* NULL unless it waits */
    char *location;
    char *wait_report;
    int64_t since; /* when the wait began, or the last one ended, or the rank started */
    int probed;    /* the latest wave that was sent to it */
};

/* An agent's latest sample of a rank's process. */
struct process_state {
    int count; /* of samples in this snapshot */
    int pid;
    char state; /* as ps shows it */
    bool is_waiting;
    char *function;
    uint64_t time, cpu_time, messages;
    /* Since the previous sample. */
    int cpu_percent;
    bool has_communicated;
};

struct deadlock_detector {
    int wave;
    enum { WAVE_NONE, WAVE_COUNT, WAVE_SNAPSHOT } under_way;
    bool saw_activity; /* since the wave began */
    int clean_waves;
    enum deadlock_action reported; /* after this, only a more severe action is reported */
    struct job_id *ended_jobs;
    int ended_count;

    int snapshots_wanted;
    int snapshots_done;
    int timeout_snapshot; /* the one after which the job ends, or 0 */
    int64_t second_sample;
    int64_t deadline;
};

static inline bool process_state_is_stopped(const struct process_state *process)
{
    return process->state == 'T' || process->state == 't';
}

/* Restarts the count of clean waves. Call it for anything that passes between ranks through mpiexec, since
 * their balances do not show that. A rank reads a probe only after everything sent to it earlier. */
void deadlock_detector_reset(struct deadlock_detector *detector);

void deadlock_detector_receive_wait(struct supervisor *supervisor, struct launch *launch, int rank,
                                    struct reader *message);
void deadlock_detector_receive_sample(struct process_state *process, struct reader *fields);
void deadlock_detector_end_rank(struct supervisor *supervisor, struct launch *launch, int rank,
                                bool has_left);

/* For a job's id that no running rank has any more. */
void deadlock_detector_end_world(struct deadlock_detector *detector, struct job_id id);

/* The snapshot is complete when `snapshots_done` has reached the number returned. */
int deadlock_detector_request_snapshot(struct deadlock_detector *detector);

/* Returns when to call it again at the latest. */
int64_t deadlock_detector_progress(struct supervisor *supervisor);

void rank_wait_clear(struct rank_wait *wait);
