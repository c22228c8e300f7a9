#include "io/file_domains.h"

#include "engine/revocation.h"

/* Beyond these lengths, and distances between the runs of all ranks, the copies that aggregation adds cost
 * more than the system calls that it saves. */
enum { LONG_RUN = 32 * KIB, LONG_DISTANCE = 64 * KIB };

bool file_domains_is_needed(const struct file *file)
{
    return file->comm->size > 1 && (file_is_writable(file) || file->least_run_bytes < LONG_RUN);
}

struct share file_domains_own_share(const struct file_transfer *transfer)
{
    const struct file *file = transfer->file;
    const struct view *view = &file->view;
    const struct file_hints *hints = &file->hints;
    struct share share = {.window = hints->window,
                          .aggregators = (int16_t)hints->aggregators,
                          .is_write = transfer->user_data.is_write};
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
static void choose_aggregators(struct file_domains *file_domains, int64_t members, int64_t wanted)
{
    int64_t member = 0;
    for (int rank = 0; file_domains->aggregator_count < wanted; rank++)
        if (file_domains->shares[rank].runs && member++ == file_domains->aggregator_count * members / wanted)
            file_domains->aggregators[file_domains->aggregator_count++] = rank;
}

int file_domains_decide(struct file_domains *file_domains)
{
    int members = 0;
    int64_t wanted = AGGREGATOR_LIMIT;
    __int128 runs = 0;
    __int128 lengths = 0;
    file_domains->first = INT64_MAX;
    file_domains->window = INT64_MAX;
    for (int rank = 0; rank < file_domains->transfer->file->comm->size; rank++) {
        const struct share *share = &file_domains->shares[rank];
        if (share->is_write != file_domains->shares[0].is_write)
            return fail(MPI_ERR_NOT_SAME, "of ranks 0 and %d, one reads '%s' while the other writes it", rank,
                        file_domains->transfer->file->name);
        if (!share->runs)
            continue;
        members++;
        runs += share->runs;
        lengths += share->end - share->first;
        file_domains->first = minimum(file_domains->first, share->first);
        file_domains->end = maximum(file_domains->end, share->end);
        file_domains->window = minimum(file_domains->window, share->window);
        wanted = minimum(wanted, share->aggregators);
    }
    int64_t length = file_domains->end - file_domains->first;
    bool is_interleaved = members > 1 && lengths > length;
    if (is_interleaved && length <= runs * LONG_DISTANCE)
        choose_aggregators(file_domains, members, minimum(wanted, members));
    return MPI_SUCCESS;
}

/* As in any collective, the ranks that a death did not touch must not wait for this one in the next. */
static void note_outcome(struct file_domains *file_domains, int error)
{
    transfer_note(file_domains->transfer, error);
    if (error == MPIX_ERR_PROC_FAILED)
        comm_close_collectives(file_domains->transfer->file->comm);
}

static struct request *start(typeof(send_start) *starter, struct file_domains *file_domains,
                             enum direction direction, int rank, struct payload payload)
{
    struct envelope envelope = {file_domains->transfer->file->comm, LANE_INTERNAL, rank, (int)direction};
    struct request *request = NULL;
    int error = starter(&envelope, &payload, &request);
    note_outcome(file_domains, error);
    return error ? NULL : request;
}

struct request *file_domains_send(struct file_domains *file_domains, enum direction direction, int rank,
                                  const void *data, int64_t bytes)
{
    return start(send_start, file_domains, direction, rank, payload_of_bytes(data, bytes));
}

struct request *file_domains_receive(struct file_domains *file_domains, enum direction direction, int rank,
                                     void *data, int64_t bytes)
{
    return start(receive_start, file_domains, direction, rank, payload_of_bytes(data, bytes));
}

int64_t file_domains_finish(struct file_domains *file_domains, struct request *request)
{
    if (!request)
        return 0;
    MPI_Status status;
    status_fill_empty(&status);
    int error = request_finish(request, &status);
    note_outcome(file_domains, error);
    return error ? 0 : abi_status_bytes(&status);
}
