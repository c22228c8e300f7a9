/* Who does what in a collective access.
 *
 * Each rank publishes its share. If the shares that consist of small runs are interleaved, the file is cut
 * into windows, which are dealt in turn to aggregators chosen among those ranks. The other ranks act alone.
 *
 * For each window that the range of its share meets, a rank sends the aggregator a list of spans, which may
 * be empty. Their data follows, or comes back, as a second message, and last comes the aggregator's verdict.
 * Both sides take the windows in ascending order, so the lowest unfinished one can always move on.
 *
 * A rank exchanges messages for one access to a file at a time, oldest first. Messages do not overtake each
 * other, so they need no number to tell the accesses apart.
 */
#pragma once

#include "engine/message.h"
#include "io/independent.h"

struct share {
    int64_t first;
    int64_t end;
    int64_t runs; /* zero if the rank acts alone */
    int32_t window;
    int16_t aggregators;
    int16_t is_write;
};

/* A run within a window. */
struct file_span {
    uint32_t offset;
    uint32_t length;
};

struct aggregator_verdict {
    int64_t reach; /* the spans were moved up to this offset of the window */
    int64_t cause; /* the errno that stopped them there, or zero */
};

struct file_domains {
    struct file_transfer *transfer;
    struct share *shares; /* by rank */
    int64_t first;        /* of the range that all shares lie in */
    int64_t end;
    int64_t window;
    int aggregator_count; /* zero if all act alone */
    int aggregators[AGGREGATOR_LIMIT];
};

/* Whether the ranks must meet for a collective access, which is the same on all. They do if they may
 * aggregate, and also on any writable file: many programs count on a collective access coming after the
 * earlier ones. */
bool file_domains_is_needed(const struct file *file);

struct share file_domains_own_share(const struct file_transfer *transfer);

/* Completes the set of file domains from the shares, with the same result on every rank. */
int file_domains_decide(struct file_domains *file_domains);

static inline int file_domains_aggregator_at(const struct file_domains *file_domains, int64_t offset)
{
    return file_domains->aggregators[offset / file_domains->window % file_domains->aggregator_count];
}

static inline int64_t span_bytes_within(struct file_span span, int64_t reach)
{
    return minimum(span.length, maximum(reach - span.offset, 0));
}

/* A failure here is noted in the transfer, and looks like an empty message. */
enum direction { TO_AGGREGATOR, FROM_AGGREGATOR };

struct request *file_domains_send(struct file_domains *file_domains, enum direction direction, int rank,
                                  const void *data, int64_t bytes);
struct request *file_domains_receive(struct file_domains *file_domains, enum direction direction, int rank,
                                     void *data, int64_t bytes);

/* Ends a complete request, which may be NULL, and returns the bytes that it received. */
int64_t file_domains_finish(struct file_domains *file_domains, struct request *request);
