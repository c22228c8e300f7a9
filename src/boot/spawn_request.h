/* Asks mpiexec to spawn processes. Nothing here waits for them: the results arrive as events.
 *
 * A process that mpiexec did not start runs its own mpiexec at its first request. boot_finish waits for that
 * mpiexec, and so for the children; if the process ends in any other way, they are killed.
 *
 * A spawned job that fails does not end the others, unless it calls MPI_Abort: they get SPAWN_JOB_LOST.
 */
#pragma once

#include "boot/job.h"
#include "wire/control_protocol.h"

struct spawn_command {
    const char *const *words; /* the program, its arguments, NULL */
    int count;                /* at least 1 */
    /* Each of these may be NULL. */
    const char *folder;      /* by default, and if relative, from the caller's working directory */
    const char *path;        /* folders to search before PATH, with colons between */
    const char *host;        /* as for mpiexec -host; by default the job's hosts */
    const char *const *info; /* "key=value" texts, then NULL, for the children's boot_info */
};

enum spawn_event {
    SPAWN_STARTED,  /* every child has reached boot_start */
    SPAWN_FAILED,   /* one never will, and the rest are killed */
    SPAWN_JOB_LOST, /* a job that had started has failed, and all of its processes are killed */
};

struct spawn_status {
    enum spawn_event event;
    int ticket; /* of the request, for the first two events */
    struct job_id job;
    int size;
    char reason[SPAWN_REASON_LIMIT]; /* for the last two: a sentence to pass to fail() */
};

/* The children find `text`, which is not empty, in boot.parent_text. Exactly one of SPAWN_STARTED and
 * SPAWN_FAILED follows, with the ticket. */
int spawn_request(const struct spawn_command *commands, int count, const char *text, int *ticket);

/* Subscribes to SPAWN_JOB_LOST for all jobs of this mpiexec, as spawn_request does too. Gives a descriptor
 * that is readable while events are pending, or -1 if there is no mpiexec yet. Stop polling it before
 * boot_finish, and after an error below. A job that is lost while no process is subscribed ends all jobs. */
int spawn_listen(int *descriptor);

/* Call it until it finds nothing. An error means that mpiexec is gone. */
int spawn_next_event(struct spawn_status *news, bool *found);

/* Lets the mpiexec that this process started end with its last child, which is then an error of
 * spawn_next_event. False if there is none. Only boot_finish may follow. */
bool spawn_hang_up(void);

/* For boot_finish: waits for the mpiexec that this process started, if any. */
void spawn_finish(void);

/* For a child of fork: the mpiexec that its parent started is not its own. */
void spawn_abandon(void);
