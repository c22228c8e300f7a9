#include "inspect/deadlock/wait_report.h"

#include <ctype.h>
#include <inttypes.h>

#include "boot/boot.h"
#include "coll/schedule/signature.h"
#include "engine/message.h"
#include "engine/unexpected.h"
#include "inspect/awaited_rank.h"
#include "rma/window.h"
#include "wire/control_protocol.h"

/* The most lines of one kind, and the most messages of one communicator that are looked at. */
enum { LINE_LIMIT = 3, SEARCH_LIMIT = 1000 };

static void write_name(FILE *text, const char *name)
{
    for (; *name; name++)
        fputc(iscntrl((unsigned char)*name) ? '?' : *name, text);
}

static void write_rank(FILE *text, const struct comm *comm, int rank)
{
    if (rank == MPI_ANY_SOURCE) {
        fputs("any rank", text);
        return;
    }
    struct process process = group_process(comm->targets, rank);
    if (process.job == boot.job)
        fprintf(text, "rank %c%d", WAIT_REPORT_RANK_MARK, process.rank);
    else
        fprintf(text, "rank %d of another job", process.rank);
}

static void write_comm(FILE *text, const struct comm *comm)
{
    const struct win *win = comm->host;
    if (comm->host && object_kind(comm->host) != OBJECT_WIN)
        fputs("a file", text);
    else if (comm->host)
        write_name(text, win->name[0] ? win->name : "a window");
    else if ((comm->name && comm->name[0]) || object_index(comm) < COMM_PREDEFINED)
        write_name(text, comm_name(comm));
    else if (comm_is_inter(comm))
        fputs("an intercommunicator", text);
    else
        fprintf(text, "a communicator of size %d", comm->size);
}

static void write_tag(FILE *text, int tag)
{
    if (tag == MPI_ANY_TAG)
        fputs("any tag", text);
    else
        fprintf(text, "tag %d", tag);
}

/* The tags of the library's own messages would mean nothing to the user. */
static void write_tag_and_comm(FILE *text, const struct envelope *envelope)
{
    if (envelope->lane == LANE_USER) {
        fputs(" with ", text);
        write_tag(text, envelope->tag);
    }
    fputs(" on ", text);
    write_comm(text, envelope->comm);
}

static void write_receive(FILE *text, const struct envelope *envelope)
{
    fputs("for a message from ", text);
    write_rank(text, envelope->comm, envelope->rank);
    write_tag_and_comm(text, envelope);
}

/* The rank that the algorithm waits for is left out, so that mpiexec can merge the ranks' equal reports. */
static void write_collective(FILE *text, const struct envelope *envelope)
{
    const struct history_entry *entry = history_find(envelope->comm, envelope->tag);
    char call[SIGNATURE_TEXT_LIMIT] = "a collective";
    if (entry)
        coll_signature_describe(entry->function, &entry->signature, call);
    fprintf(text, "for the other ranks to join %s on ", call);
    write_comm(text, envelope->comm);
}

static void write_request(FILE *text, const struct request *request)
{
    if (request->kind == REQUEST_COMPOUND) {
        fprintf(text, "for %s", request->class->noun);
        return;
    }
    struct envelope envelope = envelope_of(request);
    if (envelope.lane == LANE_COLLECTIVE) {
        write_collective(text, &envelope);
    } else if (request->kind == REQUEST_RECEIVE) {
        write_receive(text, &envelope);
    } else {
        fputs("for ", text);
        write_rank(text, envelope.comm, envelope.rank);
        fprintf(text, " to receive %" PRId64 " bytes", request->payload.bytes);
        write_tag_and_comm(text, &envelope);
    }
}

/* The send or receive that does a compound request's work says more than the request's noun. */
static const struct request *working_request(const struct wait *wait)
{
    const struct request *request = wait->request;
    while (request && request->kind == REQUEST_COMPOUND && request->class->part &&
           request->class->part(request))
        request = request->class->part(request);
    return request;
}

static void write_wait(FILE *text, const struct wait *wait)
{
    const struct envelope *envelope = wait->envelope;
    if (wait->request) {
        write_request(text, working_request(wait));
    } else if (envelope && envelope->lane == LANE_USER) {
        write_receive(text, envelope);
    } else {
        fputs(wait->purpose ? wait->purpose : "for something", text);
        if (envelope) {
            fputs(", at ", text);
            write_rank(text, envelope->comm, envelope->rank);
        }
    }
    fputc('\n', text);
}

static void write_other_threads(FILE *text, const struct wait *own, const struct list *all)
{
    int count = 0;
    for (const struct link *link = all->first; link && count < LINE_LIMIT; link = link->next) {
        const struct wait *wait = CONTAINER_OF(link, struct wait, link);
        if (wait != own && !wait->is_background && !wait->is_over(wait)) {
            fprintf(text, "another thread is in %s, waiting ", wait->function);
            write_wait(text, wait);
            count++;
        }
    }
}

static bool is_same_collective(const struct request *request, const struct request *other)
{
    return other && other->kind <= REQUEST_RECEIVE && envelope_of(request).lane == LANE_COLLECTIVE &&
           other->comm == request->comm && other->entry.tag == request->entry.tag;
}

static bool is_worth_a_line(const struct request *request)
{
    return request_is_unmatched(request) && envelope_of(request).lane != LANE_INTERNAL;
}

