#include "inspect/check/sends.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/library_lock.h"
#include "datatype/staged_copy.h"
#include "inspect/allocation.h"
#include "inspect/awaited_rank.h"
#include "inspect/check/check.h"
#include "inspect/check/findings.h"
#include "inspect/check/leaks.h"
#include "inspect/check/receives.h"
#include "os/clock.h"

enum { HOLD_LIMIT_DIVISOR = 4, DIGEST_WORDS = 512 };

#define LEAST_HOLD_LIMIT (10 * MILLISECOND)

struct checked_send {
    struct link link; /* while it is held */
    struct request *send;
    struct call_site *site;
    struct envelope envelope;
    struct payload payload;
    uint64_t digest;
    bool has_digest; /* that has yet to be compared */
    uint32_t serial; /* zero unless it is held */
    int64_t deadline;
};

static struct list holds;

/* False if the payload's GPU has failed, which is for the send to report. */
static bool take_digest(const struct payload *payload, uint64_t *result)
{
    uint64_t words[DIGEST_WORDS];
    uint64_t digest = 0;
    struct staging staging = {0};
    int error = MPI_SUCCESS;
    for (int64_t position = 0; position < payload->bytes && !error; position += sizeof words) {
        int64_t bytes = minimum(payload->bytes - position, sizeof words);
        int64_t last = (bytes - 1) / (int64_t)sizeof *words;
        words[last] = 0;
        error = staged_read(&staging, payload, position, words, bytes);
        for (int64_t index = 0; index <= last && !error; index++)
            digest = ((digest << 29 | digest >> 35) ^ words[index]) * 0x9e3779b97f4a7c15;
    }
    staging_clear(&staging);
    *result = digest;
    return !error;
}

/* A hold ends at its deadline, so the deadlock detector must count it as an outside event. */
static void hold(struct checked_send *checked)
{
    static uint32_t latest_serial = UINT32_MAX - 1; /* it wraps early, so that tests cover that */
    latest_serial = latest_serial % UINT32_MAX + 1;
    ASSERT(!checked->serial);
    checked->serial = latest_serial;
    checked->deadline = clock_now() + checked->site->hold_limit;
    list_append(&holds, &checked->link);
    outside_events++;
}

static void release(struct checked_send *checked)
{
    if (!checked->serial)
        return;
    checked->serial = 0;
    list_remove(&holds, &checked->link);
    outside_events--;
    engine_mark_changed();
}

static void expire(struct checked_send *checked)
{
    int64_t hold_limit = checked->site->hold_limit / HOLD_LIMIT_DIVISOR;
    checked->site->hold_limit = hold_limit < LEAST_HOLD_LIMIT ? 0 : hold_limit;
    release(checked);
}

static bool is_held(const struct checked_send *checked)
{
    return checked->serial && checked->site->hold_limit > 0 && clock_now() < checked->deadline;
}

int64_t sends_expire(void)
{
    int64_t now = clock_now();
    int64_t soonest = FOREVER;
    for (struct link *link = holds.first; link;) {
        struct checked_send *checked = CONTAINER_OF(link, struct checked_send, link);
        link = link->next;
        if (checked->deadline <= now)
            expire(checked);
        else
            soonest = earlier(soonest, checked->deadline - now);
    }
    return soonest;
}

static void add_finding(const struct checked_send *checked, enum severity severity, const char *predicate)
{
    const struct envelope *envelope = &checked->envelope;
    char example[ENVELOPE_TEXT_LIMIT];
    envelope_describe(example, checked->payload.bytes, envelope->comm->rank, envelope->rank, envelope->tag,
                      envelope->comm);
    finding_add(severity, example, "%s %s", checked->site->name, predicate);
}

static bool is_done(const struct request *request)
{
    const struct checked_send *checked = request->subject;
    return request_is_complete(checked->send) && !is_held(checked);
}

/* Within a blocking send, a pending receive is the likely writer. That breaks the standard's rules, but does
 * no harm where its message is an answer to this one. */
static void report_change(const struct checked_send *checked)
{
    bool is_plain_blocking_call =
        strcmp(caller.function, checked->site->function) == 0 && !caller.received_type;
    if (is_plain_blocking_call)
        add_finding(
            checked, SEVERITY_WARNING,
            "shares its buffer with a pending receive or another thread, which wrote to it during the call");
    else
        add_finding(checked, SEVERITY_ERROR, "had its buffer changed before the send was completed");
}

