/* The pack cursor: visits any range of a datatype's packed form, in order, to copy it or to list its runs.
 *
 * It recurses through the tree of layouts, and seeks only at the two ends of the range. Levels above
 * RECURSION_LIMIT are descended in a loop, once for each part of the range below them, so the stack stays
 * bounded however deeply a type is nested.
 */
#include "datatype/datatype.h"
#include "memory/strided_copy.h"

enum {
    RECURSION_LIMIT = 12, /* each level takes 300 to 400 bytes of stack */
    COLUMN_MIN_UNITS = 4,
    COLUMN_BATCH = 64, /* units that stay in the L1 cache while each of their runs is copied */
};

enum purpose { GATHER, SCATTER, LIST };

/* Each walk_ function visits `bytes` bytes from `position` on, both of which count in the packed form of what
 * it is given. `base` is the address that displacements are added to. */
struct cursor {
    enum purpose purpose;
    int64_t done; /* bytes visited */
    char *packed; /* for GATHER and SCATTER; the rest is for LIST */
    struct run *runs;
    int run_count;
    int run_capacity;
    bool is_full;
};

static void walk_piece(struct cursor *cursor, const struct piece *piece, uintptr_t base, int64_t position,
                       int64_t bytes);

static void list_run(struct cursor *cursor, uintptr_t offset, int64_t length)
{
    struct run *end = cursor->runs + cursor->run_count;
    if (cursor->is_full)
        return;
    if (cursor->run_count > 0 && (uintptr_t)end[-1].offset + end[-1].length == offset) {
        end[-1].length += length;
    } else if (cursor->run_count < cursor->run_capacity) {
        cursor->runs[cursor->run_count++] = (struct run){(int64_t)offset, length};
    } else {
        cursor->is_full = true;
        return;
    }
    cursor->done += length;
}

static void visit_run(struct cursor *cursor, uintptr_t address, int64_t length)
{
    if (cursor->purpose == LIST) {
        list_run(cursor, address, length);
        return;
    }
    if (cursor->purpose == GATHER)
        copy_user_data(cursor->packed + cursor->done, (const void *)address, length);
    else
        copy_user_data((void *)address, cursor->packed + cursor->done, length);
    cursor->done += length;
}

/* Runs of one length, either `stride` apart or at `offsets`. */
static void visit_runs(struct cursor *cursor, uintptr_t base, int64_t length, int64_t count, int64_t stride,
                       const int64_t *offsets)
{
    if (cursor->purpose != LIST) {
        copy_runs(&(struct run_series){.is_gather = cursor->purpose == GATHER,
                                       .length = length,
                                       .count = count,
                                       .memory = base,
                                       .memory_stride = stride,
                                       .offsets = offsets,
                                       .packed = cursor->packed + cursor->done,
                                       .packed_stride = length});
        cursor->done += length * count;
    } else if (!offsets && stride == length) {
        list_run(cursor, base, length * count);
    } else {
        for (int64_t i = 0; i < count && !cursor->is_full; i++)
            list_run(cursor, base + (offsets ? (uintptr_t)offsets[i] : (uintptr_t)stride * i), length);
    }
}

/* Copies an array of small structures field by field, so that the inner loop has a fixed length. */
static void copy_columns(struct cursor *cursor, const struct piece *piece, uintptr_t base, int64_t count)
{
    struct run_series series = {.is_gather = cursor->purpose == GATHER,
                                .count = count,
                                .memory_stride = piece->stride,
                                .packed = cursor->packed + cursor->done,
                                .packed_stride = piece->unit};
    for (int64_t i = 0; i < piece->layout->count; i++) {
        const struct piece *field = &piece->layout->entries[i].piece;
        series.length = field->unit;
        series.memory = base + field->displacement;
        for (int64_t run = 0; run < field->count; run++) {
            copy_runs(&series);
            series.memory += field->stride;
            series.packed += field->unit;
        }
    }
    cursor->done += count * piece->unit;
}

static void walk_table(struct cursor *cursor, const struct type_layout *table, uintptr_t base,
                       int64_t position, int64_t bytes)
{
    int64_t length = table->run_length;
    const int64_t *offset = table->offsets + position / length;
    position %= length;
    if (position > 0) {
        int64_t head = minimum(bytes, length - position);
        visit_run(cursor, base + *offset++ + position, head);
        bytes -= head;
    }
    visit_runs(cursor, base, length, bytes / length, 0, offset);
    if (bytes % length > 0)
        visit_run(cursor, base + offset[bytes / length], bytes % length);
}

/* A binary search that stops at once for the start of the list, which is the usual position. */
static const struct entry *entry_at(const struct type_layout *list, int64_t position)
{
    const struct entry *entry = list->entries;
    for (int64_t count = list->count; count > 1 && entry->position < position; count -= count / 2)
        if (entry[count / 2].position <= position)
            entry += count / 2;
    return entry;
}

/* Copies entries for as long as they are single runs that end by `end`. Returns the first that isn't. */
static ALWAYS_INLINE const struct entry *copy_entries(struct cursor *cursor, const struct entry *entry,
                                                      uintptr_t base, int64_t end, bool is_gather)
{
    char *packed = cursor->packed + cursor->done;
    for (; entry->position < end && entry[1].position <= end && piece_is_run(&entry->piece); entry++) {
        char *memory = (char *)(base + entry->piece.displacement);
        int64_t length = entry->piece.unit;
        copy_run(is_gather ? packed : memory, is_gather ? memory : packed, length);
        packed += length;
    }
    cursor->done = packed - cursor->packed;
    return entry;
}

