/* The library's global lock, and each thread's record of the MPI call that it is in.
 *
 * The lock guards all of the library's state. Calls take it if `is_threaded` is set, which it is under
 * MPI_THREAD_MULTIPLE, with the progress thread, and with --check or --profile. Otherwise only the functions
 * that may be called at any time take it. A thread releases it while it sleeps, runs a user's callback or
 * makes a system call on a file, so state may change there and nowhere else.
 *
 * A call that skips the lock sets `mark` instead, with a plain store. A second thread that wants to enter
 * sets `is_threaded`, fences all threads with membarrier, and waits for the mark to clear
 * (engine/thread_admission.h). The marked call takes the lock at its next wait or callback.
 */
#pragma once

#include <stdatomic.h>

#include "os/compiler.h"

struct caller {
    const char *function;
    bool holds_lock;
    bool held_mark; /* only in what callback_begin returns */

    /* Set only with --check or --profile. */
    const void *origin;  /* where the binding returns to */
    uintptr_t sent_type; /* the handles that a point-to-point call was given, else zero */
    uintptr_t received_type;
    int64_t began;
    int64_t spent_before;
};

/* The callbacks of --check and --profile. They run under the lock, for every call except the queries. */
struct call_observer {
    void (*begin)(void);
    /* With the objects that the call gave the program, or NULL. */
    void (*end)(const void *made, const void *also_made);
    void (*before_abort)(void); /* perhaps without the lock */
};

struct library {
    _Atomic bool is_running;
    _Atomic bool is_threaded;
    _Atomic bool is_plain; /* the first and not the second */
    _Atomic uint32_t lock;
    _Atomic uint32_t contenders;
    _Atomic uintptr_t mark; /* the address of the marked thread's `caller`, FAST_PATH_MARK, or zero */
};

extern INTERNAL _Thread_local struct caller caller __attribute__((tls_model("initial-exec")));
extern INTERNAL struct library library;

/* Each may be NULL. */
struct library_callbacks {
    /* Set while threads are waiting, since the holder of the lock may have completed their requests. */
    void (*before_unlock)(void);
    const struct call_observer *calls;
    /* Set in a child of fork. Returns MPI_SUCCESS if the call may run, or else an error or CALL_SKIPPED. */
    int (*screen)(const char *function);
};

/* The error of a call that is to do nothing, and to succeed. */
enum { CALL_SKIPPED = INT32_MIN };

extern INTERNAL struct library_callbacks library_callbacks;

/* Whether a call may take the fast path, without the lock and the observer. */
static inline bool library_is_plain(void)
{
    return atomic_load_explicit(&library.is_plain, memory_order_relaxed);
}

/* Each clears `is_plain` first or sets it last, so it never outlives what it stands for. */
static inline void library_set_running(bool is_running)
{
    library.is_plain = false;
    library.is_running = is_running;
    library.is_plain = is_running && !library.is_threaded;
}

static inline void library_set_threaded(void)
{
    library.is_plain = false;
    library.is_threaded = true;
}

/* The mark of a call that neither waits nor runs a callback, and so never needs to recognise its own. */
enum { FAST_PATH_MARK = 1 };

/* Must precede the call's read of `is_threaded`. The other thread's membarrier supplies the CPU fence. */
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

/* Lock and unlock at the start and the end of an MPI call, and run the observer. The error is the screen's.
 */
int library_enter(const char *function, const void *origin, uintptr_t sent_type, uintptr_t received_type);
void library_leave(const void *made, const void *also_made);

/* For a child of fork, whose other threads are gone. All its calls take the lock, and pass the screen. */
void library_restart_in_child(int (*screen)(const char *function));

/* Replaces this thread's mark by the lock if `is_threaded` has been set. True if it holds the lock. */
static inline bool library_lock_if_threaded(void)
{
    if (!caller.holds_lock && atomic_load_explicit(&library.is_threaded, memory_order_relaxed)) {
        library_unmark();
        library_lock();
    }
    return caller.holds_lock;
}

/* Yields the lock to any threads that are waiting for it, and takes it again. */
void library_share_lock(void);

/* Bracket whatever runs without the lock: a user's callback, which may call MPI itself, a sleep, or a system
 * call on a file. */
struct caller callback_begin(void);
void callback_end(struct caller outer);
