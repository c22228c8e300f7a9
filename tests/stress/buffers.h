/* Buffers of random datatypes. Each has a twin that says what every byte must be in the end, holes and
 * margins included. The twin is written by the model of the type, without the library. */
#pragma once

#include "chance.h"

enum { MARGIN = 32, UNTOUCHED = 0xa5 };

/* What a message holds: so many items, whose packed bytes follow from the key. */
struct payload {
    const struct model *model;
    int count;
    uint64_t key;
};

struct buffer {
    const struct model *model;
    int count;
    int64_t span;
    int64_t origin; /* the offset of displacement zero */
    unsigned char *memory;
    unsigned char *expected;
    void *start;
};

static struct element one_byte = {0, 1};
static const struct model plain_bytes = {MPI_BYTE, &one_byte, 1, .upper = 1, .true_upper = 1, .size = 1};
static const struct model packed_bytes = {MPI_PACKED, &one_byte, 1, .upper = 1, .true_upper = 1, .size = 1};

static int64_t reach_of(const struct model *model)
{
    return model->true_upper - model->true_lower;
}

/* Whether any number of items can be received: no byte belongs to two elements. */
static bool is_disjoint(const struct model *model)
{
    bool *is_taken = test_allocate(reach_of(model));
    bool overlaps = false;
    for (int64_t shift = 0; shift < reach_of(model) && !overlaps; shift += llabs(extent_of(model))) {
        for (int i = 0; i < model->count; i++) {
            int64_t first = shift + model->elements[i].displacement - model->true_lower;
            for (int64_t at = first; at < first + model->elements[i].size && at < reach_of(model); at++) {
                overlaps |= is_taken[at];
                is_taken[at] = true;
            }
        }
    }
    free(is_taken);
    return !overlaps;
}

/* Committed, fit to receive into, and dense enough for a long message to fit in memory. */
static struct model random_receivable_model(void)
{
    for (;;) {
        struct model model = random_model(between(0, 3), one_in(2) ? 12 : 200);
        bool is_dense = llabs(extent_of(&model)) <= 4 * model.size && reach_of(&model) <= 64 * KIB;
        if (model.size > 0 && is_dense && is_disjoint(&model)) {
            MPI_Type_commit(&model.type);
            return model;
        }
        model_free(&model);
    }
}

static int bytes_of(struct payload payload)
{
    return (int)(payload.count * payload.model->size);
}

static struct payload as_packed(struct payload payload)
{
    return (struct payload){&packed_bytes, bytes_of(payload), payload.key};
}

static struct payload random_payload_of(const struct model *model, int scale)
{
    int count = (int)((random_bytes(scale) + model->size - 1) / model->size);
    return (struct payload){model, count, random_next(&state)};
}

static void write_content(unsigned char *data, int64_t bytes, uint64_t key)
{
    uint64_t word;
    for (; bytes >= 8; bytes -= 8, data += 8) {
        word = random_next(&key);
        memcpy(data, &word, 8);
    }
    word = random_next(&key);
    memcpy(data, &word, bytes);
}

static void check_bytes(const void *actual, const void *expected, int64_t bytes, const char *what)
{
    if (memcmp(actual, expected, bytes) == 0)
        return;
    const unsigned char *got = actual, *wanted = expected;
    int64_t first = -1, wrong = 0;
    for (int64_t at = 0; at < bytes; at++)
        if (got[at] != wanted[at] && wrong++ == 0)
            first = at;
    fprintf(stderr,
            "rank %d: %s: %" PRId64 " of %" PRId64 " bytes are wrong; byte %" PRId64 " is %#x, not %#x\n",
            world_rank, what, wrong, bytes, first, got[first], wanted[first]);
    _exit(1);
}

static int64_t span_of(const struct model *model, int count)
{
    return 2 * MARGIN + reach_of(model) + count * llabs(extent_of(model));
}

static int64_t origin_of(const struct model *model, int count)
{
    return MARGIN - model->true_lower - (extent_of(model) < 0 ? count * extent_of(model) : 0);
}

/* Expects to stay untouched. Bytes get any alignment. */
static struct buffer buffer_open(const struct model *model, int count)
{
    struct buffer buffer = {model, count, span_of(model, count), origin_of(model, count), NULL, NULL, NULL};
    if (model->size == 1)
        buffer.origin += private_random(MARGIN / 2);
    buffer.memory = malloc(2 * buffer.span);
    CHECK(buffer.memory);
    memset(buffer.memory, UNTOUCHED, 2 * buffer.span);
    buffer.expected = buffer.memory + buffer.span;
    buffer.start = (void *)MPI_Aint_add((MPI_Aint)buffer.memory, buffer.origin);
    return buffer;
}

/* The payload belongs at this item of the buffer. */
static void buffer_expect(struct buffer *buffer, int first, struct payload payload)
{
    const struct model *model = buffer->model;
    int64_t at = buffer->origin + first * extent_of(model), bytes = bytes_of(payload);
    if (model->count == 1 && extent_of(model) == model->size) {
        write_content(buffer->expected + (at + model->true_lower), bytes, payload.key);
        return;
    }
    unsigned char *packed = test_allocate(bytes);
    write_content(packed, bytes, payload.key);
    for (int64_t done = 0; done < bytes; at += extent_of(model)) {
        for (const struct element *each = model->elements; each < model->elements + model->count; each++) {
            memcpy(buffer->expected + (at + each->displacement), packed + done, each->size);
            done += each->size;
        }
    }
    free(packed);
}

/* Puts in what has been expected so far. */
static void buffer_load(struct buffer *buffer)
{
    memcpy(buffer->memory, buffer->expected, buffer->span);
}

static struct buffer buffer_awaiting(struct payload payload)
{
    struct buffer buffer = buffer_open(payload.model, payload.count);
    buffer_expect(&buffer, 0, payload);
    return buffer;
}

static struct buffer buffer_holding(struct payload payload)
{
    struct buffer buffer = buffer_awaiting(payload);
    buffer_load(&buffer);
    return buffer;
}

/* Checks every byte. The wiping shows at the receiver if a send was reported complete too early. */
static void buffer_close(struct buffer *buffer, const char *what)
{
    check_bytes(buffer->memory, buffer->expected, buffer->span, what);
    explicit_bzero(buffer->memory, buffer->span);
    free(buffer->memory);
}

/* The three arguments that name a buffer in a call. */
#define WHOLE(buffer) (buffer).start, (buffer).count, (buffer).model->type
