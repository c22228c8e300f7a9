#include "fault/consensus.h"

#include <stdlib.h>

#include "boot/boot.h"
#include "coll/algorithms/internal.h"
#include "engine/peer.h"
#include "engine/wait.h"
#include "fault/fault.h"
#include "fault/fault_messages.h"

enum { LAST_VOTE = -1 };

/* The first member may get others' ballots before it casts its own, and has a vote without a request then. */
struct vote {
    struct link link;
    struct task task;
    struct comm *everyone; /* retained */
    int sequence;
    struct request *request;
    struct ballot ballot;
    conclusion *conclude; /* NULL in the last vote, whose ballots are empty */
    void *subject;

    enum { COUNTED_BY_MEMBER, COUNTED_BY_COORDINATOR, COUNTED } state;
    int error;
    int ballot_count;
    struct writer ballots;
};

static struct list votes;

static struct vote *find(const struct comm *everyone, int sequence)
{
    for (struct link *link = votes.first; link; link = link->next) {
        struct vote *vote = CONTAINER_OF(link, struct vote, link);
        if (vote->everyone == everyone && vote->sequence == sequence)
            return vote;
    }
    return NULL;
}

static struct vote *find_or_open(struct comm *everyone, int sequence)
{
    struct vote *vote = find(everyone, sequence);
    if (vote)
        return vote;
    vote = malloc(sizeof *vote);
    if (!vote)
        return NULL;
    *vote = (struct vote){.everyone = comm_retain(everyone), .sequence = sequence};
    list_append(&votes, &vote->link);
    return vote;
}

static struct reader own_ballot(const struct vote *vote)
{
    return reader_of(&vote->ballot, vote->conclude ? sizeof vote->ballot : 0);
}

static int send_to_first_member(struct vote *vote)
{
    vote->state = COUNTED_BY_MEMBER;
    return send_to_member(vote->everyone, 0, FAULT_MESSAGE_BALLOT, vote->sequence, own_ballot(vote));
}

static int send_ballot(struct vote *vote)
{
    if (!boot.tolerates_faults)
        return send_to_first_member(vote);
    vote->state = COUNTED_BY_COORDINATOR;
    struct writer message = fault_message_of(FAULT_MESSAGE_VOTE);
    put_number(&message, vote->sequence);
    put_number(&message, vote->everyone->rank);
    put_bytes(&message, own_ballot(vote).next, own_ballot(vote).left);
    return send_to_coordinator(&message, vote->everyone);
}

/* At the first member. Lack of memory is fatal, since the others would take a missing ballot for a death. */
static void count(struct comm *everyone, int sequence, struct reader ballot)
{
    struct vote *vote = find_or_open(everyone, sequence);
    if (vote)
        put_raw(&vote->ballots, ballot.next, ballot.left);
    if (!vote || vote->ballots.failed)
        error_fatal("out of memory for an agreement");
    if (++vote->ballot_count != vote->everyone->size)
        return;
    struct reader result = reader_of(vote->ballots.bytes, vote->ballots.length);
    for (int rank = 1; rank < vote->everyone->size; rank++) {
        int error = send_to_member(vote->everyone, rank, FAULT_MESSAGE_RESULT, vote->sequence, result);
        vote->error = first_error(vote->error, error);
    }
    vote->state = COUNTED;
}

void vote_handle_message(enum fault_message_kind kind, struct comm *everyone, int sequence,
                         struct reader bytes)
{
    if (kind == FAULT_MESSAGE_BALLOT) {
        count(everyone, sequence, bytes);
        return;
    }
    struct vote *vote = find(everyone, sequence);
    if (!vote)
        return;
    if (kind == FAULT_MESSAGE_DECLINED) {
        vote->error = send_to_first_member(vote);
    } else {
        put_raw(&vote->ballots, bytes.next, bytes.left);
        vote->state = COUNTED;
    }
}

static int sort_ballots(const struct vote *vote, const struct ballot **by_rank)
{
    const struct ballot *ballots = (const struct ballot *)vote->ballots.bytes;
    for (size_t index = 0; index < vote->ballots.length / sizeof *ballots; index++) {
        const struct ballot *ballot = &ballots[index];
        if (ballot->kind != vote->ballot.kind || (unsigned)ballot->rank >= (unsigned)vote->everyone->size)
            return fail(MPI_ERR_NOT_SAME, "some ranks of %s shrink it while others agree on it",
                        comm_name(vote->request->comm));
        by_rank[ballot->rank] = ballot;
    }
    return MPI_SUCCESS;
}

static int conclude_vote(const struct vote *vote)
{
    const struct ballot **by_rank = calloc(vote->everyone->size, sizeof(struct ballot *));
    int error = vote->error;
    if (!error)
        error =
            by_rank && !vote->ballots.failed ? sort_ballots(vote, by_rank) : fail_no_memory("the ballots");
    error = vote->conclude(vote->request->comm, error ? NULL : by_rank, vote->subject, error);
    free(by_rank);
    return error;
}

/* Without the failure coordinator, a vote needs every member. One that has finalized is no error, since it
 * may have got the result sooner. */
static int check_members(const struct vote *vote)
{
    for (int rank = 0; lost_peer_count > 0 && rank < vote->everyone->size; rank++) {
        struct process process = group_process(vote->everyone->group, rank);
        const struct peer *peer = process.job->peers[process.rank];
        if (peer && peer->error)
            return peer_explain_loss(peer);
    }
    return MPI_SUCCESS;
}

static bool step(struct task *task)
{
    struct vote *vote = CONTAINER_OF(task, struct vote, task);
    if (vote->state == COUNTED_BY_MEMBER && !vote->error)
        vote->error = check_members(vote);
    if (vote->state != COUNTED && !vote->error)
        return false;
    task_stop(task);
    list_remove(&votes, &vote->link);
    request_complete(vote->request, vote->conclude ? conclude_vote(vote) : vote->error);
    comm_release(vote->everyone);
    free(vote->ballots.bytes);
    free(vote);
    return true;
}

/* The task has freed everything by the time the request completes. */
static int start(struct comm *comm, int sequence, struct vote **vote)
{
    static const struct request_class class = {.noun = "an agreement", .must_complete = true};
    *vote = find_or_open(comm_everyone(comm), sequence);
    int error = *vote ? request_create(&class, comm, NULL, &(*vote)->request) : fail_no_memory(class.noun);
    if (error)
        return error;
    (*vote)->task.step = step;
    task_start(&(*vote)->task);
    return MPI_SUCCESS;
}

int vote_cast(struct comm *comm, struct ballot ballot, conclusion *conclude, void *subject,
              struct request **request)
{
    struct vote *vote;
    int error = start(comm, conclude ? (int)(comm->votes++ & INT32_MAX) : LAST_VOTE, &vote);
    if (error)
        return conclude ? conclude(comm, NULL, subject, error) : error;
    vote->ballot = ballot;
    vote->ballot.rank = vote->everyone->rank;
    vote->conclude = conclude;
    vote->subject = subject;
    vote->error = send_ballot(vote);
    if (!request)
        return request_finish(vote->request, NULL);
    *request = vote->request;
    return MPI_SUCCESS;
}

/* Whoever revoked the communicator takes no part in the barrier, which therefore fails at every rank. */
int fault_await_survivors(struct comm *comm)
{
    int error = boot.tolerates_faults ? MPIX_ERR_REVOKED : internal_barrier(comm);
    return error == MPIX_ERR_REVOKED ? vote_cast(comm, (struct ballot){0}, NULL, NULL, NULL) : error;
}
