#include "mpiexec/head/failure_coordinator.h"

#include "mpiexec/head/rank_requests.h"
#include "wire/fault_protocol.h"

enum { DESCRIPTION_LIMIT = 400 };

struct death {
    struct job_id job;
    int size;
    struct writer parcel;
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
    for (int index = 0; index < supervisor->arbiter.death_count; index++)
        if (is_same_job(supervisor->arbiter.deaths[index].job, job))
            return supervisor->arbiter.deaths[index].size;
    const struct launch *launch = find_launch(supervisor, job);
    return launch ? launch->size : 0;
}

/* NULL if the member has ended. */
static struct launch *launch_of(const struct supervisor *supervisor, const struct seat *seat)
{
    struct launch *launch = find_launch(supervisor, seat->job);
    return launch && launch->members[seat->rank].phase != PHASE_ENDED ? launch : NULL;
}

static void send_parcel(struct supervisor *supervisor, const struct launch *launch, int rank,
                        const struct writer *parcel)
{
    require(!parcel->failed, "get memory");
    for (struct reader rest = reader_of(parcel->bytes, parcel->length); rest.left > 0;)
        requests_send(supervisor, launch, rank, parcel_take_part(&rest));
}

/* A spawned rank also hears of the deaths before its start. */
static void tell_deaths(struct supervisor *supervisor, struct launch *launch, int rank)
{
    struct member *member = &launch->members[rank];
    while (member->phase != PHASE_ENDED && member->deaths_told < supervisor->arbiter.death_count)
        send_parcel(supervisor, launch, rank, &supervisor->arbiter.deaths[member->deaths_told++].parcel);
}

