/* Creating and freeing windows. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "base/settings.h"
#include "boot/boot.h"
#include "coll/algorithms/internal.h"
#include "comm/communicator.h"
#include "comm/construct.h"
#include "engine/peer.h"
#include "engine/revocation.h"
#include "node/node.h"
#include "object/attribute.h"
#include "object/errhandler.h"
#include "object/info.h"
#include "rma/gpu_target.h"
#include "rma/lock_queue.h"
#include "rma/origin_queue.h"
#include "rma/progress_thread.h"
#include "rma/rdma.h"
#include "rma/rma.h"
#include "rma/target_handlers.h"
#include "rma/window_memory.h"

/* What each rank sends to the others once it is ready for their operations. */
struct rank_record {
    int64_t has_failed;
    int64_t size;
    int64_t unit;
    uint64_t address;
    int64_t is_on_gpu;
    int64_t keys_length;
};

/* After a failure other ranks may go on using the window, and must not wait for this one. */
static void destroy(struct win *win, int error)
{
    if (win->comm)
        comm_give_up(win->comm, error);
    bool uses_progress_thread = win->uses_progress_thread;
    bool is_in_use = win->rdma && win->flavor == MPI_WIN_FLAVOR_ALLOCATE && error &&
                     (lost_peer_count > 0 || win->comm->closed_lanes);
    if (recent_window == win)
        recent_window = NULL;
    rdma_destroy(win, is_in_use);
    if (!is_in_use)
        window_memory_destroy(win);
    target_abandon_transfers(win);
    window_clear_gpu_memory(win);
    gpu_failure_clear(&win->failure);
    if (win->comm) {
        win->comm->host = NULL;
        comm_release(win->comm);
    }
    origin_queues_destroy(win);
    free(win->lock_queue);
    regions_clear(&win->attached);
    info_destroy(win->hints);
    errhandler_attach(&win->owner, NULL);
    free(win->targets);
    object_destroy(win);
    if (uses_progress_thread)
        progress_thread_release();
}

static bool is_allocated(const struct win *win)
{
    return win->flavor == MPI_WIN_FLAVOR_ALLOCATE || win->flavor == MPI_WIN_FLAVOR_SHARED;
}

/* The heap of a host is common to the job's ranks there even if DUNLIN_TRANSPORTS leaves out shm. */
static bool shares_heap(struct process process)
{
    return process.job == boot.job && job_host_of(boot.job, process.rank) == job_host_of(boot.job, boot.rank);
}

/* All ranks decide alike, since sharing a host is mutual. */
static int choose_paths(struct win *win, const struct comm *comm)
{
    bool is_shared = win->flavor == MPI_WIN_FLAVOR_SHARED;
    win->is_direct = true;
    for (int rank = 0; rank < win->size; rank++) {
        struct process process = group_process(comm->group, rank);
        bool is_local = is_allocated(win) && node_is_local(process);
        if (is_shared && !shares_heap(process))
            return fail(MPI_ERR_RMA_SHARED,
                        "rank %d of %s shares no memory with this process; split the communicator with "
                        "MPI_COMM_TYPE_SHARED first",
                        rank, comm_name(comm));
        win->targets[rank].is_mapped = rank == win->rank || is_local || is_shared;
        win->is_direct &= is_local;
    }
    if (win->is_direct)
        return MPI_SUCCESS;
    win->lock_queue = calloc(1, lock_queue_bytes(win->size));
    return win->lock_queue ? origin_queues_create(win) : fail_no_memory("a window");
}

static int start_progress(struct win *win)
{
    if (win->is_direct || win->size == 1 || settings.progress_thread != PROGRESS_THREAD_ON)
        return MPI_SUCCESS;
    int error = progress_thread_acquire();
    win->uses_progress_thread = !error;
    return error;
}

/* A rank that finishes first may send to this one before the call returns here. */
static int exchange_records(struct win *win, int error)
{
    struct rank_record *all = calloc(win->size, sizeof *all);
    if (!all)
        return fail_no_memory("a window");
    const struct target *self = window_self(win);
    int64_t longest_keys = error ? 0 : rdma_prepare(win);
    all[win->rank] = (struct rank_record){
        0, self->size, self->unit, (uintptr_t)self->memory, self->is_on_gpu, longest_keys};
    error = window_exchange(win, all, sizeof *all, error);
    for (int rank = 0; rank < win->size && !error; rank++) {
        win->targets[rank].size = all[rank].size;
        win->targets[rank].unit = all[rank].unit;
        win->targets[rank].address = all[rank].address;
        win->targets[rank].is_on_gpu = all[rank].is_on_gpu;
        longest_keys = maximum(longest_keys, all[rank].keys_length);
    }
    free(all);
    return error ? error : rdma_exchange_keys(win, longest_keys);
}

