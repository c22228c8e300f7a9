/* Layouts: where a datatype's bytes are, without their basic types, and with regular patterns as strides.
 *
 * A layout takes memory in proportion to the arguments of one constructor and shares the layouts of the old
 * types, so a type is never flattened. Any byte of the packed form is found by division and binary search.
 */
#pragma once

#include "os/compiler.h"

/* `count` units, `stride` bytes apart. */
struct piece {
    int64_t displacement;
    int64_t count;
    int64_t stride;
    int64_t unit;                     /* the packed size of each */
    const struct type_layout *layout; /* of each; NULL if it is one run of bytes */
};

struct entry {
    int64_t position; /* in the packed form of the list */
    struct piece piece;
};

/* A list of pieces, none of them empty, or a table of runs of one length. */
struct type_layout {
    struct type_layout *next; /* of the same owner */
    int64_t count;
    int64_t height;       /* of the tree of layouts from here down */
    int64_t run_length;   /* of a table; zero in a list */
    int64_t *offsets;     /* of a table */
    int64_t image_offset; /* these two are for gpu_pack.c */
    struct type_layout *next_in_image;
    char *search_origin; /* these two are for buffer_kind.c */
    struct type_layout *next_in_search;
    bool is_small;          /* a list of a few short runs */
    struct entry entries[]; /* of a list; one more holds the final position */
};

struct run {
    int64_t offset;
    int64_t length;
};

/* Wraps around: only the sum of all displacements on the way to a run is known to be in range. */
static inline int64_t displacement_add(int64_t left, int64_t right)
{
    return (int64_t)((uint64_t)left + (uint64_t)right);
}

static inline bool piece_is_run(const struct piece *piece)
{
    return !piece->layout && piece->count == 1;
}

/* The functions below put new layouts on the list `*owned`, and return false if memory ran out. The caller
 * has made sure that no size overflows. */

/* Rewrites a piece so that multiplying its count gives copies of it, `stride` bytes apart. */
bool piece_tile(struct type_layout **owned, struct piece *piece, int64_t stride);

/* `copies` copies of a piece that piece_tile has prepared. */
struct piece piece_times(struct piece tiled, int64_t copies);

/* Collects up to a stated number of pieces, and then gives the simplest piece that equals their sequence. */
struct piece_list {
    struct type_layout *layout;
    bool inlines_lists;
};

bool piece_list_begin(struct piece_list *list, int64_t pieces);
void piece_list_append(struct piece_list *list, struct piece piece);
bool piece_list_end(struct type_layout **owned, struct piece_list *list, struct piece *result);

void layouts_free(struct type_layout *owned);
