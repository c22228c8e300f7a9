/* Random nested datatypes, each with its type map written out as the standard defines it. */
#pragma once

#include "check.h"

enum { MOST_BLOCKS = 80, MOST_VALUES = 2 * MOST_BLOCKS + 2, MOST_TYPES = 12, MOST_DIMENSIONS = 3 };

struct element {
    int64_t displacement;
    int size; /* also its alignment */
};

struct model {
    MPI_Datatype type;
    struct element *elements;
    int count;
    int capacity;
    bool has_markers;
    int64_t lower, upper, true_lower, true_upper, size;
};

/* A constructor's arguments, in order. */
struct arguments {
    int combiner;
    bool is_large;
    int count;
    struct {
        enum role { INTEGER, COUNT, ADDRESS } role;
        int64_t value;
    } values[MOST_VALUES];
    int ints[MOST_VALUES]; /* the same values in the types that the constructors take */
    MPI_Aint aints[MOST_VALUES];
    MPI_Count counts[MOST_VALUES];
    int type_count;
    MPI_Datatype types[MOST_TYPES];
};

static _Thread_local uint64_t state;

static int between(int least, int most)
{
    return least + random_below(&state, most - least + 1);
}

static int64_t extent_of(const struct model *model)
{
    return model->upper - model->lower;
}

static void add_element(struct model *model, int64_t displacement, int size)
{
    if (model->count == model->capacity) {
        model->capacity = 2 * model->capacity + 16;
        model->elements = realloc(model->elements, model->capacity * sizeof *model->elements);
        CHECK(model->elements);
    }
    model->elements[model->count++] = (struct element){displacement, size};
}

/* A type without markers passes its padding on to those built from it. */
static void add_copies(struct model *model, const struct model *old, int64_t at, int64_t copies)
{
    for (; copies > 0; copies--, at += extent_of(old)) {
        for (int i = 0; i < old->count; i++)
            add_element(model, at + old->elements[i].displacement, old->elements[i].size);
        if (!old->has_markers && (old->count == 0 || model->has_markers))
            continue;
        bool is_first = old->has_markers ? !model->has_markers : model->count == old->count;
        if (is_first || at + old->lower < model->lower)
            model->lower = at + old->lower;
        if (is_first || at + old->upper > model->upper)
            model->upper = at + old->upper;
        model->has_markers = old->has_markers;
    }
}

static void set_markers(struct model *model, int64_t lower, int64_t extent)
{
    model->has_markers = true;
    model->lower = lower;
    model->upper = lower + extent;
}

static void find_bounds(struct model *model)
{
    int alignment = 1;
    for (int i = 0; i < model->count; i++) {
        struct element element = model->elements[i];
        if (i == 0 || element.displacement < model->true_lower)
            model->true_lower = element.displacement;
        if (i == 0 || element.displacement + element.size > model->true_upper)
            model->true_upper = element.displacement + element.size;
        alignment = element.size > alignment ? element.size : alignment;
        model->size += element.size;
    }
    while (!model->has_markers && extent_of(model) % alignment != 0)
        model->upper++;
}

static void model_free(struct model *model)
{
    MPI_Count unused;
    int combiner;
    MPI_Type_get_envelope_c(model->type, &unused, &unused, &unused, &unused, &combiner);
    if (combiner != MPI_COMBINER_NAMED)
        MPI_Type_free(&model->type);
    free(model->elements);
}

static int64_t push(struct arguments *arguments, enum role role, int64_t value)
{
    int i = arguments->count++;
    arguments->values[i].role = role;
    arguments->values[i].value = arguments->aints[i] = arguments->counts[i] = value;
    arguments->ints[i] = (int)value;
    return value;
}

