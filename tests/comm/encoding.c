/* A group that spans jobs is read back by a process that has forgotten them, and cut short it is refused.
 *
 * sources: src/object/group_encoding.c src/engine/group.c src/boot/job.c src/wire/codec.c
 */
#include <stdlib.h>

#include "boot/boot.h"
#include "object/group_encoding.h"

#define REQUIRE(condition) ((condition) ? (void)0 : error_fatal("line %d: %s", __LINE__, #condition))

struct boot boot;

static const int hosts[] = {0, 0, 1};

static void encode_sample(void **bytes, int64_t *length)
{
    struct job *spread = job_intern((struct job_id){{1, 2}}, 3);
    struct job *compact = job_intern((struct job_id){{1, 3}}, 9);
    REQUIRE(spread && compact && (spread->hosts = malloc(sizeof hosts)));
    memcpy(spread->hosts, hosts, sizeof hosts);
    struct process members[] = {{spread, 2}, {compact, 8}, {spread, 0}};
    struct group *group;
    REQUIRE(job_set_address(members[1], &(struct packed_address){4, "card"}) == MPI_SUCCESS);
    REQUIRE(group_of_members(members, 3, &group) == MPI_SUCCESS);
    REQUIRE(group_encode(group, bytes, length) == MPI_SUCCESS);
    group_release(group);
    job_release(spread);
    job_release(compact);
}

int main(void)
{
    void *bytes;
    int64_t length;
    struct group *group;
    encode_sample(&bytes, &length);
    for (int64_t shorter = 0; shorter < length; shorter++)
        REQUIRE(group_decode(bytes, shorter, &group) == MPI_ERR_INTERN && !jobs.first);

    REQUIRE(group_decode(bytes, length, &group) == MPI_SUCCESS && group->size == 3);
    const struct process *members = group->members;
    REQUIRE(members[0].rank == 2 && members[1].rank == 8 && members[2].rank == 0);
    REQUIRE(members[0].job == members[2].job && members[0].job == job_find((struct job_id){{1, 2}}));
    REQUIRE(memcmp(members[0].job->hosts, hosts, sizeof hosts) == 0 && !job_address(members[0]));
    REQUIRE(members[1].job->size == 9 && !members[1].job->hosts);
    REQUIRE(job_address(members[1])->length == 4 && memcmp(job_address(members[1])->bytes, "card", 4) == 0);
    group_release(group);
    REQUIRE(!jobs.first);
    free(bytes);
    return 0;
}
