#include "io/two_phase.h"

#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "io/aggregator.h"

/* There can be a shipment under way to every aggregator, as long as they hold no more than a few windows. */
enum { SHIPMENT_LIMIT = AGGREGATOR_LIMIT, WINDOWS_UNDER_WAY = 2, FIRST_SPANS = 64 };

enum { MESSAGE_SPANS, MESSAGE_DATA, MESSAGE_VERDICT, MESSAGES };

/* This rank's part of one window. */
struct shipment {
    struct file_span *spans;
    int64_t count;
    int64_t bytes;
    char *copy; /* of the data, unless the user data is used in place */
    struct aggregator_verdict verdict;
    struct request *requests[MESSAGES];
};

struct exchange {
    struct link link; /* in the file's list, until it is done or acts alone */
    struct file_domains file_domains;
    struct share own;
    bool is_divided;
    struct request *gathering;
    struct aggregator *aggregator; /* NULL if this rank acts alone */

    struct view_cursor cursor;
    int64_t next_window; /* its offset */
    int64_t sent;        /* bytes of data, in all shipments so far */
    int64_t load;        /* bytes of data and spans, in the shipments under way */
    bool is_cut_short;
    int64_t dispatched;
    int64_t retired;
    struct shipment shipments[SHIPMENT_LIMIT];
    struct share shares[];
};

int exchange_start(struct file_transfer *transfer, struct exchange **result)
{
    struct file *file = transfer->file;
    struct exchange *exchange = malloc(sizeof *exchange + file->comm->size * sizeof(struct share));
    if (!exchange)
        return fail_no_memory("a collective access");
    memset(exchange, 0, offsetof(struct exchange, shipments));
    exchange->file_domains = (struct file_domains){.transfer = transfer, .shares = exchange->shares};
    list_append(&file->exchanges, &exchange->link);
    exchange->own = file_domains_own_share(transfer);
    if (exchange->own.runs)
        exchange->aggregator = aggregator_create(&exchange->file_domains, exchange->own.window);
    /* Without the memory to aggregate, the rank acts alone. */
    if (!exchange->aggregator)
        exchange->own.runs = 0;
    int error = internal_start_allgather(file->comm, &exchange->own, exchange->shares, sizeof(struct share),
                                         &exchange->gathering);
    if (error)
        exchange_destroy(exchange);
    else
        *result = exchange;
    return error;
}

static void leave_queue(struct exchange *exchange)
{
    list_remove(&exchange->file_domains.transfer->file->exchanges, &exchange->link);
    free(exchange->aggregator);
    exchange->aggregator = NULL;
}

void exchange_destroy(struct exchange *exchange)
{
    if (exchange && (!exchange->is_divided || exchange->aggregator))
        leave_queue(exchange);
    free(exchange);
}

static void follow_file_domains(struct exchange *exchange)
{
    struct file_domains *file_domains = &exchange->file_domains;
    struct file_transfer *transfer = file_domains->transfer;
    int error = request_finish(exchange->gathering, NULL);
    transfer_note(transfer, error ? error : file_domains_decide(file_domains));
    exchange->is_divided = true;
    if (exchange->aggregator && file_domains->aggregator_count) {
        cursor_start(&exchange->cursor, &transfer->file->view, transfer->position, transfer->bytes);
        exchange->next_window = exchange->own.first - exchange->own.first % file_domains->window;
        aggregator_start(exchange->aggregator);
        return;
    }
    leave_queue(exchange);
    transfer_alone(transfer);
}

static int list_spans(struct exchange *exchange, struct shipment *shipment)
{
    int64_t start = exchange->next_window;
    int64_t end = start + exchange->file_domains.window;
    int64_t capacity = 0;
    for (const struct run *next; (next = cursor_peek(&exchange->cursor)) && next->offset < end;) {
        if (shipment->count == capacity) {
            capacity = maximum(4 * capacity, FIRST_SPANS);
            struct file_span *spans = realloc(shipment->spans, capacity * sizeof *spans);
            if (!spans)
                return fail_no_memory("a collective access");
            shipment->spans = spans;
        }
        struct run run = cursor_take(&exchange->cursor, end - next->offset);
        shipment->spans[shipment->count++] = (struct file_span){run.offset - start, run.length};
        shipment->bytes += run.length;
    }
    return MPI_SUCCESS;
}

