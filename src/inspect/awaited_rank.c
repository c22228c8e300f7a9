#include "inspect/awaited_rank.h"

#include "boot/boot.h"
#include "engine/message.h"
#include "engine/unexpected.h"

const struct request *awaited_request(const struct wait *wait)
{
    const struct request *request = wait->ended_by ? wait->ended_by(wait) : wait->request;
    /* An abandoned send has already been destroyed when its wait ends. */
    if (request && !object_find_any(OBJECT_REQUEST, object_index(request)))
        return NULL;
    while (request && request->kind == REQUEST_COMPOUND && request->class->part)
        request = request->class->part(request);
    return request;
}

int job_rank_of(const struct comm *comm, int target)
{
    if (!comm->targets || target < 0 || target >= comm->target_count)
        return NOBODY;
    struct process process = group_process(comm->targets, target);
    return process.job == boot.job ? process.rank : NOBODY;
}

int awaited_rank(const struct wait *wait)
{
    const struct request *request = awaited_request(wait);
    if (request && (request->kind == REQUEST_SEND || request->kind == REQUEST_RECEIVE))
        return job_rank_of(request->comm, request->entry.source);
    if (!wait->envelope)
        return NOBODY;
    const struct message *message = message_find(wait->envelope);
    return job_rank_of(wait->envelope->comm, message ? message->entry.source : wait->envelope->rank);
}
