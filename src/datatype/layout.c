/* Builds layouts in their simplest form: adjacent runs merge, regular lists become strides, and strides that
 * continue each other fold into one. */
#include "datatype/layout.h"

#include <stdlib.h>

enum {
    /* A list of few pieces inlines the entries of short lists among them, which keeps trees shallow. The two
     * limits keep this from flattening a type. */
    FEW_PIECES = 8,
    SHORT_LIST = 32,
    SMALL_LIST_RUNS = 16,
    SMALL_LIST_BYTES = 512,
    /* A table is much faster than a list, so runs are merged only if that divides their number by this. */
    MERGING_GAIN = 4,
};

static size_t list_bytes(int64_t entries)
{
    return sizeof(struct type_layout) + (entries + 1) * sizeof(struct entry);
}

static struct type_layout *list_create(int64_t entries)
{
    struct type_layout *list = malloc(list_bytes(entries));
    if (list) {
        *list = (struct type_layout){.height = 1};
        list->entries[0].position = 0;
    }
    return list;
}

static void list_add(struct type_layout *list, struct piece piece)
{
    struct entry *entry = &list->entries[list->count++];
    entry[0].piece = piece;
    entry[1].position = entry[0].position + piece.count * piece.unit;
}

/* Links a layout into its owner's list, and returns the piece that is one unit of it. */
static struct piece add_to_owner(struct type_layout **owned, struct type_layout *layout, int64_t size)
{
    layout->next = *owned;
    *owned = layout;
    return (struct piece){.count = 1, .unit = size, .layout = layout};
}

static struct piece add_list_to_owner(struct type_layout **owned, struct type_layout *list)
{
    int64_t size = list->entries[list->count].position;
    int64_t runs = 0;
    for (int64_t i = 0; i < list->count; i++) {
        const struct piece *piece = &list->entries[i].piece;
        runs += piece->count;
        if (piece->layout)
            list->height = maximum(list->height, piece->layout->height + 1);
    }
    list->is_small = list->height == 1 && runs <= SMALL_LIST_RUNS && size <= SMALL_LIST_BYTES;
    return add_to_owner(owned, list, size);
}

bool piece_tile(struct type_layout **owned, struct piece *piece, int64_t stride)
{
    int64_t span;
    if (piece->count > 1) {
        if (!__builtin_mul_overflow(piece->count, piece->stride, &span) && span == stride)
            return true;
        struct type_layout *list = list_create(1);
        if (!list)
            return false;
        list_add(list, *piece);
        *piece = add_list_to_owner(owned, list);
    }
    piece->stride = stride;
    return true;
}

struct piece piece_times(struct piece tiled, int64_t copies)
{
    tiled.count *= copies;
    if (tiled.layout || tiled.stride != tiled.unit)
        return tiled;
    return (struct piece){.displacement = tiled.displacement, .count = 1, .unit = tiled.count * tiled.unit};
}

bool piece_list_begin(struct piece_list *list, int64_t pieces)
{
    list->inlines_lists = pieces <= FEW_PIECES;
    list->layout = list_create(list->inlines_lists ? pieces * SHORT_LIST : pieces);
    return list->layout;
}

void piece_list_append(struct piece_list *list, struct piece piece)
{
    const struct type_layout *inner = piece.layout;
    if (!list->inlines_lists || piece.count > 1 || !inner || inner->count > SHORT_LIST) {
        list_add(list->layout, piece);
        return;
    }
    for (int64_t i = 0; i < inner->count; i++) {
        struct piece moved = inner->entries[i].piece;
        moved.displacement = displacement_add(moved.displacement, piece.displacement);
        list_add(list->layout, moved);
    }
}

static int64_t distance(const struct piece *from, const struct piece *to)
{
    return (int64_t)((uint64_t)to->displacement - (uint64_t)from->displacement);
}

static bool runs_touch(const struct piece *first, const struct piece *second)
{
    return piece_is_run(first) && piece_is_run(second) && distance(first, second) == first->unit;
}

/* Whether the pieces differ in their displacements alone. */
static bool is_uniform(const struct type_layout *list)
{
    const struct piece *first = &list->entries[0].piece;
    for (int64_t i = 1; i < list->count; i++) {
        const struct piece *piece = &list->entries[i].piece;
        if (piece->count != first->count || piece->unit != first->unit || piece->layout != first->layout ||
            (piece->count > 1 && piece->stride != first->stride))
            return false;
    }
    return true;
}

static bool is_regular(const struct type_layout *list)
{
    const struct entry *entries = list->entries;
    for (int64_t i = 2; i < list->count; i++)
        if (distance(&entries[i - 1].piece, &entries[i].piece) !=
            distance(&entries[0].piece, &entries[1].piece))
            return false;
    return is_uniform(list);
}

static bool suits_table(const struct type_layout *list)
{
    if (list->count <= SHORT_LIST || !piece_is_run(&list->entries[0].piece) || !is_uniform(list))
        return false;
    int64_t merged = 1;
    for (int64_t i = 1; i < list->count; i++)
        merged += !runs_touch(&list->entries[i - 1].piece, &list->entries[i].piece);
    return merged * MERGING_GAIN > list->count;
}

static void merge_runs(struct type_layout *list)
{
    int64_t count = list->count;
    list->count = 0;
    for (int64_t i = 0; i < count; i++) {
        struct piece piece = list->entries[i].piece;
        if (i > 0 && runs_touch(&list->entries[list->count - 1].piece, &piece)) {
            int64_t length = piece.unit;
            piece = list->entries[--list->count].piece;
            piece.unit += length;
        }
        list_add(list, piece);
    }
}

static bool fold_into_stride(struct type_layout **owned, const struct type_layout *list, struct piece *result)
{
    *result = list->count > 0 ? list->entries[0].piece : (struct piece){0};
    if (list->count <= 1)
        return true;
    if (!piece_tile(owned, result, distance(result, &list->entries[1].piece)))
        return false;
    *result = piece_times(*result, list->count);
    return true;
}

static bool fold_into_table(struct type_layout **owned, const struct type_layout *list, struct piece *result)
{
    struct type_layout *table = malloc(sizeof *table + list->count * sizeof *table->offsets);
    if (!table)
        return false;
    *table =
        (struct type_layout){.count = list->count, .height = 1, .run_length = list->entries[0].piece.unit};
    table->offsets = (int64_t *)(table + 1);
    for (int64_t i = 0; i < list->count; i++)
        table->offsets[i] = list->entries[i].piece.displacement;
    *result = add_to_owner(owned, table, table->count * table->run_length);
    return true;
}

bool piece_list_end(struct type_layout **owned, struct piece_list *list, struct piece *result)
{
    struct type_layout *layout = list->layout;
    if (!suits_table(layout))
        merge_runs(layout);
    bool is_strided = is_regular(layout);
    if (!is_strided && !suits_table(layout)) {
        struct type_layout *trimmed = realloc(layout, list_bytes(layout->count));
        *result = add_list_to_owner(owned, trimmed ? trimmed : layout);
        return true;
    }
    bool is_done =
        is_strided ? fold_into_stride(owned, layout, result) : fold_into_table(owned, layout, result);
    free(layout);
    return is_done;
}

void layouts_free(struct type_layout *owned)
{
    while (owned) {
        struct type_layout *next = owned->next;
        free(owned);
        owned = next;
    }
}