static int build(struct win *win, const struct target *self, const struct info *info, struct comm *comm)
{
    win->targets = calloc(win->size, sizeof *win->targets);
    if (!win->targets)
        return fail_no_memory("a window");
    *window_self(win) = *self;
    target_handlers_install();
    bool is_contiguous =
        win->flavor == MPI_WIN_FLAVOR_SHARED && !info_boolean(info, "alloc_shared_noncontig", false);
    int error = choose_paths(win, comm);
    if (!error)
        error = comm_duplicate_private(comm, win, &win->comm);
    if (!error && is_allocated(win))
        error = window_memory_create(win, memory_alignment(info), &is_contiguous);
    if (error)
        return error;
    error = window_start_hints(win, info, is_contiguous);
    if (!error && win->flavor == MPI_WIN_FLAVOR_CREATE)
        error = window_add_gpu_memory(win, self->memory, self->size);
    return exchange_records(win, error ? error : start_progress(win));
}

static int make(int flavor, const struct target *self, const struct info *info, struct comm *comm,
                struct win **result)
{
    if (self->unit <= 0)
        return fail(MPI_ERR_DISP, "disp_unit is %" PRId64 ", but must be at least 1", self->unit);
    int error = comm_require_intra(comm);
    if (error)
        return error;
    struct win *win = object_create(OBJECT_WIN, sizeof *win);
    if (!win)
        return fail_no_memory("a window");
    win->handle = win_to_handle(win);
    win->size = comm->size;
    win->rank = comm->rank;
    win->flavor = flavor;
    win->unit = self->unit <= INT_MAX ? (int)self->unit : MPI_UNDEFINED;
    win->model = MPI_WIN_UNIFIED;
    win->counter_type = MPI_INT;
    win->counter_width = sizeof(int);
    error = build(win, self, info, comm);
    if (error)
        destroy(win, error);
    else
        *result = win;
    return error;
}

int window_create(void *base, int64_t size, int64_t unit, const struct info *info, struct comm *comm,
                  struct win **win)
{
    if (!base && size > 0)
        return fail(MPI_ERR_BASE, "base is a null pointer, but size is %" PRId64, size);
    bool is_on_gpu = payload_of(&(struct buffer){base, size, datatype_predefined(DATATYPE_BYTE)}).kind;
    return make(MPI_WIN_FLAVOR_CREATE,
                &(struct target){.memory = base, .size = size, .unit = unit, .is_on_gpu = is_on_gpu}, info,
                comm, win);
}

int window_create_dynamic(const struct info *info, struct comm *comm, struct win **win)
{
    return make(MPI_WIN_FLAVOR_DYNAMIC, &(struct target){.unit = 1}, info, comm, win);
}

int window_allocate(int flavor, int64_t size, int64_t unit, const struct info *info, struct comm *comm,
                    void *base, struct win **win)
{
    int error = make(flavor, &(struct target){.size = size, .unit = unit}, info, comm, win);
    if (!error)
        memcpy(base, &window_self(*win)->memory, sizeof(void *));
    return error;
}

/* The barrier keeps this rank serving until all have ended their epochs. After a death it could not succeed,
 * and might never end, since other ranks may wait for a call that this one has left out. */
int window_free(struct win **handle)
{
    struct win *win = *handle;
    int error = window_check_no_epoch(win);
    if (!error)
        error = window_check_not_exposed(win);
    if (!error)
        error = attributes_clear(win, &win->attributes);
    if (error)
        return error;
    error = lost_peer_count > 0 ? comm_check_losses(win->comm, MPI_ANY_SOURCE) : MPI_SUCCESS;
    if (!error)
        error = internal_barrier(win->comm);
    if (error)
        errhandler_blame(&win->owner);
    destroy(win, error);
    *handle = NULL;
    return error;
}
