#include "engine/match_queue.h"

#include <stdlib.h>

enum { WALK_LIMIT = 12, FEWEST_BUCKETS = 64, LOAD_LIMIT = 4 };
enum { WITH_ANY_SOURCE = 1, WITH_ANY_TAG = 2, PATTERNS = 4 };

struct match_index {
    int64_t count;
    uint32_t bucket_bits;
    /* Messages are hashed as if they had these wildcards, to serve receives that have them. Receives are
     * hashed with their own. */
    int pattern;
    int64_t steps_wasted; /* by searches that `pattern` did not serve */
    int64_t count_by_pattern[PATTERNS];
    struct match_entry *newest[]; /* by bucket */
};

static int pattern_of(int source, int tag)
{
    return (source == MPI_ANY_SOURCE ? WITH_ANY_SOURCE : 0) | (tag == MPI_ANY_TAG ? WITH_ANY_TAG : 0);
}

static struct match_entry **bucket_of(struct match_index *index, int pattern, int source, int tag)
{
    uint32_t source_key = pattern & WITH_ANY_SOURCE ? MPI_ANY_SOURCE : source;
    uint32_t tag_key = pattern & WITH_ANY_TAG ? MPI_ANY_TAG : tag;
    uint64_t key = (uint64_t)source_key << 32 | tag_key;
    return &index->newest[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - index->bucket_bits)];
}

static void insert(struct match_index *index, struct match_entry *entry)
{
    struct match_entry **newest = bucket_of(index, index->pattern, entry->source, entry->tag);
    entry->chain = *newest ? (*newest)->chain : entry;
    if (*newest)
        (*newest)->chain = entry;
    *newest = entry;
    index->count++;
    index->count_by_pattern[pattern_of(entry->source, entry->tag)]++;
}

static void rebuild(struct match_queue *queue, int pattern)
{
    int64_t count = 0;
    for (struct link *link = queue->entries.first; link; link = link->next)
        count++;
    uint32_t bits = 63 - __builtin_clzll(maximum(count, FEWEST_BUCKETS));
    free(queue->index);
    queue->index = calloc(1, sizeof(struct match_index) + (sizeof(struct match_entry *) << bits));
    if (!queue->index)
        return;
    queue->index->bucket_bits = bits;
    queue->index->pattern = pattern;
    for (struct link *link = queue->entries.first; link; link = link->next)
        insert(queue->index, (struct match_entry *)link);
}

void match_index_add(struct match_queue *queue, struct match_entry *entry)
{
    struct match_index *index = queue->index;
    if (index->count >> index->bucket_bits >= LOAD_LIMIT)
        rebuild(queue, index->pattern);
    else
        insert(index, entry);
}

void match_index_remove(struct match_queue *queue, struct match_entry *entry)
{
    struct match_index *index = queue->index;
    if (--index->count == 0) {
        free(index);
        queue->index = NULL;
        return;
    }
    index->count_by_pattern[pattern_of(entry->source, entry->tag)]--;
    struct match_entry **newest = bucket_of(index, index->pattern, entry->source, entry->tag);
    struct match_entry *before = *newest;
    while (before->chain != entry)
        before = before->chain;
    before->chain = entry->chain;
    if (*newest == entry)
        *newest = before == entry ? NULL : before;
}

static bool pairs(const struct match_entry *entry, bool is_receive, int source, int tag)
{
    return is_receive ? match_accepts(entry->source, entry->tag, source, tag)
                      : match_accepts(source, tag, entry->source, entry->tag);
}

static struct match_entry *search_bucket(struct match_entry *newest, bool of_receives, int source, int tag)
{
    for (struct match_entry *entry = newest; entry;) {
        entry = entry->chain;
        if (pairs(entry, of_receives, source, tag))
            return entry;
        if (entry == newest)
            break;
    }
    return NULL;
}

/* Counts its steps down in `*budget`, and gives up when that turns negative. */
static struct match_entry *walk(struct match_queue *queue, bool of_receives, int source, int tag,
                                int64_t *budget)
{
    for (struct link *link = queue->entries.first; link && --*budget >= 0; link = link->next)
        if (pairs((struct match_entry *)link, of_receives, source, tag))
            return (struct match_entry *)link;
    return NULL;
}

static struct match_entry *walk_to_end(struct match_queue *queue, bool of_receives, int source, int tag)
{
    return walk(queue, of_receives, source, tag, &(int64_t){INT64_MAX});
}

struct match_entry *match_search_messages(struct match_queue *queue, int source, int tag)
{
    int pattern = pattern_of(source, tag);
    struct match_index *index = queue->index;
    if (!index || index->pattern != pattern) {
        int64_t allowance = index ? LOAD_LIMIT * index->count - index->steps_wasted : WALK_LIMIT;
        int64_t budget = allowance;
        struct match_entry *found = walk(queue, false, source, tag, &budget);
        if (index)
            index->steps_wasted += allowance - budget;
        if (budget >= 0)
            return found;
        rebuild(queue, pattern);
    }
    if (!queue->index)
        return walk_to_end(queue, false, source, tag);
    return search_bucket(*bucket_of(queue->index, pattern, source, tag), false, source, tag);
}

struct match_entry *match_search_receives(struct match_queue *queue, int source, int tag,
                                          match_order *is_older)
{
    if (!queue->index) {
        int64_t budget = WALK_LIMIT;
        struct match_entry *found = walk(queue, true, source, tag, &budget);
        if (budget >= 0)
            return found;
        rebuild(queue, 0);
    }
    if (!queue->index)
        return walk_to_end(queue, true, source, tag);
    struct match_entry *oldest = NULL;
    for (int pattern = 0; pattern < PATTERNS; pattern++) {
        if (queue->index->count_by_pattern[pattern] == 0)
            continue;
        struct match_entry *found =
            search_bucket(*bucket_of(queue->index, pattern, source, tag), true, source, tag);
        if (found && (!oldest || is_older(found, oldest)))
            oldest = found;
    }
    return oldest;
}
