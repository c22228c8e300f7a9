#include "net/connection.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/network_interfaces.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "net/connect.h"
#include "net/listener.h"
#include "os/system.h"
#include "transport/tcp/coalescing.h"
#include "transport/tcp/polling.h"
#include "transport/ucx/ucx.h"

enum { BUCKETS = 256, PATROLS_PER_TIMEOUT = 8 };

/* When a rank dies, the launcher ends the job and names the cause. Waiting for that keeps the other ranks
 * from reporting the consequence first. */
#define LAUNCHER_GRACE SECOND

/* Where jobs survive deaths, its word is what all ranks go by, for other jobs too. */
#define TOLERANT_GRACE (10 * SECOND)

struct list open_channels;

static struct list table[BUCKETS];

static struct list *bucket_of(struct process process)
{
    return &table[(process.job->id.words[0] + process.rank) % BUCKETS];
}

static struct peer *peer_if_any(const struct tcp_channel *channel)
{
    return channel->process.job->peers[channel->process.rank];
}

struct tcp_channel *channel_find(struct process process)
{
    for (struct link *link = bucket_of(process)->first; link; link = link->next) {
        struct tcp_channel *channel = CONTAINER_OF(link, struct tcp_channel, namesakes);
        if (channel->process.job == process.job && channel->process.rank == process.rank)
            return channel;
    }
    return NULL;
}

static void destroy(struct tcp_channel *channel)
{
    ucx_line_destroy(channel->ucx_line);
    dial_stop(channel);
    alarm_cancel(&channel->verdict);
    list_remove(bucket_of(channel->process), &channel->namesakes);
    job_release(channel->process.job);
    free(channel->failure);
    free(channel);
}

static void pronounce_failure(struct alarm *alarm)
{
    struct tcp_channel *channel = CONTAINER_OF(alarm, struct tcp_channel, verdict);
    struct peer *peer = peer_if_any(channel);
    if (!peer) {
        destroy(channel);
        return;
    }
    int error = channel->state == CHANNEL_BROKEN ? MPI_ERR_PROC_ABORTED : MPI_ERR_OTHER;
    channel->state = CHANNEL_BROKEN;
    peer_fail(peer, fail(error, "rank %d%s%s%s %s", channel->process.rank,
                         channel->process.job == boot.job ? "" : " of another job",
                         *channel->host ? " on " : "", channel->host,
                         channel->failure ? channel->failure : "is lost, and memory ran out for the reason"));
}

struct tcp_channel *channel_of(struct process process)
{
    struct tcp_channel *channel = channel_find(process);
    if (channel)
        return channel;
    channel = malloc(sizeof *channel);
    if (!channel)
        return NULL;
    *channel = (struct tcp_channel){.process = process, .verdict.ring = pronounce_failure};
    job_retain(process.job);
    list_append(bucket_of(process), &channel->namesakes);
    return channel;
}

static void disconnect(struct tcp_channel *channel, enum channel_state state)
{
    burst_end();
    polling_remove(channel);
    list_remove(&open_channels, &channel->open);
    stream_close(&channel->frames.stream);
    channel->state = state;
    if (state == CHANNEL_BROKEN)
        ucx_line_cut(channel->ucx_line);
    else
        ucx_line_stop_sending(channel->ucx_line);
}

/* After a failed dial the state stays as it is until the verdict, since the other process may yet call. */
void channel_fail(struct tcp_channel *channel, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    free(channel->failure);
    if (vasprintf(&channel->failure, format, arguments) < 0)
        channel->failure = NULL;
    va_end(arguments);
    dial_stop(channel);
    if (channel->state == CHANNEL_OPEN)
        disconnect(channel, CHANNEL_BROKEN);
    int64_t grace = channel->process.job == boot.job ? LAUNCHER_GRACE : 0;
    alarm_set(&channel->verdict, boot.tolerates_faults ? TOLERANT_GRACE : grace);
}

/* A packet that was cut short starts again, should there be another connection. */
static void close_in_order(struct tcp_channel *channel)
{
    bool has_exited = !channel->is_closing && channel->process.job == boot.job;
    disconnect(channel, has_exited ? CHANNEL_FINISHED : CHANNEL_IDLE);
    struct peer *peer = peer_if_any(channel);
    if (!peer)
        destroy(channel);
    else if (channel->frames.is_writing || channel->carrier == CARRIER_UCX)
        peer->transmission.progress = 0;
}

static void fail_for_silence(struct tcp_channel *channel)
{
    channel_fail(channel,
                 "is lost: its host has not answered for %d seconds (DUNLIN_LINK_TIMEOUT), so it or the "
                 "network is down",
                 (int)settings.link_timeout);
}