/* Lists the unmatched requests besides `awaited`. Returns the program's first receive among them, or NULL. */
static const struct request *write_pending(FILE *text, const struct request *awaited)
{
    const struct request *request;
    const struct request *previous = NULL;
    const struct request *receive = NULL;
    int64_t count = 0;
    for (uint32_t index = 0; (request = object_next(OBJECT_REQUEST, &index));) {
        if (!is_worth_a_line(request) || request == awaited || is_same_collective(request, awaited) ||
            is_same_collective(request, previous))
            continue;
        previous = request;
        if (!receive && request->state == REQUEST_POSTED && envelope_of(request).lane == LANE_USER)
            receive = request;
        if (count++ < LINE_LIMIT) {
            fputs("a pending request waits ", text);
            write_request(text, request);
            fputc('\n', text);
        }
    }
    if (count > LINE_LIMIT)
        fprintf(text, "requests pending besides: %" PRId64 "\n", count - LINE_LIMIT);
    return receive;
}

enum miss { MISS_TAG, MISS_SOURCE, MISS_COMM, MISS_FAR };

static bool is_from(const struct envelope *wanted, const struct envelope *message)
{
    if (wanted->rank == MPI_ANY_SOURCE)
        return true;
    struct process one = group_process(wanted->comm->targets, wanted->rank);
    struct process other = group_process(message->comm->targets, message->rank);
    return one.job == other.job && one.rank == other.rank;
}

static enum miss miss_of(const struct envelope *wanted, const struct envelope *message)
{
    if (!wanted)
        return MISS_FAR;
    bool has_tag = wanted->tag == MPI_ANY_TAG || wanted->tag == message->tag;
    bool has_source = is_from(wanted, message);
    if (wanted->comm != message->comm)
        return has_tag && has_source ? MISS_COMM : MISS_FAR;
    return has_source ? MISS_TAG : has_tag ? MISS_SOURCE : MISS_FAR;
}

static void write_miss(FILE *text, enum miss miss, const struct envelope *wanted,
                       const struct envelope *message)
{
    write_rank(text, message->comm, message->rank);
    fprintf(text, " sent tag %d", message->tag);
    if (miss >= MISS_COMM) {
        fputs(" on ", text);
        write_comm(text, message->comm);
    }
    if (miss == MISS_FAR) {
        fputs(", which is not received yet", text);
    } else if (miss == MISS_COMM) {
        fputs("; you wait on another communicator", text);
    } else if (miss == MISS_TAG) {
        fprintf(text, "; you wait for tag %d", wanted->tag);
    } else {
        fputs("; you wait for ", text);
        write_rank(text, wanted->comm, wanted->rank);
    }
    fputc('\n', text);
}

/* Returns how many lines it wrote. */
static int write_misses(FILE *text, enum miss miss, const struct envelope *wanted, struct comm *comm,
                        int room)
{
    int count = 0;
    const struct link *link = comm->targets ? comm->lanes[LANE_USER].unexpected.entries.first : NULL;
    for (int steps = 0; link && count < room && steps < SEARCH_LIMIT; link = link->next, steps++) {
        const struct match_entry *entry = CONTAINER_OF(link, struct match_entry, link);
        struct envelope message = {comm, LANE_USER, entry->source, entry->tag};
        if (miss_of(wanted, &message) == miss) {
            write_miss(text, miss, wanted, &message);
            count++;
        }
    }
    return count;
}

/* Lists unexpected messages, those that come nearest to matching first. */
static void write_unreceived(FILE *text, const struct envelope *wanted)
{
    int room = counters.unexpected_messages > 0 ? LINE_LIMIT : 0;
    struct comm *comm;
    for (enum miss miss = MISS_TAG; miss <= MISS_FAR; miss++)
        for (uint32_t index = 0; room > 0 && (comm = object_next(OBJECT_COMM, &index));)
            room -= write_misses(text, miss, wanted, comm, room);
}

static void write_locks(FILE *text, const struct win *win)
{
    if (win->epoch == EPOCH_LOCK_ALL) {
        fputs("holding MPI_Win_lock_all on ", text);
        write_comm(text, win->comm);
        fputc('\n', text);
    }
    if (win->epoch != EPOCH_LOCK)
        return;
    int count = 0;
    for (int rank = 0; rank < win->size && count < LINE_LIMIT; rank++) {
        if (win->targets[rank].grant == GRANT_RECEIVED) {
            fprintf(text, "holding %s lock on ",
                    win->targets[rank].lock == LOCK_SHARED ? "a shared" : "the exclusive");
            write_comm(text, win->comm);
            fputs(", at ", text);
            write_rank(text, win->comm, rank);
            fputc('\n', text);
            count++;
        }
    }
}

void wait_report_write(FILE *text, const struct wait *wait, const struct list *all)
{
    fputs("waiting ", text);
    write_wait(text, wait);
    write_other_threads(text, wait, all);
    const struct request *awaited = working_request(wait);
    const struct request *receive = write_pending(text, awaited);
    if (awaited && awaited->state == REQUEST_POSTED && envelope_of(awaited).lane == LANE_USER)
        receive = awaited;
    struct envelope wanted = receive ? envelope_of(receive) : (struct envelope){0};
    if (wait->envelope && wait->envelope->lane == LANE_USER)
        wanted = *wait->envelope;
    write_unreceived(text, wanted.comm ? &wanted : NULL);
    const struct win *win;
    for (uint32_t index = 0; (win = object_next(OBJECT_WIN, &index));)
        write_locks(text, win);
}
