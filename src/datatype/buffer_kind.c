/* Finds out which kind of memory a buffer is, in a process that may have loaded the GPU's driver. */
#include "datatype/datatype.h"
#include "memory/gpu.h"

enum { RUNS_AT_ONCE = 64, PAGE = 4 * KIB, LONGEST_HOST_ARRAY = 1024 * MIB };

_Thread_local bool is_stream_ordered;

static bool contains(const struct memory_info *memory, uintptr_t address)
{
    return address - memory->start < memory->size;
}

/* Looks for a GPU's memory at the places that a datatype's constructors name, which are far fewer than its
 * runs. Each layout is listed once, with the first place where it is used. */
struct search {
    struct type_layout *first;
    struct type_layout *last;
    uintptr_t latest_page;
    bool has_found_gpu;
};

static void look_at_address(struct search *search, const char *address)
{
    if (search->has_found_gpu || (uintptr_t)address / PAGE == search->latest_page)
        return;
    struct memory_info memory = memory_query(address);
    search->latest_page = (uintptr_t)address / PAGE;
    search->has_found_gpu = memory_is_on_gpu(&memory);
}

static char *first_byte(const struct type_layout *layout, char *origin)
{
    for (; layout && !layout->offsets; layout = layout->entries[0].piece.layout)
        origin = address_add(origin, layout->entries[0].piece.displacement);
    return layout ? address_add(origin, layout->offsets[0]) : origin;
}

/* Units at even distances whose first and last are on the host are taken to be in one array. */
static void look_at_piece(struct search *search, const struct piece *piece, char *origin)
{
    struct type_layout *layout = (struct type_layout *)piece->layout;
    origin = address_add(origin, piece->displacement);
    char *start = first_byte(layout, origin);
    look_at_address(search, start);
    look_at_address(search, address_add(start, (int64_t)((uint64_t)(piece->count - 1) * piece->stride)));
    if (!layout || layout->next_in_search || layout == search->last)
        return;
    layout->search_origin = origin;
    *(search->last ? &search->last->next_in_search : &search->first) = layout;
    search->last = layout;
}

static bool has_part_on_gpu(const struct buffer *buffer)
{
    struct search search = {NULL};
    struct piece whole = piece_times(buffer->datatype->stream, buffer->count);
    look_at_piece(&search, &whole, buffer->address);
    for (const struct type_layout *layout = search.first; layout; layout = layout->next_in_search) {
        for (int64_t i = 0; i < layout->count && !search.has_found_gpu; i++) {
            if (layout->offsets)
                look_at_address(&search, address_add(layout->search_origin, layout->offsets[i]));
            else
                look_at_piece(&search, &layout->entries[i].piece, layout->search_origin);
        }
    }
    for (struct type_layout *layout = search.first, *next; layout; layout = next) {
        next = layout->next_in_search;
        layout->next_in_search = NULL;
    }
    return search.has_found_gpu;
}

/* Asks once for each allocation on a GPU, and for each page of the host. */
static const struct memory_kind *kind_of_runs(const struct buffer *buffer)
{
    struct gpu *gpu = NULL;
    bool is_mixed = false;
    struct memory_info latest = {MEMORY_HOST};
    for (int64_t position = 0, end = buffer->count * buffer->datatype->size; position < end;) {
        struct run runs[RUNS_AT_ONCE];
        int count = datatype_runs(buffer->datatype, &position, end, runs, RUNS_AT_ONCE);
        for (int i = 0; i < count; i++) {
            char *address = address_add(buffer->address, runs[i].offset);
            if (contains(&latest, (uintptr_t)address))
                continue;
            latest = memory_query(address);
            if (latest.type == MEMORY_HOST)
                latest = (struct memory_info){.start = (uintptr_t)address & -PAGE, .size = PAGE};
            gpu = !gpu && memory_is_on_gpu(&latest) ? latest.gpu : gpu;
            is_mixed |= !memory_is_on_gpu(&latest) || latest.gpu != gpu;
        }
    }
    return !gpu ? NULL : is_mixed ? &gpu->mixed_kind : &gpu->kind;
}

/* A datatype may join several allocations, of any kinds. Its runs are looked at only if it could. */
const struct memory_kind *buffer_kind(char *address, int64_t count, struct datatype *datatype)
{
    if (count == 0 || datatype->size == 0 || !cuda_is_loaded())
        return NULL;
    int64_t reach = (count - 1) * datatype->extent;
    char *lowest = address_add(address, datatype->true_lower_bound + minimum(reach, 0));
    int64_t span = datatype->true_extent + (reach < 0 ? -reach : reach);
    char *highest = address_add(lowest, span - 1);
    struct memory_info memory = memory_query(lowest);
    bool is_one_run = datatype->is_contiguous || (datatype->is_run && count == 1);
    if (is_one_run || contains(&memory, (uintptr_t)highest))
        return memory_is_on_gpu(&memory) ? &memory.gpu->kind : NULL;
    const struct buffer buffer = {address, count, datatype};
    bool ends_on_host = memory.type == MEMORY_HOST && memory_query(highest).type == MEMORY_HOST;
    if (ends_on_host && ((address && span <= LONGEST_HOST_ARRAY) || !has_part_on_gpu(&buffer)))
        return NULL;
    return kind_of_runs(&buffer);
}

/* Pinned memory has no kind, but a copy from the GPU may still be filling it. */
int payload_await_producer(const struct payload *payload)
{
    if (payload->bytes == 0 || !cuda_is_loaded() || is_stream_ordered)
        return MPI_SUCCESS;
    const struct memory_kind *kind = payload->layout ? payload->kind : NULL;
    if (kind && kind->is_mixed)
        return gpu_await_all_default_streams(kind->gpu);
    return gpu_await_default_stream(kind ? kind->gpu : memory_query(payload_start(payload)).gpu);
}
