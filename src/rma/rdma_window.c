#include "rma/rdma_window.h"

#include <stdlib.h>

#include "base/settings.h"
#include "boot/boot.h"
#include "coll/algorithms/internal.h"
#include "node/node.h"
#include "rma/rdma_queue.h"
#include "transport/fabric/fabric.h"

struct registration *rdma_register(const struct win *win, void *base, int64_t size)
{
    if (size == 0)
        return NULL;
    struct payload memory = payload_of(&(struct buffer){base, size, datatype_predefined(DATATYPE_BYTE)});
    struct registration *registration = win->rdma->access->register_memory(&memory, true);
    if (!registration || (registration->key_length > 0 && registration->key_length <= KEY_LIMIT))
        return registration;
    rdma_deregister(win, registration);
    return NULL;
}

void rdma_deregister(const struct win *win, struct registration *registration)
{
    if (registration)
        win->rdma->access->deregister(registration);
}

static bool is_in_software(const struct remote_access *access)
{
    return !access->is_offloaded && settings.window_rdma == WINDOW_RDMA_AUTO;
}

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
 * connection. So a window that may see one uses RDMA only on memory that the library can keep.
 *
 * In software, keeping a dynamic window's directory would make each side wait for the other's CPU. A provider
 * for which no message is worth registering does not want the program's memory at all. */
static bool is_worth_using(const struct win *win, const struct remote_access *access)
{
    if (!access || settings.window_rdma == WINDOW_RDMA_OFF || win->flavor == MPI_WIN_FLAVOR_SHARED ||
        !spans_hosts(win))
        return false;
    if (is_in_software(access))
        return access->least_to_register < INT64_MAX && win->flavor != MPI_WIN_FLAVOR_DYNAMIC &&
               !may_outlive_a_rank(win);
    return win->flavor == MPI_WIN_FLAVOR_ALLOCATE || !may_outlive_a_rank(win);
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

/* Returns the key's length. */
static int16_t copy_key(char *to, const struct registration *registration)
{
    if (!registration)
        return 0;
    memcpy(to, registration->key, registration->key_length);
    return (int16_t)registration->key_length;
}

static void register_own(struct win *win, bool needs_control_block)
{
    struct rdma_window *rdma = win->rdma;
    struct rank_keys *keys = rdma->own_keys;
    const struct target *self = window_self(win);
    rdma->control = needs_control_block ? calloc(1, control_block_bytes(win)) : NULL;
    if (rdma->control)
        rdma->control_registration = rdma_register(win, rdma->control, control_block_bytes(win));
    if (!rdma->is_in_software || (self->size >= LEAST_IN_SOFTWARE && !self->is_on_gpu))
        rdma->memory_registration = rdma_register(win, self->memory, self->size);
    keys->control_address = (uintptr_t)rdma->control;
    keys->control_length = copy_key(keys->bytes, rdma->control_registration);
    keys->memory_length = copy_key(keys->bytes + keys->control_length, rdma->memory_registration);
}

/* This process serves relays from the moment that another has its key, and cannot wait for a key then. */
static void prepare_atomics(struct win *win)
{
    struct target *self = window_self(win);
    self->address = (uintptr_t)self->memory;
    win->rdma->own_keys->accepts_atomics = true;
    win->rdma->control->accumulate_lock =
        initial_accumulate_lock(win->flavor != MPI_WIN_FLAVOR_DYNAMIC && !self->is_on_gpu &&
                                directory_find(self->rdma_queue, (uintptr_t)self->memory, self->size));
}

enum { LONGEST_KEYS = sizeof(struct rank_keys) + 2 * (size_t)KEY_LIMIT };

int64_t rdma_prepare(struct win *win)
{
    const struct remote_access *access = fabric_remote_access();
    struct rdma_window *rdma = win->rdma = is_worth_using(win, access) ? malloc(sizeof *rdma) : NULL;
    if (!rdma)
        return 0;
    *rdma = (struct rdma_window){
        .access = access, .is_in_software = is_in_software(access), .own_keys = calloc(1, LONGEST_KEYS)};
    bool is_dynamic = win->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    bool tries_atomics = wants_atomics(win) && !lacks_atomics_to_a_peer(win);
    if (rdma->own_keys)
        register_own(win, is_dynamic || tries_atomics);
    if (!rdma->own_keys || (is_dynamic && !rdma->control_registration)) {
        rdma_destroy(win, false);
        return 0;
    }
    if (tries_atomics && rdma->control_registration && has_own_atomics(win))
        prepare_atomics(win);
    return round_up(rdma->own_keys->control_length + rdma->own_keys->memory_length, sizeof(uint64_t));
}

int rdma_exchange_keys(struct win *win, int64_t longest_keys)
{
    static const char no_keys[LONGEST_KEYS];
    if (longest_keys == 0) {
        rdma_destroy(win, false);
        return MPI_SUCCESS;
    }
    struct rdma_window *rdma = win->rdma;
    int64_t stride = (int64_t)sizeof(struct rank_keys) + longest_keys;
    char *keys = malloc(win->size * stride);
    if (!keys)
        return fail_no_memory("the keys of a window");
    int error = internal_allgather(win->comm, rdma ? (void *)rdma->own_keys : no_keys, keys, stride);
    if (error || !rdma) {
        free(keys);
        return error;
    }
    rdma->keys = keys;
    rdma->key_stride = stride;
    win->has_rdma_atomics = true;
    for (int rank = 0; rank < win->size; rank++)
        win->has_rdma_atomics &= keys_of(win, rank)->accepts_atomics != 0;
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
    free(rdma->own_keys);
    if (is_in_use) {
        list_append(&kept_windows, &rdma->link);
    } else {
        directory_close(win);
        rdma_deregister(win, rdma->memory_registration);
        rdma_deregister(win, rdma->control_registration);
        free(rdma->control);
        free(rdma);
    }
    win->rdma = NULL;
}
