#include "io/two_phase.h"

#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "io/aggregator.h"

/* There can be a parcel under way to every aggregator, as long as they hold no more than a few windows. */
enum { PARCEL_LIMIT = AGGREGATOR_LIMIT, WINDOWS_UNDER_WAY = 2, FIRST_SPANS = 64 };

enum { MESSAGE_SPANS, MESSAGE_DATA, MESSAGE_VERDICT, MESSAGES };

/* This rank's part of one window. */
struct parcel {
    struct file_span *spans;
    int64_t count;
    int64_t bytes;
    char *copy; /* of the data, unless the feed is used in place */
    struct aggregator_verdict verdict;
    struct request *requests[MESSAGES];
};

struct exchange {
    struct link link; /* in the file's list, until it is done or acts alone */
    struct division division;
    struct share own;
    bool is_divided;
    struct request *gathering;
    struct aggregator *aggregator; /* NULL if this rank acts alone */

    struct view_cursor cursor;
    int64_t next_window; /* its offset */
    int64_t sent;        /* bytes of data, in all parcels so far */
    int64_t load;        /* bytes of data and spans, in the parcels under way */
    bool is_cut_short;
    int64_t dispatched;
    int64_t retired;
    struct parcel parcels[PARCEL_LIMIT];
    struct share shares[];
};

int exchange_start(struct file_transfer *transfer, struct exchange **result)
{
    struct file *file = transfer->file;
    struct exchange *exchange = malloc(sizeof *exchange + file->comm->size * sizeof(struct share));
    if (!exchange)
        return fail_no_memory("a collective access");
    memset(exchange, 0, offsetof(struct exchange, parcels));
    exchange->division = (struct division){.transfer = transfer, .shares = exchange->shares};
    list_append(&file->exchanges, &exchange->link);
    exchange->own = division_own_share(transfer);
    if (exchange->own.runs)
        exchange->aggregator = aggregator_create(&exchange->division, exchange->own.window);
    /* Without the memory to aggregate, the rank acts alone. */
    if (!exchange->aggregator)
        exchange->own.runs = 0;
    int error = service_start_allgather(file->comm, &exchange->own, exchange->shares, sizeof(struct share),
                                        &exchange->gathering);
    if (error)
        exchange_destroy(exchange);
    else
        *result = exchange;
    return error;
}

static void leave_queue(struct exchange *exchange)
{
    list_remove(&exchange->division.transfer->file->exchanges, &exchange->link);
    free(exchange->aggregator);
    exchange->aggregator = NULL;
}

void exchange_destroy(struct exchange *exchange)
{
    if (exchange && (!exchange->is_divided || exchange->aggregator))
        leave_queue(exchange);
    free(exchange);
}

static void follow_division(struct exchange *exchange)
{
    struct division *division = &exchange->division;
    struct file_transfer *transfer = division->transfer;
    int error = request_finish(exchange->gathering, NULL);
    transfer_note(transfer, error ? error : division_decide(division));
    exchange->is_divided = true;
    if (exchange->aggregator && division->aggregator_count) {
        cursor_start(&exchange->cursor, &transfer->file->view, transfer->position, transfer->bytes);
        exchange->next_window = exchange->own.first - exchange->own.first % division->window;
        aggregator_start(exchange->aggregator);
        return;
    }
    leave_queue(exchange);
    transfer_alone(transfer);
}

static int list_spans(struct exchange *exchange, struct parcel *parcel)
{
    int64_t start = exchange->next_window;
    int64_t end = start + exchange->division.window;
    int64_t capacity = 0;
    for (const struct run *next; (next = cursor_peek(&exchange->cursor)) && next->offset < end;) {
        if (parcel->count == capacity) {
            capacity = maximum(4 * capacity, FIRST_SPANS);
            struct file_span *spans = realloc(parcel->spans, capacity * sizeof *spans);
            if (!spans)
                return fail_no_memory("a collective access");
            parcel->spans = spans;
        }
        struct run run = cursor_take(&exchange->cursor, end - next->offset);
        parcel->spans[parcel->count++] = (struct file_span){run.offset - start, run.length};
        parcel->bytes += run.length;
    }
    return MPI_SUCCESS;
}

static int fill(struct exchange *exchange, struct parcel *parcel)
{
    struct feed *feed = &exchange->division.transfer->feed;
    int error = list_spans(exchange, parcel);
    if (error || parcel->bytes == 0 || feed_in_place(feed))
        return error;
    parcel->copy = malloc(parcel->bytes);
    if (!parcel->copy)
        return fail_no_memory("a collective access");
    return feed->is_write ? feed_take(feed, parcel->copy, parcel->bytes) : MPI_SUCCESS;
}

