/* A job's death is detected in two ways. mpiexec reports the jobs that it started. Any other job ends as a
 * whole unless it tolerates faults, and every process has a connection to some rank of each group that it was
 * connected to. When that breaks, it probes the job's other ranks, and those that are gone fail too. */
#include "dynamic/other_jobs.h"

#include "boot/boot.h"
#include "engine/peer.h"
#include "engine/protocol.h"
#include "engine/wait.h"
#include "node/watch.h"

struct list pending_spawns;

static struct watch news_watch = {.descriptor = -1};

static void send_step(struct peer *peer, enum dynamic_step step)
{
    struct header header = step_header(step);
    packet_reply(peer, &header, NULL, 0);
}

static bool was_reached(const struct peer *peer)
{
    return peer->packets_sent + peer->packets_received > 0;
}

static void probe_job_of(const struct peer *lost)
{
    struct job *job = lost->process.job;
    for (int rank = 0; rank < job->size; rank++) {
        struct process process = {job, rank};
        struct peer *peer = job_address(process) ? peer_of(process) : NULL;
        if (peer && !peer->transport && !peer->error && !peer->has_finalized)
            send_step(peer, DYNAMIC_PROBE);
    }
}

/* The whole job is known to be gone, so the loss of each rank need not set off a probe. */
static void fail_job(struct job *job, const char *reason)
{
    engine_callbacks.other_job_peer_lost = NULL;
    for (int rank = 0; rank < job->size; rank++) {
        struct peer *peer = peer_of((struct process){job, rank});
        if (!peer)
            error_fatal("out of memory while recording that another job has ended: %s", reason);
        if (peer->transport)
            transports_drop_dead(peer);
        peer_fail(peer, fail(MPI_ERR_PROC_ABORTED, "%s", reason));
    }
    engine_callbacks.other_job_peer_lost = probe_job_of;
}

static void update_spawn(struct pending_spawn *pending, const struct spawn_status *news)
{
    pending->has_news = true;
    pending->news = *news;
    if (news->event != SPAWN_STARTED && pending->port) {
        port_close(pending->port);
        pending->port = NULL;
    }
}

static bool concerns(const struct spawn_status *news, const struct pending_spawn *pending)
{
    if (news->event != SPAWN_JOB_LOST)
        return news->ticket == pending->ticket;
    return pending->has_news && memcmp(&news->job, &pending->news.job, sizeof news->job) == 0;
}

static void deliver_news(const struct spawn_status *news, bool concerns_all)
{
    for (struct link *link = pending_spawns.first; link; link = link->next)
        if (concerns_all || concerns(news, CONTAINER_OF(link, struct pending_spawn, link)))
            update_spawn(CONTAINER_OF(link, struct pending_spawn, link), news);
    struct job *job = news->event == SPAWN_JOB_LOST ? job_find(news->job) : NULL;
    /* Where deaths are tolerated, each is announced by itself. */
    if (job && job != boot.job && !boot.tolerates_faults)
        fail_job(job, news->reason);
}

static void stop_watching(void)
{
    if (news_watch.descriptor >= 0)
        watch_stop(&news_watch);
    news_watch.descriptor = -1;
}

static void read_news(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    struct spawn_status news;
    bool found = true;
    int error;
    while ((error = spawn_next_event(&news, &found)) == MPI_SUCCESS && found)
        deliver_news(&news, false);
    if (error) {
        stop_watching();
        deliver_news(&(struct spawn_status){.event = SPAWN_FAILED, .reason = "mpiexec has ended"}, true);
    }
}

int jobs_watch(void)
{
    engine_callbacks.other_job_peer_lost = probe_job_of;
    if (news_watch.descriptor >= 0)
        return MPI_SUCCESS;
    news_watch.ready = read_news;
    int error = spawn_listen(&news_watch.descriptor);
    if (!error && news_watch.descriptor >= 0)
        error = watch_start(&news_watch, EPOLLIN);
    if (error)
        news_watch.descriptor = -1;
    return error;
}

static bool is_watch_stopped(const struct wait *wait)
{
    (void)wait;
    return news_watch.descriptor < 0;
}

/* The children may still connect to this process, so it keeps making progress. */
void jobs_await_children(void)
{
    if (spawn_hang_up())
        engine_wait(&(struct wait){.is_over = is_watch_stopped, .purpose = "for its children to end"});
    stop_watching();
}

void jobs_announce_finalize(void)
{
    for (struct link *link = jobs.first; link; link = link->next) {
        const struct job *job = CONTAINER_OF(link, struct job, link);
        for (int rank = 0; job != boot.job && rank < job->size; rank++) {
            struct peer *peer = job->peers[rank];
            if (peer && was_reached(peer) && !peer->error && !peer->has_finalized)
                send_step(peer, DYNAMIC_FINALIZING);
        }
    }
}

/* Holds that last for one sweep mark the jobs in use, so communicators need not keep a count. */
static void hold_jobs_of_communicators(int change)
{
    struct comm *comm;
    for (uint32_t index = 0; (comm = object_next(OBJECT_COMM, &index));) {
        const struct group *group = comm->targets;
        if (group && group->job)
            group->job->holds += change;
        for (int rank = 0; group && group->members && rank < group->size; rank++)
            group->members[rank].job->holds += change;
    }
}

/* With no communicator, all that can be queued for a peer that was never reached is an abandoned connection
 * request. */
static bool is_idle(const struct peer *peer)
{
    bool is_sending = peer_is_sending(peer) && was_reached(peer);
    bool is_receiving = peer->reception.position < peer->reception.length;
    return peer->error || !(is_sending || is_receiving || peer->was_told_to_pause);
}

static void forget(struct job *job)
{
    for (int rank = 0; rank < job->size; rank++)
        if (job->peers[rank] && is_idle(job->peers[rank]))
            peer_destroy(job->peers[rank]);
}

void jobs_forget_unused(void)
{
    if (jobs.first == jobs.last)
        return;
    hold_jobs_of_communicators(1);
    for (struct link *link = jobs.first; link;) {
        struct job *job = CONTAINER_OF(link, struct job, link);
        job_retain(job);
        if (job != boot.job && job->holds == 0)
            forget(job);
        link = link->next;
        job_release(job);
    }
    hold_jobs_of_communicators(-1);
}
