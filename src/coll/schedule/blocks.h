/* A collective's buffer that holds one block for each rank or neighbour, in any of MPI's three descriptions:
 * equal blocks one after the other, counts and displacements (v), or those with a datatype each (w). */
#pragma once

#include "base/assert.h"
#include "base/count_array.h"
#include "coll/schedule/schedule.h"

struct blocks {
    char *address;
    int64_t count;         /* of each block, if they are regular */
    struct numbers counts; /* its width is zero if they are regular */
    struct numbers displacements;
    union {
        MPI_Datatype handle;
        const MPI_Datatype *handles; /* displacements are then in bytes */
    };
    bool has_handles;
    struct {
        const char *address, *count, *datatype, *displacements;
    } names; /* of the parameters */

    /* Filled by check_blocks. */
    struct datatype *datatype;
    int64_t stride; /* from one regular block to the next, in bytes; zero repeats one block */
};

/* Checks the first `number` blocks. The functions below accept only checked blocks. */
int check_blocks(struct blocks *blocks, int number);

/* Checks a buffer of one block. */
int check_block(struct blocks *blocks, struct payload *payload);

/* Refuses a send buffer that is also the receive buffer. */
int check_distinct(const struct payload *sent, const struct payload *received);

/* Checks a rank's own block. MPI_IN_PLACE stands for block `rank` of `all`, which is checked already. */
int check_own_block(struct blocks *own, const struct blocks *all, int rank, struct payload *payload);

static inline bool blocks_are_regular(const struct blocks *blocks)
{
    return blocks->counts.width == 0;
}

/* The `bytes` of a collective's signature, given the length of one block. */
static inline int64_t blocks_common_bytes(const struct blocks *blocks, int64_t bytes)
{
    return blocks_are_regular(blocks) ? bytes : BYTES_VARY;
}

static inline struct blocks blocks_of_bytes(const void *address, int64_t bytes)
{
    struct datatype *byte = datatype_predefined(DATATYPE_BYTE);
    return (struct blocks){.address = (char *)address, .count = bytes, .datatype = byte, .stride = bytes};
}

struct payload blocks_get_irregular(const struct blocks *blocks, int index);

/* Blocks `first` to `end` of a regular buffer, as one. */
static inline struct payload blocks_run(const struct blocks *blocks, int first, int end)
{
    ASSERT(blocks_are_regular(blocks));
    char *address = address_add(blocks->address, first * blocks->stride);
    return payload_of(&(struct buffer){address, (end - first) * blocks->count, blocks->datatype});
}

static inline struct payload blocks_get(const struct blocks *blocks, int index)
{
    return blocks_are_regular(blocks) ? blocks_run(blocks, index, index + 1)
                                      : blocks_get_irregular(blocks, index);
}

/* The bytes in blocks `first` to `end`. */
int64_t blocks_bytes(const struct blocks *blocks, int first, int end);

/* Copy between `number` blocks and their packed form, which starts at block `first` and wraps around. */
void schedule_pack(struct schedule *schedule, char *packed, const struct blocks *blocks, int first,
                   int number);
void schedule_unpack(struct schedule *schedule, const struct blocks *blocks, const char *packed, int first,
                     int number);

/* Irregular blocks that lie side by side, for `number` calls of blocks_append to describe. */
struct blocks blocks_side_by_side(struct schedule *schedule, const void *address, struct datatype *datatype,
                                  int number);
void blocks_append(struct blocks *blocks, int index, int64_t count);

/* `count` elements, divided as evenly as can be. */
struct blocks blocks_divide(struct schedule *schedule, const struct buffer *whole, int number);
