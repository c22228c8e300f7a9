#include "mpiexec/head/input_relay.h"

#include <errno.h>
#include <unistd.h>

#include "mpiexec/common/event_loop.h"
#include "mpiexec/common/rank_set.h"

/* No signal tells a process that it is in the foreground again, so it retries reading at this interval. */
#define BACKGROUND_PAUSE (250 * MILLISECOND)

static void read_input(struct watch *watch);

static struct {
    struct supervisor *supervisor;
    struct watch watch;
    struct reading_host {
        bool reads;
        bool is_full;
    } * hosts;
    int host_count;
    bool is_wanted;
    bool has_ended;
    bool has_warned;
    int64_t pause;
} relay = {.watch = {.descriptor = STDIN_FILENO, .ready = read_input}, .pause = FOREVER};

static void find_readers(const struct supervisor *supervisor)
{
    const char *ranks = supervisor->cluster.options->capture.input_ranks;
    const struct launch *first = supervisor_find(supervisor, FIRST_JOB);
    if (!first || relay.hosts)
        return;
    if (rank_set_greatest(ranks) >= first->size)
        quit(STATUS_USAGE, "rank %d is to get standard input, but the last rank is %d",
             rank_set_greatest(ranks), first->size - 1);
    relay.host_count = supervisor->cluster.count;
    relay.hosts = allocate(relay.host_count, sizeof *relay.hosts);
    for (int rank = 0; rank < first->size; rank++)
        relay.hosts[first->members[rank].host].reads |= rank_set_contains(ranks, rank);
}

void input_relay_open(struct supervisor *supervisor)
{
    relay.supervisor = supervisor;
    find_readers(supervisor);
}

static void warn_of_backlog(int host)
{
    char *warning = format_text("standard input waits for a rank on %s that is %d MiB behind in reading it",
                                relay.supervisor->cluster.hosts[host].name, INPUT_BACKLOG_LIMIT / MIB);
    supervisor_report(relay.supervisor, warning);
    free(warning);
    relay.has_warned = true;
}

void input_relay_receive(struct frame *frame)
{
    if (frame->host >= relay.host_count)
        return;
    relay.is_wanted |= get_number(&frame->fields, false, true);
    relay.hosts[frame->host].is_full = get_number(&frame->fields, false, true);
    if (relay.hosts[frame->host].is_full && !relay.has_warned)
        warn_of_backlog(frame->host);
}

static void send_input(const uint8_t *bytes, size_t length)
{
    struct writer *outbox = &relay.supervisor->cluster.outbox;
    for (int host = LOCAL_HOST; host < relay.host_count; host++) {
        if (!relay.hosts[host].reads)
            continue;
        size_t start = frame_begin(outbox, FRAME_INPUT, host);
        put_bytes(outbox, bytes, length);
        frame_end(outbox, start);
    }
    relay.is_wanted = false;
    relay.has_ended = length == 0;
}

static void read_input(struct watch *watch)
{
    static uint8_t chunk[CHUNK_LIMIT];
    watch_for(watch, 0);
    ssize_t length = read(watch->descriptor, chunk, sizeof chunk);
    if (length < 0 && errno == EIO && tcgetpgrp(watch->descriptor) > 0)
        relay.pause = loop_now() + BACKGROUND_PAUSE;
    else if (length >= 0 || errno != EAGAIN)
        send_input(chunk, maximum(length, 0));
}

static bool is_any_full(void)
{
    for (int host = LOCAL_HOST; host < relay.host_count; host++)
        if (relay.hosts[host].is_full && !relay.supervisor->cluster.hosts[host].is_lost)
            return true;
    return false;
}

int64_t input_relay_progress(void)
{
    find_readers(relay.supervisor);
    if (has_passed(relay.pause, relay.supervisor->now))
        relay.pause = FOREVER;
    if (relay.is_wanted && !relay.has_ended && relay.pause == FOREVER && !relay.watch.events &&
        !is_any_full() && !watch_for(&relay.watch, EPOLLIN))
        read_input(&relay.watch);
    return relay.pause;
}

void input_relay_close(void)
{
    watch_for(&relay.watch, 0);
    free(relay.hosts);
}
