#include "inspect/check/check.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/library_lock.h"
#include "engine/protocol.h"
#include "inspect/callbacks.h"
#include "inspect/check/findings.h"
#include "inspect/check/leaks.h"
#include "inspect/check/receives.h"
#include "inspect/check/send_cycles.h"
#include "inspect/check/sends.h"
#include "inspect/debug_info.h"

/* The link count of /proc/self/task is the number of threads plus two. */
bool check_is_only_caller(void)
{
    struct stat threads;
    return (stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3) ||
           !inspect_callbacks.allows_other_callers();
}

bool payload_has_type(const struct payload *payload)
{
    return payload->layout && !(payload->kind && object_index(payload->layout) == DATATYPE_BYTE);
}

void payload_keep_type(struct payload *payload)
{
    uintptr_t handle = caller.received_type ? caller.received_type : caller.sent_type;
    if (payload_has_type(payload) || !handle || payload->bytes == 0)
        return;
    payload->layout = datatype_from_handle((MPI_Datatype)handle);
    payload->address = address_add(payload->address, -payload->layout->true_lower_bound);
}

struct payload payload_without_type(const struct payload *payload)
{
    if (!payload->layout || !payload->layout->is_contiguous)
        return *payload;
    return payload_of_kind(payload_start(payload), payload->bytes, payload->kind);
}

void envelope_describe(char text[ENVELOPE_TEXT_LIMIT], int64_t bytes, int source, int dest, int tag,
                       const struct comm *comm)
{
    snprintf(text, ENVELOPE_TEXT_LIMIT, "%" PRId64 " bytes from rank %d to rank %d with tag %d on %.128s",
             bytes, source, dest, tag, comm_name(comm));
}

static void handle_packet(struct peer *peer, const struct header *header, const void *body, int64_t length)
{
    if (header->check.type == CHECK_METADATA)
        metadata_receive(peer, reader_of(body, length));
    else if (header->check.type == CHECK_MATCHED)
        sends_handle_match(header->check.send_index, header->check.send_serial);
    else
        cycles_receive(peer, header->check.type, reader_of(body, length));
}

/* The callbacks stay installed until the process ends, since other ranks may have a session open. */
void check_start(void)
{
    engine_callbacks.packet_handlers[PACKET_CHECK] = handle_packet;
    p2p_callbacks = (struct p2p_callbacks){sends_start, payload_keep_type};
    engine_callbacks.matching = &receives_observer;
    findings_report();
}

void check_finish(void)
{
    receives_report_unreceived();
    leaks_report();
    findings_report();
    debug_info_close();
}
