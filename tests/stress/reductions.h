/* Collectives that combine data. Operands are 64-bit words, and every operation is exact. */
#pragma once

#include "movement.h"

enum operation { SUM, EXCLUSIVE_OR, SUM_OF_DOUBLES, MAXIMUM_OF_HALVES, COMPOSITION };

union word {
    uint64_t whole;
    uint32_t halves[2];
    double real;
};

struct reduction {
    enum operation operation;
    MPI_Op op;
    MPI_Datatype type;
    int items; /* of that type in a word */
    uint64_t key;
};

static union word combine(enum operation operation, union word left, union word right)
{
    const uint32_t *a = left.halves, *b = right.halves;
    switch (operation) {
    case SUM:
        return (union word){.whole = left.whole + right.whole};
    case EXCLUSIVE_OR:
        return (union word){.whole = left.whole ^ right.whole};
    case SUM_OF_DOUBLES:
        return (union word){.real = left.real + right.real};
    case MAXIMUM_OF_HALVES:
        return (union word){.halves = {a[0] > b[0] ? a[0] : b[0], a[1] > b[1] ? a[1] : b[1]}};
    default: /* of the maps x -> ax + b, which shows the order of the operands */
        return (union word){.halves = {a[0] * b[0], a[1] * b[0] + b[1]}};
    }
}

static void compose(void *lefts, void *rights, int *count, MPI_Datatype *type)
{
    (void)type;
    union word *left = lefts, *right = rights;
    for (int i = 0; i < *count; i++)
        right[i] = combine(COMPOSITION, left[i], right[i]);
}

static struct reduction random_reduction(void)
{
    const struct reduction choices[] = {{SUM, MPI_SUM, MPI_UINT64_T, 1, 0},
                                        {EXCLUSIVE_OR, MPI_BXOR, MPI_BYTE, 8, 0},
                                        {SUM_OF_DOUBLES, MPI_SUM, MPI_DOUBLE, 1, 0},
                                        {MAXIMUM_OF_HALVES, MPI_MAX, MPI_UINT32_T, 2, 0},
                                        {COMPOSITION, MPI_OP_NULL, MPI_UINT64_T, 1, 0}};
    struct reduction reduction = ANY_OF(choices);
    reduction.key = random_next(&state);
    if (reduction.operation == COMPOSITION)
        MPI_Op_create(compose, false, &reduction.op);
    return reduction;
}

static union word operand(const struct reduction *reduction, int rank, int index)
{
    uint64_t key = reduction->key + ((uint64_t)rank << 32) + index;
    uint64_t bits = random_next(&key);
    if (reduction->operation == SUM_OF_DOUBLES)
        return (union word){.real = (double)(bits >> 24)};
    return (union word){.whole = bits};
}

/* Writes the result over the ranks from `low` to `high`, for `count` words from `first` on. */
static void fold(const struct reduction *reduction, int low, int high, int first, int count,
                 union word *words)
{
    for (int i = 0; i < count; i++) {
        words[i] = operand(reduction, low, first + i);
        for (int rank = low + 1; rank <= high; rank++)
            words[i] = combine(reduction->operation, words[i], operand(reduction, rank, first + i));
    }
}

static struct buffer words_open(int count)
{
    static struct element element = {0, 8};
    static const struct model word = {MPI_UINT64_T, &element, 1, .upper = 8, .true_upper = 8, .size = 8};
    return buffer_open(&word, count);
}

static union word *expected_words(const struct buffer *buffer)
{
    return (union word *)(buffer->expected + buffer->origin);
}

static struct buffer words_of_rank(const struct reduction *reduction, int rank, int count)
{
    struct buffer buffer = words_open(count);
    fold(reduction, rank, rank, 0, count, expected_words(&buffer));
    buffer_load(&buffer);
    return buffer;
}

static void reduction_close(struct reduction *reduction, struct buffer *input, struct buffer *output)
{
    buffer_close(input, "the input of a reduction");
    buffer_close(output, "a reduction");
    if (reduction->operation == COMPOSITION)
        MPI_Op_free(&reduction->op);
}

static void reduce(struct team *team, int scale)
{
    enum { TO_ROOT, INCLUSIVE, EXCLUSIVE, TO_ALL } kind = one_in(2) ? TO_ALL : between(TO_ROOT, EXCLUSIVE);
    struct reduction reduction = random_reduction();
    int words = random_bytes(scale) / 8, count = words * reduction.items, root = any_rank(team);
    int last = kind == INCLUSIVE ? team->rank : kind == EXCLUSIVE ? team->rank - 1 : team->size - 1;
    bool has_result = kind == TO_ROOT ? team->rank == root : last >= 0;
    bool in_place = one_in(3) && (kind != TO_ROOT || has_result);
    struct buffer input = words_of_rank(&reduction, team->rank, words);
    struct buffer output = in_place ? words_of_rank(&reduction, team->rank, words) : words_open(words);
    if (has_result)
        fold(&reduction, 0, last, 0, words, expected_words(&output));
    void *from = in_place ? MPI_IN_PLACE : input.start, *to = output.start;
    if (kind == TO_ROOT)
        COLLECTIVE(team, Reduce, reduce, from, to, count, reduction.type, reduction.op, root, team->comm);
    else if (kind == INCLUSIVE)
        COLLECTIVE(team, Scan, scan, from, to, count, reduction.type, reduction.op, team->comm);
    else if (kind == EXCLUSIVE)
        COLLECTIVE(team, Exscan, exscan, from, to, count, reduction.type, reduction.op, team->comm);
    else
        COLLECTIVE(team, Allreduce, allreduce, from, to, count, reduction.type, reduction.op, team->comm);
    reduction_close(&reduction, &input, &output);
}

static void reduce_and_scatter(struct team *team, int scale)
{
    struct reduction reduction = random_reduction();
    bool vary = one_in(2);
    int counts[MOST_RANKS], starts[MOST_RANKS + 1] = {0};
    for (int rank = 0; rank < team->size; rank++) {
        int words = vary || rank == 0 ? random_bytes(scale / team->size) / 8 : starts[1];
        counts[rank] = words * reduction.items;
        starts[rank + 1] = starts[rank] + words;
    }
    struct buffer input = words_of_rank(&reduction, team->rank, starts[team->size]);
    struct buffer output = words_open(starts[team->rank + 1] - starts[team->rank]);
    fold(&reduction, 0, team->size - 1, starts[team->rank], output.count, expected_words(&output));
    if (vary)
        COLLECTIVE(team, Reduce_scatter, reduce_scatter, input.start, output.start, counts, reduction.type,
                   reduction.op, team->comm);
    else
        COLLECTIVE(team, Reduce_scatter_block, reduce_scatter_block, input.start, output.start, counts[0],
                   reduction.type, reduction.op, team->comm);
    reduction_close(&reduction, &input, &output);
}

/* A run of one collective lets a fast rank get ahead, and reuses whatever the library keeps between calls. */
static void play_collectives(struct team *team)
{
    void (*const collectives[])(struct team *, int) = {barrier,    broadcast, gather, scatter,
                                                       all_to_all, reduce,    reduce, reduce_and_scatter};
    void (*collective)(struct team *, int) = ANY_OF(collectives);
    bool is_mixed = one_in(2);
    int scale = random_scale();
    for (int left = random_repeats(scale * 2, 60); left > 0; left--)
        (is_mixed ? ANY_OF(collectives) : collective)(team, scale);
}
