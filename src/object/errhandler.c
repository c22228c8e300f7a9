#include "object/errhandler.h"

#include <strings.h>

#include "base/library_lock.h"
#include "boot/boot.h"
#include "engine/comm_state.h"
#include "object/error_codes.h"
#include "os/clock.h"

/* Shells give other meanings to greater exit statuses. */
enum { EXIT_STATUS_LIMIT = 125 };

struct errhandler {
    struct shared_object shared;
    enum object_kind kind;
    any_function *function; /* NULL in a predefined handler, whose references are not counted */
};

/* A copy of what handling an error needs, so that it outlasts the owner and the handler. */
struct action {
    bool is_set;
    bool is_fatal;
    any_function *function;
    enum object_kind kind;
    uint32_t index;
};

static _Thread_local struct action pending_action;
static struct owner file_default = {.object = {OBJECT_FILE << OBJECT_INDEX_BITS}};

static struct errhandler *predefined(uint32_t index)
{
    return object_at(OBJECT_ERRHANDLER, index);
}

/* False for NULL too, which stands for MPI_ERRORS_ARE_FATAL. */
static bool is_user_defined(const struct errhandler *errhandler)
{
    return errhandler && errhandler->function;
}

int errhandler_prepare(void)
{
    for (uint32_t index = ERRHANDLER_NULL + 1; index < ERRHANDLER_PREDEFINED; index++)
        if (!object_predefine(OBJECT_ERRHANDLER, sizeof(struct errhandler), index))
            return fail_no_memory("the predefined error handlers");
    file_default.errhandler = predefined(ERRHANDLER_ERRORS_RETURN);
    return MPI_SUCCESS;
}

struct errhandler *errhandler_initial(void)
{
    const char *name = boot_info("mpi_initial_errhandler");
    for (uint32_t index = ERRHANDLER_NULL + 1; name && index < ERRHANDLER_PREDEFINED; index++)
        if (strcasecmp(name, abi_predefined[OBJECT_ERRHANDLER][index].name) == 0)
            return predefined(index);
    return NULL;
}

struct owner *errhandler_file_default(void)
{
    return &file_default;
}

static struct action action_of(const struct errhandler *errhandler, enum object_kind kind, uint32_t index)
{
    any_function *function = errhandler ? errhandler->function : NULL;
    bool returns = errhandler && object_index(errhandler) == ERRHANDLER_ERRORS_RETURN;
    return (struct action){.is_set = true,
                           .is_fatal = !function && !returns,
                           .function = function,
                           .kind = kind,
                           .index = index};
}

/* Errors without an object went to MPI_COMM_WORLD before MPI 4. Programs of that time set no handler on
 * MPI_COMM_SELF, and so keep working. */
static struct owner *default_owner(void)
{
    struct owner *self = object_find(OBJECT_COMM, COMM_SELF);
    return self && self->errhandler ? self : object_find(OBJECT_COMM, COMM_WORLD);
}

static struct action action_of_owner(const struct owner *owner)
{
    if (!owner)
        owner = default_owner();
    if (!owner)
        return action_of(errhandler_initial(), OBJECT_COMM, COMM_NULL);
    if (object_kind(owner) == OBJECT_COMM && ((const struct comm *)owner)->host)
        owner = ((const struct comm *)owner)->host;
    return action_of(owner->errhandler, object_kind(owner), object_index(owner));
}

void errhandler_blame(struct owner *owner)
{
    if (owner)
        pending_action = action_of_owner(owner);
}

void errhandler_blame_new_object(enum object_kind kind, const struct errhandler *errhandler)
{
    pending_action = action_of(errhandler, kind, 0);
}

/* MPI_ERRORS_ABORT ends the whole job too, since the rest cannot go on without the aborted processes. */
static _Noreturn void end_job(int code, const char *explanation)
{
    const char *name = code_name(code);
    const char *text = code_text(code);
    if (name && explanation)
        error_print("%s [%s]", explanation, name);
    else if (name)
        error_print("%s: %s [%s]", caller.function, text, name);
    else
        error_print("%s: %s [error code %d]", caller.function, text && *text ? text : "failed", code);
    if (error_is_secondary(code))
        clock_sleep(LAUNCHER_GRACE);
    boot_abort(code > 0 && code <= EXIT_STATUS_LIMIT ? code : 1, NULL);
}

static void end_job_if_fatal(const struct action *action, int error)
{
    char explanation[MPI_MAX_ERROR_STRING];
    if (action->is_fatal)
        end_job(error, error_explanation(error, explanation) ? explanation : NULL);
}