/* The buffer is compared only once, since the program may reuse it after the first completion. */
static int report(struct request *request, MPI_Status *status)
{
    struct checked_send *checked = request->subject;
    if (checked->serial)
        expire(checked);
    uint64_t digest;
    if (checked->has_digest && take_digest(&checked->payload, &digest) && digest != checked->digest)
        report_change(checked);
    checked->has_digest = false;
    return request_report(checked->send, status);
}

static int cancel(struct request *request)
{
    struct checked_send *checked = request->subject;
    release(checked);
    return checked->send ? message_cancel(checked->send) : MPI_SUCCESS;
}

static struct request *part(const struct request *request)
{
    const struct checked_send *checked = request->subject;
    return is_held(checked) ? NULL : checked->send;
}

static int destroy(struct request *request)
{
    struct checked_send *checked = request->subject;
    release(checked);
    message_abandon_with_memory(checked->send,
                                request->flags & REQUEST_OWNS_PAYLOAD ? checked->payload.address : NULL);
    if (checked->payload.layout)
        datatype_release(checked->payload.layout);
    free(checked);
    return MPI_SUCCESS;
}

static const struct request_class checked_class = {.noun = "a send",
                                                   .is_done = is_done,
                                                   .report = report,
                                                   .cancel = cancel,
                                                   .part = part,
                                                   .destroy = destroy};

static struct checked_send *checked_of(const struct request *request)
{
    return request && request->kind == REQUEST_COMPOUND && request->class == &checked_class ? request->subject
                                                                                            : NULL;
}

void sends_handle_match(uint32_t index, uint32_t serial)
{
    struct checked_send *checked = checked_of(object_find_any(OBJECT_REQUEST, index));
    if (checked && checked->serial == serial)
        release(checked);
}

int sends_held_for(const struct request *request)
{
    const struct checked_send *checked = checked_of(request);
    return checked && is_held(checked) ? checked->envelope.rank : MPI_PROC_NULL;
}

void sends_break_cycle(const struct request *request)
{
    struct checked_send *checked = checked_of(request);
    ASSERT(checked);
    add_finding(checked, SEVERITY_WARNING,
                "works only because its message is buffered; a longer one would deadlock");
    checked->site->hold_limit = 0;
    release(checked);
}

static int wrap(const struct envelope *envelope, const struct payload *payload, struct request **request)
{
    struct checked_send *checked = require_memory(malloc(sizeof *checked));
    int error = request_create(&checked_class, envelope->comm, checked, request);
    if (error) {
        free(checked);
        return error;
    }
    *checked = (struct checked_send){.site = call_site_current(), .envelope = *envelope, .payload = *payload};
    checked->has_digest = take_digest(payload, &checked->digest);
    if (payload->layout)
        datatype_retain(payload->layout);
    leaks_forget(*request);
    return MPI_SUCCESS;
}

/* `request` is NULL for a buffered send. */
static int send_metadata(enum send_mode mode, const struct envelope *envelope, const struct payload *payload,
                         struct request *request)
{
    if (job_rank_of(envelope->comm, envelope->rank) == NOBODY)
        return MPI_SUCCESS;
    struct peer *peer;
    int error = comm_peer(envelope->comm, envelope->rank, &peer);
    if (error || peer->error)
        return error;
    struct call_site *site = call_site_current();
    struct held_send held_send = {0};
    if (mode == SEND_STANDARD && payload->bytes <= peer->transport->eager_limit && site->hold_limit > 0 &&
        check_is_only_caller()) {
        hold(request->subject);
        held_send = (struct held_send){object_index(request), checked_of(request)->serial};
    }
    const struct datatype *datatype = payload_has_type(payload) || !caller.sent_type
                                          ? payload->layout
                                          : datatype_from_handle((MPI_Datatype)caller.sent_type);
    return metadata_send(peer, envelope->rank, site, held_send, datatype, datatype ? payload->bytes : 0);
}

int sends_start(enum send_mode mode, const struct envelope *envelope, const struct payload *payload,
                struct request **request)
{
    struct payload plain = payload_without_type(payload);
    if (mode == SEND_BUFFERED) {
        int error = send_metadata(mode, envelope, payload, NULL);
        return error ? error : p2p_start_unchecked_send(mode, envelope, &plain, request);
    }
    struct request *wrapper;
    int error = wrap(envelope, &plain, &wrapper);
    if (error)
        return error;
    error = send_metadata(mode, envelope, payload, wrapper);
    if (!error)
        error = p2p_start_unchecked_send(mode, envelope, &plain, &checked_of(wrapper)->send);
    if (error)
        request_destroy(wrapper);
    else
        *request = wrapper;
    return error;
}
