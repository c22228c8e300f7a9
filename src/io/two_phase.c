#include "io/two_phase.h"

#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "io/aggregator.h"

/* A part may be in flight to every aggregator, as long as together they hold no more than a few chunks. */
enum { PART_LIMIT = AGGREGATOR_LIMIT, CHUNKS_IN_FLIGHT = 2, FIRST_SPANS = 64 };

enum { MESSAGE_SPANS, MESSAGE_DATA, MESSAGE_RESULT, MESSAGES };

/* This rank's part of one chunk. */
struct chunk_part {
    struct file_span *spans;
    int64_t count;
    int64_t bytes;
    char *copy; /* of the data, unless the user data is used in place */
    struct aggregator_result result;
    struct request *requests[MESSAGES];
};

struct exchange {
    struct link link; /* in the file's list, until it is done or turns independent */
    struct file_domains domains;
    struct share own;
    bool has_domains;
    struct request *gathering;
    struct aggregator *aggregator; /* NULL if this rank does not aggregate */

    struct view_cursor cursor;
    int64_t next_chunk; /* its offset */
    int64_t sent;       /* bytes of data, in all parts so far */
    int64_t load;       /* bytes of data and spans, in the parts in flight */
    bool is_cut_short;
    int64_t dispatched;
    int64_t retired;
    struct chunk_part parts[PART_LIMIT];
    struct share shares[];
};

int two_phase_start(struct file_transfer *transfer, struct exchange **result)
{
    struct file *file = transfer->file;
    struct exchange *exchange = malloc(sizeof *exchange + file->comm->size * sizeof(struct share));
    if (!exchange)
        return fail_no_memory("a collective access");
    memset(exchange, 0, offsetof(struct exchange, parts));
    exchange->domains = (struct file_domains){.transfer = transfer, .shares = exchange->shares};
    list_append(&file->exchanges, &exchange->link);
    exchange->own = file_domains_own_share(transfer);
    if (exchange->own.runs)
        exchange->aggregator = aggregator_create(&exchange->domains, exchange->own.chunk);
    /* Without the memory to aggregate, the rank accesses the file independently. */
    if (!exchange->aggregator)
        exchange->own.runs = 0;
    int error = internal_start_allgather(file->comm, &exchange->own, exchange->shares, sizeof(struct share),
                                         &exchange->gathering);
    if (error)
        two_phase_destroy(exchange);
    else
        *result = exchange;
    return error;
}

static void leave_queue(struct exchange *exchange)
{
    list_remove(&exchange->domains.transfer->file->exchanges, &exchange->link);
    free(exchange->aggregator);
    exchange->aggregator = NULL;
}

void two_phase_destroy(struct exchange *exchange)
{
    if (exchange && (!exchange->has_domains || exchange->aggregator))
        leave_queue(exchange);
    free(exchange);
}

static void start_domains(struct exchange *exchange)
{
    struct file_domains *domains = &exchange->domains;
    struct file_transfer *transfer = domains->transfer;
    int error = request_finish(exchange->gathering, NULL);
    transfer_set_error(transfer, error ? error : file_domains_decide(domains));
    exchange->has_domains = true;
    if (exchange->aggregator && domains->aggregator_count) {
        cursor_start(&exchange->cursor, &transfer->file->view, transfer->position, transfer->bytes);
        exchange->next_chunk = exchange->own.first - exchange->own.first % domains->chunk;
        aggregator_start(exchange->aggregator);
        return;
    }
    leave_queue(exchange);
    transfer_independently(transfer);
}

static int list_spans(struct exchange *exchange, struct chunk_part *part)
{
    int64_t start = exchange->next_chunk;
    int64_t end = start + exchange->domains.chunk;
    int64_t capacity = 0;
    for (const struct run *next; (next = cursor_peek(&exchange->cursor)) && next->offset < end;) {
        if (part->count == capacity) {
            capacity = maximum(4 * capacity, FIRST_SPANS);
            struct file_span *spans = realloc(part->spans, capacity * sizeof *spans);
            if (!spans)
                return fail_no_memory("a collective access");
            part->spans = spans;
        }
        struct run run = cursor_take(&exchange->cursor, end - next->offset);
        part->spans[part->count++] = (struct file_span){run.offset - start, run.length};
        part->bytes += run.length;
    }
    return MPI_SUCCESS;
}

static int fill(struct exchange *exchange, struct chunk_part *part)
{
    struct user_data *user_data = &exchange->domains.transfer->user_data;
    int error = list_spans(exchange, part);
    if (error || part->bytes == 0 || user_data_in_place(user_data))
        return error;
    part->copy = malloc(part->bytes);
    if (!part->copy)
        return fail_no_memory("a collective access");
    return user_data->is_write ? user_data_pack(user_data, part->copy, part->bytes) : MPI_SUCCESS;
}

