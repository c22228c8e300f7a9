/* The supervisor makes every decision about the jobs. It is a state machine that does no I/O.
 *
 * Its inputs are frames, signals and the time. Its outputs are frames for the agents, in cluster.outbox, and
 * text for the user, in the sinks.
 *
 * A job fails when a rank aborts, or exits abnormally before MPI_Finalize. Its other ranks get a moment to
 * exit by themselves, since one may be about to print the cause. Then they are ended (ending.h).
 */
#pragma once

#include "mpiexec/head/ending.h"
#include "mpiexec/head/failure_coordinator.h"
#include "mpiexec/head/launch.h"
#include "mpiexec/report/merged_output.h"

struct supervisor {
    struct cluster cluster;
    struct sink sinks[STREAMS];
    struct deadlock_detector detector;
    struct job_spec first_job;  /* until it starts (first_job.h) */
    struct list launches;       /* those with a rank that runs */
    struct list waiting_spawns; /* rank_requests.h */
    struct failure_coordinator coordinator;
    int64_t now;        /* kept up to date by the caller, as is the seed */
    struct job_id seed; /* random */
    int next_number;
    int universe_size;
    bool serves_adopted;  /* the first job is the process that started mpiexec */
    bool uses_local_host; /* for the first job */

    int status;
    bool has_failed;
    bool is_cause_in_doubt; /* the failure may just be the consequence of one that is not known yet */
    bool was_interrupted;
    bool is_ending;
    bool has_stopped;      /* FRAME_STOP has been sent */
    char *failure_message; /* printed last */
    int64_t start_time;
    int64_t timeout_time;
    struct ending ending;
    struct list observed_jobs; /* observations.h */
};

/* Takes ownership of the specification. Returns NULL, or an error message from malloc. */
char *supervisor_start(struct supervisor *supervisor, const struct options *options, struct job_spec *spec);

/* A malformed frame is dropped. */
void supervisor_receive(struct supervisor *supervisor, struct frame *frame);

/* Ends all jobs because of an error in mpiexec. Takes ownership of the message, which may be NULL. */
void supervisor_fail(struct supervisor *supervisor, int status, char *message);

/* Call it before each wait. Returns when to call it again at the latest. */
int64_t supervisor_progress(struct supervisor *supervisor);

/* Once all agents are gone: leaves the last of the text in the sinks' queues, and frees everything else. */
void supervisor_finish(struct supervisor *supervisor);

/* For the other files of this folder. */

/* Only the first failure is recorded. Takes ownership of the message. */
void supervisor_record_failure(struct supervisor *supervisor, int status, char *message);

/* Both streams have one sink if they go to one place. */
struct sink *supervisor_sink(struct supervisor *supervisor, int stream);

/* Prints a text of mpiexec's own. */
void supervisor_report(struct supervisor *supervisor, const char *text);

struct launch *supervisor_find(const struct supervisor *supervisor, int number);
struct launch *supervisor_add(struct supervisor *supervisor, struct job_spec *spec);
void supervisor_abort(struct supervisor *supervisor, struct launch *launch, int rank, int status,
                      const char *reason);
void supervisor_queue_rank(struct supervisor *supervisor, struct launch *launch, int rank);
void supervisor_check_missing_init(struct supervisor *supervisor, struct launch *launch);
