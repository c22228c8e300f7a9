/* The steps of chaos.c, for each family of calls. A step returns its first error, and checks the data of each
 * call that succeeds. It is called with the same arguments on all ranks. */
#pragma once

#include <stddef.h>

#include "faults.h"

enum { LONGEST = 200000, RANK_LIMIT = 8 };

typedef int step(MPI_Comm comm, int count, int salt);

static int outgoing[LONGEST];
static int incoming[LONGEST];

static int first_of(int earlier, int later)
{
    return earlier ? earlier : later;
}

static int next_of(MPI_Comm comm)
{
    return (rank_in(comm) + 1) % size_of(comm);
}

static int previous_of(MPI_Comm comm)
{
    return (rank_in(comm) + size_of(comm) - 1) % size_of(comm);
}

static void fill(int count, int base)
{
    for (int index = 0; index < count; index++)
        outgoing[index] = base + index;
    memset(incoming, -1, count * sizeof(int));
}

static int verify(int error, const int *values, int count, int base, int slope)
{
    for (int index = 0; !error && index < count; index++)
        CHECK_EQUAL(values[index], base + slope * index);
    return error;
}

static int allreduce(MPI_Comm comm, int count, int salt)
{
    int size = size_of(comm);
    MPI_Request request;
    fill(count, salt + rank_in(comm));
    int error = salt % 3 ? MPI_Allreduce(outgoing, incoming, count, MPI_INT, MPI_SUM, comm)
                         : MPI_Iallreduce(outgoing, incoming, count, MPI_INT, MPI_SUM, comm, &request);
    for (int is_done = salt % 3; !is_done && !error;)
        error = MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    return verify(error, incoming, count, size * salt + size * (size - 1) / 2, size);
}

static int broadcast(MPI_Comm comm, int count, int salt)
{
    int root = salt % size_of(comm);
    int *values = rank_in(comm) == root ? outgoing : incoming;
    fill(count, salt);
    return verify(MPI_Bcast(values, count, MPI_INT, root, comm), values, count, salt, 1);
}

static int all_to_all(MPI_Comm comm, int count, int salt)
{
    int block = count / RANK_LIMIT;
    fill(count, salt);
    int error = MPI_Alltoall(outgoing, block, MPI_INT, incoming, block, MPI_INT, comm);
    for (int rank = 0; rank < size_of(comm); rank++)
        verify(error, &incoming[(ptrdiff_t)rank * block], block, salt + rank_in(comm) * block, 1);
    return error;
}

static int shift(MPI_Comm comm, int count, int salt)
{
    int previous = previous_of(comm);
    fill(count, salt + rank_in(comm));
    int error = MPI_Sendrecv(outgoing, count, MPI_INT, next_of(comm), salt, incoming, count, MPI_INT,
                             salt % 2 ? previous : MPI_ANY_SOURCE, salt, comm, MPI_STATUS_IGNORE);
    return verify(error, incoming, count, salt + previous, 1);
}

/* Waits for the request, and frees it if it is persistent. */
static int finish(MPI_Request *request)
{
    int error = MPI_Wait(request, MPI_STATUS_IGNORE);
    if (*request != MPI_REQUEST_NULL)
        CHECK_ERROR(MPI_Request_free(request), MPI_SUCCESS);
    return error;
}

static int persistent_scan(MPI_Comm comm, int count, int salt)
{
    MPI_Request request;
    int addends = rank_in(comm) + 1;
    fill(count, salt);
    int error = MPI_Scan_init(outgoing, incoming, count, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &request);
    if (error)
        return error;
    MPI_Start(&request);
    return verify(finish(&request), incoming, count, addends * salt, addends);
}

static int gather(MPI_Comm comm, int count, int salt)
{
    int block = count / RANK_LIMIT;
    int root = salt % size_of(comm);
    fill(count, salt + rank_in(comm) * block);
    int error = MPI_Gather(outgoing, block, MPI_INT, incoming, block, MPI_INT, root, comm);
    return verify(error, incoming, rank_in(comm) == root ? block * size_of(comm) : 0, salt, 1);
}

