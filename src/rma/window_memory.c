#include "rma/window_memory.h"

#include <stdlib.h>

#include "node/heap.h"
#include "rma/lock.h"

/* More than any host has, and small enough to add. */
#define BYTES_LIMIT (INT64_C(1) << 60)

/* CPUs fetch cache lines in pairs, so two parts that shared a pair would slow each other. */
enum { PART_ALIGNMENT = 2 * CACHE_LINE };

/* What each rank sends to the others about its part. The last two fields each take a further exchange. */
struct part {
    int64_t has_failed;
    int64_t size;
    int64_t alignment;
    int64_t is_contiguous;
    int64_t offset;  /* in the heap, from the first rank of each host */
    int64_t padding; /* that aligns its part in its own mapping */
};

_Static_assert(sizeof(struct part) <= EXCHANGE_LIMIT, "a part fits an exchange");

static int first_local_rank(const struct win *win)
{
    int rank = 0;
    while (!win->targets[rank].is_mapped)
        rank++;
    return rank;
}

/* The rank whose alignment a contiguous window has. */
static int first_filled_rank(const struct win *win, const struct part *parts)
{
    int rank = 0;
    while (rank < win->size - 1 && parts[rank].size == 0)
        rank++;
    return rank;
}

/* Places the local ranks' parts in the shared memory, at its present address, and returns its length. The
 * length allows for the most padding that a part could need, so it does not depend on the mapping. */
static int64_t lay_out(struct win *win, const struct part *parts, bool is_contiguous)
{
    int64_t length = win->is_direct ? lock_table_bytes(win->size) : 0;
    int64_t start = length; /* of the next part */
    for (int rank = 0; rank < win->size; rank++) {
        if (!win->targets[rank].is_mapped)
            continue;
        if (!is_contiguous || rank == 0) {
            const struct part *aligned = &parts[is_contiguous ? first_filled_rank(win, parts) : rank];
            length = round_up(length, PART_ALIGNMENT);
            start = length + aligned->padding;
            length += maximum(aligned->alignment - PART_ALIGNMENT, 0);
        }
        bool has_address = is_contiguous || parts[rank].size > 0;
        win->targets[rank].memory = has_address ? address_add(win->shared_memory.address, start) : NULL;
        int64_t size = minimum(parts[rank].size, BYTES_LIMIT);
        start = minimum(start + size, BYTES_LIMIT);
        length = minimum(length + size, BYTES_LIMIT);
    }
    return maximum(length, 1);
}

/* The first rank of each host allocates for all there. */
static int allocate(struct win *win, struct part *parts, bool is_contiguous)
{
    struct window_memory *memory = &win->shared_memory;
    int leader = first_local_rank(win);
    int error = MPI_SUCCESS;
    memory->bytes = lay_out(win, parts, is_contiguous);
    if (leader == win->rank) {
        error = node_heap_allocate(memory->bytes, &memory->offset);
        memory->is_owned = !error;
        parts[leader].offset = memory->offset;
    }
    error = window_exchange(win, parts, sizeof *parts, error);
    if (!error)
        memory->offset = parts[leader].offset;
    return error;
}

/* A mapping is aligned only to a page, so a rank must see where its part falls before it can pad it. */
static int map(struct win *win, struct part *parts, bool is_contiguous)
{
    struct window_memory *memory = &win->shared_memory;
    struct part *own = &parts[win->rank];
    void *address = NULL;
    int error = node_heap_map(memory->offset, memory->bytes, &address);
    memory->address = error ? NULL : address;
    lay_out(win, parts, is_contiguous);
    own->padding = (int64_t)(-(uintptr_t)window_self(win)->memory & (own->alignment - 1));
    error = window_exchange(win, parts, sizeof *parts, error);
    lay_out(win, parts, is_contiguous);
    return error;
}

int window_memory_create(struct win *win, int64_t alignment, bool *is_contiguous)
{
    struct part *parts = calloc(win->size, sizeof *parts);
    if (!parts)
        return fail_no_memory("a window");
    parts[win->rank] = (struct part){
        .size = window_self(win)->size, .alignment = alignment, .is_contiguous = *is_contiguous};
    int error = window_exchange(win, parts, sizeof *parts, MPI_SUCCESS);
    for (int rank = 0; rank < win->size; rank++)
        *is_contiguous |= parts[rank].is_contiguous != 0;
    if (!error)
        error = allocate(win, parts, *is_contiguous);
    if (!error)
        error = map(win, parts, *is_contiguous);
    free(parts);
    return error;
}

/* After a death has failed a collective, survivors may still use the memory, so it is not freed. */
void window_memory_destroy(const struct win *win)
{
    const struct window_memory *memory = &win->shared_memory;
    if (memory->address)
        node_heap_unmap(memory->address, memory->bytes);
    if (memory->is_owned && !win->comm->closed_lanes)
        node_heap_free(memory->offset, memory->bytes);
}