static int fill(struct exchange *exchange, struct shipment *shipment)
{
    struct user_data *user_data = &exchange->file_domains.transfer->user_data;
    int error = list_spans(exchange, shipment);
    if (error || shipment->bytes == 0 || user_data_in_place(user_data))
        return error;
    shipment->copy = malloc(shipment->bytes);
    if (!shipment->copy)
        return fail_no_memory("a collective access");
    return user_data->is_write ? user_data_take(user_data, shipment->copy, shipment->bytes) : MPI_SUCCESS;
}

static int64_t spans_bytes(const struct shipment *shipment)
{
    return shipment->count * (int64_t)sizeof(struct file_span);
}

/* After an error the shipments are empty, but they still go, since the aggregators count on them. */
static bool dispatch(struct exchange *exchange)
{
    struct file_domains *file_domains = &exchange->file_domains;
    struct file_transfer *transfer = file_domains->transfer;
    if (exchange->next_window >= exchange->own.end ||
        exchange->dispatched - exchange->retired == SHIPMENT_LIMIT ||
        exchange->load >= WINDOWS_UNDER_WAY * file_domains->window)
        return false;
    struct shipment *shipment = &exchange->shipments[exchange->dispatched++ % SHIPMENT_LIMIT];
    *shipment = (struct shipment){0};
    if (!transfer->error)
        transfer->error = fill(exchange, shipment);
    if (transfer->error) {
        shipment->count = 0;
        shipment->bytes = 0;
    }
    char *in_place = user_data_in_place(&transfer->user_data);
    char *data = in_place ? in_place + exchange->sent : shipment->copy;
    int rank = file_domains_aggregator_at(file_domains, exchange->next_window);
    shipment->requests[MESSAGE_SPANS] =
        file_domains_send(file_domains, TO_AGGREGATOR, rank, shipment->spans, spans_bytes(shipment));
    shipment->requests[MESSAGE_DATA] =
        transfer->user_data.is_write
            ? file_domains_send(file_domains, TO_AGGREGATOR, rank, data, shipment->bytes)
            : file_domains_receive(file_domains, FROM_AGGREGATOR, rank, data, shipment->bytes);
    shipment->requests[MESSAGE_VERDICT] = file_domains_receive(file_domains, FROM_AGGREGATOR, rank,
                                                               &shipment->verdict, sizeof shipment->verdict);
    exchange->sent += shipment->bytes;
    exchange->load += shipment->bytes + spans_bytes(shipment);
    exchange->next_window += file_domains->window;
    return true;
}

static int64_t bytes_moved(const struct shipment *shipment)
{
    int64_t moved = shipment->bytes;
    for (int64_t index = shipment->count - 1; index >= 0; index--) {
        struct file_span span = shipment->spans[index];
        int64_t missing = span.length - span_bytes_within(span, shipment->verdict.reach);
        if (missing == 0)
            break;
        moved -= missing;
    }
    return moved;
}

static void account(struct exchange *exchange, const struct shipment *shipment)
{
    struct file_transfer *transfer = exchange->file_domains.transfer;
    int64_t moved = bytes_moved(shipment);
    int error = MPI_SUCCESS;
    if (shipment->copy && !transfer->user_data.is_write)
        error = user_data_give(&transfer->user_data, shipment->copy, moved);
    transfer_note(transfer, error);
    if (moved < shipment->bytes)
        transfer_note_errno(transfer, (int)shipment->verdict.cause);
    transfer->moved += moved;
    exchange->is_cut_short = error || moved < shipment->bytes;
}

static bool retire(struct exchange *exchange)
{
    if (exchange->retired == exchange->dispatched)
        return false;
    struct shipment *shipment = &exchange->shipments[exchange->retired % SHIPMENT_LIMIT];
    for (size_t index = 0; index < LENGTH_OF(shipment->requests); index++)
        if (!request_is_complete(shipment->requests[index]))
            return false;
    for (size_t index = 0; index < LENGTH_OF(shipment->requests); index++)
        file_domains_finish(&exchange->file_domains, shipment->requests[index]);
    if (!exchange->is_cut_short)
        account(exchange, shipment);
    exchange->load -= shipment->bytes + spans_bytes(shipment);
    exchange->retired++;
    free(shipment->spans);
    free(shipment->copy);
    return true;
}

bool exchange_step(struct exchange *exchange)
{
    bool is_oldest = exchange->file_domains.transfer->file->exchanges.first == &exchange->link;
    bool has_moved = is_oldest && !exchange->is_divided && request_is_complete(exchange->gathering);
    if (has_moved)
        follow_file_domains(exchange);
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
