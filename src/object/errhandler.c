#include "object/errhandler.h"

#include <strings.h>

#include "base/library_lock.h"
#include "boot/boot.h"
#include "engine/comm_state.h"
#include "object/error_codes.h"

/* Shells give other meanings to greater exit statuses. */
enum { EXIT_STATUS_LIMIT = 125 };

struct errhandler {
    struct shared_object shared;
    enum object_kind kind;
    any_function *function; /* NULL in a predefined handler, whose references are not counted */
};

/* All that it takes to handle an error, by value, so that it outlasts the owner and the handler. */
struct reaction {
    bool is_set;
    bool is_fatal;
    any_function *function;
    enum object_kind kind;
    uint32_t index;
};

static _Thread_local struct reaction blamed;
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

static struct reaction reaction_of(const struct errhandler *errhandler, enum object_kind kind, uint32_t index)
{
    any_function *function = errhandler ? errhandler->function : NULL;
    bool returns = errhandler && object_index(errhandler) == ERRHANDLER_ERRORS_RETURN;
    return (struct reaction){.is_set = true,
                             .is_fatal = !function && !returns,
                             .function = function,
                             .kind = kind,
                             .index = index};
}

/* Before MPI 4 these errors went to MPI_COMM_WORLD. Programs written then never set a handler on
 * MPI_COMM_SELF, and keep working. */
static struct owner *owner_of_loose_errors(void)
{
    struct owner *self = object_find(OBJECT_COMM, COMM_SELF);
    return self && self->errhandler ? self : object_find(OBJECT_COMM, COMM_WORLD);
}

static struct reaction reaction_of_owner(const struct owner *owner)
{
    if (!owner)
        owner = owner_of_loose_errors();
    if (!owner)
        return reaction_of(errhandler_initial(), OBJECT_COMM, COMM_NULL);
    if (object_kind(owner) == OBJECT_COMM && ((const struct comm *)owner)->host)
        owner = ((const struct comm *)owner)->host;
    return reaction_of(owner->errhandler, object_kind(owner), object_index(owner));
}

void errhandler_blame(struct owner *owner)
{
    if (owner)
        blamed = reaction_of_owner(owner);
}

void errhandler_blame_unborn(enum object_kind kind, const struct errhandler *errhandler)
{
    blamed = reaction_of(errhandler, kind, 0);
}

/* The job ends for MPI_ERRORS_ABORT too: its processes cannot go on without some of their number. */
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
    boot_abort(code > 0 && code <= EXIT_STATUS_LIMIT ? code : 1, NULL);
}

static void call_function(const struct reaction *reaction, int code)
{
    uintptr_t handle = abi_handle(reaction->kind, reaction->index);
    struct caller outer = callback_begin();
    if (reaction->kind == OBJECT_COMM)
        ((MPI_Comm_errhandler_function *)reaction->function)(&(MPI_Comm){(MPI_Comm)handle}, &code);
    else if (reaction->kind == OBJECT_WIN)
        ((MPI_Win_errhandler_function *)reaction->function)(&(MPI_Win){(MPI_Win)handle}, &code);
    else if (reaction->kind == OBJECT_FILE)
        ((MPI_File_errhandler_function *)reaction->function)(&(MPI_File){(MPI_File)handle}, &code);
    else
        ((MPI_Session_errhandler_function *)reaction->function)(&(MPI_Session){(MPI_Session)handle}, &code);
    callback_end(outer);
}

int errhandler_raise(struct owner *owner, int error)
{
    /* A bad file handle counts as MPI_FILE_NULL. */
    if (!owner && error == MPI_ERR_FILE)
        owner = &file_default;
    /* A query holds no lock, and another thread may be changing the handler. */
    bool needs_lock = !caller.holds_lock;
    if (needs_lock)
        library_lock();
    struct reaction reaction = blamed.is_set ? blamed : reaction_of_owner(owner);
    blamed.is_set = false;
    if (reaction.is_fatal) {
        char explanation[MPI_MAX_ERROR_STRING];
        end_job(error, error_explanation(error, explanation) ? explanation : NULL);
    }
    if (needs_lock)
        library_unlock();
    if (reaction.function)
        call_function(&reaction, error);
    return error;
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

int errhandler_for_unborn(enum object_kind kind, MPI_Errhandler handle, struct errhandler **errhandler)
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
    struct reaction reaction = reaction_of_owner(owner ? owner : &file_default);
    if (reaction.is_fatal && code != MPI_SUCCESS)
        end_job(code, NULL);
    if (reaction.function)
        call_function(&reaction, code);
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
