/* Bootstrap: finds out how this process was started (by mpiexec, under PMI or PMIx, or alone), and joins its
 * job. */
#pragma once

#include "api/mpi_types.h"
#include "boot/job.h"
#include "os/clock.h"
#include "os/shared_descriptors.h"
#include "wire/codec.h"

enum { HOST_NAME_LIMIT = 128 };

/* When a rank fails, the launcher ends the job and names the cause. A rank that only suffers the consequence
 * waits this long, so that it does not end the job first. */
#define LAUNCHER_GRACE SECOND

struct boot {
    struct job *job;
    int rank;
    int app_number;
    int universe_size;
    int local_rank;
    int local_size;
    int *local_ranks;       /* the job's ranks on this host, ascending */
    bool is_oversubscribed; /* the local ranks outnumber their CPUs; the same on all of them */
    bool tolerates_faults;  /* mpiexec announces deaths, and lets the other ranks go on */
    struct host_share share;
    char host[HOST_NAME_LIMIT];
    const char *parent_text; /* what the process that spawned this job passed on, or NULL */
    const char **info;       /* see boot_info */
};

extern INTERNAL struct boot boot;

/* Joins the job, or makes this process a job of its own. Waits for the other ranks only under another
 * launcher (pmi_bootstrap.h). It may be called again after boot_finish, as sessions do; `boot` stays valid
 * from the first call on. */
int boot_start(void);

/* Tells the launcher that this process has finalized, so that its exit is not a failure. */
int boot_finish(void);

/* For a child of fork, which from now on tells no launcher anything. */
void boot_abandon_launcher(void);

/* Ends the job with the code as its exit status. `reason` is one line for the launcher's report, such as
 * "called MPI_Abort with code 3", or NULL if this process has printed why. Works before boot_start. */
_Noreturn void boot_abort(int code, const char *reason);

/* In a job that needs the network from the start, every rank publishes its address once, during
 * initialization. A lookup blocks until the address is published, and stores it with job_set_address. */
int boot_publish_address(const struct packed_address *address, struct reader fabric_address);

/* `fabric_address` may be NULL. It is filled if the same reply has that. */
int boot_look_up_address(int rank, struct writer *fabric_address);

/* Fills `address`, unless that has been done. The rank's network address gives its length, which is not zero.
 */
int boot_look_up_fabric_address(int rank, size_t length, struct writer *address);

/* Whether mpiexec has seen the end of a rank that has published its address. Other launchers do not tell. */
bool boot_has_ended(int rank);

/* What mpiexec or the parent was told about this process's command, by its key in MPI_INFO_ENV: "soft",
 * "host", "arch", "wdir", "path", "file", "maxprocs", "mpi_initial_errhandler", "mpi_memory_alloc_kinds".
 * NULL if nothing. */
const char *boot_info(const char *key);

/* For the ways of joining a job: derives the local ranks from boot.job and boot.rank. */
int boot_find_local_ranks(void);