static void take_end(struct tcp_channel *channel)
{
    int cause = channel->frames.stream.cause;
    if (channel->frames.heard_done)
        close_in_order(channel);
    else if (cause == 0 || cause == ECONNRESET || cause == EPIPE)
        channel_fail(channel, "is lost: it ended without finalizing");
    else if (cause == ETIMEDOUT)
        fail_for_silence(channel);
    else
        channel_fail(channel, "is lost: %s", strerror(cause));
}

enum arrival channel_serve(struct tcp_channel *channel)
{
    enum arrival arrival = frames_receive(&channel->frames);
    if (unlikely(arrival == ARRIVED_END)) {
        take_end(channel);
    } else if (unlikely(arrival == ARRIVED_NONSENSE)) {
        channel_fail(channel, "is lost: it sent bytes that are not Dunlin's protocol");
    } else if (unlikely(channel->frames.notes_owed || channel->is_closing)) {
        if (frames_say(&channel->frames, 0) && channel->is_closing) {
            close_in_order(channel);
            return ARRIVED_END;
        }
    }
    return arrival;
}

bool channel_catch_up(struct tcp_channel *channel)
{
    enum arrival arrival;
    do
        arrival = channel_serve(channel);
    while (arrival == ARRIVED_SOME);
    return arrival == ARRIVED_NOTHING;
}

static void say_leave(struct tcp_channel *channel)
{
    if (!channel->said_leave)
        frames_say(&channel->frames, NOTE_LEAVE);
    channel->said_leave = true;
}

static void hear_note(struct frames *frames, enum stream_note note)
{
    struct tcp_channel *channel = CONTAINER_OF(frames, struct tcp_channel, frames);
    if (note == NOTE_STAY) {
        channel->said_leave = false;
    } else if (note == NOTE_DONE) {
        stream_hasten(&frames->stream);
    } else if (channel->said_leave || !peer_if_any(channel)) {
        say_leave(channel);
        channel->is_closing = true;
    } else {
        frames_say(frames, NOTE_STAY);
    }
}

/* The kernel's probes find a dead host only while the connection is idle. Silence is counted in patrols and
 * not read from the clock, so the time for which this process was stopped is not held against the other. */
static void patrol(struct alarm *alarm)
{
    for (struct link *link = open_channels.first, *next; link; link = next) {
        struct tcp_channel *channel = CONTAINER_OF(link, struct tcp_channel, open);
        struct stream *stream = &channel->frames.stream;
        next = link->next;
        if (stream_is_local(stream))
            continue;
        if (socket_was_heard(stream->watch.descriptor, &stream->segments_heard))
            stream->silent_patrols = 0;
        if (stream->silent_patrols++ == PATROLS_PER_TIMEOUT)
            fail_for_silence(channel);
        else
            alarm_set_unless_pending(alarm, settings.link_timeout * SECOND / PATROLS_PER_TIMEOUT);
    }
}

static bool allows_tcp(const struct greeting *greeting)
{
    return transports_allow(greeting->settings.transports, TRANSPORT_TCP);
}

/* UCX's shared memory is for peers that stay: it never unmaps one, nor ends what a dead one has begun. */
static bool is_unfit_for_ucx(const struct tcp_channel *channel)
{
    return channel->is_on_this_host && (channel->process.job != boot.job || boot.tolerates_faults);
}

/* Both sides work this out from the same two greetings. */
static enum channel_carrier choose_carrier(const struct tcp_channel *channel,
                                           const struct handshake *handshake)
{
    const struct greeting *own = &handshake->own;
    const struct greeting *other = &handshake->other;
    enum ucx_offer needed = channel->is_on_this_host ? UCX_NAMED : UCX_ABLE;
    bool may_use_tcp = allows_tcp(own) && allows_tcp(other);
    if (is_unfit_for_ucx(channel))
        return CARRIER_STREAM;
    if (own->ucx_offer < needed || other->ucx_offer < needed)
        return may_use_tcp ? CARRIER_STREAM : CARRIER_NONE;
    return may_use_tcp ? CARRIER_STREAM_UNTIL_UCX_WORKS : CARRIER_UCX;
}

/* Nothing is left of an earlier connection. */
static void start_afresh(struct tcp_channel *channel, const struct call *call)
{
    ucx_line_destroy(channel->ucx_line);
    alarm_cancel(&channel->verdict);
    host_copy(channel->host, call->handshake.other.host, sizeof call->handshake.other.host);
    channel->frames = (struct frames){.process = channel->process, .hear = hear_note};
    channel->said_leave = false;
    channel->is_closing = false;
    channel->is_on_this_host = call->is_local || connection_stays_on_host(call->watch.descriptor);
    channel->carrier = choose_carrier(channel, &call->handshake);
}

