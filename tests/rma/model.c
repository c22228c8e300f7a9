/* Random operations with derived datatypes, in every mode on every flavour, against a model.
 *
 * Each rank's window has a lane for each origin. All ranks draw the same operations, so each can work out
 * what its window must hold, and what its own operations must fetch.
 *
 * run: 1 3
 * run: 2 DUNLIN_SINGLE_COPY=off
 * run: 2 DUNLIN_TRANSPORTS=tcp
 */
#include "windows.h"

enum { ZONES = 4, ZONE = 24000, LANE = ZONES * ZONE, ROUNDS = 3, ACCUMULATES = 3, MAX_RANKS = 3 };
enum mode { FENCE, POST_START, POST_START_UNCHECKED, LOCK, LOCK_ALL, REQUESTS, MODES };
enum action { PUT, GET, ACCUMULATE, GET_ACCUMULATE };

/* `length` ints within a zone: blocks of `block`, `stride` apart, and backwards if that is negative. */
struct shape {
    int start;
    int length;
    int block;
    int stride;
};

struct operation {
    enum action action;
    MPI_Op op;
    struct shape origin;
    struct shape result;
    struct shape target;
    uint32_t seed;
};

/* What this rank must keep until its epoch ends. */
struct outstanding {
    uint32_t origin[ZONE];
    uint32_t result[ZONE];
    uint32_t expected[ZONE];
    MPI_Request request;
};

static uint64_t state;
static uint32_t model[MAX_RANKS][MAX_RANKS * LANE];
static struct outstanding outstanding[MAX_RANKS * ZONES * ACCUMULATES];
static int outstanding_count;

static struct shape draw_shape(int length)
{
    int block = (int[]){length, 1, 2, length / 2}[random_below(&state, 4)];
    int stride = block + 1 + random_below(&state, block);
    int span = length / block * stride;
    int start = random_below(&state, ZONE - span + 1);
    if (random_below(&state, 4) == 0)
        return (struct shape){start + span - stride, length, block, -stride};
    return (struct shape){start, length, block, stride};
}

static int index_in(const struct shape *shape, int element)
{
    return shape->start + element / shape->block * shape->stride + element % shape->block;
}

static MPI_Datatype type_of(const struct shape *shape)
{
    MPI_Datatype type;
    MPI_Type_vector(shape->length / shape->block, shape->block, shape->stride, MPI_UINT32_T, &type);
    MPI_Type_commit(&type);
    return type;
}

static struct operation draw_operation(enum action action)
{
    MPI_Op ops[] = {MPI_SUM, MPI_REPLACE, MPI_BXOR, MPI_MAX, MPI_NO_OP};
    struct operation operation = {.action = action, .op = action == PUT ? MPI_REPLACE : MPI_NO_OP};
    if (action >= ACCUMULATE)
        operation.op = ops[random_below(&state, LENGTH_OF(ops) - (action == ACCUMULATE))];
    int length = 2 + 2 * random_below(&state, 600);
    if (random_below(&state, 3) == 0)
        length = random_below(&state, 2) ? 2 : ZONE / 2;
    operation.origin = draw_shape(length);
    operation.result = draw_shape(length);
    operation.target = draw_shape(length);
    operation.seed = (uint32_t)random_next(&state);
    return operation;
}

static uint32_t operand_of(const struct operation *operation, int element)
{
    return operation->seed * (element + 1U);
}

static void apply_to_model(const struct operation *operation, uint32_t *zone, struct outstanding *own)
{
    MPI_Op op = operation->op;
    for (int element = 0; element < operation->target.length; element++) {
        uint32_t *value = &zone[index_in(&operation->target, element)];
        uint32_t operand = operand_of(operation, element);
        if (own)
            own->origin[index_in(&operation->origin, element)] = operand;
        if (own && (operation->action == GET || operation->action == GET_ACCUMULATE))
            own->expected[index_in(&operation->result, element)] = *value;
        if (op == MPI_REPLACE || (op == MPI_MAX && operand > *value))
            *value = operand;
        else if (op == MPI_SUM)
            *value += operand;
        else if (op == MPI_BXOR)
            *value ^= operand;
    }
}

#define EITHER_FORM(plain, with_request, ...)                                                                \
    (request ? with_request(__VA_ARGS__, request) : plain(__VA_ARGS__))

