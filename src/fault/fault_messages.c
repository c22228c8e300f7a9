#include "fault/fault_messages.h"

#include <stdio_ext.h>
#include <stdlib.h>

#include "boot/boot.h"
#include "boot/control_socket.h"
#include "dynamic/other_jobs.h"
#include "engine/packet.h"
#include "engine/revocation.h"
#include "fault/fault.h"

static uint64_t id_at(const struct comm *comm, int rank)
{
    struct comm_id id = comm_id_at(comm, rank);
    return (uint64_t)id.generation << 32 | id.slot;
}

static bool continues_range(const struct comm *comm, int rank)
{
    struct process previous = group_process(comm->group, rank - 1);
    struct process process = group_process(comm->group, rank);
    return process.job == previous.job && process.rank == previous.rank + 1 &&
           id_at(comm, rank) == id_at(comm, rank - 1);
}

static void put_members(struct writer *message, const struct comm *comm)
{
    for (int rank = 0; rank < comm->size;) {
        struct process first = group_process(comm->group, rank);
        struct member_range range = {first.job->id, first.rank, 1, id_at(comm, rank)};
        while (++rank < comm->size && continues_range(comm, rank))
            range.count++;
        put_raw(message, &range, sizeof range);
    }
}

int send_to_coordinator(struct writer *message, const struct comm *comm)
{
    if (comm)
        put_members(message, comm);
    int error = message->failed ? fail_no_memory("a message to mpiexec") : MPI_SUCCESS;
    for (struct reader rest = reader_of(message->bytes, message->length); rest.left > 0 && !error;) {
        struct writer part = fault_message_take_part(&rest);
        error = control_socket_send(&part);
    }
    free(message->bytes);
    return error;
}

int send_to_member(struct comm *comm, int rank, enum fault_message_kind kind, int number, struct reader bytes)
{
    struct writer message = fault_message_of(kind);
    put_raw(&message, &(uint64_t){id_at(comm, rank)}, sizeof(uint64_t));
    put_number(&message, number);
    put_raw(&message, bytes.next, bytes.left);
    struct peer *peer;
    int error = message.failed ? fail_no_memory("a packet") : comm_peer(comm, rank, &peer);
    if (!error)
        error =
            packet_send(peer, &(struct header){.kind = PACKET_FAULT}, message.bytes, (int64_t)message.length);
    free(message.bytes);
    return error;
}

static void handle_message(struct reader message)
{
    enum fault_message_kind kind = get_number(&message, FAULT_MESSAGE_DEATH, FAULT_MESSAGE_BALLOT);
    if (kind == FAULT_MESSAGE_DEATH) {
        deaths_handle_message(&message);
        return;
    }
    uint64_t id = 0;
    get_raw(&message, &id, sizeof id);
    int number = get_number(&message, INT32_MIN, INT32_MAX);
    struct comm *comm = message.failed ? NULL : comm_find((uint32_t)id, (uint16_t)(id >> 32));
    if (comm && kind == FAULT_MESSAGE_CLOSE)
        revocation_apply(comm, number & ALL_LANES);
    else if (comm)
        vote_handle_message(kind, comm, number, message);
}

static void handle_packet(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    (void)peer;
    (void)header;
    handle_message(reader_of(body, length));
}

static void handle_part(struct reader *fields)
{
    static struct writer parts;
    if (!fault_message_add_part(&parts, fields))
        return;
    if (parts.failed)
        error_fatal("out of memory for a message from mpiexec");
    handle_message(reader_of(parts.bytes, parts.length));
    parts.length = 0;
}

static int register_with_coordinator(bool is_connected)
{
    if (!boot.tolerates_faults)
        return MPI_SUCCESS;
    struct writer message = fault_message_of(FAULT_MESSAGE_REGISTER);
    put_number(&message, is_connected);
    int error = send_to_coordinator(&message, NULL);
    return error ? error : jobs_watch();
}

int fault_start(void)
{
    engine_callbacks.packet_handlers[PACKET_FAULT] = handle_packet;
    boot_callbacks.fault_message = handle_part;
    engine_callbacks.close_lanes_everywhere = revocation_after_failure;
    /* A rank that is killed cannot flush. A buffer of one byte means that the program has asked for none. */
    if (boot.tolerates_faults && __fbufsize(stdout) != 1)
        setlinebuf(stdout);
    return register_with_coordinator(!boot.parent_text);
}

int fault_after_connect(void)
{
    return boot.parent_text ? register_with_coordinator(true) : MPI_SUCCESS;
}