static void call_function(const struct action *action, int code)
{
    uintptr_t handle = abi_handle(action->kind, action->index);
    struct caller outer = callback_begin();
    if (action->kind == OBJECT_COMM)
        ((MPI_Comm_errhandler_function *)action->function)(&(MPI_Comm){(MPI_Comm)handle}, &code);
    else if (action->kind == OBJECT_WIN)
        ((MPI_Win_errhandler_function *)action->function)(&(MPI_Win){(MPI_Win)handle}, &code);
    else if (action->kind == OBJECT_FILE)
        ((MPI_File_errhandler_function *)action->function)(&(MPI_File){(MPI_File)handle}, &code);
    else
        ((MPI_Session_errhandler_function *)action->function)(&(MPI_Session){(MPI_Session)handle}, &code);
    callback_end(outer);
}

int errhandler_raise(struct owner *owner, int error)
{
    if (error == CALL_SKIPPED)
        return MPI_SUCCESS;
    /* A bad file handle counts as MPI_FILE_NULL. */
    if (!owner && error == MPI_ERR_FILE)
        owner = &file_default;
    /* A query holds no lock, and another thread may be changing the handler. */
    bool needs_lock = !caller.holds_lock;
    if (needs_lock)
        library_lock();
    struct action action = pending_action.is_set ? pending_action : action_of_owner(owner);
    pending_action.is_set = false;
    end_job_if_fatal(&action, error);
    if (needs_lock)
        library_unlock();
    if (action.function)
        call_function(&action, error);
    return error;
}

bool errhandler_raise_in_background(const struct owner *owner, int error)
{
    struct action action = action_of_owner(owner);
    end_job_if_fatal(&action, error);
    if (action.function)
        call_function(&action, error);
    return action.function;
}

static void release(struct errhandler *errhandler)
{
    if (is_user_defined(errhandler) && --errhandler->shared.references == 0)
        object_destroy(errhandler);
}

void errhandler_attach(struct owner *owner, struct errhandler *errhandler)
{
    if (is_user_defined(errhandler))
        errhandler->shared.references++;
    release(owner->errhandler);
    owner->errhandler = errhandler;
}

static int check_kind(const struct errhandler *errhandler, enum object_kind kind)
{
    static const char *const nouns[OBJECT_KINDS] = {[OBJECT_COMM] = "communicators",
                                                    [OBJECT_FILE] = "files",
                                                    [OBJECT_SESSION] = "sessions",
                                                    [OBJECT_WIN] = "windows"};
    if (!is_user_defined(errhandler) || errhandler->kind == kind)
        return MPI_SUCCESS;
    return fail(MPI_ERR_ERRHANDLER, "errhandler was made for %s, not for %s", nouns[errhandler->kind],
                nouns[kind]);
}

int errhandler_for_new_object(enum object_kind kind, MPI_Errhandler handle, struct errhandler **errhandler)
{
    *errhandler = NULL;
    if (handle == MPI_ERRHANDLER_NULL)
        return MPI_SUCCESS;
    int error = check_errhandler(handle, "errhandler", errhandler);
    return error ? error : check_kind(*errhandler, kind);
}

int errhandler_create(enum object_kind kind, any_function *function, struct errhandler **errhandler)
{
    if (!function)
        return fail(MPI_ERR_ARG, "the error handler's function is a null pointer");
    *errhandler = object_create(OBJECT_ERRHANDLER, sizeof **errhandler);
    if (!*errhandler)
        return fail_no_memory("an error handler");
    (*errhandler)->kind = kind;
    (*errhandler)->function = function;
    shared_object_open(&(*errhandler)->shared);
    return MPI_SUCCESS;
}

int errhandler_set(void *owner, struct errhandler *errhandler)
{
    struct owner *target = owner ? owner : &file_default;
    int error = check_kind(errhandler, object_kind(target));
    if (error)
        errhandler_blame(target);
    else
        errhandler_attach(target, errhandler);
    return error;
}

int errhandler_get(void *owner, struct errhandler **errhandler)
{
    const struct owner *target = owner ? owner : &file_default;
    *errhandler = target->errhandler ? target->errhandler : predefined(ERRHANDLER_ERRORS_ARE_FATAL);
    if (is_user_defined(*errhandler))
        shared_object_open(&(*errhandler)->shared);
    return MPI_SUCCESS;
}

int errhandler_call(void *owner, int code)
{
    struct action action = action_of_owner(owner ? owner : &file_default);
    if (action.is_fatal && code != MPI_SUCCESS)
        end_job(code, NULL);
    if (action.function)
        call_function(&action, code);
    return MPI_SUCCESS;
}

int errhandler_free(struct errhandler **errhandler)
{
    if (is_user_defined(*errhandler))
        shared_object_close(&(*errhandler)->shared);
    release(*errhandler);
    *errhandler = NULL;
    return MPI_SUCCESS;
}
