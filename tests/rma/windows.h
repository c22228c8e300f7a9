/* Windows of every flavour that look alike to a test. */
#pragma once

#include "check.h"

static const int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_SHARED,
                              MPI_WIN_FLAVOR_DYNAMIC};

struct window {
    MPI_Win win;
    MPI_Comm comm; /* the world, or for a shared window this host's part of it */
    int flavor;
    int rank;
    int size;
    void *memory;
    MPI_Aint *starts; /* the displacement of each rank's first byte */
};

/* The memory is zero, and displacements count bytes. */
static inline struct window window_open_on(MPI_Comm parent, int flavor, MPI_Aint bytes)
{
    struct window window = {.flavor = flavor};
    if (flavor == MPI_WIN_FLAVOR_SHARED)
        MPI_Comm_split_type(parent, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &window.comm);
    else
        MPI_Comm_dup(parent, &window.comm);
    MPI_Comm_rank(window.comm, &window.rank);
    MPI_Comm_size(window.comm, &window.size);
    MPI_Aint start = 0;
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, window.comm, &window.memory, &window.win);
    } else if (flavor == MPI_WIN_FLAVOR_SHARED) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, window.comm, &window.memory, &window.win);
    } else if (flavor == MPI_WIN_FLAVOR_CREATE) {
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &window.memory);
        MPI_Win_create(window.memory, bytes, 1, MPI_INFO_NULL, window.comm, &window.win);
    } else {
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &window.memory);
        MPI_Win_create_dynamic(MPI_INFO_NULL, window.comm, &window.win);
        MPI_Win_attach(window.win, window.memory, bytes);
        MPI_Get_address(window.memory, &start);
    }
    memset(window.memory, 0, bytes);
    window.starts = test_allocate(window.size * sizeof start);
    MPI_Allgather(&start, 1, MPI_AINT, window.starts, 1, MPI_AINT, window.comm);
    return window;
}

static inline struct window window_open(int flavor, MPI_Aint bytes)
{
    return window_open_on(MPI_COMM_WORLD, flavor, bytes);
}

static inline void window_close(struct window *window)
{
    CHECK_EQUAL(MPI_Win_free(&window->win), MPI_SUCCESS);
    CHECK(window->win == MPI_WIN_NULL);
    if (window->flavor == MPI_WIN_FLAVOR_CREATE || window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
        MPI_Free_mem(window->memory);
    MPI_Comm_free(&window->comm);
    free(window->starts);
}

/* Runs a test on a new window of each flavour. */
static inline void for_each_flavor(MPI_Aint bytes, void (*test)(const struct window *))
{
    for (int index = 0; index < LENGTH_OF(flavors); index++) {
        struct window window = window_open(flavors[index], bytes);
        test(&window);
        window_close(&window);
    }
}

static inline int next_rank(const struct window *window)
{
    return (window->rank + 1) % window->size;
}

/* Returns once the operations that all ranks have completed are visible in the window's memory. */
static inline void window_settle(const struct window *window)
{
    MPI_Win_sync(window->win);
    MPI_Barrier(window->comm);
    MPI_Win_sync(window->win);
}