static struct model random_named(void)
{
    const struct {
        MPI_Datatype type;
        int size;
        bool has_index;
    } choices[] = {{MPI_CHAR, 1, false},   {MPI_SHORT, 2, false},    {MPI_INT, 4, false},
                   {MPI_DOUBLE, 8, false}, {MPI_REAL16, 16, false},  {MPI_SHORT_INT, 2, true},
                   {MPI_2INT, 4, true},    {MPI_DOUBLE_INT, 8, true}};
    int choice = random_below(&state, LENGTH_OF(choices));
    int size = choices[choice].size;
    struct model model = {.type = choices[choice].type};
    add_element(&model, 0, size);
    if (choices[choice].has_index)
        add_element(&model, size < 4 ? 4 : size, 4);
    model.upper = model.elements[model.count - 1].displacement + model.elements[model.count - 1].size;
    find_bounds(&model);
    return model;
}

/* Seldom zero, since that empties all that is built on it. */
static int random_length(int most)
{
    return between(0, 24) == 0 ? 0 : between(1, most);
}

static void make_vector(struct model *model, const struct model *old, struct arguments *a, int room)
{
    int64_t count = push(a, COUNT, random_length(room < MOST_BLOCKS ? room : MOST_BLOCKS));
    int64_t length = 1;
    int64_t stride = extent_of(old);
    if (a->combiner != MPI_COMBINER_CONTIGUOUS)
        length = push(a, COUNT, random_length(count * 9 <= room ? 9 : 1));
    if (a->combiner == MPI_COMBINER_VECTOR)
        stride *= push(a, COUNT, between(0, 3) ? length + between(0, 2) : between(-9, 9));
    if (a->combiner == MPI_COMBINER_HVECTOR)
        stride = push(a, ADDRESS, between(0, 3) ? length * stride + between(0, 5) : between(-99, 99));
    for (int i = 0; i < count; i++)
        add_copies(model, old, i * stride, length);
}

/* Blocks that touch, blocks at a fixed distance and blocks anywhere take different paths. */
static void make_blocks(struct model *model, const struct model *olds, struct arguments *a, int room)
{
    bool is_struct = a->combiner == MPI_COMBINER_STRUCT;
    bool has_lengths =
        a->combiner != MPI_COMBINER_INDEXED_BLOCK && a->combiner != MPI_COMBINER_HINDEXED_BLOCK;
    bool in_bytes = a->combiner != MPI_COMBINER_INDEXED && a->combiner != MPI_COMBINER_INDEXED_BLOCK;
    int count = is_struct ? a->type_count : random_length(room < MOST_BLOCKS ? room : MOST_BLOCKS);
    push(a, COUNT, count);
    for (int i = 0; i < (has_lengths ? count : 1); i++)
        push(a, COUNT, random_length(count * 3 <= room && between(0, 1) ? 3 : 1));
    int manner = between(0, 4);
    int64_t at = between(-3, 3);
    for (int i = 0; i < count; i++) {
        const struct model *old = &olds[is_struct ? i : 0];
        int64_t length = a->counts[has_lengths ? 1 + i : 1];
        push(a, in_bytes ? ADDRESS : COUNT, at);
        add_copies(model, old, in_bytes ? at : at * extent_of(old), length);
        int gaps[] = {0, 2, between(0, 1), between(0, 9) == 0, between(-40, 40)};
        at += (in_bytes ? length * extent_of(old) : length) + gaps[manner];
    }
}

/* Adds the cells of an array whose every coordinate is selected. */
static void add_cells(struct model *model, const struct model *old, int dimensions, const MPI_Count *sizes,
                      bool selected[][MOST_BLOCKS], int64_t order)
{
    int64_t cells = 1;
    for (int i = 0; i < dimensions; i++)
        cells *= sizes[i];
    for (int64_t cell = 0; cell < cells; cell++) {
        bool is_selected = true;
        for (int64_t i = 0, rest = cell; i < dimensions; i++) {
            int64_t dimension = order == MPI_ORDER_C ? dimensions - 1 - i : i;
            is_selected &= selected[dimension][rest % sizes[dimension]];
            rest /= sizes[dimension];
        }
        add_copies(model, old, cell * extent_of(old), is_selected);
    }
    set_markers(model, 0, cells * extent_of(old));
}

