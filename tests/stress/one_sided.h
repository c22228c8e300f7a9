/* An episode on a new window. Each rank's part has counters that all ranks update, a vector that all add to,
 * and a slot for each origin. Epochs that write all of these alternate with epochs that read them back. */
#pragma once

#include "../rma/windows.h"
#include "reductions.h"

#include <stddef.h>

enum synchronization { FENCE, POST_AND_START, LOCK_ALL, SHARED_LOCKS, EXCLUSIVE_LOCKS };

struct counters {
    int64_t tickets;  /* drawn by MPI_Fetch_and_op */
    int64_t claimant; /* 1 + the rank whose MPI_Compare_and_swap came first */
    int64_t guarded;  /* read and written back under an exclusive lock */
};

struct bout {
    struct window window;
    enum synchronization synchronization;
    struct payload payload; /* of every slot, but for the key */
    struct reduction sum;
    int words; /* in the vector */
};

/* What an origin has under way to one target. */
struct visit {
    struct buffer slot;
    struct buffer vector;
    struct counters seen;
    int64_t claim;
};

/* The gap keeps the displacement from being negative where a type's data begins far above zero. */
static MPI_Aint slot_offset(const struct bout *bout, int origin)
{
    int64_t span = span_of(bout->payload.model, bout->payload.count);
    int64_t gap = llabs(bout->payload.model->true_lower);
    return (MPI_Aint)sizeof(struct counters) + bout->words * 8L + gap + origin * span;
}

static MPI_Aint slot_start(const struct bout *bout, int origin, int target)
{
    return bout->window.starts[target] + slot_offset(bout, origin);
}

static struct payload slot_payload(const struct bout *bout, int origin, int target)
{
    struct payload payload = bout->payload;
    payload.key = key_for(payload.key, origin * MOST_RANKS + target);
    return payload;
}

static void await_locally(const struct bout *bout, int target, MPI_Request *request)
{
    if (private_random(2))
        MPI_Win_flush_local(target, bout->window.win);
    MPI_Wait(request, MPI_STATUS_IGNORE);
}

static void increment_guarded(const struct window *window, int target)
{
    MPI_Aint place = window->starts[target] + (MPI_Aint)offsetof(struct counters, guarded);
    int64_t value;
    MPI_Get(&value, 1, MPI_INT64_T, target, place, 1, MPI_INT64_T, window->win);
    MPI_Win_flush(target, window->win);
    dawdle();
    value++;
    MPI_Put(&value, 1, MPI_INT64_T, target, place, 1, MPI_INT64_T, window->win);
    MPI_Win_flush_local(target, window->win);
}

static void write_to(const struct bout *bout, int target, struct visit *visit)
{
    static const int64_t zero = 0, one = 1;
    const struct window *window = &bout->window;
    struct payload payload = slot_payload(bout, window->rank, target);
    MPI_Aint start = window->starts[target];
    MPI_Aint slot = slot_start(bout, window->rank, target) + origin_of(payload.model, payload.count);
    visit->slot = buffer_holding(payload);
    visit->vector = words_of_rank(&bout->sum, window->rank, bout->words);
    visit->claim = 1 + window->rank;
    if (bout->synchronization >= LOCK_ALL && private_random(2)) {
        MPI_Request request;
        MPI_Rput(WHOLE(visit->slot), target, slot, payload.count, payload.model->type, window->win, &request);
        await_locally(bout, target, &request);
        buffer_close(&visit->slot, "the input of a put");
        visit->slot = buffer_open(&plain_bytes, 0);
    } else {
        MPI_Put(WHOLE(visit->slot), target, slot, payload.count, payload.model->type, window->win);
    }
    MPI_Fetch_and_op(&one, &visit->seen.tickets, MPI_INT64_T, target, start, MPI_SUM, window->win);
    MPI_Accumulate(WHOLE(visit->vector), target, start + (MPI_Aint)sizeof(struct counters), bout->words,
                   MPI_UINT64_T, MPI_SUM, window->win);
    MPI_Compare_and_swap(&visit->claim, &zero, &visit->seen.claimant, MPI_INT64_T, target,
                         start + (MPI_Aint)offsetof(struct counters, claimant), window->win);
    if (bout->synchronization == EXCLUSIVE_LOCKS)
        increment_guarded(window, target);
}

static struct buffer awaited_sum(const struct bout *bout)
{
    struct buffer buffer = words_open(bout->words);
    fold(&bout->sum, 0, bout->window.size - 1, 0, bout->words, expected_words(&buffer));
    return buffer;
}

static void read_from(const struct bout *bout, int target, struct visit *visit)
{
    const struct window *window = &bout->window;
    int origin = private_random(window->size);
    struct payload payload = slot_payload(bout, origin, target);
    MPI_Aint slot = slot_start(bout, origin, target) + origin_of(payload.model, payload.count);
    visit->slot = buffer_awaiting(payload);
    visit->vector = awaited_sum(bout);
    MPI_Get_accumulate(NULL, 0, MPI_UINT64_T, WHOLE(visit->vector), target,
                       window->starts[target] + (MPI_Aint)sizeof(struct counters), bout->words, MPI_UINT64_T,
                       MPI_NO_OP, window->win);
    if (bout->synchronization >= LOCK_ALL && private_random(2)) {
        MPI_Request request;
        MPI_Rget(WHOLE(visit->slot), target, slot, payload.count, payload.model->type, window->win, &request);
        await_locally(bout, target, &request);
        check_bytes(visit->slot.memory, visit->slot.expected, visit->slot.span, "a get with a request");
    } else {
        MPI_Get(WHOLE(visit->slot), target, slot, payload.count, payload.model->type, window->win);
    }
}

