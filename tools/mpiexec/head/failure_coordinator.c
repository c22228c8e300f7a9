#include "mpiexec/head/failure_coordinator.h"

#include "mpiexec/head/rank_requests.h"
#include "wire/fault_protocol.h"

enum { DESCRIPTION_LIMIT = 400 };

struct death {
    struct job_id job;
    int size;
    struct writer fault_message;
};

/* A member of a communicator. */
struct seat {
    struct job_id job;
    int rank;
    uint64_t comm;
    bool has_voted;
    struct writer ballot;
};

/* Its first seat and its sequence number tell it from all others. */
struct vote {
    struct link link;
    int sequence;
    struct seat *seats;
    int size;
    int awaited; /* the seats before this one have voted or ended */
};

static bool is_same_job(struct job_id left, struct job_id right)
{
    return memcmp(&left, &right, sizeof left) == 0;
}

static struct launch *find_launch(const struct supervisor *supervisor, struct job_id job)
{
    FOR_EACH (struct launch, launch, &supervisor->launches)
        if (is_same_job(launch->id, job))
            return launch;
    return NULL;
}

/* Zero for a job of another launcher. */
static int size_of(const struct supervisor *supervisor, struct job_id job)
{
    for (int index = 0; index < supervisor->failure_coordinator.death_count; index++)
        if (is_same_job(supervisor->failure_coordinator.deaths[index].job, job))
            return supervisor->failure_coordinator.deaths[index].size;
    const struct launch *launch = find_launch(supervisor, job);
    return launch ? launch->size : 0;
}

/* NULL if the member has ended. */
static struct launch *launch_of(const struct supervisor *supervisor, const struct seat *seat)
{
    struct launch *launch = find_launch(supervisor, seat->job);
    return launch && launch->members[seat->rank].phase != PHASE_ENDED ? launch : NULL;
}

static void send_fault_message(struct supervisor *supervisor, const struct launch *launch, int rank,
                               const struct writer *fault_message)
{
    require(!fault_message->failed, "get memory");
    for (struct reader rest = reader_of(fault_message->bytes, fault_message->length); rest.left > 0;)
        requests_send(supervisor, launch, rank, fault_message_take_part(&rest));
}

/* A spawned rank also hears of the deaths before its start. */
static void tell_deaths(struct supervisor *supervisor, struct launch *launch, int rank)
{
    struct member *member = &launch->members[rank];
    while (member->phase != PHASE_ENDED && member->deaths_told < supervisor->failure_coordinator.death_count)
        send_fault_message(supervisor, launch, rank,
                           &supervisor->failure_coordinator.deaths[member->deaths_told++].fault_message);
}

static void tell(struct supervisor *supervisor, const struct seat *seat, enum fault_message_kind kind,
                 int number, const struct writer *bytes)
{
    struct launch *launch = launch_of(supervisor, seat);
    if (!launch)
        return;
    struct writer fault_message = fault_message_of(kind);
    put_raw(&fault_message, &seat->comm, sizeof seat->comm);
    put_number(&fault_message, number);
    if (bytes)
        put_raw(&fault_message, bytes->bytes, bytes->length);
    tell_deaths(supervisor, launch, seat->rank);
    send_fault_message(supervisor, launch, seat->rank, &fault_message);
    free(fault_message.bytes);
}

/* Adds the members that this launcher started. False if there are others. */
static bool read_roster(const struct supervisor *supervisor, struct reader roster, struct vote *vote)
{
    bool is_whole = true;
    for (struct stretch stretch; roster.left >= sizeof stretch;) {
        get_raw(&roster, &stretch, sizeof stretch);
        bool is_known =
            stretch.first >= 0 && stretch.count <= size_of(supervisor, stretch.job) - stretch.first;
        is_whole &= is_known;
        for (int index = 0; is_known && index < stretch.count; index++) {
            vote->seats = grow(vote->seats, vote->size, sizeof *vote->seats);
            vote->seats[vote->size++] =
                (struct seat){.job = stretch.job, .rank = stretch.first + index, .comm = stretch.comm};
        }
    }
    return is_whole;
}

