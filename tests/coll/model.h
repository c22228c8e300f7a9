/* Buffers of random shapes, each with a twin that holds what a naive model expects of it, holes included. */
#pragma once

#include "check.h"

enum { RANK_LIMIT = 9, MARGIN = 8, HOLE = 0xa5 };

/* A datatype of one or two 32-bit words. Offsets and extents count words. */
struct shape {
    int words;
    int offsets[2];
    int extent;
    MPI_Datatype datatype;
};

enum { PLAIN, PAIR, SHAPES = 5 };

static struct shape shapes[SHAPES] = {
    {.words = 1, .offsets = {0}, .extent = 1},      {.words = 2, .offsets = {0, 1}, .extent = 2},
    {.words = 2, .offsets = {-3, 0}, .extent = 5},  {.words = 2, .offsets = {4, 3}, .extent = -3},
    {.words = 2, .offsets = {-2, -1}, .extent = 2},
};

static inline void shapes_create(void)
{
    shapes[PLAIN].datatype = MPI_UINT32_T;
    for (struct shape *shape = &shapes[PAIR]; shape < shapes + SHAPES; shape++) {
        MPI_Datatype words;
        MPI_Type_create_indexed_block(2, 1, shape->offsets, MPI_UINT32_T, &words);
        MPI_Type_create_resized(words, 4L * shape->offsets[0], 4L * shape->extent, &shape->datatype);
        MPI_Type_commit(&shape->datatype);
        MPI_Type_free(&words);
    }
}

static inline void shapes_free(void)
{
    for (int i = PAIR; i < SHAPES; i++)
        MPI_Type_free(&shapes[i].datatype);
}

/* Where a word lies, from the start of a run of elements. */
static inline int64_t shape_offset(const struct shape *shape, int64_t word)
{
    return shape->words == 1 ? word : word / 2 * shape->extent + shape->offsets[word % 2];
}

struct area {
    const struct shape *shape;
    MPI_Datatype datatype;
    int counts[RANK_LIMIT];
    int displacements[RANK_LIMIT];
    int byte_displacements[RANK_LIMIT];
    MPI_Datatype datatypes[RANK_LIMIT];
    uint32_t *address;
    size_t bytes;
    uint32_t *memory;
    uint32_t *initial;
    uint32_t *expected;
};

/* Blocks with these numbers of pairs of words. Scattered ones lie in reverse, with gaps. */
static inline struct area area_create(const struct shape *shape, int blocks, const int *pairs,
                                      bool is_scattered)
{
    struct area area = {.shape = shape, .datatype = shape->datatype};
    int elements = 0;
    for (int i = 0; i < blocks; i++) {
        int block = is_scattered ? blocks - 1 - i : i;
        area.counts[block] = 2 * pairs[block] / shape->words;
        area.displacements[block] = elements;
        area.byte_displacements[block] = elements * shape->extent * 4;
        area.datatypes[block] = shape->datatype;
        elements += area.counts[block] + is_scattered;
    }
    size_t span = (size_t)elements * abs(shape->extent);
    size_t words = span + 2L * MARGIN;
    area.bytes = words * 4;
    area.memory = memset(test_allocate(3 * area.bytes), HOLE, 3 * area.bytes);
    area.initial = area.memory + words;
    area.expected = area.initial + words;
    area.address = area.memory + MARGIN + (shape->extent < 0 ? span : 0);
    return area;
}

static inline int64_t area_words(const struct area *area, int block)
{
    return (int64_t)area->counts[block] * area->shape->words;
}

static inline int64_t area_index(const struct area *area, int block, int64_t word)
{
    int64_t start = (int64_t)area->displacements[block] * area->shape->extent;
    return area->address - area->memory + start + shape_offset(area->shape, word);
}

/* Any rank can tell what any other gives. */
static inline uint32_t word_of(int source, int64_t word)
{
    return ((uint32_t)word * 2654435761U + 12345) * (2 * (uint32_t)source + 1) + (uint32_t)source;
}

static inline void area_expect(struct area *area, int block, int source)
{
    for (int64_t word = 0; word < area_words(area, block); word++)
        area->expected[area_index(area, block, word)] = word_of(source, word);
}

/* The block is expected to keep these words, unless area_expect changes that. */
static inline void area_give(struct area *area, int block, int source)
{
    for (int64_t word = 0; word < area_words(area, block); word++) {
        int64_t index = area_index(area, block, word);
        area->memory[index] = area->initial[index] = area->expected[index] = word_of(source, word);
    }
}

/* Says whether the memory is as expected, and puts back what it held at first. */
static inline bool area_check(struct area *area)
{
    bool is_right = memcmp(area->memory, area->expected, area->bytes) == 0;
    memcpy(area->memory, area->initial, area->bytes);
    return is_right;
}