/* A rank that gives up must free its partners before it waits for them. */
static int partitions(MPI_Comm comm, int count, int salt)
{
    MPI_Request receive = MPI_REQUEST_NULL;
    MPI_Request send = MPI_REQUEST_NULL;
    fill(count, salt);
    int error = MPI_Psend_init(outgoing, 2, count / 2, MPI_INT, next_of(comm), 0, comm, MPI_INFO_NULL, &send);
    if (!error) {
        MPI_Start(&send);
        error = MPI_Pready(0, send);
        error = first_of(error, MPI_Pready(1, send));
    }
    if (!error)
        error = MPI_Precv_init(incoming, 1, count / 2 * 2, MPI_INT, previous_of(comm), 0, comm, MPI_INFO_NULL,
                               &receive);
    if (!error)
        error = MPI_Start(&receive);
    error = first_of(error, finish(&receive));
    if (error)
        MPIX_Comm_revoke(comm);
    return verify(first_of(error, finish(&send)), incoming, count / 2 * 2, salt, 1);
}

static int probe(MPI_Comm comm, int count, int salt)
{
    MPI_Request send = MPI_REQUEST_NULL;
    MPI_Message message;
    fill(count, salt);
    int error = MPI_Issend(outgoing, count, MPI_INT, next_of(comm), salt, comm, &send);
    if (!error)
        error = MPI_Mprobe(previous_of(comm), salt, comm, &message, MPI_STATUS_IGNORE);
    if (!error)
        error = MPI_Mrecv(incoming, count, MPI_INT, &message, MPI_STATUS_IGNORE);
    if (error)
        MPIX_Comm_revoke(comm);
    return verify(first_of(error, finish(&send)), incoming, count, salt, 1);
}

/* Constructors of communicators */

static int create_group(MPI_Comm comm, bool has_parent, MPI_Comm *made)
{
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    int error = has_parent
                    ? MPI_Comm_create_group(comm, group, 0, made)
                    : MPI_Comm_create_from_group(group, "chaos", MPI_INFO_NULL, MPI_ERRORS_RETURN, made);
    MPI_Group_free(&group);
    return error;
}

/* Whether it went well on all ranks, of which none has died. */
static bool is_agreed(MPI_Comm comm, int error)
{
    int flag = !error;
    if (error)
        MPIX_Comm_revoke(comm);
    return MPIX_Comm_agree(comm, &flag) == MPI_SUCCESS && flag;
}

static int split_and_merge(MPI_Comm comm, MPI_Comm *made)
{
    MPI_Comm parts[] = {MPI_COMM_NULL, MPI_COMM_NULL};
    int side = rank_in(comm) % 2;
    int error = MPI_Comm_split(comm, side, 0, &parts[0]);
    error = is_agreed(comm, error) ? MPI_Intercomm_create(parts[0], 0, comm, 1 - side, 0, &parts[1])
                                   : MPIX_ERR_PROC_FAILED;
    error = is_agreed(comm, error) ? MPI_Intercomm_merge(parts[1], side, made) : MPIX_ERR_PROC_FAILED;
    for (int index = 0; index < LENGTH_OF(parts); index++)
        if (parts[index] != MPI_COMM_NULL)
            MPI_Comm_free(&parts[index]);
    return error;
}

static int make_communicator(MPI_Comm comm, int salt, MPI_Comm *made)
{
    int rank = rank_in(comm);
    int next = next_of(comm);
    MPI_Request request;
    int error;
    switch (salt % 8) {
    case 0:
        return MPI_Comm_split(comm, 0, -rank, made);
    case 1:
        error = MPI_Comm_idup(comm, made, &request);
        return error ? error : finish(&request);
    case 2:
        return MPI_Cart_create(comm, 1, &(int){size_of(comm)}, &(int){true}, false, made);
    case 3:
        return MPI_Dist_graph_create(comm, 1, &next, &(int){1}, &rank, MPI_UNWEIGHTED, MPI_INFO_NULL, false,
                                     made);
    case 4:
    case 5:
        return create_group(comm, salt % 2, made);
    default:
        return size_of(comm) > 1 ? split_and_merge(comm, made) : MPI_Comm_dup(comm, made);
    }
}

/* Every rank must get to the agreements, so this can only be the first step of a round. */
static int construct(MPI_Comm comm, int count, int salt)
{
    MPI_Comm made = MPI_COMM_NULL;
    int error = make_communicator(comm, salt, &made);
    error = is_agreed(comm, error) ? allreduce(made, count, salt) : MPIX_ERR_PROC_FAILED;
    if (made != MPI_COMM_NULL)
        MPI_Comm_free(&made);
    return error;
}

