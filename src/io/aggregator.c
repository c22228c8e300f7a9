#include "io/aggregator.h"

#include <stdlib.h>

#include "io/consistency.h"
#include "io/posix.h"

enum state {
    CALLING,   /* about to listen to `rank`, or a later one */
    LISTENING, /* for the messages of `rank` */
    CLOSING,   /* all were heard, and the window's replies are leaving */
};

struct aggregator {
    struct file_domains *file_domains;
    struct file *file;
    bool is_write;
    enum state state;
    int64_t start;   /* of the window */
    struct run used; /* the part of the window within the set of file domains's range */
    int rank;
    struct request *incoming_spans;
    struct request *incoming_data; /* only when writing */
    struct aggregator_verdict verdict;

    char *image; /* of the window */
    char *given; /* for each byte of the image, whether a rank wrote it */
    struct file_span *spans;
    char *data; /* one rank's, when writing; the replies under way, when reading */
    int64_t data_used;
    int reply_count;
    struct request *replies[]; /* two for each rank */
};

/* The data has room for this many windows, since one rank may want a whole one while replies are leaving. */
enum { DATA_WINDOWS = 2 };

/* Most of it is touched only if the spans are as short as they can be. */
struct aggregator *aggregator_create(struct file_domains *file_domains, int64_t largest_window)
{
    struct file *file = file_domains->transfer->file;
    size_t head = sizeof(struct aggregator) + 2 * sizeof(struct request *) * file->comm->size;
    size_t for_each_byte = sizeof(struct file_span) + 2 + DATA_WINDOWS; /* with `image` and `given` */
    struct aggregator *aggregator = malloc(head + largest_window * for_each_byte);
    if (!aggregator)
        return NULL;
    *aggregator = (struct aggregator){
        .file_domains = file_domains, .file = file, .is_write = file_domains->transfer->user_data.is_write};
    aggregator->spans = (struct file_span *)((char *)aggregator + head);
    aggregator->image = (char *)(aggregator->spans + largest_window);
    aggregator->given = aggregator->image + largest_window;
    aggregator->data = aggregator->given + largest_window;
    return aggregator;
}

bool aggregator_is_done(const struct aggregator *aggregator)
{
    return aggregator->start >= aggregator->file_domains->end;
}

/* Writes each stretch of bytes that were given. What lies between them is not ours, and is never touched. */
static struct aggregator_verdict write_image(const struct aggregator *aggregator)
{
    const char *end = aggregator->given + aggregator->used.offset + aggregator->used.length;
    const char *hole = aggregator->given + aggregator->used.offset;
    for (const char *stretch; (stretch = memchr(hole, true, end - hole));) {
        hole = memchr(stretch, false, end - stretch);
        hole = hole ? hole : end;
        int64_t offset = stretch - aggregator->given;
        struct run run = {aggregator->start + offset, hole - stretch};
        int cause;
        int64_t moved = disk_move(aggregator->file, true, run, aggregator->image + offset, &cause);
        if (cause)
            return (struct aggregator_verdict){offset + moved, cause};
    }
    return (struct aggregator_verdict){aggregator->file_domains->window, 0};
}

static struct aggregator_verdict read_image(const struct aggregator *aggregator, struct run range)
{
    int cause;
    int64_t first = aggregator->used.offset;
    int64_t moved = disk_move(aggregator->file, false, range, aggregator->image + first, &cause);
    return (struct aggregator_verdict){first + moved, cause};
}

static void move_image(struct aggregator *aggregator)
{
    struct run range = {aggregator->start + aggregator->used.offset, aggregator->used.length};
    int cause = consistency_begin_access(aggregator->file, aggregator->is_write, range);
    if (!cause) {
        aggregator->verdict = aggregator->is_write ? write_image(aggregator) : read_image(aggregator, range);
        cause = consistency_end_access(aggregator->file, aggregator->is_write, range);
    }
    if (cause)
        aggregator->verdict = (struct aggregator_verdict){0, cause};
}

static void open_window(struct aggregator *aggregator, int64_t start)
{
    const struct file_domains *file_domains = aggregator->file_domains;
    aggregator->start = start;
    if (aggregator_is_done(aggregator))
        return;
    int64_t first = maximum(file_domains->first - start, 0);
    struct run used = {first, minimum(file_domains->end - start, file_domains->window) - first};
    aggregator->used = used;
    aggregator->state = CALLING;
    aggregator->rank = 0;
    if (aggregator->is_write)
        memset(aggregator->given + first, false, used.length);
    else
        move_image(aggregator);
}

