#include "io/aggregator.h"

#include <stdlib.h>

#include "io/consistency.h"
#include "io/posix.h"

enum state {
    POSTING,   /* about to post the receives for `rank`, or a later one */
    RECEIVING, /* the messages of `rank` */
    CLOSING,   /* all have arrived, and the replies are being sent */
};

struct aggregator {
    struct file_domains *domains;
    struct file *file;
    bool is_write;
    enum state state;
    int64_t start;   /* of the chunk */
    struct run used; /* the part of the chunk within the range of the access */
    int rank;
    struct request *incoming_spans;
    struct request *incoming_data; /* only when writing */
    struct aggregator_result result;

    char *image;      /* of the chunk */
    char *is_written; /* for each byte of the image, whether a rank wrote it */
    struct file_span *spans;
    char *data; /* one rank's, when writing; the replies under way, when reading */
    int64_t data_used;
    int reply_count;
    struct request *replies[]; /* two for each rank */
};

/* The data has room for this many chunks, since one rank may want a whole one while replies are leaving. */
enum { DATA_CHUNKS = 2 };

/* Most of the memory is touched only if the spans are single bytes. */
struct aggregator *aggregator_create(struct file_domains *domains, int64_t largest_chunk)
{
    struct file *file = domains->transfer->file;
    size_t head = sizeof(struct aggregator) + 2 * sizeof(struct request *) * file->comm->size;
    size_t for_each_byte = sizeof(struct file_span) + 2 + DATA_CHUNKS; /* with `image` and `is_written` */
    struct aggregator *aggregator = malloc(head + largest_chunk * for_each_byte);
    if (!aggregator)
        return NULL;
    *aggregator = (struct aggregator){
        .domains = domains, .file = file, .is_write = domains->transfer->user_data.is_write};
    aggregator->spans = (struct file_span *)((char *)aggregator + head);
    aggregator->image = (char *)(aggregator->spans + largest_chunk);
    aggregator->is_written = aggregator->image + largest_chunk;
    aggregator->data = aggregator->is_written + largest_chunk;
    return aggregator;
}

bool aggregator_is_done(const struct aggregator *aggregator)
{
    return aggregator->start >= aggregator->domains->end;
}

/* Writes each run of bytes that ranks sent. The holes between them are never written. */
static struct aggregator_result write_image(const struct aggregator *aggregator)
{
    const char *end = aggregator->is_written + aggregator->used.offset + aggregator->used.length;
    const char *hole = aggregator->is_written + aggregator->used.offset;
    for (const char *first; (first = memchr(hole, true, end - hole));) {
        hole = memchr(first, false, end - first);
        hole = hole ? hole : end;
        int64_t offset = first - aggregator->is_written;
        struct run run = {aggregator->start + offset, hole - first};
        int cause;
        int64_t moved = disk_move(aggregator->file, true, run, aggregator->image + offset, &cause);
        if (cause)
            return (struct aggregator_result){offset + moved, cause};
    }
    return (struct aggregator_result){aggregator->domains->chunk, 0};
}

static struct aggregator_result read_image(const struct aggregator *aggregator, struct run range)
{
    int cause;
    int64_t first = aggregator->used.offset;
    int64_t moved = disk_move(aggregator->file, false, range, aggregator->image + first, &cause);
    return (struct aggregator_result){first + moved, cause};
}

static void move_image(struct aggregator *aggregator)
{
    struct run range = {aggregator->start + aggregator->used.offset, aggregator->used.length};
    int cause = consistency_begin_access(aggregator->file, aggregator->is_write, range);
    if (!cause) {
        aggregator->result = aggregator->is_write ? write_image(aggregator) : read_image(aggregator, range);
        cause = consistency_end_access(aggregator->file, aggregator->is_write, range);
    }
    if (cause)
        aggregator->result = (struct aggregator_result){0, cause};
}

static void open_chunk(struct aggregator *aggregator, int64_t start)
{
    const struct file_domains *domains = aggregator->domains;
    aggregator->start = start;
    if (aggregator_is_done(aggregator))
        return;
    int64_t first = maximum(domains->first - start, 0);
    struct run used = {first, minimum(domains->end - start, domains->chunk) - first};
    aggregator->used = used;
    aggregator->state = POSTING;
    aggregator->rank = 0;
    if (aggregator->is_write)
        memset(aggregator->is_written + first, false, used.length);
    else
        move_image(aggregator);
}