/* Windows. Each epoch adds one to the first `count` numbers of the next rank, or of rank 0. */

static int add_ones(MPI_Win win, int target, int count)
{
    return MPI_Accumulate(outgoing, count, MPI_INT, target, 0, count, MPI_INT, MPI_SUM, win);
}

static int fenced_epoch(MPI_Comm comm, MPI_Win win, int count)
{
    int error = add_ones(win, next_of(comm), count);
    return first_of(error, MPI_Win_fence(0, win));
}

static int paired_epoch(MPI_Comm comm, MPI_Win win, int count)
{
    MPI_Group groups[3];
    MPI_Comm_group(comm, &groups[0]);
    MPI_Group_incl(groups[0], 1, &(int){previous_of(comm)}, &groups[1]);
    MPI_Group_incl(groups[0], 1, &(int){next_of(comm)}, &groups[2]);
    int error = MPI_Win_post(groups[1], 0, win);
    error = first_of(error, MPI_Win_start(groups[2], 0, win));
    error = first_of(error, add_ones(win, next_of(comm), count));
    error = first_of(error, MPI_Win_complete(win));
    error = first_of(error, MPI_Win_wait(win));
    for (int index = 0; index < LENGTH_OF(groups); index++)
        MPI_Group_free(&groups[index]);
    return error;
}

static int locked_epoch(MPI_Comm comm, MPI_Win win, int count)
{
    bool locks_all = rank_in(comm) % 3 == 2;
    int type = rank_in(comm) % 3 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED;
    int error = locks_all ? MPI_Win_lock_all(0, win) : MPI_Win_lock(type, 0, 0, win);
    if (!error)
        error = add_ones(win, 0, count);
    return first_of(error, locks_all ? MPI_Win_unlock_all(win) : MPI_Win_unlock(0, win));
}

/* It needs no agreement, since a rank that gives up a window frees those that wait for it. */
static int window(MPI_Comm comm, int count, int salt)
{
    enum { EPOCHS = 4 };
    static int (*const epochs[])(MPI_Comm, MPI_Win, int) = {fenced_epoch, paired_epoch, locked_epoch,
                                                            locked_epoch};
    int (*epoch)(MPI_Comm, MPI_Win, int) = epochs[salt / 2 % LENGTH_OF(epochs)];
    MPI_Aint bytes = count * (MPI_Aint)sizeof(int);
    int *memory = incoming;
    MPI_Win win;
    int error = salt % 2 ? MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, comm, &memory, &win)
                         : MPI_Win_create(memory, bytes, sizeof(int), MPI_INFO_NULL, comm, &win);
    if (error)
        return error;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int index = 0; index < count; index++) {
        outgoing[index] = 1;
        memory[index] = index;
    }
    error = MPI_Win_fence(0, win);
    for (int turn = 0; turn < EPOCHS && !error; turn++)
        error = epoch(comm, win, count);
    if (!error)
        error = MPI_Win_fence(0, win);
    int origins = epoch != locked_epoch ? 1 : rank_in(comm) == 0 ? size_of(comm) : 0;
    verify(error, memory, count, origins * EPOCHS, 1);
    return first_of(error, MPI_Win_free(&win));
}

/* Files. A rank that cannot open one leaves no other waiting, so this needs no agreement either. */

static int file(MPI_Comm comm, int count, int salt)
{
    MPI_File file;
    int block = count / RANK_LIMIT;
    int error = MPI_File_open(comm, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (error)
        return error;
    fill(block, salt);
    MPI_Offset offset = (MPI_Offset)rank_in(comm) * block * (MPI_Offset)sizeof(int);
    if (salt % 3 == 0)
        error = MPI_File_write_at_all(file, offset, outgoing, block, MPI_INT, MPI_STATUS_IGNORE);
    else if (salt % 3 == 1)
        error = MPI_File_write_ordered(file, outgoing, block, MPI_INT, MPI_STATUS_IGNORE);
    else
        error = MPI_File_write_shared(file, outgoing, block, MPI_INT, MPI_STATUS_IGNORE);
    return first_of(error, MPI_File_close(&file));
}
