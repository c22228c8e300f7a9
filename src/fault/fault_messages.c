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

static void put_roster(struct writer *parcel, const struct comm *comm)
{
    for (int rank = 0; rank < comm->size;) {
        struct process first = group_process(comm->group, rank);
        struct stretch stretch = {first.job->id, first.rank, 1, id_at(comm, rank)};
        while (++rank < comm->size && continues_stretch(comm, rank))
            stretch.count++;
        put_raw(parcel, &stretch, sizeof stretch);
    }
}

int post_to_arbiter(struct writer *parcel, const struct comm *comm)
{
    if (comm)
        put_roster(parcel, comm);
    int error = parcel->failed ? fail_no_memory("a message to mpiexec") : MPI_SUCCESS;
    for (struct reader rest = reader_of(parcel->bytes, parcel->length); rest.left > 0 && !error;) {
        struct writer message = parcel_take_part(&rest);
        error = line_send(&message);
    }
    free(parcel->bytes);
    return error;
}

int post_to_member(struct comm *comm, int rank, enum parcel_kind kind, int number, struct reader bytes)
{
    struct writer parcel = parcel_of(kind);
    put_raw(&parcel, &(uint64_t){id_at(comm, rank)}, sizeof(uint64_t));
    put_number(&parcel, number);
    put_raw(&parcel, bytes.next, bytes.left);
    struct peer *peer;
    int error = parcel.failed ? fail_no_memory("a packet") : comm_peer(comm, rank, &peer);
    if (!error)
        error =
            packet_send(peer, &(struct header){.kind = PACKET_FAULT}, parcel.bytes, (int64_t)parcel.length);
    free(parcel.bytes);
    return error;
}

static void hear(struct reader parcel)
{
    enum parcel_kind kind = get_number(&parcel, PARCEL_DEATH, PARCEL_BALLOT);
    if (kind == PARCEL_DEATH) {
        deaths_hear(&parcel);
        return;
    }
    uint64_t id = 0;
    get_raw(&parcel, &id, sizeof id);
    int number = get_number(&parcel, INT32_MIN, INT32_MAX);
    struct comm *comm = parcel.failed ? NULL : comm_find((uint32_t)id, (uint16_t)(id >> 32));
    if (comm && kind == PARCEL_CLOSE)
        revocation_hear(comm, number & ALL_LANES);
    else if (comm)
        vote_hear(kind, comm, number, parcel);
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
    if (!parcel_add_part(&parts, fields))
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
    struct writer parcel = parcel_of(PARCEL_ENLIST);
    put_number(&parcel, is_connected);
    int error = post_to_arbiter(&parcel, NULL);
    return error ? error : jobs_watch();
}

int fault_start(void)
{
    packet_set_handler(PACKET_FAULT, hear_packet);
    line_parcel_handler = hear_part;
    close_lanes_everywhere = revocation_after_failure;
    /* A rank that is killed cannot flush. A buffer of one byte means that the program has asked for none. */
    if (boot.tolerates_faults && __fbufsize(stdout) != 1)
        setlinebuf(stdout);
    return enlist(!boot.parent_text);
}

int fault_note_connected(void)
{
    return boot.parent_text ? enlist(true) : MPI_SUCCESS;
}
