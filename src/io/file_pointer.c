#include "io/file_pointer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "coll/algorithms/internal.h"
#include "engine/packet.h"
#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/revocation.h"
#include "engine/wait.h"
#include "io/collective_outcome.h"
#include "io/posix.h"
#include "node/heap.h"
#include "node/node.h"

/* A request carries a number of etypes, and its reply the pointer's earlier value. Replies come in order. */
enum { REQUEST, REPLY };

static struct header header_to(const struct comm *comm, int target, int type)
{
    struct header header = packet_header(PACKET_FILE, comm, target);
    header.file.type = type;
    return header;
}

static void send_reply(struct file *file, struct peer *peer, int rank, int64_t etypes)
{
    struct header header = header_to(file->comm, rank, REPLY);
    int64_t offset = atomic_fetch_add(file->shared_pointer, etypes);
    packet_reply(peer, &header, &offset, sizeof offset);
}

/* Once a death has failed a collective, rank 0 may close the file without waiting for the others. */
static bool is_cut_off(const struct file *file)
{
    const struct peer *root = file->comm->group->peers[0];
    return file->comm->closed_lanes || (root && root->error);
}

/* Once the file is cut off, requests leave the list in any order, so a reply could go to the wrong one. */
static void take_reply(struct file *file, int64_t offset)
{
    if (!file->pointer_requests.first || is_cut_off(file))
        return;
    struct pointer_request *request =
        CONTAINER_OF(file->pointer_requests.first, struct pointer_request, link);
    list_remove(&file->pointer_requests, &request->link);
    request->offset = offset;
    request->has_reply = true;
}

static void handle_packet(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    const struct comm *comm = comm_find(header->slot, header->generation);
    struct file *file = comm ? comm->host : NULL;
    if (!file || length != sizeof(int64_t))
        return;
    int64_t number = *(const int64_t *)body;
    if (header->file.type == REQUEST)
        send_reply(file, peer, header->source, number);
    else
        take_reply(file, number);
}

static bool is_on_one_host(const struct comm *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (rank != comm->rank && !node_is_local(group_process(comm->group, rank)))
            return false;
    return true;
}

int pointer_open(struct file *file)
{
    struct comm *comm = file->comm;
    engine_callbacks.packet_handlers[PACKET_FILE] = handle_packet;
    struct {
        int64_t pointer;
        int64_t heap_offset;
        int64_t is_pipe;
    } start = {file->pointer, 0, file->is_pipe};
    bool wants_heap = comm->rank == 0 && comm->size > 1 && is_on_one_host(comm);
    if (wants_heap && node_heap_allocate(sizeof(int64_t), &start.heap_offset))
        start.heap_offset = 0; /* packets will do */
    int error = internal_broadcast(comm, 0, &start, sizeof start);
    file->pointer = start.pointer;
    file->heap_offset = start.heap_offset;
    file->orders_by_turns = start.is_pipe;
    void *address = comm->rank == 0 ? &file->private_shared_pointer : NULL;
    if (!error && file->heap_offset)
        error = node_heap_map(file->heap_offset, sizeof(int64_t), &address);
    if (error)
        return error;
    file->shared_pointer = address;
    if (comm->rank == 0)
        atomic_store(file->shared_pointer, file->pointer);
    return MPI_SUCCESS;
}

/* After a death has failed a collective, survivors may still use the word, so it is not freed. */
void pointer_close(struct file *file)
{
    if (file->heap_offset && file->shared_pointer)
        node_heap_unmap((void *)file->shared_pointer, sizeof(int64_t));
    if (file->heap_offset && file->comm->rank == 0 && !file->comm->closed_lanes)
        node_heap_free(file->heap_offset, sizeof(int64_t));
}

int pointer_advance(struct file *file, int64_t etypes, struct pointer_request *request)
{
    *request = (struct pointer_request){.file = file, .has_reply = file->shared_pointer != NULL};
    if (request->has_reply) {
        request->offset = atomic_fetch_add(file->shared_pointer, etypes);
        return MPI_SUCCESS;
    }
    struct header header = header_to(file->comm, 0, REQUEST);
    struct peer *root;
    int error = comm_peer(file->comm, 0, &root);
    list_append(&file->pointer_requests, &request->link);
    if (!error)
        error = packet_send(root, &header, &etypes, sizeof etypes);
    if (error)
        list_remove(&file->pointer_requests, &request->link);
    return error;
}