/* The datatypes are freed while the operation may still be under way. */
static void issue(const struct window *window, const struct operation *operation, int rank, int zone_start,
                  struct outstanding *own, MPI_Request *request)
{
    MPI_Datatype types[] = {type_of(&operation->origin), type_of(&operation->result),
                            type_of(&operation->target)};
    uint32_t *origin = own->origin + operation->origin.start;
    uint32_t *result = own->result + operation->result.start;
    MPI_Aint at = window->starts[rank] + (MPI_Aint)sizeof(uint32_t) * (zone_start + operation->target.start);
    if (operation->action == PUT)
        EITHER_FORM(MPI_Put, MPI_Rput_c, origin, 1, types[0], rank, at, 1, types[2], window->win);
    else if (operation->action == GET)
        EITHER_FORM(MPI_Get_c, MPI_Rget, result, 1, types[1], rank, at, 1, types[2], window->win);
    else if (operation->action == ACCUMULATE)
        EITHER_FORM(MPI_Accumulate, MPI_Raccumulate_c, origin, 1, types[0], rank, at, 1, types[2],
                    operation->op, window->win);
    else
        EITHER_FORM(MPI_Get_accumulate_c, MPI_Rget_accumulate, origin, 1, types[0], result, 1, types[1], rank,
                    at, 1, types[2], operation->op, window->win);
    for (int index = 0; index < LENGTH_OF(types); index++)
        MPI_Type_free(&types[index]);
}

/* A zone gets one put, one get, or several accumulates that overlap and so must keep their order. */
static void visit_zone(const struct window *window, enum mode mode, int origin, int rank, int zone)
{
    enum action first = random_below(&state, 3);
    for (int turn = 0; turn < (first == ACCUMULATE ? ACCUMULATES : 1); turn++) {
        struct operation operation =
            draw_operation(first == ACCUMULATE ? first + random_below(&state, 2) : first);
        struct outstanding *own = origin == window->rank ? &outstanding[outstanding_count++] : NULL;
        if (own) {
            memset(own->result, 0, sizeof own->result);
            memset(own->expected, 0, sizeof own->expected);
        }
        int zone_start = origin * LANE + zone * ZONE;
        apply_to_model(&operation, &model[rank][zone_start], own);
        if (own)
            issue(window, &operation, rank, zone_start, own, mode == REQUESTS ? &own->request : NULL);
    }
}

static void open_epoch(const struct window *window, enum mode mode, MPI_Group group)
{
    int assertion = mode == POST_START_UNCHECKED || mode == REQUESTS ? MPI_MODE_NOCHECK : 0;
    if (mode == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window->win);
    } else if (mode == POST_START || mode == POST_START_UNCHECKED) {
        MPI_Win_post(group, assertion, window->win);
        if (assertion)
            MPI_Barrier(window->comm);
        MPI_Win_start(group, assertion, window->win);
    } else {
        MPI_Barrier(window->comm);
        for (int rank = 0; rank < window->size && mode == LOCK; rank++)
            MPI_Win_lock(random_below(&state, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, rank, 0,
                         window->win);
        if (mode != LOCK)
            MPI_Win_lock_all(assertion, window->win);
    }
}

/* Spoils the origin buffers too, which the library must be done with. */
static void check_results(void)
{
    for (; outstanding_count > 0; outstanding_count--) {
        struct outstanding *own = &outstanding[outstanding_count - 1];
        CHECK(memcmp(own->result, own->expected, sizeof own->result) == 0);
        memset(own->origin, 0xff, sizeof own->origin);
    }
}

static void close_epoch(const struct window *window, enum mode mode)
{
    if (mode == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
    } else if (mode == POST_START) {
        MPI_Win_complete(window->win);
        check_results();
        MPI_Win_wait(window->win);
    } else if (mode == POST_START_UNCHECKED) {
        MPI_Win_complete(window->win);
        for (int is_over = false; !is_over;)
            MPI_Win_test(window->win, &is_over);
    } else if (mode == LOCK) {
        for (int rank = 0; rank < window->size; rank++)
            MPI_Win_unlock(rank, window->win);
        window_settle(window);
    } else {
        for (int index = 0; index < outstanding_count && mode == REQUESTS; index++)
            MPI_Wait(&outstanding[index].request, MPI_STATUS_IGNORE);
        if (mode == LOCK_ALL)
            MPI_Win_flush_local_all(window->win);
        check_results();
        MPI_Win_flush_all(window->win);
        window_settle(window);
        MPI_Win_unlock_all(window->win);
    }
    check_results();
}

static void test_against_model(const struct window *window)
{
    MPI_Group group;
    MPI_Win_get_group(window->win, &group);
    memset(model, 0, sizeof model);
    state = test_seed() + window->flavor;
    for (int epoch = 0; epoch < ROUNDS * MODES; epoch++) {
        enum mode mode = epoch % MODES;
        open_epoch(window, mode, group);
        for (int pair = 0; pair < window->size * window->size; pair++)
            for (int zone = 0; zone < ZONES; zone++)
                visit_zone(window, mode, pair / window->size, pair % window->size, zone);
        close_epoch(window, mode);
        CHECK(memcmp(window->memory, model[window->rank], sizeof *model) == 0);
    }
    MPI_Group_free(&group);
}

int main(void)
{
    test_start();
    CHECK(world_size <= MAX_RANKS);
    for_each_flavor(sizeof *model, test_against_model);
    return test_end();
}
