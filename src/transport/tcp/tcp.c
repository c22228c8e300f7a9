#include "transport/tcp/tcp.h"

#include "base/error.h"
#include "boot/boot.h"
#include "net/listener.h"
#include "os/system.h"
#include "transport/shm/shm.h"
#include "transport/tcp/polling.h"
#include "transport/ucx/ucx.h"

/* No event says that the other host has acknowledged everything. */
#define FLUSH_INTERVAL (200 * MICROSECOND)

int tcp_own_card(struct card *card)
{
    int error = listener_start();
    if (!error)
        contact_encode(&own_contact, CARD_LIMIT, card);
    return error;
}

int tcp_own_short_card(char text[SHORT_CARD_LIMIT])
{
    struct name name = name_of((struct process){boot.job, boot.rank});
    int error = listener_start();
    if (!error)
        short_card_encode(&name, &own_contact, text);
    return error;
}

int tcp_read_short_card(const char *text, size_t length, struct process *process)
{
    struct name name;
    struct card card;
    const char *flaw = short_card_decode(text, length, &name, &card);
    if (flaw)
        return fail(MPI_ERR_PORT, "the port's name %s", flaw);
    int error = listener_start();
    if (error)
        return error;
    *process = (struct process){job_intern(name.job, name.job_size), name.rank};
    if (!process->job)
        return fail_no_memory("another job");
    error = job_card(*process) ? MPI_SUCCESS : job_set_card(*process, &card);
    if (error)
        job_release(process->job);
    return error;
}

static bool shared_memory_reaches_all(void)
{
    for (int rank = 0; rank < boot.job->size; rank++)
        if (rank != boot.rank && !shm_is_local((struct process){boot.job, rank}))
            return false;
    return true;
}

static int tcp_open(void)
{
    if (shared_memory_reaches_all())
        return MPI_SUCCESS;
    struct card card;
    int error = tcp_own_card(&card);
    return error ? error : boot_publish_card(&card);
}

static bool tcp_adopt(struct peer *peer)
{
    if (listener_start() != MPI_SUCCESS)
        return false;
    peer->link = channel_of(peer->process);
    if (!peer->link)
        error_fatal("out of memory for a channel to rank %d", peer->process.rank);
    return true;
}

static bool tcp_send(struct peer *peer)
{
    bool is_sent = channel_send(peer->link, &peer->transmission);
    polling_expect(peer->link);
    return is_sent;
}

static void wake_only(struct alarm *alarm)
{
    (void)alarm;
}

/* The engine asks only once it has nothing left to send, so half a packet is one that it gave up on. */
static bool is_flushed(struct frames *frames, bool is_last)
{
    if (frames->is_writing)
        return true;
    if (is_last && !frames->said_done) {
        frames_say(frames, NOTE_DONE);
        stream_hasten(&frames->stream);
    }
    return !frames->notes_owed && stream_is_delivered(&frames->stream);
}

static bool tcp_is_flushed(bool is_last)
{
    static struct alarm next_look = {.ring = wake_only};
    bool are_flushed = true;
    for (struct link *link = open_channels.first; link; link = link->next)
        are_flushed &= is_flushed(&CONTAINER_OF(link, struct tcp_channel, open)->frames, is_last);
    if (!are_flushed)
        alarm_set_unless_pending(&next_look, FLUSH_INTERVAL);
    return are_flushed;
}

static bool tcp_has_left(const struct peer *peer)
{
    const struct tcp_channel *channel = channel_find(peer->process);
    return channel && channel->state == CHANNEL_FINISHED && ucx_line_is_drained(channel->ucx_line);
}

static void tcp_forget(struct peer *peer)
{
    struct tcp_channel *channel = channel_find(peer->process);
    if (channel)
        channel_forget(channel);
}

static void tcp_sever(struct peer *peer)
{
    struct tcp_channel *channel = shm_is_local(peer->process) ? NULL : channel_of(peer->process);
    if (channel)
        channel_sever(channel);
}

static int64_t tcp_drowse(void)
{
    polling_set_drowsy(true);
    return FOREVER;
}

static void tcp_rouse(void)
{
    polling_set_drowsy(false);
}

const struct transport tcp_transport = {
    .name = "tcp",
    .eager_limit = 128 * KIB,
    .open = tcp_open,
    .adopt = tcp_adopt,
    .send = tcp_send,
    .poll = polling_run,
    .is_flushed = tcp_is_flushed,
    .has_left = tcp_has_left,
    .forget = tcp_forget,
    .sever = tcp_sever,
    .drowse = tcp_drowse,
    .rouse = tcp_rouse,
};