bool pointer_request_is_complete(const struct pointer_request *request)
{
    return request->has_reply || is_cut_off(request->file);
}

int pointer_request_finish(struct pointer_request *request, int64_t *offset)
{
    struct file *file = request->file;
    *offset = request->offset;
    if (request->has_reply)
        return MPI_SUCCESS;
    list_remove(&file->pointer_requests, &request->link);
    return file->comm->closed_lanes ? comm_explain_closed_lane(file->comm) : comm_check_losses(file->comm, 0);
}

/* The sums are unsigned so that they may wrap; an absurd offset is refused when it is used. */
int pointer_advance_together(struct file *file, int64_t etypes, int64_t *offset)
{
    struct comm *comm = file->comm;
    uint64_t *wanted = malloc(comm->size * sizeof *wanted);
    if (!wanted)
        return fail_no_memory("an ordered access");
    file_quiesce(file);
    int error = internal_allgather(comm, &etypes, wanted, sizeof etypes);
    uint64_t before = 0;
    uint64_t total = 0;
    for (int rank = 0; rank < comm->size && !error; rank++) {
        before += rank < comm->rank ? wanted[rank] : 0;
        total += wanted[rank];
    }
    free(wanted);
    uint64_t first = comm->rank == 0 ? atomic_fetch_add(file->shared_pointer, (int64_t)total) : 0;
    if (!error)
        error = internal_broadcast(comm, 0, &first, sizeof first);
    *offset = (int64_t)(first + before);
    return error;
}

static int move(struct file *file, int64_t offset, int whence, int64_t *pointer)
{
    int64_t base = whence == MPI_SEEK_CUR ? *pointer : 0;
    if (whence == MPI_SEEK_END) {
        int error = disk_size(file, &base);
        if (error)
            return error;
        base = view_etypes_before(&file->view, base);
    } else if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR) {
        return fail(MPI_ERR_ARG, "whence is %d, but must be MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END",
                    whence);
    }
    int64_t target;
    if (__builtin_add_overflow(base, offset, &target) || target < 0)
        return fail(MPI_ERR_ARG, "a move by %" PRId64 " from position %" PRId64 " leaves the view", offset,
                    base);
    *pointer = target;
    return MPI_SUCCESS;
}

int pointer_set_together(struct file *file, int64_t offset, int whence)
{
    int error = MPI_SUCCESS;
    if (file->comm->rank == 0) {
        int64_t pointer = atomic_load(file->shared_pointer);
        error = move(file, offset, whence, &pointer);
        atomic_store(file->shared_pointer, pointer);
    }
    return agree_on_outcome(file->comm, error);
}

int file_seek(struct file *file, int64_t offset, int whence)
{
    int error = file_check_seekable(file);
    return error ? error : move(file, offset, whence, &file->pointer);
}

int file_seek_shared(struct file *file, int64_t offset, int whence)
{
    file_quiesce(file);
    /* The constants differ between ABIs. */
    int portable_whence = whence == MPI_SEEK_SET   ? 0
                          : whence == MPI_SEEK_CUR ? 1
                          : whence == MPI_SEEK_END ? 2
                                                   : 3;
    int64_t both[] = {offset, portable_whence};
    int error =
        agree_on_values(file->comm, file_check_seekable(file), both, LENGTH_OF(both), "offset and whence");
    return error ? error : pointer_set_together(file, offset, whence);
}

int file_get_position(struct file *file, int64_t *offset)
{
    *offset = file->pointer;
    return file_check_seekable(file);
}

static bool is_complete(const struct wait *wait)
{
    return pointer_request_is_complete(wait->subject);
}

int file_get_position_shared(struct file *file, int64_t *offset)
{
    struct pointer_request request;
    int error = pointer_advance(file, 0, &request);
    if (error)
        return error;
    struct wait wait = {
        .is_over = is_complete, .subject = &request, .purpose = "for a file's shared pointer"};
    /* A program may poll the pointer, and rank 0 must then serve the ranks that advance it. */
    if (request.has_reply)
        engine_test();
    else
        engine_wait(&wait);
    return pointer_request_finish(&request, offset);
}
