#include "rma/segment.h"

#include <inttypes.h>
#include <stdlib.h>

#include "coll/services.h"
#include "rma/lock.h"
#include "transport/shm/shm.h"

/* More than any host has, and small enough to add. */
#define BYTES_LIMIT (INT64_C(1) << 60)

/* CPUs fetch cache lines in pairs, so two parts that shared a pair would slow each other. */
enum { PART_ALIGNMENT = 2 * CACHE_LINE };

/* What each rank tells the others, in three rounds. */
struct share {
    int64_t has_failed;
    int64_t size;
    int64_t alignment;
    int64_t is_contiguous;
    int64_t offset;  /* of the segment, from the first rank of each host */
    int64_t padding; /* that aligns its part in its own mapping */
};

int window_exchange(struct win *win, void *all, int64_t bytes, int error)
{
    int64_t own[EXCHANGE_LIMIT / sizeof(int64_t)];
    memcpy(own, (char *)all + win->rank * bytes, bytes);
    own[0] = error != MPI_SUCCESS;
    error = first_error(error, service_allgather(win->comm, own, all, bytes));
    for (int rank = 0; rank < win->size && !error; rank++)
        if (*(const int64_t *)((char *)all + rank * bytes))
            error = fail(MPI_ERR_NO_MEM, "rank %d could not get the memory for the window", rank);
    return error;
}

static int first_local_rank(const struct win *win)
{
    int rank = 0;
    while (!win->targets[rank].is_mapped)
        rank++;
    return rank;
}

/* The rank whose alignment a contiguous window has. */
static int first_filled_rank(const struct win *win, const struct share *shares)
{
    int rank = 0;
    while (rank < win->size - 1 && shares[rank].size == 0)
        rank++;
    return rank;
}

/* Places the local ranks' parts in the segment, wherever it is mapped so far, and returns its length. */
static int64_t lay_out(struct win *win, const struct share *shares, bool is_contiguous)
{
    int64_t start = win->is_direct ? lock_table_bytes(win->size) : 0;
    int64_t end = start;
    for (int rank = 0; rank < win->size; rank++) {
        if (!win->targets[rank].is_mapped)
            continue;
        if (!is_contiguous || rank == 0) {
            const struct share *aligned = &shares[is_contiguous ? first_filled_rank(win, shares) : rank];
            end = round_up(end, PART_ALIGNMENT);
            start = end + aligned->padding;
            end += maximum(aligned->alignment - PART_ALIGNMENT, 0);
        }
        bool has_address = is_contiguous || shares[rank].size > 0;
        win->targets[rank].memory = has_address ? address_add(win->segment.address, start) : NULL;
        start = minimum(start + minimum(shares[rank].size, BYTES_LIMIT), BYTES_LIMIT);
        end = minimum(end + minimum(shares[rank].size, BYTES_LIMIT), BYTES_LIMIT);
    }
    return maximum(end, 1);
}

static int share_memory(struct win *win, struct share *shares, bool is_contiguous)
{
    struct segment *segment = &win->segment;
    struct share *own = &shares[win->rank];
    int leader = first_local_rank(win);
    segment->bytes = lay_out(win, shares, is_contiguous);
    int error = leader == win->rank ? shm_heap_allocate(segment->bytes, &own->offset) : MPI_SUCCESS;
    segment->is_owned = leader == win->rank && !error;
    segment->offset = own->offset;
    error = window_exchange(win, shares, sizeof *shares, error);
    if (error)
        return error;

    void *address = NULL;
    segment->offset = shares[leader].offset;
    error = shm_heap_map(segment->offset, segment->bytes, &address);
    segment->address = error ? NULL : address;
    lay_out(win, shares, is_contiguous);
    own->padding = (int64_t)(-(uintptr_t)window_self(win)->memory & (own->alignment - 1));
    error = window_exchange(win, shares, sizeof *shares, error);
    lay_out(win, shares, is_contiguous);
    return error;
}

int segment_create(struct win *win, int64_t alignment, bool *is_contiguous)
{
    struct share *shares = calloc(win->size, sizeof *shares);
    if (!shares)
        return fail_no_memory("a window");
    shares[win->rank] = (struct share){
        .size = window_self(win)->size, .alignment = alignment, .is_contiguous = *is_contiguous};
    int error = window_exchange(win, shares, sizeof *shares, MPI_SUCCESS);
    for (int rank = 0; rank < win->size; rank++)
        *is_contiguous |= shares[rank].is_contiguous != 0;
    if (!error)
        error = share_memory(win, shares, *is_contiguous);
    free(shares);
    return error;
}

/* A collective that a death has failed is no barrier: survivors may still use the memory, so it stays. */
void segment_destroy(const struct win *win)
{
    const struct segment *segment = &win->segment;
    if (segment->address)
        shm_heap_unmap(segment->address, segment->bytes);
    if (segment->is_owned && !win->comm->closed_lanes)
        shm_heap_free(segment->offset, segment->bytes);
}
