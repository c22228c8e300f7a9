/* Random nested datatypes against a naive interpreter of their type maps.
 *
 * run: 2
 */
#include "model.h"

enum { SMALL_ROUNDS = 2000, LARGE_ROUNDS = 40, MOST_SPAN = 8 << 20, UNTOUCHED = 0xa5 };

/* Some elements of a type, and what the interpreter makes of them. */
struct sample {
    const struct model *model;
    int count;
    int bytes;
    int64_t origin; /* the offset of displacement zero in the memories below */
    int64_t span;
    unsigned char *source;
    unsigned char *target;
    unsigned char *packed; /* the source's packed form */
    unsigned char *scratch;
};

static MPI_Win window;

static struct element element_of(const struct sample *sample, int64_t index)
{
    const struct model *model = sample->model;
    struct element element = model->elements[index % model->count];
    element.displacement += sample->origin + index / model->count * extent_of(model);
    return element;
}

static int64_t elements_of(const struct sample *sample)
{
    return (int64_t)sample->count * sample->model->count;
}

static struct sample sample_create(const struct model *model, int count)
{
    int64_t reach = count > 0 ? (count - 1) * extent_of(model) : 0;
    struct sample sample = {.model = model, .count = count, .bytes = (int)(count * model->size)};
    sample.origin = 16 - model->true_lower - (reach < 0 ? reach : 0);
    sample.span = (model->true_upper - model->true_lower + llabs(reach) + 40) / 8 * 8;
    sample.source = test_allocate(sample.span);
    sample.target = test_allocate(sample.span);
    sample.packed = test_allocate(sample.bytes);
    sample.scratch = test_allocate(sample.bytes);
    for (int64_t i = 0; i < sample.span / 8; i++)
        ((uint64_t *)sample.source)[i] = random_next(&state);
    memset(sample.target, UNTOUCHED, sample.span);
    for (int64_t i = 0, at = 0; i < elements_of(&sample); i++) {
        struct element element = element_of(&sample, i);
        memcpy(sample.packed + at, sample.source + element.displacement, element.size);
        at += element.size;
    }
    return sample;
}

static void sample_free(struct sample *sample)
{
    free(sample->source);
    free(sample->target);
    free(sample->packed);
    free(sample->scratch);
}

static void *origin_in(const struct sample *sample, const unsigned char *memory)
{
    return (void *)MPI_Aint_add((MPI_Aint)memory, sample->origin);
}

static void check_scratch(const struct sample *sample, const unsigned char *expected)
{
    CHECK(memcmp(sample->scratch, expected, sample->bytes) == 0);
    CHECK_EQUAL(sample->scratch[sample->bytes], 0);
    memset(sample->scratch, 0, sample->bytes);
}

/* The target got so many of the source's basic elements, and nothing else. Since it got them from the same
 * places, this holds for a type map that overlaps itself too. */
static void check_target(const struct sample *sample, int64_t elements)
{
    unsigned char *expected = memset(test_allocate(sample->span), UNTOUCHED, sample->span);
    for (int64_t i = 0; i < elements; i++) {
        struct element element = element_of(sample, i);
        memcpy(expected + element.displacement, sample->source + element.displacement, element.size);
    }
    CHECK(memcmp(sample->target, expected, sample->span) == 0);
    memset(sample->target, UNTOUCHED, sample->span);
    free(expected);
}

static void check_bounds(const struct model *model)
{
    MPI_Aint lower, extent;
    int size;
    MPI_Type_size(model->type, &size);
    CHECK_EQUAL(size, model->size);
    MPI_Type_get_extent(model->type, &lower, &extent);
    CHECK_EQUAL(lower, model->lower);
    CHECK_EQUAL(extent, extent_of(model));
    MPI_Type_get_true_extent(model->type, &lower, &extent);
    CHECK_EQUAL(lower, model->true_lower);
    CHECK_EQUAL(lower + extent, model->true_upper);
}

static void check_pack(const struct sample *sample)
{
    MPI_Datatype type = sample->model->type;
    int position = 0, size;
    MPI_Pack_size(sample->count, type, MPI_COMM_SELF, &size);
    CHECK_EQUAL(size, sample->bytes);
    MPI_Pack(origin_in(sample, sample->source), sample->count, type, sample->scratch, size, &position,
             MPI_COMM_SELF);
    CHECK_EQUAL(position, size);
    check_scratch(sample, sample->packed);
    position = 0;
    MPI_Unpack(sample->packed, size, &position, origin_in(sample, sample->target), sample->count, type,
               MPI_COMM_SELF);
    CHECK_EQUAL(position, size);
    check_target(sample, elements_of(sample));
}

