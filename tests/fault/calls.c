/* The calls of fault tolerance, while nobody dies.
 * run: 1 2 5
 */
#include "faults.h"

static char data[LONG];

static void check_revoked(MPI_Comm comm)
{
    int flag = 0;
    MPI_Comm copy;
    MPI_Request request;
    while (!flag)
        MPIX_Comm_is_revoked(comm, &flag);
    CHECK_ERROR(MPI_Send(data, 1, MPI_CHAR, 0, 0, comm), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Recv(data, 1, MPI_CHAR, 0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Send(data, 1, MPI_CHAR, MPI_PROC_NULL, 0, comm), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Recv(data, 1, MPI_CHAR, MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Probe(MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Isend(data, 1, MPI_CHAR, 0, 0, comm, &request), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Irecv(data, 1, MPI_CHAR, 0, 0, comm, &request), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Ibarrier(comm, &request), MPI_SUCCESS);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_ERROR(MPI_Comm_dup(comm, &copy), MPIX_ERR_REVOKED);
}

static void revocation_interrupts_what_is_pending(void)
{
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    MPI_Comm sibling = duplicate(comm);
    MPI_Request requests[3];
    int flag;
    MPIX_Comm_is_revoked(comm, &flag);
    CHECK(!flag);
    int next = (world_rank + 1) % world_size;
    MPI_Send(data, 1, MPI_CHAR, next, 0, comm);
    MPI_Isend(data, LONG, MPI_CHAR, next, 1, comm, &requests[0]);
    MPI_Issend(data, 1, MPI_CHAR, world_rank, 1, comm, &requests[1]);
    MPI_Irecv(&flag, 1, MPI_INT, MPI_ANY_SOURCE, 2, comm, &requests[2]);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == world_size - 1)
        CHECK_ERROR(MPIX_Comm_revoke(comm), MPI_SUCCESS);
    CHECK_ERROR(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    for (int index = 0; index < LENGTH_OF(requests); index++)
        CHECK_ERROR(MPI_Wait(&requests[index], MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    check_revoked(comm);
    check_works(sibling, world_size);
    MPI_Comm shrunk;
    CHECK_ERROR(MPIX_Comm_shrink(comm, &shrunk), MPI_SUCCESS);
    MPI_Comm_compare(comm, shrunk, &flag);
    CHECK_EQUAL(flag, MPI_CONGRUENT);
    check_works(shrunk, world_size);
    MPI_Comm_free(&comm);
}

/* The others may not have finished making it. */
static void revocation_of_a_new_communicator(void)
{
    for (int turn = 0; turn < 20; turn++) {
        MPI_Comm comm = duplicate(MPI_COMM_WORLD);
        if (world_rank == turn % world_size)
            MPIX_Comm_revoke(comm);
        check_revoked(comm);
        MPI_Comm_free(&comm);
    }
}

/* Gives the others time to block in their call, as a rule. The tests pass either way. */
static void revoke_late(MPI_Comm comm)
{
    usleep(20000);
    MPIX_Comm_revoke(comm);
}

static void revocation_frees_create_group(void)
{
    MPI_Comm parent = duplicate(MPI_COMM_WORLD);
    MPI_Comm made;
    MPI_Group group;
    MPI_Comm_group(parent, &group);
    if (world_rank == world_size - 1)
        revoke_late(parent);
    else
        CHECK_ERROR(MPI_Comm_create_group(parent, group, 0, &made), MPIX_ERR_REVOKED);
    MPI_Group_free(&group);
    MPI_Comm_free(&parent);
}

/* One rank stays away. If it leads, it revokes both communicators, else only one of them. */
static void revocation_frees_intercomm_create(int absentee, bool revokes_bridge)
{
    MPI_Comm bridge = duplicate(MPI_COMM_WORLD);
    MPI_Comm half;
    MPI_Comm made;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
    bool leads = absentee < 2;
    if (world_rank != absentee)
        CHECK_ERROR(MPI_Intercomm_create(half, 0, bridge, 1 - world_rank % 2, 0, &made), MPIX_ERR_REVOKED);
    else if (revokes_bridge || leads)
        revoke_late(bridge);
    if (world_rank == absentee && (!revokes_bridge || leads))
        revoke_late(half);
    MPI_Comm_free(&half);
    MPI_Comm_free(&bridge);
}

static void votes_overlap(void)
{
    int flags[3];
    MPI_Request requests[LENGTH_OF(flags) + 1];
    MPI_Comm shrunk;
    MPIX_Comm_ishrink(MPI_COMM_WORLD, &shrunk, &requests[LENGTH_OF(flags)]);
    for (int index = 0; index < LENGTH_OF(flags); index++) {
        flags[index] = ~(1 << (world_rank + index));
        MPIX_Comm_iagree(MPI_COMM_WORLD, &flags[index], &requests[index]);
    }
    CHECK_ERROR(MPI_Waitall(LENGTH_OF(requests), requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
    for (int index = 0; index < LENGTH_OF(flags); index++)
        CHECK_EQUAL(flags[index], ~(((1 << world_size) - 1) << index));
    check_works(shrunk, world_size);
}

static void between_groups(void)
{
    MPI_Comm inter = make_intercomm();
    if (world_rank == 1)
        MPIX_Comm_revoke(inter);
    check_revoked(inter);
    int flag = 1 << world_rank % 2;
    CHECK_ERROR(MPIX_Comm_agree(inter, &flag), MPI_SUCCESS);
    CHECK_EQUAL(flag, 2 >> world_rank % 2);
    MPI_Comm shrunk;
    CHECK_ERROR(MPIX_Comm_shrink(inter, &shrunk), MPI_SUCCESS);
    check_works(shrunk, world_size - size_of(inter));
    MPI_Comm_free(&inter);
}

static void nobody_has_failed(void)
{
    MPI_Group group;
    int count = -1;
    MPIX_Comm_get_failed(MPI_COMM_WORLD, &group);
    CHECK(group == MPI_GROUP_EMPTY);
    MPIX_Comm_ack_failed(MPI_COMM_WORLD, world_size, &count);
    CHECK_EQUAL(count, 0);
    CHECK_ERROR(MPIX_Comm_ack_failed(MPI_COMM_WORLD, -1, &count), MPI_ERR_ARG);
    CHECK_ERROR(MPIX_Comm_agree(MPI_COMM_WORLD, NULL), MPI_ERR_ARG);
    CHECK_ERROR(MPIX_Comm_revoke(MPI_COMM_NULL), MPI_ERR_COMM);
}

int main(int argc, char **argv)
{
    (void)argv;
    test_start();
    test_return_errors();
    int *is_tolerant;
    int flag;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &is_tolerant, &flag);
    CHECK_EQUAL(*is_tolerant, argc > 1);
    nobody_has_failed();
    revocation_interrupts_what_is_pending();
    revocation_of_a_new_communicator();
    revocation_frees_create_group();
    for (int absentee = 0; absentee < world_size && world_size > 1; absentee += 2)
        revocation_frees_intercomm_create(absentee, absentee % 4 == 0);
    votes_overlap();
    if (world_size > 1)
        between_groups();
    MPIX_Comm_agree(MPI_COMM_WORLD, &flag);
    if (world_rank == 0)
        MPIX_Comm_revoke(MPI_COMM_WORLD);
    return test_end();
}