static void tell(struct supervisor *supervisor, const struct seat *seat, enum parcel_kind kind, int number,
                 const struct writer *bytes)
{
    struct launch *launch = launch_of(supervisor, seat);
    if (!launch)
        return;
    struct writer parcel = parcel_of(kind);
    put_raw(&parcel, &seat->comm, sizeof seat->comm);
    put_number(&parcel, number);
    if (bytes)
        put_raw(&parcel, bytes->bytes, bytes->length);
    tell_deaths(supervisor, launch, seat->rank);
    send_parcel(supervisor, launch, seat->rank, &parcel);
    free(parcel.bytes);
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

static void close_all(struct supervisor *supervisor, struct reader *parcel)
{
    int lanes = get_number(parcel, 0, UINT8_MAX);
    struct vote members = {0};
    read_roster(supervisor, *parcel, &members);
    for (int index = 0; index < members.size; index++)
        tell(supervisor, &members.seats[index], PARCEL_CLOSE, lanes, NULL);
    free(members.seats);
}

static void vote_free(struct arbiter *arbiter, struct vote *vote)
{
    for (int index = 0; index < vote->size; index++)
        free(vote->seats[index].ballot.bytes);
    list_remove(&arbiter->votes, &vote->link);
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
        tell(supervisor, &vote->seats[index], PARCEL_VERDICT, vote->sequence, &ballots);
    free(ballots.bytes);
    vote_free(&supervisor->arbiter, vote);
}

static struct vote *find_vote(const struct arbiter *arbiter, int sequence, struct reader roster)
{
    struct stretch stretch = {0};
    get_raw(&roster, &stretch, sizeof stretch);
    FOR_EACH (struct vote, vote, &arbiter->votes) {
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
    list_append(&supervisor->arbiter.votes, &vote->link);
    if (read_roster(supervisor, roster, vote) && vote->size > 0)
        return vote;
    for (int index = 0; index < vote->size; index++)
        if (is_same_job(vote->seats[index].job, launch->id) && vote->seats[index].rank == rank)
            tell(supervisor, &vote->seats[index], PARCEL_DECLINED, sequence, NULL);
    vote_free(&supervisor->arbiter, vote);
    return NULL;
}

static void take_ballot(struct supervisor *supervisor, const struct launch *launch, int rank,
                        struct reader *parcel)
{
    int sequence = get_number(parcel, INT32_MIN, INT32_MAX);
    int position = get_number(parcel, 0, INT32_MAX);
    struct reader ballot = get_bytes(parcel);
    if (parcel->failed)
        return;
    struct vote *vote = find_vote(&supervisor->arbiter, sequence, *parcel);
    if (!vote)
        vote = open_vote(supervisor, launch, rank, sequence, *parcel);
    if (!vote || position >= vote->size)
        return;
    vote->seats[position].has_voted = true;
    put_raw(&vote->seats[position].ballot, ballot.next, ballot.left);
    require(!vote->seats[position].ballot.failed, "get memory");
    count_if_over(supervisor, vote);
}

void arbiter_receive(struct supervisor *supervisor, struct launch *launch, int rank, struct reader *fields)
{
    struct member *member = &launch->members[rank];
    if (!parcel_add_part(&member->parcel, fields))
        return;
    require(!member->parcel.failed, "get memory");
    struct reader parcel = reader_of(member->parcel.bytes, member->parcel.length);
    enum parcel_kind kind = get_number(&parcel, PARCEL_ENLIST, PARCEL_VOTE);
    if (kind == PARCEL_ENLIST) {
        member->is_connected |= get_number(&parcel, false, true);
        tell_deaths(supervisor, launch, rank);
    } else if (kind == PARCEL_CLOSE_ALL) {
        close_all(supervisor, &parcel);
    } else {
        take_ballot(supervisor, launch, rank, &parcel);
    }
    member->parcel.length = 0;
}

static void announce_death(struct supervisor *supervisor, const struct launch *home, int rank,
                           const char *description)
{
    struct arbiter *arbiter = &supervisor->arbiter;
    char *shortened = format_text("%.*s", DESCRIPTION_LIMIT, description);
    struct writer parcel = parcel_of(PARCEL_DEATH);
    put_number(&parcel, arbiter->death_count + 1);
    put_raw(&parcel, &home->id, sizeof home->id);
    put_number(&parcel, home->size);
    put_number(&parcel, rank);
    put_text(&parcel, shortened);
    free(shortened);
    arbiter->deaths = grow(arbiter->deaths, arbiter->death_count, sizeof *arbiter->deaths);
    arbiter->deaths[arbiter->death_count++] = (struct death){home->id, home->size, parcel};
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

bool arbiter_note_end(struct supervisor *supervisor, const struct launch *launch, int rank, enum phase phase,
                      int status, const char *description)
{
    struct arbiter *arbiter = &supervisor->arbiter;
    if (!supervisor->cluster.options->tolerates_faults || supervisor->is_ending ||
        supervisor->was_interrupted)
        return false;
    bool is_death = phase == PHASE_JOINED || status > (phase == PHASE_LEFT ? STATUS_SIGNAL : 0);
    arbiter->has_survivor |= phase == PHASE_LEFT;
    if (is_death)
        announce_death(supervisor, launch, rank, description);
    FOR_EACH (struct vote, vote, &arbiter->votes)
        count_if_over(supervisor, vote);
    if (!is_death || !is_tolerable(launch, rank))
        return false;
    if (!arbiter->first_status)
        arbiter->first_status = status ? status : STATUS_FAILURE;
    return true;
}

void arbiter_finish(struct supervisor *supervisor)
{
    struct arbiter *arbiter = &supervisor->arbiter;
    if (arbiter->first_status && !arbiter->has_survivor)
        supervisor_fail(supervisor, arbiter->first_status, format_text("no rank survived to finalize"));
    FOR_EACH (struct vote, vote, &arbiter->votes)
        vote_free(arbiter, vote);
    for (int index = 0; index < arbiter->death_count; index++)
        free(arbiter->deaths[index].parcel.bytes);
    free(arbiter->deaths);
}