/* The model's basic types keep their sizes in external32. */
static void check_external(const struct sample *sample)
{
    MPI_Datatype type = sample->model->type;
    unsigned char *reversed = test_allocate(sample->bytes);
    for (int64_t i = 0, at = 0; i < elements_of(sample); i++) {
        struct element element = element_of(sample, i);
        for (int byte = element.size - 1; byte >= 0; byte--)
            reversed[at++] = sample->source[element.displacement + byte];
    }
    MPI_Aint written = 0, read = 0, size;
    MPI_Pack_external_size("external32", sample->count, type, &size);
    MPI_Pack_external("external32", origin_in(sample, sample->source), sample->count, type, sample->scratch,
                      size, &written);
    check_scratch(sample, reversed);
    MPI_Unpack_external("external32", reversed, size, &read, origin_in(sample, sample->target), sample->count,
                        type);
    check_target(sample, elements_of(sample));
    CHECK(size == sample->bytes && written == size && read == size);
    free(reversed);
}

static MPI_Datatype absolute_type(const struct sample *sample, const unsigned char *memory)
{
    MPI_Datatype type;
    MPI_Aint address;
    MPI_Get_address(origin_in(sample, memory), &address);
    MPI_Type_create_hindexed(1, &sample->count, &address, sample->model->type, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Both ranks have the same sample, so each knows what the other sends. */
static void check_messages(const struct sample *sample, int peer)
{
    MPI_Datatype type = sample->model->type;
    MPI_Sendrecv(origin_in(sample, sample->source), sample->count, type, peer, 0, sample->scratch,
                 sample->bytes, MPI_PACKED, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_scratch(sample, sample->packed);

    MPI_Datatype from = absolute_type(sample, sample->source);
    MPI_Datatype to = absolute_type(sample, sample->target);
    MPI_Request requests[2];
    MPI_Irecv(MPI_BOTTOM, 1, to, peer, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(MPI_BOTTOM, 1, from, peer, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Type_free(&from);
    MPI_Type_free(&to);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    check_target(sample, elements_of(sample));
}

static void check_short_message(const struct sample *sample, int peer)
{
    MPI_Datatype type = sample->model->type;
    MPI_Status status;
    int elements = between(0, (int)elements_of(sample)), bytes = 0, result;
    for (int i = 0; i < elements; i++)
        bytes += element_of(sample, i).size;
    MPI_Sendrecv(sample->packed, bytes, MPI_PACKED, peer, 0, origin_in(sample, sample->target), sample->count,
                 type, peer, 0, MPI_COMM_WORLD, &status);
    check_target(sample, elements);
    MPI_Get_elements(&status, type, &result);
    CHECK_EQUAL(result, elements);
    MPI_Status_set_elements(&status, MPI_BYTE, bytes + 1);
    MPI_Get_elements(&status, type, &result);
    if (sample->model->count > 0)
        CHECK_EQUAL(result, element_of(sample, elements).size == 1 ? elements + 1 : MPI_UNDEFINED);
    MPI_Status_set_elements(&status, type, elements);
    MPI_Get_count(&status, MPI_BYTE, &result);
    CHECK_EQUAL(result, bytes);
}

/* A window lists a target's runs rather than packing them. */
static void check_runs(const struct sample *sample)
{
    MPI_Win_attach(window, sample->source, sample->span);
    MPI_Aint addresses[] = {0, 0};
    MPI_Get_address(origin_in(sample, sample->source), &addresses[0]);
    MPI_Sendrecv(&addresses[0], 1, MPI_AINT, 1 - world_rank, 0, &addresses[1], 1, MPI_AINT, 1 - world_rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_fence(0, window);
    MPI_Get(sample->scratch, sample->bytes, MPI_BYTE, 1 - world_rank, addresses[1], sample->count,
            sample->model->type, window);
    MPI_Win_fence(0, window);
    MPI_Win_detach(window, sample->source);
    check_scratch(sample, sample->packed);
}

static void check_random_type(int bytes)
{
    struct model model = random_model(between(1, 6), 8 << between(0, 7));
    check_bounds(&model);
    MPI_Type_commit(&model.type);
    int64_t count = between(0, 5) + (model.size > 0 ? bytes / model.size : 0);
    if (count * llabs(extent_of(&model)) > MOST_SPAN)
        count = MOST_SPAN / llabs(extent_of(&model));
    if (model.true_upper - model.true_lower <= MOST_SPAN) {
        struct sample sample = sample_create(&model, (int)count);
        int peer = between(0, 3) ? 1 - world_rank : world_rank;
        check_pack(&sample);
        check_external(&sample);
        check_messages(&sample, peer);
        check_short_message(&sample, peer);
        check_runs(&sample);
        sample_free(&sample);
    }
    model_free(&model);
}

int main(void)
{
    test_start();
    state = test_seed();
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int round = 0; round < SMALL_ROUNDS; round++)
        check_random_type(round % 16 ? 0 : between(0, 40000));
    for (int round = 0; round < LARGE_ROUNDS; round++)
        check_random_type(between(1 << 19, 1 << 20) >> 4 << round % 6);
    MPI_Win_free(&window);
    return test_end();
}
