#include "io/file_domains.h"

#include "engine/revocation.h"

/* Beyond these lengths, and distances between the runs of all ranks, the copies that aggregation adds cost
 * more than the system calls that it saves. */
enum { LONG_RUN = 32 * KIB, LONG_DISTANCE = 64 * KIB };

bool division_is_needed(const struct file *file)
{
    return file->comm->size > 1 && (file_is_writable(file) || file->least_run_bytes < LONG_RUN);
}

struct share division_own_share(const struct file_transfer *transfer)
{
    const struct file *file = transfer->file;
    const struct view *view = &file->view;
    const struct file_hints *hints = &file->hints;
    struct share share = {.window = hints->window,
                          .aggregators = (int16_t)hints->aggregators,
                          .is_write = transfer->feed.is_write};
    bool is_allowed = hints->may_aggregate && !file->is_atomic;
    if (!is_allowed || !view->is_ascending || view->run_bytes >= LONG_RUN ||
        transfer->bytes <= view->run_bytes)
        return share;
    struct run hull = view_hull(view, transfer->position, transfer->bytes);
    share.first = hull.offset;
    share.end = hull.offset + hull.length;
    share.runs = transfer->bytes / view->run_bytes;
    return share;
}

/* Spreads them evenly, which puts them on different hosts. */
static void choose_aggregators(struct division *division, int64_t members, int64_t wanted)
{
    int64_t member = 0;
    for (int rank = 0; division->aggregator_count < wanted; rank++)
        if (division->shares[rank].runs && member++ == division->aggregator_count * members / wanted)
            division->aggregators[division->aggregator_count++] = rank;
}

int division_decide(struct division *division)
{
    int members = 0;
    int64_t wanted = AGGREGATOR_LIMIT;
    __int128 runs = 0;
    __int128 lengths = 0;
    division->first = INT64_MAX;
    division->window = INT64_MAX;
    for (int rank = 0; rank < division->transfer->file->comm->size; rank++) {
        const struct share *share = &division->shares[rank];
        if (share->is_write != division->shares[0].is_write)
            return fail(MPI_ERR_NOT_SAME, "of ranks 0 and %d, one reads '%s' while the other writes it", rank,
                        division->transfer->file->name);
        if (!share->runs)
            continue;
        members++;
        runs += share->runs;
        lengths += share->end - share->first;
        division->first = minimum(division->first, share->first);
        division->end = maximum(division->end, share->end);
        division->window = minimum(division->window, share->window);
        wanted = minimum(wanted, share->aggregators);
    }
    int64_t length = division->end - division->first;
    bool is_interleaved = members > 1 && lengths > length;
    if (is_interleaved && length <= runs * LONG_DISTANCE)
        choose_aggregators(division, members, minimum(wanted, members));
    return MPI_SUCCESS;
}

/* As in any collective, the ranks that a death did not touch must not wait for this one in the next. */
static void note_outcome(struct division *division, int error)
{
    transfer_note(division->transfer, error);
    if (error == MPIX_ERR_PROC_FAILED)
        comm_close_collectives(division->transfer->file->comm);
}

static struct request *start(typeof(send_start) *starter, struct division *division, enum direction direction,
                             int rank, struct payload payload)
{
    struct envelope envelope = {division->transfer->file->comm, LANE_SERVICE, rank, (int)direction};
    struct request *request = NULL;
    int error = starter(&envelope, &payload, &request);
    note_outcome(division, error);
    return error ? NULL : request;
}

struct request *division_send(struct division *division, enum direction direction, int rank, const void *data,
                              int64_t bytes)
{
    return start(send_start, division, direction, rank, payload_of_bytes(data, bytes));
}

struct request *division_receive(struct division *division, enum direction direction, int rank, void *data,
                                 int64_t bytes)
{
    return start(receive_start, division, direction, rank, payload_of_bytes(data, bytes));
}

int64_t division_finish(struct division *division, struct request *request)
{
    if (!request)
        return 0;
    MPI_Status status;
    status_fill_empty(&status);
    int error = request_finish(request, &status);
    note_outcome(division, error);
    return error ? 0 : abi_status_bytes(&status);
}