static void close_all(struct supervisor *supervisor, struct reader *fault_message)
{
    int lanes = get_number(fault_message, 0, UINT8_MAX);
    struct vote members = {0};
    read_roster(supervisor, *fault_message, &members);
    for (int index = 0; index < members.size; index++)
        tell(supervisor, &members.seats[index], FAULT_MESSAGE_CLOSE, lanes, NULL);
    free(members.seats);
}

static void vote_free(struct failure_coordinator *failure_coordinator, struct vote *vote)
{
    for (int index = 0; index < vote->size; index++)
        free(vote->seats[index].ballot.bytes);
    list_remove(&failure_coordinator->votes, &vote->link);
    free(vote->seats);
    free(vote);
}

static void count_if_over(struct supervisor *supervisor, struct vote *vote)
{
    for (; vote->awaited < vote->size; vote->awaited++)
        if (!vote->seats[vote->awaited].has_voted && launch_of(supervisor, &vote->seats[vote->awaited]))
            return;
    struct writer ballots = {0};
    for (const struct seat *seat = vote->seats; seat < vote->seats + vote->size; seat++)
        if (launch_of(supervisor, seat))
            put_raw(&ballots, seat->ballot.bytes, seat->ballot.length);
    require(!ballots.failed, "get memory");
    for (int index = 0; index < vote->size; index++)
        tell(supervisor, &vote->seats[index], FAULT_MESSAGE_VERDICT, vote->sequence, &ballots);
    free(ballots.bytes);
    vote_free(&supervisor->failure_coordinator, vote);
}

static struct vote *find_vote(const struct failure_coordinator *failure_coordinator, int sequence,
                              struct reader roster)
{
    struct stretch stretch = {0};
    get_raw(&roster, &stretch, sizeof stretch);
    FOR_EACH (struct vote, vote, &failure_coordinator->votes) {
        const struct seat *first = vote->seats;
        if (vote->sequence == sequence && is_same_job(first->job, stretch.job) &&
            first->rank == stretch.first && first->comm == stretch.comm)
            return vote;
    }
    return NULL;
}

/* NULL, once the rank has been told, if some members are not this launcher's. */
static struct vote *open_vote(struct supervisor *supervisor, const struct launch *launch, int rank,
                              int sequence, struct reader roster)
{
    struct vote *vote = allocate(1, sizeof *vote);
    *vote = (struct vote){.sequence = sequence};
    list_append(&supervisor->failure_coordinator.votes, &vote->link);
    if (read_roster(supervisor, roster, vote) && vote->size > 0)
        return vote;
    for (int index = 0; index < vote->size; index++)
        if (is_same_job(vote->seats[index].job, launch->id) && vote->seats[index].rank == rank)
            tell(supervisor, &vote->seats[index], FAULT_MESSAGE_DECLINED, sequence, NULL);
    vote_free(&supervisor->failure_coordinator, vote);
    return NULL;
}

static void take_ballot(struct supervisor *supervisor, const struct launch *launch, int rank,
                        struct reader *fault_message)
{
    int sequence = get_number(fault_message, INT32_MIN, INT32_MAX);
    int position = get_number(fault_message, 0, INT32_MAX);
    struct reader ballot = get_bytes(fault_message);
    if (fault_message->failed)
        return;
    struct vote *vote = find_vote(&supervisor->failure_coordinator, sequence, *fault_message);
    if (!vote)
        vote = open_vote(supervisor, launch, rank, sequence, *fault_message);
    if (!vote || position >= vote->size)
        return;
    vote->seats[position].has_voted = true;
    put_raw(&vote->seats[position].ballot, ballot.next, ballot.left);
    require(!vote->seats[position].ballot.failed, "get memory");
    count_if_over(supervisor, vote);
}

