#include "boot/job.h"

#include <stdlib.h>
#include <string.h>

#include "base/assert.h"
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
        if (job_id_is_same(job->id, id))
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
    ASSERT(job->references > 0);
    if (--job->references > 0)
        return;
    list_remove(&jobs, &job->link);
    for (int rank = 0; job->packed_addresses && rank < job->size; rank++)
        free(job->packed_addresses[rank]);
    free(job->packed_addresses);
    free(job->hosts);
    free(job->peers);
    free(job);
}

int job_set_address(struct process process, const struct packed_address *address)
{
    struct job *job = process.job;
    if (!job->packed_addresses)
        job->packed_addresses = calloc(job->size, sizeof(struct packed_address *));
    if (job->packed_addresses && !job->packed_addresses[process.rank])
        job->packed_addresses[process.rank] = malloc(sizeof *address);
    if (!job_address(process))
        return fail_no_memory("a process's network address");
    *job->packed_addresses[process.rank] = *address;
    return MPI_SUCCESS;
}
