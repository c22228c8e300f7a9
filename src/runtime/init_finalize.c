#include "runtime/init_finalize.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/library_lock.h"
#include "base/settings.h"
#include "base/thread_level.h"
#include "boot/boot.h"
#include "coll/algorithms/lifecycle.h"
#include "coll/schedule/signature.h"
#include "datatype/op.h"
#include "dynamic/dynamic.h"
#include "engine/message.h"
#include "engine/thread_admission.h"
#include "engine/transports.h"
#include "engine/wait.h"
#include "fault/fault.h"
#include "inspect/callbacks.h"
#include "inspect/deadlock/detector.h"
#include "net/net.h"
#include "node/node.h"
#include "p2p/buffered.h"
#include "rma/progress_thread.h"
#include "runtime/forked_child.h"
#include "runtime/inspection.h"
#include "runtime/predefined_comms.h"
#include "runtime/session_imports.h"
#include "stream/operation.h"

static struct {
    int steps_prepared;
    bool has_engine; /* once started, it stays for sessions that open later */
    int users;
    bool is_first_serialized; /* the level of the user that started the library is SERIALIZED */
    bool is_finalizing;

    /* Queries read these without the lock. */
    _Atomic int thread_level; /* sessions raise it, until MPI_Init has returned it */
    _Atomic bool was_initialized;
    _Atomic bool was_finalized;
    _Atomic pthread_t main_thread;
} runtime;

static int run_in_order(int (*const steps[])(void), int count)
{
    int error = MPI_SUCCESS;
    for (int step = 0; step < count && !error; step++)
        error = steps[step]();
    return error;
}

/* After a shortage of memory, the next call goes on where this one failed. A bad setting is reported here
 * once, and then by each attempt to start. */
int runtime_prepare(void)
{
    static int (*const steps[])(void) = {
        predefined_comms_prepare, datatype_prepare, op_prepare, group_prepare,
        request_prepare,          message_prepare};
    locking_admit();
    if (likely(runtime.steps_prepared == LENGTH_OF(steps)))
        return MPI_SUCCESS;
    for (; runtime.steps_prepared < (int)LENGTH_OF(steps); runtime.steps_prepared++) {
        int error = steps[runtime.steps_prepared]();
        if (error)
            return error;
    }
    return settings_load();
}

/* The settings are read again, since the program or the launcher may have added some. */
static int start_engine(void)
{
    static int (*const steps[])(void) = {forked_child_prepare, settings_load, coll_prepare, comm_prepare,
                                         transports_open};
    int error = boot_start();
    if (error || runtime.has_engine)
        return error;
    error_set_identity(boot.rank, boot.host);
    error = run_in_order(steps, LENGTH_OF(steps));
    runtime.has_engine = !error;
    return error;
}

/* A thread level restricts only the calls of its own session, or of the world model. With two users, a
 * serialized one may be handed to another thread, whose calls then overlap the first thread's. */
static bool allows_calls_at_once(int thread_level)
{
    bool is_any_serialized = thread_level == MPI_THREAD_SERIALIZED || runtime.is_first_serialized;
    return thread_level == MPI_THREAD_MULTIPLE || (runtime.users > 0 && is_any_serialized);
}

/* Any thread may open a session at any time, whatever level MPI_Init gave. */
static bool allows_other_callers(void)
{
    bool has_session = runtime.users > (runtime.was_initialized && !runtime.was_finalized);
    return runtime.thread_level == MPI_THREAD_MULTIPLE || has_session || program_imports_session_init();
}

struct inspect_callbacks inspect_callbacks = {allows_other_callers};

static void add_user(int thread_level)
{
    runtime.users++;
    if (thread_level > runtime.thread_level && !runtime.was_initialized)
        runtime.thread_level = thread_level;
}

/* An earlier session may have left a higher level than the one asked for, and the program gets that level. */
static void record_first_user(int thread_level)
{
    if (!runtime.was_initialized)
        runtime.main_thread = pthread_self();
    runtime.is_first_serialized =
        thread_level == MPI_THREAD_SERIALIZED || runtime.thread_level == MPI_THREAD_SERIALIZED;
    locking_set_main_thread(runtime.is_first_serialized);
}

/* These may pass messages, and so give up the lock to a thread that opens a session too. */
static int start_services(void)
{
    static int (*const steps[])(void) = {deadlock_detector_start, fault_start, dynamic_start,
                                         fault_after_connect};
    library_set_running(true);
    node_set_left(false);
    net_resume();
    return run_in_order(steps, LENGTH_OF(steps));
}

