#include "io/view.h"

#include "base/assert.h"

#include <inttypes.h>

/* Far beyond any file, and low enough that sums of a few offsets cannot overflow. */
#define OFFSET_LIMIT (INT64_C(1) << 61)

void cursor_start(struct view_cursor *cursor, const struct view *view, int64_t position, int64_t bytes)
{
    cursor->view = view;
    cursor->position = position;
    cursor->end = position + bytes;
    cursor->next = 0;
    cursor->count = 0;
}

bool cursor_refill(struct view_cursor *cursor)
{
    if (cursor->position == cursor->end)
        return false;
    const struct view *view = cursor->view;
    cursor->next = 0;
    cursor->count =
        datatype_runs(view->tile, &cursor->position, cursor->end, cursor->runs, LENGTH_OF(cursor->runs));
    for (int index = 0; index < cursor->count; index++)
        cursor->runs[index].offset += view->displacement;
    return true;
}

/* The standard names no class for a filetype that breaks its rules; programs expect ROMIO's. */
static int check_runs(struct view *view, bool is_writable)
{
    const struct datatype *tile = view->tile;
    struct view_cursor cursor;
    struct run previous = {0, 0};
    int64_t runs = 0;
    view->is_ascending = tile->extent >= tile->true_extent;
    for (cursor_start(&cursor, view, 0, tile->size); cursor_peek(&cursor); runs++) {
        struct run run = cursor_take(&cursor, INT64_MAX);
        if (run.offset < previous.offset || tile->extent < 0)
            return fail(MPI_ERR_IO,
                        "the displacements of filetype must not be negative, and must not decrease");
        if (run.offset < previous.offset + previous.length) {
            if (is_writable)
                return fail(MPI_ERR_IO, "filetype overlaps itself, which only a read-only file allows");
            view->is_ascending = false;
        }
        previous = run;
    }
    view->run_bytes = runs == 0 || tile->is_contiguous ? INT64_MAX : tile->size / runs;
    return MPI_SUCCESS;
}

static int check_types(const struct datatype *etype, const struct datatype *filetype)
{
    if (!etype->is_committed || !filetype->is_committed)
        return fail(MPI_ERR_TYPE, "%s has not been committed; call MPI_Type_commit first",
                    etype->is_committed ? "filetype" : "etype");
    if (etype->size == 0)
        return fail(MPI_ERR_TYPE, "etype holds no data");
    if (filetype->size % etype->size != 0)
        return fail(MPI_ERR_TYPE,
                    "filetype holds %" PRId64 " bytes, and so is not made of etypes of %" PRId64,
                    filetype->size, etype->size);
    return MPI_SUCCESS;
}

int view_open(struct view *view, struct datatype *etype, struct datatype *filetype, const char *datarep,
              bool is_writable)
{
    *view = (struct view){.etype = etype, .filetype = filetype, .datarep = datarep_find(datarep)};
    datatype_retain(etype);
    datatype_retain(filetype);
    if (!view->datarep)
        return fail(MPI_ERR_UNSUPPORTED_DATAREP,
                    "datarep is '%.128s', but must be native, internal, external32 or a registered name",
                    datarep);
    int error = check_types(etype, filetype);
    if (!error)
        error = datarep_stored_size(view->datarep, etype, &view->etype_bytes);
    if (!error)
        error = datarep_lay_out(view->datarep, filetype, &view->tile);
    return error ? error : check_runs(view, is_writable);
}

void view_close(struct view *view)
{
    struct datatype *parts[] = {view->etype, view->filetype, view->tile};
    for (size_t index = 0; index < LENGTH_OF(parts); index++)
        if (parts[index])
            datatype_release(parts[index]);
}

int view_locate(const struct view *view, int64_t etypes, int64_t bytes, int64_t *position)
{
    if (etypes < 0)
        return fail(MPI_ERR_ARG, "offset is %" PRId64 ", but must be at least 0", etypes);
    const struct datatype *tile = view->tile;
    __int128 end = (__int128)etypes * view->etype_bytes + bytes;
    __int128 reach = end;
    if (end <= OFFSET_LIMIT && tile->size > 0)
        reach =
            (__int128)((int64_t)end / tile->size) * tile->extent + tile->true_lower_bound + tile->true_extent;
    if (end > OFFSET_LIMIT || reach + view->displacement > OFFSET_LIMIT)
        return fail(MPI_ERR_ARG, "an access at offset %" PRId64 " lies beyond the largest possible file",
                    etypes);
    *position = (int64_t)end - bytes;
    return MPI_SUCCESS;
}

int64_t view_offset_at(const struct view *view, int64_t position)
{
    struct run run = {0, 0};
    if (view->tile->size > 0)
        datatype_runs(view->tile, &position, position + 1, &run, 1);
    return view->displacement + run.offset;
}

struct run view_bounds(const struct view *view, int64_t position, int64_t bytes)
{
    ASSERT(bytes > 0);
    if (!view->is_ascending)
        return (struct run){0, OFFSET_LIMIT};
    int64_t first = view_offset_at(view, position);
    return (struct run){first, view_offset_at(view, position + bytes - 1) + 1 - first};
}

int64_t view_etypes_before(const struct view *view, int64_t size)
{
    const struct datatype *tile = view->tile;
    int64_t tiles = tile->extent > 0 ? maximum(size - view->displacement, 0) / tile->extent + 1 : 1;
    __int128 shown = (__int128)tiles * tile->size;
    int64_t low = 0;
    int64_t high = (shown < OFFSET_LIMIT ? (int64_t)shown : OFFSET_LIMIT) / view->etype_bytes;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (view_offset_at(view, middle * view->etype_bytes) < size)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