static int64_t spans_bytes(const struct chunk_part *part)
{
    return part->count * (int64_t)sizeof(struct file_span);
}

/* After an error the parts are empty. They are still sent, since the aggregators wait for them. */
static bool dispatch(struct exchange *exchange)
{
    struct file_domains *domains = &exchange->domains;
    struct file_transfer *transfer = domains->transfer;
    if (exchange->next_chunk >= exchange->own.end || exchange->dispatched - exchange->retired == PART_LIMIT ||
        exchange->load >= CHUNKS_IN_FLIGHT * domains->chunk)
        return false;
    struct chunk_part *part = &exchange->parts[exchange->dispatched++ % PART_LIMIT];
    *part = (struct chunk_part){0};
    if (!transfer->error)
        transfer->error = fill(exchange, part);
    if (transfer->error) {
        part->count = 0;
        part->bytes = 0;
    }
    char *in_place = user_data_in_place(&transfer->user_data);
    char *data = in_place ? in_place + exchange->sent : part->copy;
    int rank = file_domains_aggregator_at(domains, exchange->next_chunk);
    part->requests[MESSAGE_SPANS] =
        file_domains_send(domains, TO_AGGREGATOR, rank, part->spans, spans_bytes(part));
    part->requests[MESSAGE_DATA] =
        transfer->user_data.is_write
            ? file_domains_send(domains, TO_AGGREGATOR, rank, data, part->bytes)
            : file_domains_receive(domains, FROM_AGGREGATOR, rank, data, part->bytes);
    part->requests[MESSAGE_RESULT] =
        file_domains_receive(domains, FROM_AGGREGATOR, rank, &part->result, sizeof part->result);
    exchange->sent += part->bytes;
    exchange->load += part->bytes + spans_bytes(part);
    exchange->next_chunk += domains->chunk;
    return true;
}

static int64_t bytes_moved(const struct chunk_part *part)
{
    int64_t moved = part->bytes;
    for (int64_t index = part->count - 1; index >= 0; index--) {
        struct file_span span = part->spans[index];
        int64_t missing = span.length - span_bytes_within(span, part->result.reach);
        if (missing == 0)
            break;
        moved -= missing;
    }
    return moved;
}

static void count_moved(struct exchange *exchange, const struct chunk_part *part)
{
    struct file_transfer *transfer = exchange->domains.transfer;
    int64_t moved = bytes_moved(part);
    int error = MPI_SUCCESS;
    if (part->copy && !transfer->user_data.is_write)
        error = user_data_unpack(&transfer->user_data, part->copy, moved);
    transfer_set_error(transfer, error);
    if (moved < part->bytes)
        transfer_set_errno(transfer, (int)part->result.cause);
    transfer->moved += moved;
    exchange->is_cut_short = error || moved < part->bytes;
}

static bool retire(struct exchange *exchange)
{
    if (exchange->retired == exchange->dispatched)
        return false;
    struct chunk_part *part = &exchange->parts[exchange->retired % PART_LIMIT];
    for (size_t index = 0; index < LENGTH_OF(part->requests); index++)
        if (!request_is_complete(part->requests[index]))
            return false;
    for (size_t index = 0; index < LENGTH_OF(part->requests); index++)
        file_domains_finish(&exchange->domains, part->requests[index]);
    if (!exchange->is_cut_short)
        count_moved(exchange, part);
    exchange->load -= part->bytes + spans_bytes(part);
    exchange->retired++;
    free(part->spans);
    free(part->copy);
    return true;
}

bool two_phase_step(struct exchange *exchange)
{
    bool is_oldest = exchange->domains.transfer->file->exchanges.first == &exchange->link;
    bool has_moved = is_oldest && !exchange->has_domains && request_is_complete(exchange->gathering);
    if (has_moved)
        start_domains(exchange);
    if (!exchange->has_domains || !exchange->aggregator)
        return has_moved;
    while (retire(exchange) || dispatch(exchange) || aggregator_step(exchange->aggregator))
        has_moved = true;
    return has_moved;
}

bool two_phase_is_done(const struct exchange *exchange)
{
    if (!exchange->has_domains || !exchange->aggregator)
        return exchange->has_domains;
    bool has_sent_all =
        exchange->next_chunk >= exchange->own.end && exchange->retired == exchange->dispatched;
    return has_sent_all && aggregator_is_done(exchange->aggregator);
}