/* After a failure there is no user, so the next one starts over. */
static int start(int thread_level)
{
    int error = start_engine();
    if (!error)
        error = inspection_start();
    if (error)
        return error;
    add_user(thread_level);
    record_first_user(thread_level);
    if (settings.progress_thread == PROGRESS_THREAD_ON)
        locking_require();
    error = start_services();
    if (error && --runtime.users == 0)
        library_set_running(false);
    return error;
}

int runtime_acquire(int thread_level)
{
    if (allows_calls_at_once(thread_level))
        locking_require();
    if (runtime.users == 0)
        return start(thread_level);
    add_user(thread_level);
    return MPI_SUCCESS;
}

static int remove_user(void)
{
    if (--runtime.users > 0)
        return MPI_SUCCESS;
    progress_thread_stop();
    dynamic_finish();
    engine_flush_for_exit();
    /* Another thread may have opened a session during the wait. */
    if (runtime.users > 0)
        return MPI_SUCCESS;
    node_set_left(true);
    inspection_finish();
    library_set_running(false);
    deadlock_detector_finish();
    return boot_finish();
}

int runtime_release(void)
{
    if (runtime.users == 1) {
        bsend_pool_close(&bsend_process_pool);
        sends_await_abandoned();
        receives_await_gets();
    }
    return remove_user();
}

int runtime_explain_not_running(void)
{
    if (runtime.was_finalized)
        return fail(MPI_ERR_OTHER, "it was called after MPI_Finalize");
    return fail(MPI_ERR_OTHER, "it was called before MPI_Init, with no session open");
}

int runtime_init(int required, int *provided)
{
    if (runtime.was_initialized)
        return fail(MPI_ERR_OTHER, "MPI was initialized before; to start it again, use sessions");
    if (!thread_level_name(required))
        return fail(MPI_ERR_ARG, "required is %d, which is none of the MPI_THREAD_ levels", required);
    int error = runtime_acquire(required);
    if (error)
        return error;
    runtime.main_thread = pthread_self();
    if (provided)
        *provided = runtime.thread_level;
    error = predefined_comms_open();
    /* Comes last, since a thread that sees it may use MPI_COMM_WORLD at once. */
    runtime.was_initialized = true;
    return error;
}

/* After the barrier no rank needs anything more from this one, such as data to copy or an answer to a cancel.
 * The flush before it hands over all that was sent while its receivers are certain to be there. */
static int synchronize_world(void)
{
    if (runtime.users == 1)
        bsend_pool_close(&bsend_process_pool);
    engine_flush();
    int error = fault_await_survivors(comm_predefined(COMM_WORLD));
    /* Every message must have arrived before the searches for unreceived ones. */
    engine_drain();
    return error ? error : history_check_strays();
}

/* A process that has called MPI_Finalize ends in good order, even if it leaves a session open. The library
 * keeps running, since a later exit handler may still close that. */
static void finish_at_exit(void)
{
    if (is_forked_child() || caller.holds_lock)
        return;
    caller.function = "exit";
    library_lock();
    if (runtime.users > 0) {
        locking_require();
        engine_flush_for_exit();
        boot_finish();
    }
    library_unlock();
}

/* Takes every step whatever fails, since other ranks wait for this one. */
int runtime_finalize(void)
{
    if (!runtime.was_initialized)
        return fail(MPI_ERR_OTHER, "it was called before MPI_Init");
    if (is_forked_child()) {
        runtime.was_finalized = true;
        return MPI_SUCCESS;
    }
    if (runtime.is_finalizing)
        return fail(MPI_ERR_OTHER, "it was called before");
    runtime.is_finalizing = true;
    int error = predefined_comms_close();
    error = first_error(error, stream_operations_await(NULL, NULL));
    error = first_error(error, synchronize_world());
    error = first_error(error, remove_user());
    runtime.was_finalized = true;
    if (runtime.users > 0 && atexit(finish_at_exit) != 0)
        error = first_error(error, fail_no_memory("an exit handler"));
    return error;
}

int runtime_initialized(int *flag)
{
    *flag = runtime.was_initialized;
    return MPI_SUCCESS;
}

int runtime_finalized(int *flag)
{
    *flag = runtime.was_finalized;
    return MPI_SUCCESS;
}

int runtime_query_thread(int *provided)
{
    *provided = runtime.thread_level;
    return MPI_SUCCESS;
}

int runtime_is_thread_main(int *flag)
{
    *flag = pthread_equal(pthread_self(), runtime.main_thread) != 0;
    return MPI_SUCCESS;
}

int runtime_abort(int code)
{
    char reason[64];
    snprintf(reason, sizeof reason, "called MPI_Abort with code %d", code);
    boot_abort(code, reason);
}
