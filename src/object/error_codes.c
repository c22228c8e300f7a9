#include "object/error_codes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "object/integer_handles.h"

#define CLASS(name, text)                                                                                    \
    {                                                                                                        \
        name, #name, text                                                                                    \
    }

static const struct standard_class {
    int code;
    const char *name;
    const char *text;
} standard_classes[] = {
    CLASS(MPI_SUCCESS, "no error"),
    CLASS(MPI_ERR_BUFFER, "invalid buffer"),
    CLASS(MPI_ERR_COUNT, "invalid count"),
    CLASS(MPI_ERR_TYPE, "invalid datatype"),
    CLASS(MPI_ERR_TAG, "invalid tag"),
    CLASS(MPI_ERR_COMM, "invalid communicator"),
    CLASS(MPI_ERR_RANK, "invalid rank"),
    CLASS(MPI_ERR_REQUEST, "invalid request"),
    CLASS(MPI_ERR_ROOT, "invalid root"),
    CLASS(MPI_ERR_GROUP, "invalid group"),
    CLASS(MPI_ERR_OP, "invalid operation"),
    CLASS(MPI_ERR_TOPOLOGY, "invalid topology"),
    CLASS(MPI_ERR_DIMS, "invalid dimensions"),
    CLASS(MPI_ERR_ARG, "invalid argument"),
    CLASS(MPI_ERR_UNKNOWN, "unknown error"),
    CLASS(MPI_ERR_TRUNCATE, "message truncated"),
    CLASS(MPI_ERR_OTHER, "error of no other class"),
    CLASS(MPI_ERR_INTERN, "internal error"),
    CLASS(MPI_ERR_PENDING, "request still pending"),
    CLASS(MPI_ERR_IN_STATUS, "the errors are in the statuses"),
    CLASS(MPI_ERR_ACCESS, "permission denied"),
    CLASS(MPI_ERR_AMODE, "invalid access mode"),
    CLASS(MPI_ERR_ASSERT, "invalid assertion"),
    CLASS(MPI_ERR_BAD_FILE, "invalid file name"),
    CLASS(MPI_ERR_BASE, "invalid base address"),
    CLASS(MPI_ERR_CONVERSION, "data conversion failed"),
    CLASS(MPI_ERR_DISP, "invalid displacement"),
    CLASS(MPI_ERR_DUP_DATAREP, "data representation already registered"),
    CLASS(MPI_ERR_FILE_EXISTS, "file exists"),
    CLASS(MPI_ERR_FILE_IN_USE, "file in use"),
    CLASS(MPI_ERR_FILE, "invalid file"),
    CLASS(MPI_ERR_INFO_KEY, "invalid info key"),
    CLASS(MPI_ERR_INFO_NOKEY, "no such info key"),
    CLASS(MPI_ERR_INFO_VALUE, "invalid info value"),
    CLASS(MPI_ERR_INFO, "invalid info object"),
    CLASS(MPI_ERR_IO, "input or output failed"),
    CLASS(MPI_ERR_KEYVAL, "invalid keyval"),
    CLASS(MPI_ERR_LOCKTYPE, "invalid lock type"),
    CLASS(MPI_ERR_NAME, "no such service name"),
    CLASS(MPI_ERR_NO_MEM, "out of memory"),
    CLASS(MPI_ERR_NOT_SAME, "arguments differ between processes"),
    CLASS(MPI_ERR_NO_SPACE, "no space left"),
    CLASS(MPI_ERR_NO_SUCH_FILE, "no such file"),
    CLASS(MPI_ERR_PORT, "invalid port"),
    CLASS(MPI_ERR_QUOTA, "quota exceeded"),
    CLASS(MPI_ERR_READ_ONLY, "read-only file or file system"),
    CLASS(MPI_ERR_RMA_ATTACH, "memory cannot be attached"),
    CLASS(MPI_ERR_RMA_CONFLICT, "conflicting accesses to a window"),
    CLASS(MPI_ERR_RMA_RANGE, "access outside a window"),
    CLASS(MPI_ERR_RMA_SHARED, "memory cannot be shared"),
    CLASS(MPI_ERR_RMA_SYNC, "wrong synchronization of a window"),
    CLASS(MPI_ERR_SERVICE, "invalid service name"),
    CLASS(MPI_ERR_SIZE, "invalid size"),
    CLASS(MPI_ERR_SPAWN, "processes could not be spawned"),
    CLASS(MPI_ERR_UNSUPPORTED_DATAREP, "unsupported data representation"),
    CLASS(MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation"),
    CLASS(MPI_ERR_WIN, "invalid window"),
    CLASS(MPI_ERR_RMA_FLAVOR, "wrong flavor of window"),
    CLASS(MPI_ERR_PROC_ABORTED, "a peer process has ended"),
    CLASS(MPI_ERR_VALUE_TOO_LARGE, "value too large to store"),
    CLASS(MPI_ERR_SESSION, "invalid session"),
    CLASS(MPI_ERR_ERRHANDLER, "invalid error handler"),
    CLASS(MPI_ERR_ABI, "ABI setting refused"),
    CLASS(MPIX_ERR_PROC_FAILED, "a process has died"),
    CLASS(MPIX_ERR_PROC_FAILED_PENDING, "a possible sender has died"),
    CLASS(MPIX_ERR_REVOKED, "the communicator was revoked"),
    CLASS(MPI_T_ERR_CANNOT_INIT, "the tool interface cannot be initialized"),
    CLASS(MPI_T_ERR_NOT_ACCESSIBLE, "not accessible at present"),
    CLASS(MPI_T_ERR_NOT_INITIALIZED, "the tool interface is not initialized"),
    CLASS(MPI_T_ERR_NOT_SUPPORTED, "not supported by the tool interface"),
    CLASS(MPI_T_ERR_MEMORY, "out of memory in the tool interface"),
    CLASS(MPI_T_ERR_INVALID, "invalid use of the tool interface"),
    CLASS(MPI_T_ERR_INVALID_INDEX, "invalid index"),
    CLASS(MPI_T_ERR_INVALID_ITEM, "invalid item"),
    CLASS(MPI_T_ERR_INVALID_SESSION, "invalid performance session"),
    CLASS(MPI_T_ERR_INVALID_HANDLE, "invalid tool handle"),
    CLASS(MPI_T_ERR_INVALID_NAME, "no such variable or category"),
    CLASS(MPI_T_ERR_OUT_OF_HANDLES, "no more tool handles"),
    CLASS(MPI_T_ERR_OUT_OF_SESSIONS, "no more performance sessions"),
    CLASS(MPI_T_ERR_CVAR_SET_NOT_NOW, "the variable cannot be set at present"),
    CLASS(MPI_T_ERR_CVAR_SET_NEVER, "the variable can no longer be set"),
    CLASS(MPI_T_ERR_PVAR_NO_WRITE, "the variable cannot be written or reset"),
    CLASS(MPI_T_ERR_PVAR_NO_STARTSTOP, "the variable cannot be started or stopped"),
    CLASS(MPI_T_ERR_PVAR_NO_ATOMIC, "the variable cannot be read and reset at once"),
    CLASS(MPI_ERR_LASTCODE, "last predefined error code"),
};

enum { FIRST_ADDED = MPI_ERR_LASTCODE + 1 };

/* An added class is an added code that is its own class. */
struct added_code {
    int error_class;
    int code_count; /* of a class */
    char *string;   /* from malloc, or NULL */
};

static struct registry added_codes;
int code_last_class = MPI_ERR_LASTCODE;

static const struct standard_class *find_standard(int code)
{
    for (size_t position = 0; position < LENGTH_OF(standard_classes); position++)
        if (standard_classes[position].code == code)
            return &standard_classes[position];
    return NULL;
}

static struct added_code *find_added(int code)
{
    return registry_find(&added_codes, (int64_t)code - FIRST_ADDED);
}

static bool is_added_class(int code)
{
    const struct added_code *added = find_added(code);
    return added && added->error_class == code;
}

static int fail_unknown(int code)
{
    return fail(MPI_ERR_ARG, "%d is not an error code", code);
}

static int fail_not_added(int code, const char *noun)
{
    return fail(MPI_ERR_ARG, "%d is not an error %s that the program has added", code, noun);
}

const char *code_name(int code)
{
    const struct standard_class *standard = find_standard(code);
    return standard ? standard->name : NULL;
}

const char *code_text(int code)
{
    const struct added_code *added = find_added(code);
    if (added)
        return added->string ? added->string : "";
    const struct standard_class *standard = find_standard(code);
    return standard ? standard->text : NULL;
}

int code_get_class(int code, int *error_class)
{
    const struct added_code *added = find_added(code);
    if (!added && !find_standard(code))
        return fail_unknown(code);
    *error_class = added ? added->error_class : code;
    return MPI_SUCCESS;
}

int code_get_string(int code, char *string, int *length)
{
    const char *text = code_text(code);
    if (!text)
        return fail_unknown(code);
    char explanation[MPI_MAX_ERROR_STRING];
    int used = snprintf(string, MPI_MAX_ERROR_STRING, "%s", text);
    if (error_explanation(code, explanation))
        snprintf(string + used, MPI_MAX_ERROR_STRING - used, ": %s", explanation);
    *length = (int)strlen(string);
    return MPI_SUCCESS;
}

static int add(int error_class, int *code)
{
    struct added_code added = {.error_class = error_class};
    int error = registry_add(&added_codes, &added, sizeof added, "an error code", code);
    if (!error)
        *code += FIRST_ADDED;
    return error;
}

int code_add_class(int *error_class)
{
    int error = add(FIRST_ADDED + added_codes.count, error_class);
    if (!error)
        code_last_class = *error_class;
    return error;
}

int code_add(int error_class, int *code)
{
    if (error_class == MPI_SUCCESS || (!find_standard(error_class) && !is_added_class(error_class)))
        return fail(MPI_ERR_ARG, "%d is not an error class", error_class);
    int error = add(error_class, code);
    if (!error && is_added_class(error_class))
        find_added(error_class)->code_count++;
    return error;
}

int code_add_string(int code, const char *string)
{
    struct added_code *added = find_added(code);
    if (!added)
        return fail_not_added(code, "code or class");
    if (strnlen(string, MPI_MAX_ERROR_STRING) == MPI_MAX_ERROR_STRING)
        return fail(MPI_ERR_ARG, "string is longer than %d characters", MPI_MAX_ERROR_STRING - 1);
    char *copy = strdup(string);
    if (!copy)
        return fail_no_memory("an error string");
    free(added->string);
    added->string = copy;
    return MPI_SUCCESS;
}

static int remove_added(int code)
{
    const struct added_code *added = find_added(code);
    if (added->string)
        return fail(MPI_ERR_ARG, "%d still has a string; call MPI_Remove_error_string first", code);
    if (added->code_count > 0)
        return fail(MPI_ERR_ARG, "class %d still has codes; call MPI_Remove_error_code first", code);
    if (added->error_class != code && is_added_class(added->error_class))
        find_added(added->error_class)->code_count--;
    registry_remove(&added_codes, code - FIRST_ADDED);
    while (code_last_class >= FIRST_ADDED && !is_added_class(code_last_class))
        code_last_class--;
    return MPI_SUCCESS;
}

int code_remove_class(int error_class)
{
    return is_added_class(error_class) ? remove_added(error_class) : fail_not_added(error_class, "class");
}

int code_remove(int code)
{
    return find_added(code) && !is_added_class(code) ? remove_added(code) : fail_not_added(code, "code");
}

int code_remove_string(int code)
{
    struct added_code *added = find_added(code);
    if (!added)
        return fail_not_added(code, "code or class");
    if (!added->string)
        return fail(MPI_ERR_ARG, "%d has no string", code);
    free(added->string);
    added->string = NULL;
    return MPI_SUCCESS;
}