void aggregator_start(struct aggregator *aggregator)
{
    const struct file_domains *domains = aggregator->domains;
    int64_t start = domains->first - domains->first % domains->chunk;
    for (int turn = 0; turn < domains->aggregator_count; turn++, start += domains->chunk) {
        if (file_domains_aggregator_at(domains, start) == aggregator->file->comm->rank) {
            open_chunk(aggregator, start);
            return;
        }
    }
    aggregator->start = domains->end;
}

static bool takes_part(const struct aggregator *aggregator, int rank)
{
    const struct share *share = &aggregator->domains->shares[rank];
    int64_t start = aggregator->start;
    return share->runs && share->first < start + aggregator->domains->chunk && share->end > start;
}

static void reply(struct aggregator *aggregator, int rank, const void *data, int64_t bytes)
{
    struct request *request = file_domains_send(aggregator->domains, FROM_AGGREGATOR, rank, data, bytes);
    aggregator->replies[aggregator->reply_count++] = request;
}

/* Finishes the replies that were sent. True if none is left. */
static bool reap_replies(struct aggregator *aggregator)
{
    for (; aggregator->reply_count > 0; aggregator->reply_count--) {
        struct request *request = aggregator->replies[aggregator->reply_count - 1];
        if (!request_is_complete(request))
            return false;
        file_domains_finish(aggregator->domains, request);
    }
    aggregator->data_used = 0;
    return true;
}

static void close_chunk(struct aggregator *aggregator)
{
    aggregator->state = CLOSING;
    if (!aggregator->is_write)
        return;
    move_image(aggregator);
    for (int rank = 0; rank < aggregator->file->comm->size; rank++)
        if (takes_part(aggregator, rank))
            reply(aggregator, rank, &aggregator->result, sizeof aggregator->result);
}

static bool post_receives(struct aggregator *aggregator)
{
    struct file_domains *domains = aggregator->domains;
    int size = aggregator->file->comm->size;
    while (aggregator->rank < size && !takes_part(aggregator, aggregator->rank))
        aggregator->rank++;
    int rank = aggregator->rank;
    if (rank == size) {
        close_chunk(aggregator);
        return true;
    }
    if (aggregator->data_used > (DATA_CHUNKS - 1) * domains->chunk && !reap_replies(aggregator))
        return false;
    int64_t spans_bytes = domains->chunk * (int64_t)sizeof(struct file_span);
    aggregator->incoming_spans =
        file_domains_receive(domains, TO_AGGREGATOR, rank, aggregator->spans, spans_bytes);
    if (aggregator->is_write)
        aggregator->incoming_data =
            file_domains_receive(domains, TO_AGGREGATOR, rank, aggregator->data, domains->chunk);
    aggregator->state = RECEIVING;
    return true;
}

static void take_data(struct aggregator *aggregator, int64_t count, int64_t bytes)
{
    const char *data = aggregator->data;
    for (int64_t index = 0; index < count && bytes > 0; index++) {
        struct file_span span = aggregator->spans[index];
        memcpy(aggregator->image + span.offset, data, span.length);
        memset(aggregator->is_written + span.offset, true, span.length);
        data += span.length;
    }
}

static void give_data(struct aggregator *aggregator, int64_t count)
{
    char *data = aggregator->data + aggregator->data_used;
    int64_t bytes = 0;
    for (int64_t index = 0; index < count; index++) {
        struct file_span span = aggregator->spans[index];
        int64_t length = span_bytes_within(span, aggregator->result.reach);
        memcpy(data + bytes, aggregator->image + span.offset, length);
        bytes += length;
    }
    aggregator->data_used += bytes;
    reply(aggregator, aggregator->rank, data, bytes);
    reply(aggregator, aggregator->rank, &aggregator->result, sizeof aggregator->result);
}

static bool take_messages(struct aggregator *aggregator)
{
    if (!request_is_complete(aggregator->incoming_spans) || !request_is_complete(aggregator->incoming_data))
        return false;
    int64_t count = file_domains_finish(aggregator->domains, aggregator->incoming_spans) /
                    (int64_t)sizeof(struct file_span);
    if (aggregator->is_write)
        take_data(aggregator, count, file_domains_finish(aggregator->domains, aggregator->incoming_data));
    else
        give_data(aggregator, count);
    aggregator->rank++;
    aggregator->state = POSTING;
    return true;
}

bool aggregator_step(struct aggregator *aggregator)
{
    const struct file_domains *domains = aggregator->domains;
    if (aggregator_is_done(aggregator))
        return false;
    if (aggregator->state == POSTING)
        return post_receives(aggregator);
    if (aggregator->state == RECEIVING)
        return take_messages(aggregator);
    if (!reap_replies(aggregator))
        return false;
    open_chunk(aggregator, aggregator->start + domains->chunk * domains->aggregator_count);
    return true;
}