void failure_coordinator_receive(struct supervisor *supervisor, struct launch *launch, int rank,
                                 struct reader *fields)
{
    struct member *member = &launch->members[rank];
    if (!fault_message_add_part(&member->fault_message, fields))
        return;
    require(!member->fault_message.failed, "get memory");
    struct reader fault_message = reader_of(member->fault_message.bytes, member->fault_message.length);
    enum fault_message_kind kind = get_number(&fault_message, FAULT_MESSAGE_ENLIST, FAULT_MESSAGE_VOTE);
    if (kind == FAULT_MESSAGE_ENLIST) {
        member->is_connected |= get_number(&fault_message, false, true);
        tell_deaths(supervisor, launch, rank);
    } else if (kind == FAULT_MESSAGE_CLOSE_ALL) {
        close_all(supervisor, &fault_message);
    } else {
        take_ballot(supervisor, launch, rank, &fault_message);
    }
    member->fault_message.length = 0;
}

static void announce_death(struct supervisor *supervisor, const struct launch *home, int rank,
                           const char *description)
{
    struct failure_coordinator *failure_coordinator = &supervisor->failure_coordinator;
    char *shortened = format_text("%.*s", DESCRIPTION_LIMIT, description);
    struct writer fault_message = fault_message_of(FAULT_MESSAGE_DEATH);
    put_number(&fault_message, failure_coordinator->death_count + 1);
    put_raw(&fault_message, &home->id, sizeof home->id);
    put_number(&fault_message, home->size);
    put_number(&fault_message, rank);
    put_text(&fault_message, shortened);
    free(shortened);
    failure_coordinator->deaths = grow(failure_coordinator->deaths, failure_coordinator->death_count,
                                       sizeof *failure_coordinator->deaths);
    failure_coordinator->deaths[failure_coordinator->death_count++] =
        (struct death){home->id, home->size, fault_message};
    FOR_EACH (struct launch, launch, &supervisor->launches)
        for (int other = 0; other < launch->size; other++)
            tell_deaths(supervisor, launch, other);
}

/* Until a spawned rank is connected its parents know only of the job, which then fails as a whole. */
static bool is_tolerable(const struct launch *launch, int rank)
{
    const struct member *member = &launch->members[rank];
    return !launch->is_ending && !member->has_aborted &&
           (launch->number == FIRST_JOB || member->is_connected);
}

bool failure_coordinator_note_end(struct supervisor *supervisor, const struct launch *launch, int rank,
                                  enum phase phase, int status, const char *description)
{
    struct failure_coordinator *failure_coordinator = &supervisor->failure_coordinator;
    if (!supervisor->cluster.options->tolerates_faults || supervisor->is_ending ||
        supervisor->was_interrupted)
        return false;
    bool is_death = phase == PHASE_JOINED || status > (phase == PHASE_LEFT ? STATUS_SIGNAL : 0);
    failure_coordinator->has_survivor |= phase == PHASE_LEFT;
    if (is_death)
        announce_death(supervisor, launch, rank, description);
    FOR_EACH (struct vote, vote, &failure_coordinator->votes)
        count_if_over(supervisor, vote);
    if (!is_death || !is_tolerable(launch, rank))
        return false;
    if (!failure_coordinator->first_status)
        failure_coordinator->first_status = status ? status : STATUS_FAILURE;
    return true;
}

void failure_coordinator_finish(struct supervisor *supervisor)
{
    struct failure_coordinator *failure_coordinator = &supervisor->failure_coordinator;
    if (failure_coordinator->first_status && !failure_coordinator->has_survivor)
        supervisor_fail(supervisor, failure_coordinator->first_status,
                        format_text("no rank survived to finalize"));
    FOR_EACH (struct vote, vote, &failure_coordinator->votes)
        vote_free(failure_coordinator, vote);
    for (int index = 0; index < failure_coordinator->death_count; index++)
        free(failure_coordinator->deaths[index].fault_message.bytes);
    free(failure_coordinator->deaths);
}
