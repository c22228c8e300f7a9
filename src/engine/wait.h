/* Progress, and the one loop in which the library blocks. */
#pragma once

#include "engine/callbacks.h"
#include "engine/comm_state.h"

/* An operation of several steps, such as a nonblocking collective, which moves on whenever the library polls.
 */
struct task {
    struct link link;
    /* Does what it can without waiting, and says whether that was anything. It may stop and free its own
     * task, start others, and run a user's callback; it is not entered again meanwhile. */
    bool (*step)(struct task *task);
    bool is_stepping;
};

void task_start(struct task *task);
void task_stop(struct task *task);

/* Polls the transports and steps the tasks, once. True if anything happened. */
bool engine_progress(void);

/* As engine_progress, for a call that tests instead of waiting: it lets an oversubscribed host run something
 * else. */
void engine_test(void);

/* Polls very briefly for a posted receive, and only its sender's transport, if that deserves it. True if the
 * receive is complete. */
bool engine_poll_for(const struct request *receive);

/* Polls once, which may leave some of what has arrived, and steps no task. Does nothing inside a poll. True
 * if anything happened. */
bool engine_poll(void);

/* The same until all that had arrived is taken in, for a caller that judges by what is missing. */
void engine_drain(void);

/* Something that a task may wait for has happened outside engine_progress, so a thread that sleeps must look.
 */
void engine_mark_changed(void);

/* What a thread is blocked on. */
struct wait {
    /* Has no side effects, and may be called by any thread that holds the lock. Whatever makes it true must
     * be a packet, a watch, a task, another thread's call, or a write to shared memory followed by node_wake.
     */
    bool (*is_over)(const struct wait *wait);
    void *subject;
    int64_t deadline; /* if not zero, a time of clock_now at which the wait is over at the latest */
    /* If set, the thread never sleeps or parks: it calls this instead, which must end the wait. */
    void (*give_up)(const struct wait *wait);

    /* The reason, for reports: as much of it as applies. A request or an envelope promises that only another
     * rank's MPI call can end the wait; without either, it is never taken for part of a deadlock. */
    const struct comm *comm;
    const struct request *request;
    const struct envelope *envelope;
    /* If any of several requests ends the wait: the one that has. */
    const struct request *(*ended_by)(const struct wait *wait);
    const char *purpose; /* as in "for the lock on a window" */
    bool is_background;  /* the thread is the library's own */

    /* Filled by the engine. */
    const char *function;
    struct link link;
    _Atomic uint32_t is_parked;
    int64_t began; /* only with a recorder */

    int64_t seen_since; /* the observer's; zero until it has seen the wait */
};

/* How many things are pending that may end a wait without any rank's doing, such as generalized requests.
 * While there is one, no deadlock is certain. */
extern INTERNAL int outside_events;

/* Polls for a short time and then sleeps, until the wait is over. */
void engine_wait(struct wait *wait);

/* Blocks until all that this process sent has left it, except to peers that have stopped using MPI. */
void engine_flush(void);

/* The same, after which no peer takes this process's exit for a failure, unless it sends again. */
void engine_flush_for_exit(void);
