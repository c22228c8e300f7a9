/* MPI_Alloc_mem, MPI_Win_attach, their inverses, and MPI_Win_shared_query. */
#include <inttypes.h>
#include <stdlib.h>

#include "memory/lasting_memory.h"
#include "object/info.h"
#include "rma/gpu_target.h"
#include "rma/rdma.h"
#include "rma/rma.h"

enum { ALIGNMENT_LIMIT = 1024 * MIB };

/* Lets MPI_Free_mem refuse what free would crash on. */
static struct regions allocations;

int64_t memory_alignment(const struct info *info)
{
    int64_t wanted = info_number(info, "mpi_minimum_memory_alignment", 0);
    bool is_usable = wanted > CACHE_LINE && wanted <= ALIGNMENT_LIMIT && (wanted & (wanted - 1)) == 0;
    return is_usable ? wanted : CACHE_LINE;
}

int memory_allocate(int64_t size, const struct info *info, void *base)
{
    void *memory;
    if (posix_memalign(&memory, memory_alignment(info), maximum(size, 1)) != 0)
        return fail(MPI_ERR_NO_MEM, "out of memory for %" PRId64 " bytes", size);
    /* The record is already there if the program gave the same address to free. */
    regions_remove(&allocations, (uintptr_t)memory);
    int error = regions_add(&allocations, (uintptr_t)memory, 1, NULL);
    if (error) {
        free(memory);
        return error;
    }
    lasting_memory_begin(memory, size);
    memcpy(base, &memory, sizeof memory);
    return MPI_SUCCESS;
}

int memory_free(void *base)
{
    if (base && !regions_remove(&allocations, (uintptr_t)base))
        return fail(MPI_ERR_BASE, "base, %p, did not come from MPI_Alloc_mem, or was already freed", base);
    lasting_memory_end(base);
    free(base);
    return MPI_SUCCESS;
}

static int check_dynamic(const struct win *win)
{
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return MPI_SUCCESS;
    return fail(MPI_ERR_RMA_FLAVOR, "the window was not made by MPI_Win_create_dynamic");
}

int window_attach(struct win *win, void *base, int64_t size)
{
    int error = check_dynamic(win);
    if (error)
        return error;
    if (size == 0) {
        win->empty_attachments++;
        return MPI_SUCCESS;
    }
    if (!base)
        return fail(MPI_ERR_BASE, "base is a null pointer, but size is %" PRId64, size);
    error = regions_add(&win->attached, (uintptr_t)base, size, NULL);
    if (!error && (error = window_add_gpu_memory(win, base, size)))
        regions_remove(&win->attached, (uintptr_t)base);
    if (!error && win->rdma)
        rdma_attach(win, base, size);
    return error;
}

int window_detach(struct win *win, const void *base)
{
    int error = check_dynamic(win);
    if (error)
        return error;
    window_remove_gpu_memory(win, base);
    if (regions_remove(&win->attached, (uintptr_t)base)) {
        if (win->rdma)
            rdma_detach(win, base);
        return MPI_SUCCESS;
    }
    if (win->empty_attachments == 0)
        return fail(MPI_ERR_RMA_ATTACH, "no memory is attached to the window at %p", base);
    win->empty_attachments--;
    return MPI_SUCCESS;
}

/* The rank that MPI_PROC_NULL means in MPI_Win_shared_query. */
static int first_rank_with_memory(const struct win *win)
{
    for (int rank = 0; rank < win->size; rank++)
        if (win->targets[rank].size > 0)
            return rank;
    return 0;
}

int window_shared_query(const struct win *win, int rank, MPI_Aint *size, int64_t *unit, void *base)
{
    if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        return fail(MPI_ERR_RMA_FLAVOR, "a dynamic window has no memory to share");
    if (rank == MPI_PROC_NULL)
        rank = first_rank_with_memory(win);
    if (!window_has_rank(win, rank))
        return window_explain_rank(win, rank, "rank");
    const struct target *target = &win->targets[rank];
    *size = target->is_mapped ? target->size : 0;
    *unit = target->unit;
    memcpy(base, &target->memory, sizeof(void *));
    return MPI_SUCCESS;
}
