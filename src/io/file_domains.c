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
    struct share share = {.chunk = hints->chunk,
                          .aggregators = (int16_t)hints->aggregators,
                          .is_write = transfer->user_data.is_write};
    bool is_allowed = hints->may_aggregate && !file->is_atomic;
    if (!is_allowed || !view->is_ascending || view->run_bytes >= LONG_RUN ||
        transfer->bytes <= view->run_bytes)
        return share;
    struct run bounds = view_bounds(view, transfer->position, transfer->bytes);
    share.first = bounds.offset;
    share.end = bounds.offset + bounds.length;
    share.runs = transfer->bytes / view->run_bytes;
    return share;
}

/* Spreads them evenly, which puts them on different hosts. */
static void choose_aggregators(struct file_domains *domains, int64_t members, int64_t wanted)
{
    int64_t member = 0;
    for (int rank = 0; domains->aggregator_count < wanted; rank++)
        if (domains->shares[rank].runs && member++ == domains->aggregator_count * members / wanted)
            domains->aggregators[domains->aggregator_count++] = rank;
}

int file_domains_decide(struct file_domains *domains)
{
    int members = 0;
    int64_t wanted = AGGREGATOR_LIMIT;
    __int128 runs = 0;
    __int128 lengths = 0;
    domains->first = INT64_MAX;
    domains->chunk = INT64_MAX;
    for (int rank = 0; rank < domains->transfer->file->comm->size; rank++) {
        const struct share *share = &domains->shares[rank];
        if (share->is_write != domains->shares[0].is_write)
            return fail(MPI_ERR_NOT_SAME, "of ranks 0 and %d, one reads '%s' while the other writes it", rank,
                        domains->transfer->file->name);
        if (!share->runs)
            continue;
        members++;
        runs += share->runs;
        lengths += share->end - share->first;
        domains->first = minimum(domains->first, share->first);
        domains->end = maximum(domains->end, share->end);
        domains->chunk = minimum(domains->chunk, share->chunk);
        wanted = minimum(wanted, share->aggregators);
    }
    int64_t length = domains->end - domains->first;
    bool is_interleaved = members > 1 && lengths > length;
    if (is_interleaved && length <= runs * LONG_DISTANCE)
        choose_aggregators(domains, members, minimum(wanted, members));
    return MPI_SUCCESS;
}

/* A death closes the lane of collectives, so that ranks which did not notice it do not wait for this one in
 * the next. */
static void record_error(struct file_domains *domains, int error)
{
    transfer_set_error(domains->transfer, error);
    if (error == MPIX_ERR_PROC_FAILED)
        comm_close_collectives(domains->transfer->file->comm);
}

static struct request *start(typeof(send_start) *starter, struct file_domains *domains,
                             enum direction direction, int rank, struct payload payload)
{
    struct envelope envelope = {domains->transfer->file->comm, LANE_INTERNAL, rank, (int)direction};
    struct request *request = NULL;
    int error = starter(&envelope, &payload, &request);
    record_error(domains, error);
    return error ? NULL : request;
}

struct request *file_domains_send(struct file_domains *domains, enum direction direction, int rank,
                                  const void *data, int64_t bytes)
{
    return start(send_start, domains, direction, rank, payload_of_bytes(data, bytes));
}

struct request *file_domains_receive(struct file_domains *domains, enum direction direction, int rank,
                                     void *data, int64_t bytes)
{
    return start(receive_start, domains, direction, rank, payload_of_bytes(data, bytes));
}

int64_t file_domains_finish(struct file_domains *domains, struct request *request)
{
    if (!request)
        return 0;
    MPI_Status status;
    status_fill_empty(&status);
    int error = request_finish(request, &status);
    record_error(domains, error);
    return error ? 0 : abi_status_bytes(&status);
}
