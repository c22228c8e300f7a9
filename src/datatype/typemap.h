/* The algebra of type maps that every constructor is written in: repeat, move, join and set bounds.
 *
 * A builder remembers its first error, and all later steps give an empty shape, so only the last step needs a
 * check.
 */
#pragma once

#include "datatype/datatype.h"

/* All zeros is the empty type map. */
struct type_shape {
    int64_t size;
    int64_t low; /* the bounds of the data, if it has any */
    int64_t high;
    int64_t lower_bound; /* its markers, or else the bounds of the older types that hold its data */
    int64_t upper_bound;
    bool has_lower_marker;
    bool has_upper_marker;
    struct piece piece;
};

struct builder {
    struct datatype *datatype;
    int error;
};

struct shape_list {
    struct type_shape joined;
    struct piece_list pieces;
};

enum { NO_INDEX = -1 };

/* Checks an argument, or the element at `index` of one. True if it is in range and nothing failed before. */
bool builder_require(struct builder *builder, int64_t value, int64_t least, int64_t most, const char *name,
                     int64_t index);

/* Sets the builder's error on overflow. */
int64_t builder_multiply(struct builder *builder, int64_t left, int64_t right);

/* `count` consecutive elements of a datatype. */
struct type_shape shape_block(struct builder *builder, const struct datatype *datatype, int64_t count);
struct type_shape shape_repeat(struct builder *builder, struct type_shape shape, int64_t count,
                               int64_t stride);
struct type_shape shape_move(struct builder *builder, struct type_shape shape, int64_t displacement);
struct type_shape shape_resize(struct builder *builder, struct type_shape shape, int64_t lower_bound,
                               int64_t extent);

/* Joins up to `count` shapes. Every list that was begun must be ended. */
struct shape_list shape_list_begin(struct builder *builder, int64_t count);
void shape_list_append(struct builder *builder, struct shape_list *list, struct type_shape shape);
struct type_shape shape_list_end(struct builder *builder, struct shape_list *list);

/* Sets the size, bounds and layout of the datatype, whose alignment is known. Returns the first error. */
int builder_finish(struct builder *builder, struct type_shape shape);