static void push_sizes(struct arguments *a, int dimensions, int room)
{
    for (int i = 0; i < dimensions; i++)
        room /= (int)push(a, COUNT, between(1, room < 12 ? room : 12));
}

static int64_t push_order(struct arguments *a)
{
    return push(a, INTEGER, between(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN);
}

static void make_subarray(struct model *model, const struct model *old, struct arguments *a, int room)
{
    bool selected[MOST_DIMENSIONS][MOST_BLOCKS] = {0};
    int dimensions = (int)push(a, INTEGER, between(1, MOST_DIMENSIONS));
    const int *sizes = &a->ints[1];
    const int *lengths = sizes + dimensions;
    push_sizes(a, dimensions, room);
    for (int i = 0; i < dimensions; i++)
        push(a, COUNT, random_length(sizes[i]));
    for (int i = 0; i < dimensions; i++)
        memset(&selected[i][push(a, COUNT, between(0, sizes[i] - lengths[i]))], true, lengths[i]);
    add_cells(model, old, dimensions, &a->counts[1], selected, push_order(a));
}

static void make_darray(struct model *model, const struct model *old, struct arguments *a, int room)
{
    const int distributions[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    bool selected[MOST_DIMENSIONS][MOST_BLOCKS] = {0};
    int dimensions = between(1, MOST_DIMENSIONS);
    int grid[MOST_DIMENSIONS], coordinates[MOST_DIMENSIONS], manners[MOST_DIMENSIONS];
    int size = 1, rank = 0;
    for (int i = 0; i < dimensions; i++) {
        manners[i] = distributions[between(0, 2)];
        grid[i] = manners[i] == MPI_DISTRIBUTE_NONE ? 1 : between(1, 3);
        coordinates[i] = random_below(&state, grid[i]);
        size *= grid[i];
        rank = rank * grid[i] + coordinates[i];
    }
    push(a, INTEGER, size);
    push(a, INTEGER, rank);
    push(a, INTEGER, dimensions);
    push_sizes(a, dimensions, room);
    for (int i = 0; i < dimensions; i++)
        push(a, INTEGER, manners[i]);
    for (int i = 0; i < dimensions; i++) {
        int cells = a->ints[3 + i];
        int least = manners[i] == MPI_DISTRIBUTE_CYCLIC ? 1 : (cells + grid[i] - 1) / grid[i];
        int block = least + between(0, 2);
        push(a, INTEGER, block == least ? MPI_DISTRIBUTE_DFLT_DARG : block);
        for (int cell = 0; cell < cells; cell++)
            selected[i][cell] = cell / block % grid[i] == coordinates[i];
    }
    for (int i = 0; i < dimensions; i++)
        push(a, INTEGER, grid[i]);
    add_cells(model, old, dimensions, &a->counts[3], selected, push_order(a));
}

static void make_resized(struct model *model, const struct model *old, struct arguments *a)
{
    int64_t extents[] = {old->size, extent_of(old) + between(0, 9), extent_of(old) * 2, between(-20, 20)};
    add_copies(model, old, 0, 1);
    push(a, ADDRESS, between(-9, 9));
    set_markers(model, a->counts[0], push(a, ADDRESS, extents[between(0, 3)]));
}

static int construct_plain(const struct arguments *a, MPI_Datatype *type)
{
    const int *v = a->ints;
    MPI_Datatype old = a->types[0];
    int64_t n = v[a->combiner == MPI_COMBINER_DARRAY ? 2 : 0];
    switch (a->combiner) {
    case MPI_COMBINER_CONTIGUOUS:
        return MPI_Type_contiguous(v[0], old, type);
    case MPI_COMBINER_VECTOR:
        return MPI_Type_vector(v[0], v[1], v[2], old, type);
    case MPI_COMBINER_HVECTOR:
        return MPI_Type_create_hvector(v[0], v[1], a->aints[2], old, type);
    case MPI_COMBINER_INDEXED:
        return MPI_Type_indexed(v[0], v + 1, v + 1 + n, old, type);
    case MPI_COMBINER_HINDEXED:
        return MPI_Type_create_hindexed(v[0], v + 1, a->aints + 1 + n, old, type);
    case MPI_COMBINER_INDEXED_BLOCK:
        return MPI_Type_create_indexed_block(v[0], v[1], v + 2, old, type);
    case MPI_COMBINER_HINDEXED_BLOCK:
        return MPI_Type_create_hindexed_block(v[0], v[1], a->aints + 2, old, type);
    case MPI_COMBINER_STRUCT:
        return MPI_Type_create_struct(v[0], v + 1, a->aints + 1 + n, a->types, type);
    case MPI_COMBINER_SUBARRAY:
        return MPI_Type_create_subarray(v[0], v + 1, v + 1 + n, v + 1 + 2 * n, v[1 + 3 * n], old, type);
    case MPI_COMBINER_DARRAY:
        return MPI_Type_create_darray(v[0], v[1], v[2], v + 3, v + 3 + n, v + 3 + 2 * n, v + 3 + 3 * n,
                                      v[3 + 4 * n], old, type);
    case MPI_COMBINER_RESIZED:
        return MPI_Type_create_resized(old, a->aints[0], a->aints[1], type);
    default:
        return MPI_Type_dup(old, type);
    }
}

static int construct_large(const struct arguments *a, MPI_Datatype *type)
{
    const MPI_Count *c = a->counts;
    const int *v = a->ints;
    MPI_Datatype old = a->types[0];
    int64_t n = c[a->combiner == MPI_COMBINER_DARRAY ? 2 : 0];
    switch (a->combiner) {
    case MPI_COMBINER_CONTIGUOUS:
        return MPI_Type_contiguous_c(n, old, type);
    case MPI_COMBINER_VECTOR:
        return MPI_Type_vector_c(n, c[1], c[2], old, type);
    case MPI_COMBINER_HVECTOR:
        return MPI_Type_create_hvector_c(n, c[1], c[2], old, type);
    case MPI_COMBINER_INDEXED:
        return MPI_Type_indexed_c(n, c + 1, c + 1 + n, old, type);
    case MPI_COMBINER_HINDEXED:
        return MPI_Type_create_hindexed_c(n, c + 1, c + 1 + n, old, type);
    case MPI_COMBINER_INDEXED_BLOCK:
        return MPI_Type_create_indexed_block_c(n, c[1], c + 2, old, type);
    case MPI_COMBINER_HINDEXED_BLOCK:
        return MPI_Type_create_hindexed_block_c(n, c[1], c + 2, old, type);
    case MPI_COMBINER_STRUCT:
        return MPI_Type_create_struct_c(n, c + 1, c + 1 + n, a->types, type);
    case MPI_COMBINER_SUBARRAY:
        return MPI_Type_create_subarray_c(v[0], c + 1, c + 1 + n, c + 1 + 2 * n, v[1 + 3 * n], old, type);
    case MPI_COMBINER_DARRAY:
        return MPI_Type_create_darray_c(v[0], v[1], v[2], c + 3, v + 3 + n, v + 3 + 2 * n, v + 3 + 3 * n,
                                        v[3 + 4 * n], old, type);
    default:
        return MPI_Type_create_resized_c(old, c[0], c[1], type);
    }
}

static void check_contents(MPI_Datatype type, const struct arguments *given)
{
    struct arguments got;
    MPI_Count lengths[4], seen[3] = {0};
    MPI_Type_get_envelope_c(type, &lengths[INTEGER], &lengths[ADDRESS], &lengths[COUNT], &lengths[3],
                            &got.combiner);
    CHECK_EQUAL(got.combiner, given->combiner);
    CHECK_EQUAL(lengths[3], given->type_count);
    if (given->is_large)
        MPI_Type_get_contents_c(type, lengths[INTEGER], lengths[ADDRESS], lengths[COUNT], lengths[3],
                                got.ints, got.aints, got.counts, got.types);
    else
        MPI_Type_get_contents(type, MOST_VALUES, MOST_VALUES, MOST_TYPES, got.ints, got.aints, got.types);
    for (int i = 0; i < given->count; i++) {
        enum role role = given->values[i].role;
        if (role != INTEGER && given->is_large)
            CHECK_EQUAL(got.counts[seen[COUNT]++], given->values[i].value);
        else if (role == ADDRESS)
            CHECK_EQUAL(got.aints[seen[ADDRESS]++], given->values[i].value);
        else
            CHECK_EQUAL(got.ints[seen[INTEGER]++], given->values[i].value);
    }
    CHECK(memcmp(seen, lengths, sizeof seen) == 0);
    for (int i = 0; i < given->type_count; i++) {
        CHECK(got.types[i] == given->types[i]);
        model_free(&(struct model){.type = got.types[i]});
    }
}

/* Has about `room` basic elements at most. The types that it is built from are freed, and never committed. */
static struct model random_model(int depth, int room)
{
    if (depth == 0)
        return random_named();
    struct model model = {0}, olds[MOST_TYPES];
    static const int combiners[] = {
        MPI_COMBINER_DUP,           MPI_COMBINER_CONTIGUOUS,     MPI_COMBINER_VECTOR,
        MPI_COMBINER_HVECTOR,       MPI_COMBINER_INDEXED,        MPI_COMBINER_HINDEXED,
        MPI_COMBINER_INDEXED_BLOCK, MPI_COMBINER_HINDEXED_BLOCK, MPI_COMBINER_STRUCT,
        MPI_COMBINER_SUBARRAY,      MPI_COMBINER_DARRAY,         MPI_COMBINER_RESIZED,
        MPI_COMBINER_STRUCT,        MPI_COMBINER_STRUCT};
    struct arguments a = {.combiner = combiners[between(0, LENGTH_OF(combiners) - 1)], .type_count = 1};
    if (a.combiner == MPI_COMBINER_STRUCT)
        a.type_count = random_length(between(0, 3) ? 3 : MOST_TYPES);
    int elements = 1;
    for (int i = 0; i < a.type_count; i++) {
        olds[i] = random_model(i == 0 ? depth - 1 : between(0, depth / 2), room / 2 / a.type_count);
        a.types[i] = olds[i].type;
        elements += olds[i].count;
    }
    room = room / elements + 1;
    if (a.combiner == MPI_COMBINER_DUP)
        add_copies(&model, olds, 0, 1);
    else if (a.combiner <= MPI_COMBINER_HVECTOR)
        make_vector(&model, olds, &a, room);
    else if (a.combiner <= MPI_COMBINER_STRUCT || a.combiner == MPI_COMBINER_HINDEXED_BLOCK)
        make_blocks(&model, olds, &a, room);
    else if (a.combiner == MPI_COMBINER_SUBARRAY)
        make_subarray(&model, olds, &a, room);
    else if (a.combiner == MPI_COMBINER_DARRAY)
        make_darray(&model, olds, &a, room);
    else
        make_resized(&model, olds, &a);
    find_bounds(&model);
    a.is_large = a.combiner != MPI_COMBINER_DUP && between(0, 1);
    CHECK_EQUAL((a.is_large ? construct_large : construct_plain)(&a, &model.type), MPI_SUCCESS);
    check_contents(model.type, &a);
    for (int i = 0; i < a.type_count; i++)
        model_free(&olds[i]);
    return model;
}
