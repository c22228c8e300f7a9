/* A launch is a running job as the head knows it, with a member for each rank. Nothing here does I/O. */
#pragma once

#include "base/list.h"
#include "mpiexec/head/deadlock_detector.h"
#include "mpiexec/placement/job_map.h"
#include "wire/names.h"

/* A rank is queued between two MPI programs (next_program.h). From that phase on, it is gone from its world.
 */
enum phase { PHASE_STARTED, PHASE_JOINED, PHASE_LEFT, PHASE_QUEUED, PHASE_ENDED };

struct member {
    int host;
    int app;
    enum phase phase;
    bool has_joined; /* at any time */
    bool has_aborted;
    bool listens; /* for lost jobs */
    int awaited;  /* the rank whose network address it waits for, or -1 */
    int waiters;  /* for its own network address */
    struct writer address;

    /* The failure coordinator's. */
    bool is_connected; /* to its parents, if it has any */
    int deaths_sent;
    struct writer fault_message; /* the parts so far */

    /* The deadlock detector's. */
    struct rank_wait wait;
    struct process_state process;
};

static inline bool member_is_gone(const struct member *member)
{
    return member->phase >= PHASE_QUEUED;
}

struct launch {
    struct link link;
    int number;
    struct job_id id;
    struct job_spec spec;
    struct member *members; /* by rank */
    struct job_map map;
    int size;
    int running;
    int joined;
    struct pmi_server *pmi; /* NULL until a rank uses it */
    int rank_without_init;  /* a rank that exited with 0 without calling MPI_Init, or -1 */

    /* For ranks that run several MPI programs in turn. */
    struct job_id first_id;
    int program; /* the number of earlier ones */
    int queued;
    int absent_rank; /* one that has ended or failed, unless that is tolerated; or -1 */

    /* The rank that spawned it. The ticket is 0 if there is none, or once that rank has its reply. */
    int parent_job;
    int parent_rank;
    int ticket;

    /* Once it has failed. */
    bool is_ending;
    int next_signal;
    int64_t signal_time;
    bool wants_time; /* a rank handles the signal */
};

/* MPI_UNIVERSE_SIZE for a first job of this size. */
int launch_universe_size(const struct cluster *cluster, int size);

/* Works out the number of ranks of each app, and checks that the hosts have room for them. Returns NULL, or
 * an error message from malloc. */
char *launch_count_ranks(const struct cluster *cluster, struct job_spec *spec);

/* Takes ownership of a specification whose ranks have been counted, and maps them to hosts. */
struct launch *launch_create(struct cluster *cluster, struct job_spec *spec, int number, struct job_id id);

/* Puts the frames that start the job in the outbox. */
void launch_start(struct cluster *cluster, const struct launch *launch, int universe_size,
                  const char *parent_text);

void launch_free(struct launch *launch);