/* As common_settings_conflict. */
static bool find_conflict(const struct tcp_channel *channel, const struct handshake *handshake,
                          char text[CONFLICT_TEXT_LIMIT])
{
    const struct common_settings *other = &handshake->other.settings;
    char lists[2][TRANSPORTS_TEXT_LIMIT];
    if (channel->carrier != CARRIER_NONE)
        return common_settings_conflict(
            other, channel->process.job == boot.job ? OF_THIS_JOB : OF_ANOTHER_JOB, boot.rank, text);
    snprintf(
        text, CONFLICT_TEXT_LIMIT,
        "cannot be reached: DUNLIN_TRANSPORTS is %s there and %s for rank %d, which rules out TCP, and only "
        "one of the two has started UCX",
        transports_describe(other->transports, lists[0]),
        transports_describe(handshake->own.settings.transports, lists[1]), boot.rank);
    return true;
}

/* It ends as a dial that has failed. A rank of this job that was only called needs a peer for the verdict,
 * since it may be waiting for a message. */
static void refuse(struct tcp_channel *channel, struct call *call, const char *conflict)
{
    call_end(call);
    if (channel->process.job == boot.job && !peer_of(channel->process))
        error_fatal("rank %d %s", channel->process.rank, conflict);
    channel->state = CHANNEL_DIALLING;
    channel_fail(channel, "%s", conflict);
}

void channel_open(struct tcp_channel *channel, struct call *call)
{
    static struct alarm patrol_alarm = {.ring = patrol};
    char conflict[CONFLICT_TEXT_LIMIT];
    start_afresh(channel, call);
    if (find_conflict(channel, &call->handshake, conflict)) {
        refuse(channel, call, conflict);
        return;
    }

    /* Each side's patrol counts on the other's probes, so both probe at the pace of the less patient. */
    int timeout = (int)minimum(settings.link_timeout, maximum(call->handshake.other.link_timeout, 1));
    struct watch watch = {call->watch.descriptor, polling_notice};
    watch_stop(&call->watch);
    call->watch.descriptor = -1;
    if (stream_open(&channel->frames.stream, watch, call->pipes, timeout) != MPI_SUCCESS) {
        channel->state = CHANNEL_BROKEN;
        channel_fail(channel, "is lost: cannot watch its connection: %s", strerror(errno));
        return;
    }
    dial_stop(channel);
    listener_end_calls(channel->process);
    channel->state = CHANNEL_OPEN;
    list_append(&open_channels, &channel->open);
    polling_add(channel);
    if (!stream_is_local(&channel->frames.stream))
        alarm_set_unless_pending(&patrol_alarm, 0);
}

void channel_connect(struct tcp_channel *channel)
{
    if (channel->state != CHANNEL_IDLE)
        return;
    channel->state = CHANNEL_DIALLING;
    dial_start(channel);
}

void channel_switch_to_ucx(struct tcp_channel *channel)
{
    polling_remove(channel);
    stream_set_watched(&channel->frames.stream, true);
    channel->carrier = CARRIER_UCX;
}

bool channel_send(struct tcp_channel *channel, struct transmission *transmission)
{
    if (likely(channel->state == CHANNEL_OPEN)) {
        burst_extend(&channel->frames);
        return !channel->said_leave && frames_send(&channel->frames, transmission);
    }
    channel_connect(channel);
    return channel->state == CHANNEL_FINISHED;
}

void channel_forget(struct tcp_channel *channel)
{
    /* Nothing can follow half a packet. */
    bool is_mid_packet = channel->frames.is_writing || ucx_line_is_sending(channel->ucx_line);
    if (channel->state == CHANNEL_OPEN && is_mid_packet)
        disconnect(channel, CHANNEL_BROKEN);
    if (channel->state != CHANNEL_OPEN) {
        destroy(channel);
        return;
    }
    channel->frames.is_dropping = true;
    say_leave(channel);
}

void channel_sever(struct tcp_channel *channel)
{
    while (channel->state == CHANNEL_OPEN && frames_receive(&channel->frames) == ARRIVED_SOME)
        continue;
    ucx_line_catch_up(channel->ucx_line);
    ucx_line_cut(channel->ucx_line);
    if (channel->state == CHANNEL_OPEN)
        disconnect(channel, CHANNEL_BROKEN);
    channel->state = CHANNEL_BROKEN;
    dial_stop(channel);
    listener_end_calls(channel->process);
    alarm_cancel(&channel->verdict);
}
