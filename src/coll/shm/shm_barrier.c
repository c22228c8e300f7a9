#include "coll/shm/shm_barrier.h"

#include <stdatomic.h>

#include "coll/schedule/reduction.h"
#include "coll/shm/shared_region.h"
#include "node/core_balancing.h"

enum { MEMBER_LIMIT = 32, OPERAND_LIMIT = 240, COLLECTIVES_BEFORE_BUILDING = 64, BOARDS_OF_A_PROCESS = 256 };

/* The board's state changes as one word, so a meeting is either held or cancelled, for all. */
struct agenda {
    _Alignas(8) uint32_t number; /* of the meeting that is open */
    uint16_t arrivals;
    uint16_t outcomes; /* a set bit for each that was held, the latest lowest */
};

/* A member writes its seat before it arrives. The result stays until all have come to a later meeting. */
struct board {
    _Atomic struct agenda agenda;
    _Alignas(16) char result[OPERAND_LIMIT];
    struct seat {
        _Alignas(CACHE_LINE) int tag;
        int bytes;
        _Alignas(16) char operand[OPERAND_LIMIT];
    } seats[];
};

struct meeting {
    struct board *board;
    uint32_t number;
};

static int allowance = BOARDS_OF_A_PROCESS;

void board_release(struct board *board)
{
    commons_release(board, &allowance);
}

/* Members that disagreed about a collective all try again at the next. */
static struct board *find_board(struct plan *plan, bool is_urgent)
{
    const struct team *team = plan->team;
    struct coll_state *state = team->comm->coll_state;
    if (!commons_may_serve(plan, team) || team->size > MEMBER_LIMIT)
        return NULL;
    if (!state->has_sought_board && (is_urgent || team->comm->collectives > COLLECTIVES_BEFORE_BUILDING)) {
        state->board =
            commons_build(plan, sizeof(struct board) + team->size * sizeof(struct seat), &allowance);
        state->has_sought_board = !plan->error;
    }
    return state->board;
}

/* Does nothing if the meeting is over already. Orders the result before the outcome. */
static void conclude(const struct meeting *meeting, bool is_held)
{
    struct agenda old = atomic_load(&meeting->board->agenda);
    while (old.number == meeting->number) {
        struct agenda next = {old.number + 1, 0, (uint16_t)(old.outcomes << 1 | is_held)};
        if (atomic_compare_exchange_weak(&meeting->board->agenda, &old, next))
            return;
    }
}

/* True for the last to come to a meeting that is still open. Orders each seat before that member's look. */
static bool arrive(const struct meeting *meeting, int members)
{
    struct agenda old = atomic_load(&meeting->board->agenda);
    while (old.number == meeting->number) {
        struct agenda next = {old.number, old.arrivals + 1, old.outcomes};
        if (atomic_compare_exchange_weak(&meeting->board->agenda, &old, next))
            return next.arrivals == members;
    }
    return false;
}

static bool all_agree(const struct board *board, int members)
{
    for (const struct seat *seat = board->seats + 1; seat < board->seats + members; seat++)
        if (seat->tag != board->seats->tag || seat->bytes != board->seats->bytes)
            return false;
    return true;
}

static void reduce_seats(struct plan *plan, struct board *board)
{
    struct datatype *given = plan->datatype;
    struct operands operands = {.team = plan->team,
                                .slots = board->seats->operand,
                                .stride = sizeof(struct seat),
                                .own = board->seats[plan->team->rank].operand,
                                .count = board->seats->bytes / given->basic->size};
    plan->datatype = given->basic;
    combine_operands(plan, &operands, board->result);
    plan->datatype = given;
}

static bool is_concluded(const struct wait *wait)
{
    const struct meeting *meeting = wait->subject;
    struct agenda agenda = atomic_load(&meeting->board->agenda);
    return agenda.number != meeting->number;
}

static void cancel(const struct wait *wait)
{
    conclude(wait->subject, false);
}

static void attend(struct plan *plan, struct meeting *meeting, const struct payload *operand)
{
    struct board *board = meeting->board;
    struct seat *seat = &board->seats[plan->team->rank];
    seat->tag = plan->tag;
    seat->bytes = (int)operand->bytes;
    payload_read(operand, 0, seat->operand, operand->bytes);
    if (arrive(meeting, plan->team->size)) {
        bool is_agreed = all_agree(board, plan->team->size);
        if (is_agreed && operand->bytes > 0)
            reduce_seats(plan, board);
        conclude(meeting, is_agreed);
        /* A member that always comes last would otherwise never serve its receives and windows. */
        engine_progress();
        return;
    }
    placement_await(commons_name(board) ^ (uint64_t)meeting->number << 32);
    engine_wait(&(struct wait){.is_over = is_concluded, .give_up = cancel, .subject = meeting});
    placement_await(0);
}

/* A profile needs the messages, to tell who waited for whom. */
static bool meet(struct plan *plan, const struct payload *operand, const struct payload *result,
                 bool is_urgent)
{
    struct coll_state *state = plan->team->comm->coll_state;
    struct meeting meeting = {find_board(plan, is_urgent), state->next_meeting};
    if (!meeting.board)
        return false;
    if (plan->error || wait_recorder)
        conclude(&meeting, false);
    else
        attend(plan, &meeting, operand);
    struct agenda agenda = atomic_load(&meeting.board->agenda);
    uint32_t age = agenda.number - meeting.number - 1;
    bool was_held = age < 8 * sizeof agenda.outcomes && agenda.outcomes >> age & 1;
    /* A member that missed meetings, by calling other collectives in error, catches up here. */
    state->next_meeting = was_held ? meeting.number + 1 : agenda.number;
    if (was_held)
        payload_write(result, 0, meeting.board->result, result->bytes);
    return was_held;
}

bool meeting_barrier(struct plan *plan)
{
    static const struct payload nothing;
    return meet(plan, &nothing, &nothing, is_forced(BARRIER_MEETING));
}

bool meeting_allreduce(struct plan *plan, const char *input, char *output, int64_t count)
{
    struct payload operand = vector_payload(plan, input, count);
    struct payload result = vector_payload(plan, output, count);
    return operand.bytes > 0 && operand.bytes <= OPERAND_LIMIT && commons_can_reduce(plan) &&
           meet(plan, &operand, &result, is_forced(ALLREDUCE_MEETING));
}