static int64_t spans_bytes(const struct parcel *parcel)
{
    return parcel->count * (int64_t)sizeof(struct file_span);
}

/* After an error the parcels are empty, but they still go, since the aggregators count on them. */
static bool dispatch(struct exchange *exchange)
{
    struct division *division = &exchange->division;
    struct file_transfer *transfer = division->transfer;
    if (exchange->next_window >= exchange->own.end ||
        exchange->dispatched - exchange->retired == PARCEL_LIMIT ||
        exchange->load >= WINDOWS_UNDER_WAY * division->window)
        return false;
    struct parcel *parcel = &exchange->parcels[exchange->dispatched++ % PARCEL_LIMIT];
    *parcel = (struct parcel){0};
    if (!transfer->error)
        transfer->error = fill(exchange, parcel);
    if (transfer->error) {
        parcel->count = 0;
        parcel->bytes = 0;
    }
    char *in_place = feed_in_place(&transfer->feed);
    char *data = in_place ? in_place + exchange->sent : parcel->copy;
    int rank = division_aggregator_at(division, exchange->next_window);
    parcel->requests[MESSAGE_SPANS] =
        division_send(division, TO_AGGREGATOR, rank, parcel->spans, spans_bytes(parcel));
    parcel->requests[MESSAGE_DATA] =
        transfer->feed.is_write ? division_send(division, TO_AGGREGATOR, rank, data, parcel->bytes)
                                : division_receive(division, FROM_AGGREGATOR, rank, data, parcel->bytes);
    parcel->requests[MESSAGE_VERDICT] =
        division_receive(division, FROM_AGGREGATOR, rank, &parcel->verdict, sizeof parcel->verdict);
    exchange->sent += parcel->bytes;
    exchange->load += parcel->bytes + spans_bytes(parcel);
    exchange->next_window += division->window;
    return true;
}

static int64_t bytes_moved(const struct parcel *parcel)
{
    int64_t moved = parcel->bytes;
    for (int64_t index = parcel->count - 1; index >= 0; index--) {
        struct file_span span = parcel->spans[index];
        int64_t missing = span.length - span_bytes_within(span, parcel->verdict.reach);
        if (missing == 0)
            break;
        moved -= missing;
    }
    return moved;
}

static void account(struct exchange *exchange, const struct parcel *parcel)
{
    struct file_transfer *transfer = exchange->division.transfer;
    int64_t moved = bytes_moved(parcel);
    int error = MPI_SUCCESS;
    if (parcel->copy && !transfer->feed.is_write)
        error = feed_give(&transfer->feed, parcel->copy, moved);
    transfer_note(transfer, error);
    if (moved < parcel->bytes)
        transfer_note_errno(transfer, (int)parcel->verdict.cause);
    transfer->moved += moved;
    exchange->is_cut_short = error || moved < parcel->bytes;
}

static bool retire(struct exchange *exchange)
{
    if (exchange->retired == exchange->dispatched)
        return false;
    struct parcel *parcel = &exchange->parcels[exchange->retired % PARCEL_LIMIT];
    for (size_t index = 0; index < LENGTH_OF(parcel->requests); index++)
        if (!request_is_complete(parcel->requests[index]))
            return false;
    for (size_t index = 0; index < LENGTH_OF(parcel->requests); index++)
        division_finish(&exchange->division, parcel->requests[index]);
    if (!exchange->is_cut_short)
        account(exchange, parcel);
    exchange->load -= parcel->bytes + spans_bytes(parcel);
    exchange->retired++;
    free(parcel->spans);
    free(parcel->copy);
    return true;
}

bool exchange_step(struct exchange *exchange)
{
    bool is_oldest = exchange->division.transfer->file->exchanges.first == &exchange->link;
    bool has_moved = is_oldest && !exchange->is_divided && request_is_complete(exchange->gathering);
    if (has_moved)
        follow_division(exchange);
    if (!exchange->is_divided || !exchange->aggregator)
        return has_moved;
    while (retire(exchange) || dispatch(exchange) || aggregator_step(exchange->aggregator))
        has_moved = true;
    return has_moved;
}

bool exchange_is_done(const struct exchange *exchange)
{
    if (!exchange->is_divided || !exchange->aggregator)
        return exchange->is_divided;
    bool has_sent_all =
        exchange->next_window >= exchange->own.end && exchange->retired == exchange->dispatched;
    return has_sent_all && aggregator_is_done(exchange->aggregator);
}
