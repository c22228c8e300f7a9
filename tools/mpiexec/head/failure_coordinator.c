#include "mpiexec/head/failure_coordinator.h"

#include "mpiexec/head/rank_requests.h"
#include "wire/fault_protocol.h"

enum { DESCRIPTION_LIMIT = 400 };

struct death {
    struct job_id job;
    int size;
    struct writer message;
};

/* A member of a communicator. */
struct voter {
    struct job_id job;
    int rank;
    uint64_t comm;
    bool has_voted;
    struct writer ballot;
};

/* An agreement in progress. Its first voter and its sequence number identify it. */
struct vote {
    struct link link;
    int sequence;
    struct voter *voters;
    int size;
    int awaited; /* the voters before this one have voted or ended */
};

static struct launch *find_launch(const struct supervisor *supervisor, struct job_id job)
{
    FOR_EACH (struct launch, launch, &supervisor->launches)
        if (job_id_is_same(launch->id, job))
            return launch;
    return NULL;
}

/* Zero for a job of another launcher. */
static int size_of(const struct supervisor *supervisor, struct job_id job)
{
    for (int index = 0; index < supervisor->coordinator.death_count; index++)
        if (job_id_is_same(supervisor->coordinator.deaths[index].job, job))
            return supervisor->coordinator.deaths[index].size;
    const struct launch *launch = find_launch(supervisor, job);
    return launch ? launch->size : 0;
}

/* NULL if the member has ended. */
static struct launch *launch_of(const struct supervisor *supervisor, const struct voter *voter)
{
    struct launch *launch = find_launch(supervisor, voter->job);
    return launch && !member_is_gone(&launch->members[voter->rank]) ? launch : NULL;
}

static void send_fault_message(struct supervisor *supervisor, const struct launch *launch, int rank,
                               const struct writer *message)
{
    require(!message->failed, "get memory");
    for (struct reader rest = reader_of(message->bytes, message->length); rest.left > 0;)
        requests_send(supervisor, launch, rank, fault_message_take_part(&rest));
}

/* A spawned rank is also sent the deaths from before its start. */
static void send_deaths(struct supervisor *supervisor, struct launch *launch, int rank)
{
    struct member *member = &launch->members[rank];
    while (!member_is_gone(member) && member->deaths_sent < supervisor->coordinator.death_count)
        send_fault_message(supervisor, launch, rank,
                           &supervisor->coordinator.deaths[member->deaths_sent++].message);
}

static void send_to_voter(struct supervisor *supervisor, const struct voter *voter,
                          enum fault_message_kind kind, int number, const struct writer *bytes)
{
    struct launch *launch = launch_of(supervisor, voter);
    if (!launch)
        return;
    struct writer message = fault_message_of(kind);
    put_raw(&message, &voter->comm, sizeof voter->comm);
    put_number(&message, number);
    if (bytes)
        put_raw(&message, bytes->bytes, bytes->length);
    send_deaths(supervisor, launch, voter->rank);
    send_fault_message(supervisor, launch, voter->rank, &message);
    free(message.bytes);
}

/* Adds the members that this launcher started. False if there are others. */
static bool read_members(const struct supervisor *supervisor, struct reader ranges, struct vote *vote)
{
    bool is_whole = true;
    for (struct member_range range; ranges.left >= sizeof range;) {
        get_raw(&ranges, &range, sizeof range);
        bool is_known = range.first >= 0 && range.count <= size_of(supervisor, range.job) - range.first;
        is_whole &= is_known;
        for (int index = 0; is_known && index < range.count; index++) {
            vote->voters = grow(vote->voters, vote->size, sizeof *vote->voters);
            vote->voters[vote->size++] =
                (struct voter){.job = range.job, .rank = range.first + index, .comm = range.comm};
        }
    }
    return is_whole;
}

static void close_all(struct supervisor *supervisor, struct reader *message)
{
    int lanes = get_number(message, 0, UINT8_MAX);
    struct vote members = {0};
    read_members(supervisor, *message, &members);
    for (int index = 0; index < members.size; index++)
        send_to_voter(supervisor, &members.voters[index], FAULT_MESSAGE_CLOSE, lanes, NULL);
    free(members.voters);
}

static void vote_free(struct failure_coordinator *coordinator, struct vote *vote)
{
    for (int index = 0; index < vote->size; index++)
        free(vote->voters[index].ballot.bytes);
    list_remove(&coordinator->votes, &vote->link);
    free(vote->voters);
    free(vote);
}

static void finish_if_complete(struct supervisor *supervisor, struct vote *vote)
{
    for (; vote->awaited < vote->size; vote->awaited++)
        if (!vote->voters[vote->awaited].has_voted && launch_of(supervisor, &vote->voters[vote->awaited]))
            return;
    struct writer ballots = {0};
    for (const struct voter *voter = vote->voters; voter < vote->voters + vote->size; voter++)
        if (launch_of(supervisor, voter))
            put_raw(&ballots, voter->ballot.bytes, voter->ballot.length);
    require(!ballots.failed, "get memory");
    for (int index = 0; index < vote->size; index++)
        send_to_voter(supervisor, &vote->voters[index], FAULT_MESSAGE_RESULT, vote->sequence, &ballots);
    free(ballots.bytes);
    vote_free(&supervisor->coordinator, vote);
}

static struct vote *find_vote(const struct failure_coordinator *coordinator, int sequence,
                              struct reader ranges)
{
    struct member_range range = {0};
    get_raw(&ranges, &range, sizeof range);
    FOR_EACH (struct vote, vote, &coordinator->votes) {
        const struct voter *first = vote->voters;
        if (vote->sequence == sequence && job_id_is_same(first->job, range.job) &&
            first->rank == range.first && first->comm == range.comm)
            return vote;
    }
    return NULL;
}