static void open_epoch(const struct bout *bout)
{
    MPI_Win win = bout->window.win;
    if (bout->synchronization == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    } else if (bout->synchronization == POST_AND_START) {
        MPI_Group group;
        MPI_Win_get_group(win, &group);
        MPI_Win_post(group, 0, win);
        MPI_Win_start(group, 0, win);
        MPI_Group_free(&group);
    } else {
        MPI_Barrier(bout->window.comm);
    }
    if (bout->synchronization == LOCK_ALL)
        MPI_Win_lock_all(0, win);
}

static void close_epoch(const struct bout *bout)
{
    MPI_Win win = bout->window.win;
    if (bout->synchronization == LOCK_ALL)
        MPI_Win_unlock_all(win);
    if (bout->synchronization == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    } else if (bout->synchronization == POST_AND_START) {
        MPI_Win_complete(win);
        MPI_Win_wait(win);
    } else {
        MPI_Barrier(bout->window.comm);
    }
}

static void visit_all(struct bout *bout, void (*access)(const struct bout *, int, struct visit *),
                      struct visit *visits)
{
    const struct window *window = &bout->window;
    bout->synchronization = between(FENCE, EXCLUSIVE_LOCKS);
    bool locks_each = bout->synchronization >= SHARED_LOCKS;
    int lock = bout->synchronization == SHARED_LOCKS ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE;
    open_epoch(bout);
    for (int first = private_random(window->size), i = first; i < first + window->size; i++) {
        int target = i % window->size;
        dawdle();
        if (locks_each)
            MPI_Win_lock(lock, target, 0, window->win);
        access(bout, target, &visits[target]);
        if (locks_each)
            MPI_Win_unlock(target, window->win);
    }
    close_epoch(bout);
    for (int target = 0; target < window->size; target++) {
        buffer_close(&visits[target].slot, "the origin of a put or get");
        buffer_close(&visits[target].vector, "the origin of an accumulate");
    }
}

static void check_own_part(const struct bout *bout)
{
    const struct window *window = &bout->window;
    const unsigned char *memory = window->memory;
    for (int origin = 0; origin < window->size; origin++) {
        struct buffer slot = buffer_open(bout->payload.model, bout->payload.count);
        slot.origin = origin_of(slot.model, slot.count);
        buffer_expect(&slot, 0, slot_payload(bout, origin, window->rank));
        memcpy(slot.memory, memory + slot_offset(bout, origin), slot.span);
        buffer_close(&slot, "the target of a put");
    }
    struct buffer sum = awaited_sum(bout);
    memcpy(sum.start, memory + sizeof(struct counters), bout->words * 8L);
    buffer_close(&sum, "the target of accumulates");
}

/* Every ticket went to one origin, and all origins but the claimant saw its claim. */
static void check_counters(const struct bout *bout, const struct visit *visits)
{
    const struct window *window = &bout->window;
    struct counters given[MOST_RANKS], seen[MOST_RANKS], own;
    memcpy(&own, window->memory, sizeof own);
    for (int target = 0; target < window->size; target++)
        given[target] = visits[target].seen;
    MPI_Alltoall(given, sizeof own, MPI_BYTE, seen, sizeof own, MPI_BYTE, window->comm);
    int64_t drawn = 0;
    for (int origin = 0; origin < window->size; origin++) {
        CHECK(seen[origin].tickets >= 0 && seen[origin].tickets < window->size);
        drawn |= INT64_C(1) << seen[origin].tickets;
        CHECK_EQUAL(seen[origin].claimant, own.claimant == 1 + origin ? 0 : own.claimant);
    }
    CHECK_EQUAL(drawn, (INT64_C(1) << window->size) - 1);
    CHECK(own.claimant >= 1 && own.claimant <= window->size);
    CHECK_EQUAL(own.tickets, window->size);
    CHECK_EQUAL(own.guarded, bout->synchronization == EXCLUSIVE_LOCKS ? window->size : 0);
}

static void play_window(struct team *team)
{
    int scale = random_scale();
    struct bout bout = {.sum = {SUM, MPI_SUM, MPI_UINT64_T, 1, 0}};
    bout.payload = random_payload(team, scale / team->size);
    bout.words = random_bytes(scale / team->size) / 8;
    MPI_Aint slots = slot_offset(&bout, 0), end = slot_offset(&bout, team->size);
    bout.window = window_open_on(team->comm, ANY_OF(flavors), (end + 7) / 8 * 8);
    for (int left = random_repeats(scale * 8, 6); left > 0; left--) {
        struct visit visits[MOST_RANKS] = {0};
        bout.payload.key = random_next(&state);
        bout.sum.key = random_next(&state);
        memset(bout.window.memory, 0, slots);
        memset((char *)bout.window.memory + slots, UNTOUCHED, end - slots);
        visit_all(&bout, write_to, visits);
        check_own_part(&bout);
        check_counters(&bout, visits);
        visit_all(&bout, read_from, visits);
    }
    window_close(&bout.window);
}
