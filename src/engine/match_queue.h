/* A queue of posted receives or of unexpected messages, in the order that MPI's matching rules refer to.
 *
 * A short queue is searched from its front. Once searches have walked far enough to pay for it, the queue
 * gets a hash index, and a search takes constant time. The index is an accelerator only: without memory for
 * it, matching is slower and still right.
 */
#pragma once

#include "api/mpi_types.h"
#include "base/list.h"

struct match_entry {
    struct link link;
    struct match_entry *chain; /* the next of its hash bucket, in a circle, oldest first */
    int32_t source;
    int32_t tag;
};

struct match_queue {
    struct list entries;
    struct match_index *index;
};

void match_index_add(struct match_queue *queue, struct match_entry *entry);
void match_index_remove(struct match_queue *queue, struct match_entry *entry);

struct match_entry *match_search_messages(struct match_queue *queue, int source, int tag);

/* `is_older` orders two receives, since the index keeps those with different wildcards apart. */
typedef bool match_order(const struct match_entry *left, const struct match_entry *right);
struct match_entry *match_search_receives(struct match_queue *queue, int source, int tag,
                                          match_order *is_older);

/* MPI's rule for matching, within one communicator. */
static inline bool match_accepts(int wanted_source, int wanted_tag, int source, int tag)
{
    return (wanted_source == source || wanted_source == MPI_ANY_SOURCE) &&
           (wanted_tag == tag || wanted_tag == MPI_ANY_TAG);
}

static inline struct match_entry *match_first(const struct match_queue *queue)
{
    return (struct match_entry *)queue->entries.first;
}

static inline void match_append(struct match_queue *queue, struct match_entry *entry)
{
    list_append(&queue->entries, &entry->link);
    if (unlikely(queue->index))
        match_index_add(queue, entry);
}

static inline void match_remove(struct match_queue *queue, struct match_entry *entry)
{
    list_remove(&queue->entries, &entry->link);
    if (unlikely(queue->index))
        match_index_remove(queue, entry);
}

/* The oldest message that a receive with this source and tag, wildcards allowed, would take. */
static inline struct match_entry *match_find_message(struct match_queue *queue, int source, int tag)
{
    struct match_entry *first = match_first(queue);
    if (!first || match_accepts(source, tag, first->source, first->tag))
        return first;
    return match_search_messages(queue, source, tag);
}

/* The oldest receive that takes a message with this source and tag. */
static inline struct match_entry *match_find_receive(struct match_queue *queue, int source, int tag,
                                                     match_order *is_older)
{
    struct match_entry *first = match_first(queue);
    if (!first || match_accepts(first->source, first->tag, source, tag))
        return first;
    return match_search_receives(queue, source, tag, is_older);
}
