/* The file domains of two-phase I/O: which aggregator handles which bytes of a collective access.
 *
 * The ranks gather their shares. If the shares that consist of short runs are interleaved, the file is cut
 * into chunks, which go round-robin to aggregators chosen among those ranks. The other ranks access the file
 * independently.
 *
 * For each chunk that the range of its share overlaps, a rank sends the aggregator a list of spans, which may
 * be empty. Their data follows, or comes back, as a second message, and last comes the aggregator's result.
 * Both sides take the chunks in ascending order, so the lowest unfinished one can always progress.
 *
 * A rank exchanges messages for one access to a file at a time, oldest first. Messages do not overtake each
 * other, so they need no sequence number.
 */
#pragma once

#include "engine/message.h"
#include "io/independent.h"

struct share {
    int64_t first;
    int64_t end;
    int64_t runs; /* zero if the rank does not aggregate */
    int32_t chunk;
    int16_t aggregators;
    int16_t is_write;
};

/* A run within a chunk. */
struct file_span {
    uint32_t offset;
    uint32_t length;
};

struct aggregator_result {
    int64_t reach; /* the spans were moved up to this offset of the chunk */
    int64_t cause; /* the errno that stopped them there, or zero */
};

struct file_domains {
    struct file_transfer *transfer;
    struct share *shares; /* by rank */
    int64_t first;        /* of the range that all shares lie in */
    int64_t end;
    int64_t chunk;
    int aggregator_count; /* zero if no rank aggregates */
    int aggregators[AGGREGATOR_LIMIT];
};

/* Whether a collective access must synchronize the ranks; the answer is the same on all. It must if they may
 * aggregate, and on any writable file, since many programs count on a collective access following the earlier
 * ones. */
bool file_domains_is_needed(const struct file *file);

struct share file_domains_own_share(const struct file_transfer *transfer);

/* Computes the domains from the shares, with the same result on every rank. */
int file_domains_decide(struct file_domains *domains);

static inline int file_domains_aggregator_at(const struct file_domains *domains, int64_t offset)
{
    return domains->aggregators[offset / domains->chunk % domains->aggregator_count];
}

static inline int64_t span_bytes_within(struct file_span span, int64_t reach)
{
    return minimum(span.length, maximum(reach - span.offset, 0));
}

/* A failure here is recorded in the transfer, and looks like an empty message. */
enum direction { TO_AGGREGATOR, FROM_AGGREGATOR };

struct request *file_domains_send(struct file_domains *domains, enum direction direction, int rank,
                                  const void *data, int64_t bytes);
struct request *file_domains_receive(struct file_domains *domains, enum direction direction, int rank,
                                     void *data, int64_t bytes);

/* Ends a complete request, which may be NULL, and returns the bytes that it received. */
int64_t file_domains_finish(struct file_domains *domains, struct request *request);