/* If another launcher started some of the members, this declines the vote and returns NULL. */
static struct vote *open_vote(struct supervisor *supervisor, const struct launch *launch, int rank,
                              int sequence, struct reader ranges)
{
    struct vote *vote = allocate(1, sizeof *vote);
    *vote = (struct vote){.sequence = sequence};
    list_append(&supervisor->coordinator.votes, &vote->link);
    if (read_members(supervisor, ranges, vote) && vote->size > 0)
        return vote;
    for (int index = 0; index < vote->size; index++)
        if (job_id_is_same(vote->voters[index].job, launch->id) && vote->voters[index].rank == rank)
            send_to_voter(supervisor, &vote->voters[index], FAULT_MESSAGE_DECLINED, sequence, NULL);
    vote_free(&supervisor->coordinator, vote);
    return NULL;
}

static void receive_ballot(struct supervisor *supervisor, const struct launch *launch, int rank,
                           struct reader *message)
{
    int sequence = get_number(message, INT32_MIN, INT32_MAX);
    int position = get_number(message, 0, INT32_MAX);
    struct reader ballot = get_bytes(message);
    if (message->failed)
        return;
    struct vote *vote = find_vote(&supervisor->coordinator, sequence, *message);
    if (!vote)
        vote = open_vote(supervisor, launch, rank, sequence, *message);
    if (!vote || position >= vote->size)
        return;
    vote->voters[position].has_voted = true;
    put_raw(&vote->voters[position].ballot, ballot.next, ballot.left);
    require(!vote->voters[position].ballot.failed, "get memory");
    finish_if_complete(supervisor, vote);
}

void failure_coordinator_receive(struct supervisor *supervisor, struct launch *launch, int rank,
                                 struct reader *fields)
{
    struct member *member = &launch->members[rank];
    if (!fault_message_add_part(&member->fault_message, fields))
        return;
    require(!member->fault_message.failed, "get memory");
    struct reader message = reader_of(member->fault_message.bytes, member->fault_message.length);
    enum fault_message_kind kind = get_number(&message, FAULT_MESSAGE_REGISTER, FAULT_MESSAGE_VOTE);
    if (kind == FAULT_MESSAGE_REGISTER) {
        member->is_connected |= get_number(&message, false, true);
        send_deaths(supervisor, launch, rank);
    } else if (kind == FAULT_MESSAGE_CLOSE_ALL) {
        close_all(supervisor, &message);
    } else {
        receive_ballot(supervisor, launch, rank, &message);
    }
    member->fault_message.length = 0;
}

static void announce_death(struct supervisor *supervisor, const struct launch *dead_job, int rank,
                           const char *description)
{
    struct failure_coordinator *coordinator = &supervisor->coordinator;
    char *shortened = format_text("%.*s", DESCRIPTION_LIMIT, description);
    struct writer message = fault_message_of(FAULT_MESSAGE_DEATH);
    put_number(&message, coordinator->death_count + 1);
    put_raw(&message, &dead_job->id, sizeof dead_job->id);
    put_number(&message, dead_job->size);
    put_number(&message, rank);
    put_text(&message, shortened);
    free(shortened);
    coordinator->deaths = grow(coordinator->deaths, coordinator->death_count, sizeof *coordinator->deaths);
    coordinator->deaths[coordinator->death_count++] = (struct death){dead_job->id, dead_job->size, message};
    FOR_EACH (struct launch, launch, &supervisor->launches)
        for (int other = 0; other < launch->size; other++)
            send_deaths(supervisor, launch, other);
}

/* Until a spawned rank has connected, its parents know only its job, so the whole job fails. */
static bool is_tolerable(const struct launch *launch, int rank)
{
    const struct member *member = &launch->members[rank];
    return !launch->is_ending && !member->has_aborted &&
           (launch->number == FIRST_JOB || member->is_connected);
}

bool failure_coordinator_end_rank(struct supervisor *supervisor, const struct launch *launch, int rank,
                                  enum phase phase, int status, const char *description)
{
    struct failure_coordinator *coordinator = &supervisor->coordinator;
    if (!supervisor->cluster.options->tolerates_faults || supervisor->is_ending ||
        supervisor->was_interrupted)
        return false;
    bool is_death = phase == PHASE_JOINED || status > (phase == PHASE_LEFT ? STATUS_SIGNAL : 0);
    coordinator->has_survivor |= phase == PHASE_LEFT;
    if (is_death)
        announce_death(supervisor, launch, rank, description);
    FOR_EACH (struct vote, vote, &coordinator->votes)
        finish_if_complete(supervisor, vote);
    if (!is_death || !is_tolerable(launch, rank))
        return false;
    if (!coordinator->first_status)
        coordinator->first_status = status ? status : STATUS_FAILURE;
    return true;
}

void failure_coordinator_start_world(struct supervisor *supervisor, const struct launch *launch)
{
    supervisor->coordinator.has_survivor &= launch->number != FIRST_JOB;
    for (int rank = 0; rank < launch->size; rank++) {
        if (launch->members[rank].phase != PHASE_ENDED)
            continue;
        char *description = format_text("rank %d died before this program began", rank);
        announce_death(supervisor, launch, rank, description);
        free(description);
    }
}

void failure_coordinator_finish(struct supervisor *supervisor)
{
    struct failure_coordinator *coordinator = &supervisor->coordinator;
    if (coordinator->first_status && !coordinator->has_survivor)
        supervisor_fail(supervisor, coordinator->first_status, format_text("no rank survived to finalize"));
    FOR_EACH (struct vote, vote, &coordinator->votes)
        vote_free(coordinator, vote);
    for (int index = 0; index < coordinator->death_count; index++)
        free(coordinator->deaths[index].message.bytes);
    free(coordinator->deaths);
}
