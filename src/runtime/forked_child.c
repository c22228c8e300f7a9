#include "runtime/forked_child.h"

#include <fnmatch.h>
#include <pthread.h>

#include "base/error.h"
#include "base/library_lock.h"
#include "boot/boot.h"
#include "node/watch.h"

static const char *const local_calls[] = {"MPI_Finalize",
                                          "MPI_Finalized",
                                          "MPI_Initialized",
                                          "MPI_Abort",
                                          "MPI_Query_thread",
                                          "MPI_Is_thread_main",
                                          "MPI_T_*",
                                          "MPI_Type_*",
                                          "MPI_Group_*",
                                          "MPI_Info_*",
                                          "MPI_Op_*",
                                          "MPI_Status_*",
                                          "MPI_Err*",
                                          "MPI_Pack*",
                                          "MPI_Unpack*",
                                          "MPI_Reduce_local*",
                                          "MPI_Get_address",
                                          "MPI_Get_count*",
                                          "MPI_Get_elements*",
                                          "MPI_Get_*version",
                                          "MPI_Get_processor_name",
                                          "MPI_Attr_*",
                                          "MPI_Keyval_*",
                                          "*_attr",
                                          "*_keyval",
                                          "*_errhandler",
                                          "*_[gs]et_name",
                                          "*_rank",
                                          "MPI_Comm_*size",
                                          "MPI_Comm_group",
                                          "MPI_Comm_compare",
                                          "MPI_Comm_get_parent",
                                          "MPI_Comm_test_inter",
                                          "MPI_Topo_test",
                                          "MPI_Cart_get",
                                          "MPI_Cart_coords",
                                          "MPI_Cart_shift",
                                          "MPI_Dims_create",
                                          NULL};

static const char *const cleanup_calls[] = {
    "*_free",     "*_finalize",   "*_close",        "*_disconnect",       "*_detach*",       "MPI_Barrier",
    "MPI_Cancel", "MPI_Free_mem", "MPI_Close_port", "MPI_Unpublish_name", "MPI_Win_unlock*", NULL};

/* The child of a process that has no peers shares only this much with it, and may use the rest of MPI. */
static const char *const shared_memory_calls[] = {"MPI_Win_*", "MPI_*_mem", "MPI_Session_finalize", NULL};

static bool is_child;
static bool has_peers;

static bool is_among(const char *function, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, function, 0) != 0)
        patterns++;
    return *patterns;
}

static int screen(const char *function)
{
    if ((!has_peers && !is_among(function, shared_memory_calls)) || is_among(function, local_calls))
        return MPI_SUCCESS;
    if (is_among(function, cleanup_calls))
        return CALL_SKIPPED;
    return fail(MPI_ERR_OTHER, "it was called in a child of fork, and only the parent is part of the job");
}

static void enter_child(void)
{
    if (!is_child)
        has_peers = boot.job->size > 1 || jobs.first != jobs.last || watch_is_any();
    is_child = true;
    library_restart_in_child(screen);
    watch_abandon_all();
    boot_abandon_launcher();
}

int forked_child_prepare(void)
{
    static bool is_prepared;
    is_prepared = is_prepared || pthread_atfork(NULL, NULL, enter_child) == 0;
    return is_prepared ? MPI_SUCCESS : fail_no_memory("a handler for fork");
}

bool is_forked_child(void)
{
    return is_child;
}
