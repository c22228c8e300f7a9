#include "rma/progress_thread.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "base/assert.h"
#include "base/library_lock.h"
#include "engine/wait.h"
#include "os/start_failure.h"

/* A new thread may start while the previous one is still ending, so each has its own record. */
struct progress_thread {
    pthread_t thread;
    bool must_stop;
    bool has_ended; /* it will not take the lock again */
};

static struct progress_thread *current;
static int users;

static bool must_stop(const struct wait *wait)
{
    const struct progress_thread *record = wait->subject;
    return record->must_stop;
}

static void *run(void *argument)
{
    struct progress_thread *record = argument;
    caller.function = "the progress thread";
    library_lock();
    /* A new user may take back the request to stop before this thread has the lock again. */
    while (!record->must_stop)
        engine_wait(&(struct wait){.is_over = must_stop,
                                   .subject = record,
                                   .purpose = "for one-sided and enqueued operations",
                                   .is_background = true});
    record->has_ended = true;
    library_unlock();
    return NULL;
}

/* The thread inherits a full signal mask, so the program's handlers never run on it. */
static int start(void)
{
    struct progress_thread *record = calloc(1, sizeof *record);
    if (!record)
        return fail_no_memory("the progress thread");
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int code = pthread_create(&record->thread, NULL, run, record);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (code) {
        free(record);
        return fail(MPI_ERR_NO_MEM,
                    "cannot start the thread that DUNLIN_PROGRESS_THREAD and GPU streams need: %s",
                    describe_failure_to_start(code));
    }
    pthread_setname_np(record->thread, "dunlin-progress");
    current = record;
    return MPI_SUCCESS;
}

int progress_thread_acquire(void)
{
    while (current && current->has_ended)
        progress_thread_stop();
    int error = current ? MPI_SUCCESS : start();
    if (error)
        return error;
    current->must_stop = false;
    users++;
    return MPI_SUCCESS;
}

void progress_thread_release_later(void)
{
    ASSERT(users > 0);
    if (--users == 0 && current)
        current->must_stop = true;
}

void progress_thread_release(void)
{
    progress_thread_release_later();
    if (users == 0)
        progress_thread_stop();
}

void progress_thread_stop(void)
{
    struct progress_thread *record = current;
    if (!record)
        return;
    current = NULL;
    record->must_stop = true;
    library_unlock();
    pthread_join(record->thread, NULL);
    library_lock();
    free(record);
}
