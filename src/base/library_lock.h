/* The MPI call that a thread is in, and the library's one lock.
 *
 * The lock guards all of the library's state. Only the functions that may be called at any time take it,
 * unless `is_threaded` is set: by MPI_THREAD_MULTIPLE, the progress thread, or a job that is observed. A
 * thread gives it up while it sleeps, runs a user's callback or makes a system call on a file, so state may
 * change across those, and nowhere else.
 *
 * A call that skips the lock leaves a mark instead, with plain stores. A second thread that wants in sets
 * `is_threaded`, has the kernel fence all threads, and waits for the mark to go (engine/thread_admission.h).
 * The marked call takes the lock at its next wait or callback, and all later calls take it.
 */
#pragma once

#include <stdatomic.h>

#include "os/compiler.h"

struct caller {
    const char *function;
    bool holds_lock;
    bool held_mark; /* only in what callback_begin returns */

    /* Kept only while calls are observed. */
    const void *origin;  /* where the binding returns to */
    uintptr_t sent_type; /* the handles that a point-to-point call was given, else zero */
    uintptr_t received_type;
    int64_t began;
    int64_t spent_before;
};

/* Sees every call but the queries, under the lock, provided that `is_threaded` is set. */
struct call_observer {
    void (*begin)(void);
    /* With the objects that the call gave the program, or NULL. */
    void (*end)(const void *made, const void *also_made);
    void (*before_abort)(void); /* perhaps without the lock */
};

struct library {
    _Atomic bool is_running;
    _Atomic bool is_threaded;
    _Atomic uint32_t lock;
    _Atomic uint32_t contenders;
    _Atomic uintptr_t mark; /* the address of the marked thread's `caller`, SHORTCUT_MARK, or zero */
};

extern INTERNAL _Thread_local struct caller caller __attribute__((tls_model("initial-exec")));
extern INTERNAL struct library library;

/* Each may be NULL. */
struct library_callbacks {
    /* Set while threads wait, since whoever held the lock may have done what they wait for. */
    void (*before_unlock)(void);
    const struct call_observer *calls;
};

extern INTERNAL struct library_callbacks library_callbacks;

/* Whether a call may skip the lock and whatever else watches calls. */
static inline bool library_is_plain(void)
{
    return atomic_load_explicit(&library.is_running, memory_order_relaxed) &&
           !atomic_load_explicit(&library.is_threaded, memory_order_relaxed);
}

/* For a call that neither waits nor runs a callback, and so never asks whose the mark is. */
enum { SHORTCUT_MARK = 1 };

/* Comes before the call reads `is_threaded`. */
static inline void library_mark(uintptr_t mark)
{
    atomic_store_explicit(&library.mark, mark, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
}

static inline void library_unmark(void)
{
    /* Orders the call's work before that of the thread which waits for the mark to go. */
    atomic_store_explicit(&library.mark, 0, memory_order_release);
}

void library_lock(void);
void library_unlock(void);

/* The same two, at the start and the end of a call. */
void library_enter(const char *function, const void *origin, uintptr_t sent_type, uintptr_t received_type);
void library_leave(const void *made, const void *also_made);

/* Trades this thread's mark for the lock, if another thread has asked for that. True if it holds the lock. */
static inline bool library_lock_if_threaded(void)
{
    if (!caller.holds_lock && atomic_load_explicit(&library.is_threaded, memory_order_relaxed)) {
        library_unmark();
        library_lock();
    }
    return caller.holds_lock;
}

/* Lets the threads that want the lock have it before this one goes on. */
void library_share_lock(void);

/* Bracket whatever runs without the lock: a user's callback, which may call MPI itself, a sleep, or a system
 * call on a file. */
struct caller callback_begin(void);
void callback_end(struct caller outer);
