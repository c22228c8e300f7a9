#include "rma/rdma_window.h"

#include <stdlib.h>

#include "base/settings.h"
#include "boot/boot.h"
#include "coll/algorithms/internal.h"
#include "node/node.h"
#include "rma/rdma_queue.h"
#include "transport/fabric/fabric.h"

static bool spans_hosts(const struct win *win)
{
    for (int rank = 0; rank < win->size; rank++)
        if (!node_is_local(group_process(win->comm->group, rank)))
            return true;
    return false;
}

static bool may_outlive_a_rank(const struct win *win)
{
    for (int rank = 0; rank < win->size; rank++)
        if (group_process(win->comm->group, rank).job != boot.job)
            return true;
    return boot.tolerates_faults;
}

/* After a death MPI_Win_free waits for nobody, and no card can be stopped from writing without breaking its
 * connection. So a window that may see one uses RDMA only on memory that the library can keep. */
static bool is_worth_using(const struct win *win, const struct remote_access *access)
{
    if (!access || !spans_hosts(win) || win->flavor == MPI_WIN_FLAVOR_SHARED ||
        (win->flavor != MPI_WIN_FLAVOR_ALLOCATE && may_outlive_a_rank(win)))
        return false;
    return settings.window_rdma == WINDOW_RDMA_AUTO ? access->is_offloaded
                                                    : settings.window_rdma != WINDOW_RDMA_OFF;
}

/* Nothing could take a lock word back from a dead rank, whose atomics may still be on their way. */
static bool wants_atomics(const struct win *win)
{
    bool is_wanted = settings.window_rdma == WINDOW_RDMA_ALL ||
                     (settings.window_rdma == WINDOW_RDMA_AUTO && win->rdma->access->offloads_atomics);
    return is_wanted && !may_outlive_a_rank(win);
}

static bool has_own_atomics(struct win *win)
{
    struct rdma_queue *own = rdma_queue_to(win, win->rank);
    return own && rdma_reaches(own) && own->has_atomics;
}

/* Atomics that go through their target's CPU are slower than messages. The pairs that have talked so far
 * show whether that would be the rule. */
static bool lacks_atomics_to_a_peer(const struct win *win)
{
    const struct remote_access *access = win->rdma->access;
    for (int rank = 0; rank < win->size && settings.window_rdma == WINDOW_RDMA_AUTO; rank++) {
        struct peer *peer = window_peer(win, rank);
        if (!peer || !peer->transport || node_is_local(peer->process))
            continue;
        enum reach reach = access->reach(peer);
        if (reach == REACH_NEVER || (reach == REACH_NOW && !access->has_atomics(peer)))
            return true;
    }
    return false;
}

static bool make_control_block(struct rdma_window *rdma)
{
    int64_t bytes = control_block_bytes(rdma->win);
    rdma->control = calloc(1, bytes);
    rdma->own_key = calloc(1, sizeof *rdma->own_key + KEY_LIMIT);
    struct payload memory = payload_of_bytes(rdma->control, bytes);
    if (rdma->control && rdma->own_key)
        rdma->registration = rdma_register(rdma->win, &memory);
    if (!rdma->registration)
        return false;
    rdma->own_key->address = (uintptr_t)rdma->control;
    rdma->own_key->length = (int32_t)rdma->registration->key_length;
    memcpy(rdma->own_key->bytes, rdma->registration->key, rdma->own_key->length);
    return true;
}

/* This process serves relays from the moment that another has its key, and cannot wait for a key then. */
static void prepare_atomics(struct win *win)
{
    const struct target *self = window_self(win);
    win->rdma->own_key->accepts_atomics = true;
    win->rdma->control->accumulate_lock =
        initial_accumulate_lock(win->flavor != MPI_WIN_FLAVOR_DYNAMIC && !self->is_on_gpu &&
                                directory_find(self->rdma_queue, (uintptr_t)self->memory, self->size));
}

int64_t rdma_prepare(struct win *win)
{
    const struct remote_access *access = fabric_remote_access();
    win->rdma = is_worth_using(win, access) ? malloc(sizeof *win->rdma) : NULL;
    if (!win->rdma)
        return 0;
    *win->rdma = (struct rdma_window){.win = win, .access = access};
    if (!make_control_block(win->rdma)) {
        rdma_destroy(win, false);
        return 0;
    }
    directory_open(win);
    if (wants_atomics(win) && !lacks_atomics_to_a_peer(win) && has_own_atomics(win))
        prepare_atomics(win);
    return round_up(win->rdma->own_key->length, sizeof(uint64_t));
}

int rdma_exchange_keys(struct win *win, int64_t longest_key)
{
    static const char no_key[sizeof(struct control_key) + KEY_LIMIT];
    if (longest_key == 0)
        return MPI_SUCCESS;
    struct rdma_window *rdma = win->rdma;
    int64_t stride = (int64_t)sizeof(struct control_key) + longest_key;
    char *keys = malloc(win->size * stride);
    if (!keys)
        return fail_no_memory("the keys of a window");
    int error = internal_allgather(win->comm, rdma ? (void *)rdma->own_key : no_key, keys, stride);
    if (error || !rdma) {
        free(keys);
        return error;
    }
    rdma->keys = keys;
    rdma->key_stride = stride;
    win->has_rdma_atomics = true;
    for (int rank = 0; rank < win->size; rank++)
        win->has_rdma_atomics &= control_key_of(win, rank)->accepts_atomics != 0;
    return MPI_SUCCESS;
}

/* Those that were freed in use, whose registrations last as long as the process. */
static struct list kept_windows;

void rdma_destroy(struct win *win, bool is_in_use)
{
    struct rdma_window *rdma = win->rdma;
    if (!rdma)
        return;
    rdma_queues_destroy(win);
    free(rdma->keys);
    free(rdma->own_key);
    if (is_in_use) {
        list_append(&kept_windows, &rdma->link);
    } else {
        directory_close(win);
        if (rdma->registration)
            rdma->access->deregister(rdma->registration);
        free(rdma->control);
        free(rdma);
    }
    win->rdma = NULL;
}
