/* The format is the group's size, and for each member the number of its job, its rank and its network
 * address, if known. Jobs are numbered in order of appearance. At the first, the number is followed by the
 * job's id, its size and its hosts, if it has several. */
#include "object/group_encoding.h"

#include <stdlib.h>

#include "wire/codec.h"

/* It has room for as many jobs as the group has members. */
struct job_list {
    struct job **jobs;
    int count;
};

static void put_job(struct writer *writer, struct job_list *list, struct job *job)
{
    int position = 0;
    while (position < list->count && list->jobs[position] != job)
        position++;
    put_number(writer, position);
    if (position < list->count)
        return;
    list->jobs[list->count++] = job;
    put_raw(writer, &job->id, sizeof job->id);
    put_number(writer, job->size);
    put_bytes(writer, job->hosts, job->hosts ? job->size * sizeof *job->hosts : 0);
}

int group_encode(const struct group *group, void **bytes, int64_t *length)
{
    struct job_list list = {calloc((size_t)group->size + 1, sizeof(struct job *)), 0};
    struct writer writer = {.failed = !list.jobs};
    put_number(&writer, group->size);
    for (int rank = 0; rank < group->size && !writer.failed; rank++) {
        struct process member = group_process(group, rank);
        const struct packed_address *address = job_address(member);
        put_job(&writer, &list, member.job);
        put_number(&writer, member.rank);
        put_bytes(&writer, address ? address->bytes : NULL, address ? address->length : 0);
    }
    free(list.jobs);
    if (writer.failed) {
        free(writer.bytes);
        return fail_no_memory("the description of a group");
    }
    *bytes = writer.bytes;
    *length = (int64_t)writer.length;
    return MPI_SUCCESS;
}

static int fail_malformed(void)
{
    return fail(MPI_ERR_INTERN, "the description of a group from another process is malformed");
}

static int get_new_job(struct reader *reader, struct job_list *list)
{
    struct job_id id;
    get_raw(reader, &id, sizeof id);
    int size = get_number(reader, 1, INT32_MAX);
    struct reader hosts = get_bytes(reader);
    const struct job *known = job_find(id);
    if (reader->failed || (known && known->size != size) ||
        (hosts.left > 0 && hosts.left != size * sizeof(int)))
        return fail_malformed();
    struct job *job = job_intern(id, size);
    if (!job)
        return fail_no_memory("a job");
    list->jobs[list->count++] = job;
    if (job->hosts || hosts.left == 0)
        return MPI_SUCCESS;
    job->hosts = malloc(hosts.left);
    if (!job->hosts)
        return fail_no_memory("the hosts of a job");
    get_raw(&hosts, job->hosts, hosts.left);
    return MPI_SUCCESS;
}

static int get_member(struct reader *reader, struct job_list *list, struct process *member)
{
    int position = get_number(reader, 0, list->count);
    int error = position == list->count ? get_new_job(reader, list) : MPI_SUCCESS;
    if (error)
        return error;
    member->job = list->jobs[position];
    member->rank = get_number(reader, 0, member->job->size - 1);
    struct packed_address address = {.length = get_number(reader, 0, PACKED_ADDRESS_LIMIT)};
    get_raw(reader, address.bytes, address.length);
    if (reader->failed)
        return fail_malformed();
    return address.length > 0 && !job_address(*member) ? job_set_address(*member, &address) : MPI_SUCCESS;
}

int group_decode(const void *bytes, int64_t length, struct group **group)
{
    struct reader reader = reader_of(bytes, length);
    int size = get_number(&reader, 0, (int32_t)minimum(length, INT32_MAX));
    struct job_list list = {calloc((size_t)size + 1, sizeof(struct job *)), 0};
    struct process *members = calloc((size_t)size + 1, sizeof *members);
    int error = list.jobs && members ? MPI_SUCCESS : fail_no_memory("the members of a group");
    for (int rank = 0; rank < size && !error; rank++)
        error = get_member(&reader, &list, &members[rank]);
    if (!error)
        error = reader.failed || reader.left > 0 ? fail_malformed() : group_of_members(members, size, group);
    for (int position = 0; position < list.count; position++)
        job_release(list.jobs[position]);
    free(list.jobs);
    free(members);
    return error;
}
