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

static bool continues_stretch(const struct comm *comm, int rank)
{
    struct process previous = group_process(comm->group, rank - 1);
    struct process process = group_process(comm->group, rank);
    return process.job == previous.job && process.rank == previous.rank + 1 &&
           id_at(comm, rank) == id_at(comm, rank - 1);
}

static void put_roster(struct writer *fault_message, const struct comm *comm)
{
    for (int rank = 0; rank < comm->size;) {
        struct process first = group_process(comm->group, rank);
        struct stretch stretch = {first.job->id, first.rank, 1, id_at(comm, rank)};
        while (++rank < comm->size && continues_stretch(comm, rank))
            stretch.count++;
        put_raw(fault_message, &stretch, sizeof stretch);
    }
}

int send_to_failure_coordinator(struct writer *fault_message, const struct comm *comm)
{
    if (comm)
        put_roster(fault_message, comm);
    int error = fault_message->failed ? fail_no_memory("a message to mpiexec") : MPI_SUCCESS;
    for (struct reader rest = reader_of(fault_message->bytes, fault_message->length);
         rest.left > 0 && !error;) {
        struct writer message = fault_message_take_part(&rest);
        error = control_socket_send(&message);
    }
    free(fault_message->bytes);
    return error;
}

int send_to_member(struct comm *comm, int rank, enum fault_message_kind kind, int number, struct reader bytes)
{
    struct writer fault_message = fault_message_of(kind);
    put_raw(&fault_message, &(uint64_t){id_at(comm, rank)}, sizeof(uint64_t));
    put_number(&fault_message, number);
    put_raw(&fault_message, bytes.next, bytes.left);
    struct peer *peer;
    int error = fault_message.failed ? fail_no_memory("a packet") : comm_peer(comm, rank, &peer);
    if (!error)
        error = packet_send(peer, &(struct header){.kind = PACKET_FAULT}, fault_message.bytes,
                            (int64_t)fault_message.length);
    free(fault_message.bytes);
    return error;
}

static void hear(struct reader fault_message)
{
    enum fault_message_kind kind = get_number(&fault_message, FAULT_MESSAGE_DEATH, FAULT_MESSAGE_BALLOT);
    if (kind == FAULT_MESSAGE_DEATH) {
        deaths_hear(&fault_message);
        return;
    }
    uint64_t id = 0;
    get_raw(&fault_message, &id, sizeof id);
    int number = get_number(&fault_message, INT32_MIN, INT32_MAX);
    struct comm *comm = fault_message.failed ? NULL : comm_find((uint32_t)id, (uint16_t)(id >> 32));
    if (comm && kind == FAULT_MESSAGE_CLOSE)
        revocation_hear(comm, number & ALL_LANES);
    else if (comm)
        vote_hear(kind, comm, number, fault_message);
}

static void hear_packet(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    (void)peer;
    (void)header;
    hear(reader_of(body, length));
}

static void hear_part(struct reader *fields)
{
    static struct writer parts;
    if (!fault_message_add_part(&parts, fields))
        return;
    if (parts.failed)
        error_fatal("out of memory for a message from mpiexec");
    hear(reader_of(parts.bytes, parts.length));
    parts.length = 0;
}

static int enlist(bool is_connected)
{
    if (!boot.tolerates_faults)
        return MPI_SUCCESS;
    struct writer fault_message = fault_message_of(FAULT_MESSAGE_ENLIST);
    put_number(&fault_message, is_connected);
    int error = send_to_failure_coordinator(&fault_message, NULL);
    return error ? error : jobs_watch();
}

int fault_start(void)
{
    engine_callbacks.packet_handlers[PACKET_FAULT] = hear_packet;
    boot_callbacks.fault_message = hear_part;
    engine_callbacks.close_lanes_everywhere = revocation_after_failure;
    /* A rank that is killed cannot flush. A buffer of one byte means that the program has asked for none. */
    if (boot.tolerates_faults && __fbufsize(stdout) != 1)
        setlinebuf(stdout);
    return enlist(!boot.parent_text);
}

int fault_note_connected(void)
{
    return boot.parent_text ? enlist(true) : MPI_SUCCESS;
}
