#include "boot/job.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/hash.h"

struct list jobs;

bool process_precedes(struct process left, struct process right)
{
    if (left.job == right.job)
        return left.rank < right.rank;
    return memcmp(&left.job->id, &right.job->id, sizeof left.job->id) < 0;
}

uint64_t process_hash(struct process process)
{
    return hash_combine(process.job->id.words[0], process.rank);
}

struct job *job_find(struct job_id id)
{
    for (struct link *link = jobs.first; link; link = link->next) {
        struct job *job = CONTAINER_OF(link, struct job, link);
        if (memcmp(&job->id, &id, sizeof id) == 0)
            return job;
    }
    return NULL;
}

static struct job *job_create(struct job_id id, int size)
{
    struct job *job = malloc(sizeof *job);
    struct peer **peers = calloc(size, sizeof(struct peer *));
    if (!job || !peers) {
        free(job);
        free(peers);
        return NULL;
    }
    *job = (struct job){.id = id, .size = size, .peers = peers};
    list_append(&jobs, &job->link);
    return job;
}

struct job *job_intern(struct job_id id, int size)
{
    struct job *job = job_find(id);
    if (!job)
        job = job_create(id, size);
    if (job)
        job_retain(job);
    return job;
}

void job_release(struct job *job)
{
    if (--job->references > 0)
        return;
    list_remove(&jobs, &job->link);
    for (int rank = 0; job->cards && rank < job->size; rank++)
        free(job->cards[rank]);
    free(job->cards);
    free(job->hosts);
    free(job->peers);
    free(job);
}

int job_set_card(struct process process, const struct card *card)
{
    struct job *job = process.job;
    if (!job->cards)
        job->cards = calloc(job->size, sizeof(struct card *));
    if (job->cards && !job->cards[process.rank])
        job->cards[process.rank] = malloc(sizeof *card);
    if (!job_card(process))
        return fail_no_memory("a process's network address");
    *job->cards[process.rank] = *card;
    return MPI_SUCCESS;
}