static void walk_list(struct cursor *cursor, const struct type_layout *list, uintptr_t base, int64_t position,
                      int64_t bytes)
{
    int64_t end = position + bytes;
    const struct entry *entry = entry_at(list, position);
    for (int64_t within = position - entry->position; entry->position < end && !cursor->is_full; within = 0) {
        walk_piece(cursor, &entry->piece, base, within,
                   minimum(end, entry[1].position) - entry->position - within);
        entry++;
        if (cursor->purpose == GATHER)
            entry = copy_entries(cursor, entry, base, end, true);
        else if (cursor->purpose == SCATTER)
            entry = copy_entries(cursor, entry, base, end, false);
    }
}

/* A range within one unit. */
static void walk_unit(struct cursor *cursor, const struct type_layout *layout, uintptr_t base,
                      int64_t position, int64_t bytes)
{
    if (!layout)
        visit_run(cursor, base + position, bytes);
    else if (layout->offsets)
        walk_table(cursor, layout, base, position, bytes);
    else
        walk_list(cursor, layout, base, position, bytes);
}

static void walk_whole_units(struct cursor *cursor, const struct piece *piece, uintptr_t base, int64_t count)
{
    uintptr_t stride = piece->stride;
    if (!piece->layout) {
        visit_runs(cursor, base, piece->unit, count, piece->stride, NULL);
    } else if (piece->layout->is_small && count >= COLUMN_MIN_UNITS && cursor->purpose != LIST) {
        for (int64_t i = 0; i < count; i += COLUMN_BATCH)
            copy_columns(cursor, piece, base + i * stride, minimum(count - i, COLUMN_BATCH));
    } else {
        for (int64_t i = 0; i < count && !cursor->is_full; i++)
            walk_unit(cursor, piece->layout, base + i * stride, 0, piece->unit);
    }
}

/* Ignores the piece's count, since the range bounds the walk. */
static void walk_piece(struct cursor *cursor, const struct piece *piece, uintptr_t base, int64_t position,
                       int64_t bytes)
{
    int64_t unit = piece->unit;
    uintptr_t stride = piece->stride;
    base += piece->displacement;
    if (position >= unit) {
        base += position / unit * stride;
        position %= unit;
    }
    if (position > 0 || bytes <= unit) {
        int64_t head = minimum(bytes, unit - position);
        walk_unit(cursor, piece->layout, base, position, head);
        if (head == bytes)
            return;
        base += stride;
        bytes -= head;
    }
    int64_t whole = bytes / unit;
    walk_whole_units(cursor, piece, base, whole);
    if (bytes > whole * unit)
        walk_unit(cursor, piece->layout, base + whole * stride, 0, bytes - whole * unit);
}

static bool is_deep(const struct piece *piece)
{
    return piece->layout && piece->layout->height > RECURSION_LIMIT;
}

/* Descends in a loop, and visits the start of the range for as long as it lies in adjacent shallow pieces. */
static void walk_deep_piece(struct cursor *cursor, const struct piece *piece, uintptr_t base,
                            int64_t position, int64_t bytes)
{
    for (;;) {
        base += piece->displacement + position / piece->unit * (uintptr_t)piece->stride;
        position %= piece->unit;
        bytes = minimum(bytes, piece->unit - position);
        const struct entry *entry = entry_at(piece->layout, position);
        if (!is_deep(&entry->piece)) {
            while (entry->position < position + bytes && !is_deep(&entry->piece))
                entry++;
            walk_list(cursor, piece->layout, base, position, minimum(bytes, entry->position - position));
            return;
        }
        bytes = minimum(bytes, entry[1].position - position);
        position -= entry->position;
        piece = &entry->piece;
    }
}

static void walk(struct cursor *cursor, const struct datatype *datatype, const char *address,
                 int64_t position, int64_t bytes)
{
    const struct piece *stream = &datatype->stream;
    if (bytes <= 0)
        return;
    if (datatype->is_contiguous) {
        visit_run(cursor, (uintptr_t)address + datatype->true_lower_bound + position, bytes);
    } else if (likely(!is_deep(stream))) {
        walk_piece(cursor, stream, (uintptr_t)address, position, bytes);
    } else {
        while (cursor->done < bytes && !cursor->is_full)
            walk_deep_piece(cursor, stream, (uintptr_t)address, position + cursor->done,
                            bytes - cursor->done);
    }
}

void datatype_gather(const struct datatype *datatype, const char *address, int64_t position, void *packed,
                     int64_t bytes)
{
    walk(&(struct cursor){.purpose = GATHER, .packed = packed}, datatype, address, position, bytes);
}

void datatype_scatter(const struct datatype *datatype, char *address, int64_t position, const void *packed,
                      int64_t bytes)
{
    walk(&(struct cursor){.purpose = SCATTER, .packed = (char *)packed}, datatype, address, position, bytes);
}

int datatype_runs(const struct datatype *datatype, int64_t *position, int64_t end, struct run *runs,
                  int capacity)
{
    struct cursor cursor = {.purpose = LIST, .runs = runs, .run_capacity = capacity};
    walk(&cursor, datatype, NULL, *position, end - *position);
    *position += cursor.done;
    return cursor.run_count;
}
