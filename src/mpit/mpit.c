/* MPI_T_init_thread, MPI_T_finalize, and MPI_T's error codes. */
#include "mpit/mpit.h"

#include <string.h>

#include "base/thread_level.h"
#include "engine/thread_admission.h"
#include "mpit/catalogue.h"
#include "object/error_codes.h"

static int64_t initializations;

/* MPI_T's codes are recognized by name, since only the standard ABI gives these codes a range of their
 * own. */
int error_for_tools(int error)
{
    static const char prefix[] = "MPI_T_";
    const char *name = code_name(error);
    if (name && strncmp(name, prefix, strlen(prefix)) == 0)
        return error;
    return error == MPI_ERR_NO_MEM ? MPI_T_ERR_MEMORY : MPI_T_ERR_INVALID;
}

int tool_check_initialized(void)
{
    return initializations ? MPI_SUCCESS : MPI_T_ERR_NOT_INITIALIZED;
}

int tool_init(int required, int *provided)
{
    if (!thread_level_name(required))
        return MPI_T_ERR_INVALID;
    /* A tool's thread reads what the program's calls write, so from now on those take the lock too. */
    if (required == MPI_THREAD_MULTIPLE)
        locking_require();
    *provided = required;
    initializations++;
    return MPI_SUCCESS;
}

int tool_finalize(void)
{
    int error = tool_check_initialized();
    if (!error && --initializations == 0) {
        pvar_sessions_free_all();
        registrations_free_all();
    }
    return error;
}

int tool_check_member(const struct list *list, const void *handle, int error)
{
    if (!initializations)
        return MPI_T_ERR_NOT_INITIALIZED;
    for (const struct link *link = list->first; link; link = link->next)
        if (link == handle)
            return MPI_SUCCESS;
    return error;
}