void aggregator_start(struct aggregator *aggregator)
{
    const struct file_domains *file_domains = aggregator->file_domains;
    int64_t start = file_domains->first - file_domains->first % file_domains->window;
    for (int turn = 0; turn < file_domains->aggregator_count; turn++, start += file_domains->window) {
        if (file_domains_aggregator_at(file_domains, start) == aggregator->file->comm->rank) {
            open_window(aggregator, start);
            return;
        }
    }
    aggregator->start = file_domains->end;
}

static bool takes_part(const struct aggregator *aggregator, int rank)
{
    const struct share *share = &aggregator->file_domains->shares[rank];
    int64_t start = aggregator->start;
    return share->runs && share->first < start + aggregator->file_domains->window && share->end > start;
}

static void reply(struct aggregator *aggregator, int rank, const void *data, int64_t bytes)
{
    struct request *request = file_domains_send(aggregator->file_domains, FROM_AGGREGATOR, rank, data, bytes);
    aggregator->replies[aggregator->reply_count++] = request;
}

/* Ends the replies that have left, and says whether all have. */
static bool reap_replies(struct aggregator *aggregator)
{
    for (; aggregator->reply_count > 0; aggregator->reply_count--) {
        struct request *request = aggregator->replies[aggregator->reply_count - 1];
        if (!request_is_complete(request))
            return false;
        file_domains_finish(aggregator->file_domains, request);
    }
    aggregator->data_used = 0;
    return true;
}

static void close_window(struct aggregator *aggregator)
{
    aggregator->state = CLOSING;
    if (!aggregator->is_write)
        return;
    move_image(aggregator);
    for (int rank = 0; rank < aggregator->file->comm->size; rank++)
        if (takes_part(aggregator, rank))
            reply(aggregator, rank, &aggregator->verdict, sizeof aggregator->verdict);
}

static bool call(struct aggregator *aggregator)
{
    struct file_domains *file_domains = aggregator->file_domains;
    int size = aggregator->file->comm->size;
    while (aggregator->rank < size && !takes_part(aggregator, aggregator->rank))
        aggregator->rank++;
    int rank = aggregator->rank;
    if (rank == size) {
        close_window(aggregator);
        return true;
    }
    if (aggregator->data_used > (DATA_WINDOWS - 1) * file_domains->window && !reap_replies(aggregator))
        return false;
    int64_t spans_bytes = file_domains->window * (int64_t)sizeof(struct file_span);
    aggregator->incoming_spans =
        file_domains_receive(file_domains, TO_AGGREGATOR, rank, aggregator->spans, spans_bytes);
    if (aggregator->is_write)
        aggregator->incoming_data =
            file_domains_receive(file_domains, TO_AGGREGATOR, rank, aggregator->data, file_domains->window);
    aggregator->state = LISTENING;
    return true;
}

static void take_data(struct aggregator *aggregator, int64_t count, int64_t bytes)
{
    const char *data = aggregator->data;
    for (int64_t index = 0; index < count && bytes > 0; index++) {
        struct file_span span = aggregator->spans[index];
        memcpy(aggregator->image + span.offset, data, span.length);
        memset(aggregator->given + span.offset, true, span.length);
        data += span.length;
    }
}

static void give_data(struct aggregator *aggregator, int64_t count)
{
    char *data = aggregator->data + aggregator->data_used;
    int64_t bytes = 0;
    for (int64_t index = 0; index < count; index++) {
        struct file_span span = aggregator->spans[index];
        int64_t length = span_bytes_within(span, aggregator->verdict.reach);
        memcpy(data + bytes, aggregator->image + span.offset, length);
        bytes += length;
    }
    aggregator->data_used += bytes;
    reply(aggregator, aggregator->rank, data, bytes);
    reply(aggregator, aggregator->rank, &aggregator->verdict, sizeof aggregator->verdict);
}

static bool hear(struct aggregator *aggregator)
{
    if (!request_is_complete(aggregator->incoming_spans) || !request_is_complete(aggregator->incoming_data))
        return false;
    int64_t count = file_domains_finish(aggregator->file_domains, aggregator->incoming_spans) /
                    (int64_t)sizeof(struct file_span);
    if (aggregator->is_write)
        take_data(aggregator, count,
                  file_domains_finish(aggregator->file_domains, aggregator->incoming_data));
    else
        give_data(aggregator, count);
    aggregator->rank++;
    aggregator->state = CALLING;
    return true;
}

bool aggregator_step(struct aggregator *aggregator)
{
    const struct file_domains *file_domains = aggregator->file_domains;
    if (aggregator_is_done(aggregator))
        return false;
    if (aggregator->state == CALLING)
        return call(aggregator);
    if (aggregator->state == LISTENING)
        return hear(aggregator);
    if (!reap_replies(aggregator))
        return false;
    open_window(aggregator, aggregator->start + file_domains->window * file_domains->aggregator_count);
    return true;
}
