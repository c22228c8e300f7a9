/* A job as the head knows it, and how a job specification becomes one. Nothing here does I/O. */
#pragma once

#include "base/list.h"
#include "mpiexec/head/deadlock_detector.h"
#include "mpiexec/placement/host_mapping.h"
#include "wire/names.h"

enum phase { PHASE_STARTED, PHASE_JOINED, PHASE_LEFT, PHASE_ENDED };

struct member {
    int host;
    int section;
    enum phase phase;
    bool has_joined; /* at any time */
    bool has_aborted;
    bool listens; /* for lost jobs */
    int awaited;  /* the rank whose network address it waits for, or -1 */
    int waiters;  /* for its own network address */
    struct writer packed_address;

    /* The failure coordinator's. */
    bool is_connected; /* to its parents, if it has any */
    int deaths_told;
    struct writer fault_message; /* the parts so far */

    /* The deadlock detector's. */
    struct note note;
    struct process_state process_state;
};

struct launch {
    struct link link;
    int number;
    struct job_id id;
    struct job_spec job_spec;
    struct member *members; /* by rank */
    int size;
    int running;
    int joined;
    struct pmi_server *pmi; /* NULL until a rank uses it */
    int absentee;           /* a rank that ended well without ever joining, or -1 */

    /* The rank that spawned it, until that has had its answer. The ticket is 0 otherwise. */
    int parent_job;
    int parent_rank;
    int ticket;

    /* Once it has failed. */
    bool is_ending;
    int next_signal;
    int64_t signal_time;
};

/* Settles how many ranks each section gets. Returns NULL, or what is wrong, from malloc. */
char *launch_count_ranks(const struct cluster *cluster, struct job_spec *job_spec);

/* Takes over a job specification whose ranks are counted, and places them. */
struct launch *launch_create(struct cluster *cluster, struct job_spec *job_spec, int number,
                             struct job_id id);

/* Puts the frames that start the job in the outbox. */
void launch_start(struct cluster *cluster, const struct launch *launch, int universe_size,
                  const char *parent_text);

void launch_free(struct launch *launch);
