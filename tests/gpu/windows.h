/* Windows of ints in any kind of memory, and epochs of each kind on them. */
#pragma once

#include "buffers.h"

struct window {
    MPI_Win win;
    MPI_Comm comm; /* the world, or for a shared window this host's part of it */
    int flavor;
    enum allocator allocator; /* for a created or dynamic one */
    int rank;
    int size;
    int *memory;
    MPI_Aint *starts; /* the displacement of each rank's first byte */
};

static inline struct window window_open(int flavor, enum allocator allocator, int count)
{
    struct window window = {.flavor = flavor, .allocator = allocator};
    MPI_Aint bytes = count * (MPI_Aint)sizeof(int);
    MPI_Aint start = 0;
    if (flavor == MPI_WIN_FLAVOR_SHARED)
        MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &window.comm);
    else
        MPI_Comm_dup(MPI_COMM_WORLD, &window.comm);
    window.rank = rank_in(window.comm);
    window.size = size_of(window.comm);
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, window.comm, (void *)&window.memory, &window.win);
    } else if (flavor == MPI_WIN_FLAVOR_SHARED) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, window.comm, (void *)&window.memory, &window.win);
    } else if (flavor == MPI_WIN_FLAVOR_CREATE) {
        window.memory = device_allocate(allocator, bytes);
        MPI_Win_create(window.memory, bytes, 1, MPI_INFO_NULL, window.comm, &window.win);
    } else {
        window.memory = device_allocate(allocator, bytes);
        MPI_Win_create_dynamic(MPI_INFO_NULL, window.comm, &window.win);
        MPI_Win_attach(window.win, window.memory, bytes);
        MPI_Get_address(window.memory, &start);
    }
    window.starts = test_allocate(window.size * sizeof start);
    MPI_Allgather(&start, 1, MPI_AINT, window.starts, 1, MPI_AINT, window.comm);
    return window;
}

static inline void window_close(struct window *window)
{
    CHECK_EQUAL(MPI_Win_free(&window->win), MPI_SUCCESS);
    if (window->flavor == MPI_WIN_FLAVOR_CREATE || window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        device_free(window->allocator, window->memory);
    MPI_Comm_free(&window->comm);
    free(window->starts);
}

static inline void window_fill(const struct window *window, int seed, int count)
{
    int *values = values_of(seed, count);
    device_copy(window->memory, values, count * sizeof(int));
    free(values);
}

enum synchronisation { FENCE, POST_AND_START, LOCK, LOCK_ALL, SYNCHRONISATIONS };

/* Both are collective, and return the first error. A fence may already see an operation of the epoch fail. */
static inline int epoch_begin(const struct window *window, enum synchronisation synchronisation, int target)
{
    MPI_Group group;
    int error = MPI_SUCCESS;
    MPI_Win_get_group(window->win, &group);
    MPI_Barrier(window->comm);
    if (synchronisation == FENCE) {
        error = MPI_Win_fence(0, window->win);
    } else if (synchronisation == POST_AND_START) {
        MPI_Win_post(group, 0, window->win);
        MPI_Win_start(group, 0, window->win);
    } else if (synchronisation == LOCK) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window->win);
    } else {
        MPI_Win_lock_all(0, window->win);
    }
    MPI_Group_free(&group);
    return error;
}

static inline int epoch_end(const struct window *window, enum synchronisation synchronisation, int target)
{
    int error = synchronisation == FENCE            ? MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win)
                : synchronisation == POST_AND_START ? MPI_Win_complete(window->win)
                : synchronisation == LOCK           ? MPI_Win_unlock(target, window->win)
                                                    : MPI_Win_unlock_all(window->win);
    int as_target = synchronisation == POST_AND_START ? MPI_Win_wait(window->win) : MPI_SUCCESS;
    MPI_Barrier(window->comm);
    return error ? error : as_target;
}
