/* What the ranks are doing, and whether they are deadlocked. It is part of the supervisor, and does no I/O.
 *
 * Ranks send a note when a wait lasts (wire/control_protocol.h). Once all that run are waiting, and their
 * balances show no packet on its way, the deadlock detector probes them in waves; each starts after the last
 * is answered. If a whole wave finds every rank in the same wait with the same activity count, there was an
 * instant at which all were blocked and nothing could wake them. Time plays no part in that, and a rank that
 * is slow or stopped only delays it.
 *
 * A survey is a wave that also asks for wait reports, and has the agents look twice at every process.
 */
#pragma once

#include "mpiexec/common/support.h"
#include "wire/control_protocol.h"
#include "wire/names.h"

struct supervisor;
struct launch;

/* A rank's latest note. The texts are from malloc, or NULL. */
struct note {
    int wave;
    enum deadlock_action deadlock_action;
    uint64_t activity;
    struct writer balances;
    char *call; /* NULL unless it waits */
    char *place;
    char *wait_report;
    int64_t since; /* when the wait began, or the last one ended, or the rank started */
    int probed;    /* the latest wave that was sent to it */
};

/* An agent's latest look at a rank's process. */
struct process_state {
    int count; /* in this survey */
    int pid;
    char state; /* as ps shows it */
    bool is_waiting;
    char *function;
    uint64_t time, cpu_time, messages;
    /* Since the look before. */
    int cpu_percent;
    bool has_communicated;
};

struct deadlock_detector {
    int wave;
    enum { WAVE_NONE, WAVE_COUNT, WAVE_SURVEY } under_way;
    bool is_disturbed; /* since the wave began */
    int clean_waves;
    enum deadlock_action pronounced; /* only a graver verdict is printed after it */
    struct job_id *ended_jobs;
    int ended_count;

    int surveys_wanted;
    int surveys_done;
    int timeout_survey; /* the one after which the job ends, or 0 */
    int64_t second_look;
    int64_t deadline;
};

static inline bool process_state_is_stopped(const struct process_state *process_state)
{
    return process_state->state == 'T' || process_state->state == 't';
}

/* For anything that goes between ranks by way of mpiexec, which their balances don't show. A rank reads a
 * probe only after all that was sent to it before. */
void deadlock_detector_disturb(struct deadlock_detector *deadlock_detector);

void deadlock_detector_take_note(struct supervisor *supervisor, struct launch *launch, int rank,
                                 struct reader *message);
void deadlock_detector_take_process_state(struct process_state *process_state, struct reader *fields);
void deadlock_detector_end_rank(struct supervisor *supervisor, struct launch *launch, int rank,
                                bool has_left);

/* The survey is done when `surveys_done` has reached the number returned. */
int deadlock_detector_order_survey(struct deadlock_detector *deadlock_detector);

/* Returns when to call it again at the latest. */
int64_t deadlock_detector_tend(struct supervisor *supervisor);

void note_clear(struct note *note);
