#include "coll/algorithms/collectives.h"
#include "coll/algorithms/data_movement.h"
#include "coll/shm/staging_buffer.h"

enum { SHORT_LIMIT = 2 * KIB, MIN_SLICE = 16 * KIB, FEW_READERS = 8, MIN_STAGED = 64 * KIB };

/* Slice `index` of as many as there are members besides the root. */
static struct payload slice_of(const struct payload *dense, const struct team *team, int index)
{
    int64_t each = round_up(dense->bytes, team->size - 1) / (team->size - 1);
    return payload_part(dense, minimum(index * each, dense->bytes),
                        minimum((index + 1) * each, dense->bytes));
}

/* The members besides the root each get one slice, and pass the slices round a ring. */
static void circulate_slices(struct schedule *schedule, const struct team *team, int root,
                             const struct payload *dense)
{
    int others = team->size - 1;
    int position = team_shift(team, team->rank, -root) - 1;
    int next = team_shift(team, root, (position + 1) % others + 1);
    int previous = team_shift(team, root, (position + others - 1) % others + 1);
    struct payload slice = slice_of(dense, team, position);
    schedule_receive_last(schedule, team, root, &slice);
    for (int round = 1; round < others; round++) {
        schedule_send(schedule, team, next, &slice);
        slice = slice_of(dense, team, (position + others - round) % others);
        schedule_receive_last(schedule, team, previous, &slice);
    }
}

/* Scatter and allgather: no member sends or receives the data more than once. */
static void broadcast_in_slices(struct schedule *schedule, const struct team *team, int root,
                                const struct payload *data)
{
    struct payload dense = payload_is_one_run(data) ? *data : schedule_scratch_payload(schedule, data->bytes);
    if (team->rank != root) {
        circulate_slices(schedule, team, root, &dense);
        schedule_copy(schedule, data, &dense);
        return;
    }
    schedule_copy(schedule, &dense, data);
    for (int index = 0; index < team->size - 1; index++) {
        struct payload slice = slice_of(&dense, team, index);
        schedule_send(schedule, team, team_shift(team, root, index + 1), &slice);
    }
    schedule_wait(schedule);
}

static void broadcast_by_host(struct schedule *schedule, const struct hosts *hosts, int root,
                              const struct payload *data)
{
    struct levels levels = hosts_levels(hosts, root);
    if (hosts->within.rank == levels.leader)
        schedule_broadcast(schedule, &levels.leaders, levels.root_host, data);
    schedule_broadcast(schedule, &hosts->within, levels.leader, data);
}

/* On one host the receivers do the copying, so a few of them are fastest reading from the root at once. */
static enum algorithm choose_by_messages(const struct team *team, int64_t bytes)
{
    if (team->size == 2 || team->is_oversubscribed || (team->is_on_one_host && team->size <= FEW_READERS))
        return BROADCAST_WIDE;
    if (bytes <= SHORT_LIMIT)
        return BROADCAST_BUSHY;
    return bytes / team->size >= MIN_SLICE ? BROADCAST_SPLIT : BROADCAST_BINOMIAL;
}

static enum algorithm choose(struct schedule *schedule, const struct team *team, int64_t bytes)
{
    bool wants_staging_buffer = bytes >= MIN_STAGED && team->size > 2;
    enum algorithm preferred = wants_staging_buffer ? BROADCAST_STAGED : choose_by_messages(team, bytes);
    enum algorithm wanted = forced_or(BROADCAST_BINOMIAL, BROADCAST_STAGED, preferred);
    if (wanted != BROADCAST_STAGED || staging_buffer_is_ready(schedule, team, is_forced(wanted)))
        return wanted;
    return choose_by_messages(team, bytes);
}

void schedule_broadcast(struct schedule *schedule, const struct team *team, int root,
                        const struct payload *data)
{
    if (team->size == 1 || data->bytes == 0)
        return;
    if (team->hosts) {
        broadcast_by_host(schedule, team->hosts, root, data);
        return;
    }
    enum algorithm algorithm = choose(schedule, team, data->bytes);
    if (algorithm == BROADCAST_STAGED && staging_buffer_broadcast(schedule, root, data))
        return;
    switch (algorithm == BROADCAST_STAGED ? choose_by_messages(team, data->bytes) : algorithm) {
    case BROADCAST_BINOMIAL:
        schedule_broadcast_by_tree(schedule, team, root, data, BINOMIAL_TREE);
        break;
    case BROADCAST_BUSHY:
        schedule_broadcast_by_tree(schedule, team, root, data, RADIX_4_TREE);
        break;
    case BROADCAST_WIDE:
        schedule_broadcast_by_tree(schedule, team, root, data, RADIX_64_TREE);
        break;
    default:
        broadcast_in_slices(schedule, team, root, data);
    }
}

static void broadcast_between_groups(struct schedule *schedule, int root, const struct payload *data)
{
    const struct team *local = schedule_local_team(schedule);
    if (root == MPI_ROOT) {
        schedule_send(schedule, schedule->team, 0, data);
    } else if (root != MPI_PROC_NULL) {
        if (local->rank == 0)
            schedule_receive(schedule, schedule->team, root, data);
        schedule_wait(schedule);
        schedule_broadcast(schedule, local, 0, data);
    }
}

int coll_broadcast(struct blocks *data, int root, struct comm *comm, const struct form *form)
{
    struct payload payload = {0};
    int error = root == MPI_PROC_NULL ? MPI_SUCCESS : check_block(data, &payload);
    if (error)
        return error;
    struct schedule storage;
    struct coll_signature signature = {
        .collective = COLLECTIVE_BROADCAST, .root = root, .bytes = payload.bytes};
    struct schedule *schedule = schedule_begin(&storage, comm, signature, form);
    if (!schedule)
        return MPI_ERR_NO_MEM;
    if (comm_is_inter(comm))
        broadcast_between_groups(schedule, root, &payload);
    else
        schedule_broadcast(schedule, schedule->team, root, &payload);
    return schedule_end(schedule, form);
}
