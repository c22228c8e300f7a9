#include "mpiexec/head/next_program.h"

#include "wire/control_protocol.h"

static void reset_member(struct member *member, int64_t now)
{
    if (member->phase == PHASE_QUEUED)
        member->phase = PHASE_STARTED;
    member->has_joined = member->listens = false;
    member->awaited = -1;
    member->waiters = member->deaths_sent = 0;
    member->address.length = member->fault_message.length = 0;
    rank_wait_clear(&member->wait);
    member->wait.since = now;
}

/* The first id is random, so those that follow it collide with no other job's either. */
static void start_world(struct supervisor *supervisor, struct launch *launch)
{
    deadlock_detector_end_world(&supervisor->detector, launch->id);
    launch->id.words[0]++;
    launch->id.words[1]++;
    launch->program++;
    launch->queued = launch->joined = 0;
    for (int rank = 0; rank < launch->size; rank++)
        reset_member(&launch->members[rank], supervisor->now);
    struct cluster *cluster = &supervisor->cluster;
    for (int host = LOCAL_HOST; host < cluster->count; host++) {
        size_t start = frame_begin(&cluster->outbox, FRAME_NEXT_PROGRAM, host);
        put_number(&cluster->outbox, launch->number);
        put_raw(&cluster->outbox, &launch->id, sizeof launch->id);
        frame_end(&cluster->outbox, start);
    }
    failure_coordinator_start_world(supervisor, launch);
}

static void fail_for_absence(struct supervisor *supervisor, struct launch *launch, int absent)
{
    int queued = 0;
    while (launch->members[queued].phase != PHASE_QUEUED)
        queued++;
    char *event = format_text(
        "ended without running MPI program number %d, which rank %d has started. All ranks "
        "must run the same number; give a program that is to run alone " CONTROL_SINGLETONS_SETTING "=alone",
        launch->program + 2, queued);
    supervisor_abort(supervisor, launch, absent, STATUS_FAILURE, event);
    free(event);
}

void next_program_progress(struct supervisor *supervisor, struct launch *launch)
{
    bool are_all_queued = launch->queued == launch->running;
    if (launch->queued == 0)
        return;
    if (launch->absent_rank >= 0 && !launch->is_ending)
        fail_for_absence(supervisor, launch, launch->absent_rank);
    else if (are_all_queued && launch->absent_rank < 0)
        start_world(supervisor, launch);
    else if (are_all_queued && launch->wants_time && launch->signal_time != FOREVER)
        ending_kill_job(supervisor, launch);
}
