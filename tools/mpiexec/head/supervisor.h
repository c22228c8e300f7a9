/* Every decision about the jobs, as a state machine that does no I/O.
 *
 * Frames, signals and the time go in. Frames for the agents come out in cluster.outbox, and text for the user
 * in the sinks.
 *
 * A job fails when a rank aborts, or ends badly before it has left MPI. Its other ranks then get a moment to
 * end by themselves, as one of them may be about to say what went wrong; then SIGTERM; then SIGKILL.
 */
#pragma once

#include "mpiexec/head/failure_coordinator.h"
#include "mpiexec/head/launch.h"
#include "mpiexec/report/merged_output.h"

struct supervisor {
    struct cluster cluster;
    struct sink sinks[STREAMS];
    struct deadlock_detector deadlock_detector;
    struct list launches; /* those with a rank that runs */
    struct failure_coordinator failure_coordinator;
    int64_t now;        /* kept up to date by the caller, as is the seed */
    struct job_id seed; /* random */
    int next_number;
    int universe_size;
    bool serves_adopted; /* the first job is the process that started mpiexec */
    int input_host;      /* whose agent waits for a FRAME_INPUT, or HEAD */

    int status;
    bool has_failed;
    bool is_cause_in_doubt; /* the failure may just be the consequence of one that is not known yet */
    bool was_interrupted;
    bool is_ending;
    bool has_stopped; /* the agents have been told to */
    char *verdict;    /* printed last */
    int64_t start_time;
    int64_t timeout_time;
    int64_t stop_time;
    struct list observed_jobs; /* observations.h */
};

/* Takes over the job specification. Returns NULL, or what is wrong with it, from malloc. */
char *supervisor_start(struct supervisor *supervisor, const struct options *options,
                       struct job_spec *job_spec);

/* Any bytes may come in. A frame that makes no sense is dropped. */
void supervisor_receive(struct supervisor *supervisor, struct frame *frame);

/* For a signal that mpiexec got. */
void supervisor_signal(struct supervisor *supervisor, int number);

/* Ends all jobs for a reason of mpiexec's own, which it takes over, and which may be NULL. */
void supervisor_fail(struct supervisor *supervisor, int status, char *verdict);

/* Call it before each wait. Returns when to call it again at the latest. */
int64_t supervisor_tend(struct supervisor *supervisor);

/* Once all agents are gone: leaves the last of the text in the sinks' queues, and frees everything else. */
void supervisor_finish(struct supervisor *supervisor);

/* For rank_requests.c, pmi_server.c and deadlock_detector.c. */

/* Prints a text of mpiexec's own. */
void supervisor_report(struct supervisor *supervisor, const char *text);

struct launch *supervisor_find(const struct supervisor *supervisor, int number);
struct launch *supervisor_add(struct supervisor *supervisor, struct job_spec *job_spec);
void supervisor_abort(struct supervisor *supervisor, struct launch *launch, int rank, int status,
                      const char *reason);
void supervisor_check_absentee(struct supervisor *supervisor, struct launch *launch);
