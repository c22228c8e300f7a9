/* Misuse of windows, and a shortage of memory.
 *
 * run: 2
 * run: 2 DUNLIN_TRANSPORTS=tcp
 */
#include "windows.h"

enum { BYTES = 64, LONG_BYTES = 100000 };

static int values[LONG_BYTES / sizeof(int)];

static int put_one(const struct window *window, int rank)
{
    return MPI_Put(values, 1, MPI_INT, rank, window->starts[rank], 1, MPI_INT, window->win);
}

static void check_cannot_begin(MPI_Win win)
{
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_start(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
}

static void test_epochs(const struct window *window)
{
    MPI_Win win = window->win;
    MPI_Request request;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_ERROR(put_one(window, 0), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Fetch_and_op(values, values + 1, MPI_INT, 0, window->starts[0], MPI_SUM, win),
                MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_unlock(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_flush(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_flush_local_all(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_test(win, values), MPI_ERR_RMA_SYNC);

    MPI_Win_fence(0, win);
    CHECK_ERROR(MPI_Rget(values, 1, MPI_INT, 0, window->starts[0], 1, MPI_INT, win, &request),
                MPI_ERR_RMA_SYNC);
    CHECK_ERROR(put_one(window, window->rank), MPI_SUCCESS);
    check_cannot_begin(win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK_ERROR(put_one(window, 0), MPI_ERR_RMA_SYNC);

    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    check_cannot_begin(win);
    CHECK_ERROR(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(put_one(window, window->size - 1), window->size > 1 ? MPI_ERR_RMA_SYNC : MPI_SUCCESS);
    MPI_Win_unlock(0, win);

    MPI_Win_lock_all(0, win);
    check_cannot_begin(win);
    CHECK_ERROR(MPI_Win_unlock(0, win), MPI_ERR_RMA_SYNC);
    MPI_Win_unlock_all(win);

    MPI_Win_start(MPI_GROUP_EMPTY, 0, win);
    check_cannot_begin(win);
    CHECK_ERROR(put_one(window, 0), MPI_ERR_RMA_SYNC);
    MPI_Win_complete(win);

    MPI_Win_post(MPI_GROUP_EMPTY, 0, win);
    CHECK_ERROR(MPI_Win_post(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    MPI_Win_wait(win);
}

static void test_arguments(const struct window *window)
{
    MPI_Win win = window->win;
    MPI_Aint at = window->starts[0];
    MPI_Datatype derived;
    MPI_Type_contiguous(1, MPI_INT, &derived);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Win_lock(0, 0, 0, win), MPI_ERR_LOCKTYPE);
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, window->size, 0, win), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Win_lock_all(MPI_MODE_NOPUT, win), MPI_ERR_ASSERT);
    CHECK_ERROR(MPI_Win_fence(MPI_MODE_NOCHECK, win), MPI_ERR_ASSERT);
    CHECK_ERROR(MPI_Win_set_attr(win, MPI_WIN_BASE, NULL), MPI_ERR_KEYVAL);
    MPI_Win_lock_all(0, win);
    CHECK_ERROR(MPI_Put(values, 1, MPI_INT, -7, at, 1, MPI_INT, win), MPI_ERR_RANK);
    CHECK_ERROR(MPI_Put(values, 1, MPI_INT, 0, at, -1, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Put(values, 1, MPI_INT, 0, at, 1, derived, win), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Put(values, 2, MPI_INT, 0, at, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Get(values, 1, MPI_INT, 0, at, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_ERROR(MPI_Accumulate(values, 1, MPI_INT, 0, at, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(values, 1, MPI_FLOAT, 0, at, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(values, 1, MPI_FLOAT, 0, at, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Fetch_and_op(NULL, values, MPI_INT, 0, at, MPI_SUM, win), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Fetch_and_op(values, values + 1, MPI_BYTE, 0, at, MPI_SUM, win), MPI_ERR_OP);
    MPI_Type_commit(&derived);
    CHECK_ERROR(MPI_Fetch_and_op(values, values + 1, derived, 0, at, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Compare_and_swap(values, values, values + 1, MPI_FLOAT, 0, at, win), MPI_ERR_TYPE);
    MPI_Win_unlock_all(win);
    MPI_Type_free(&derived);
}

/* Only the target knows a dynamic window's bounds, so there the flush reports the error. */
static void check_out_of_range(const struct window *window, int rank, int code)
{
    bool is_deferred = window->flavor == MPI_WIN_FLAVOR_DYNAMIC && rank != window->rank;
    CHECK_ERROR(code, is_deferred ? MPI_SUCCESS : MPI_ERR_RMA_RANGE);
    CHECK_ERROR(MPI_Win_flush(rank, window->win), is_deferred ? MPI_ERR_RMA_RANGE : MPI_SUCCESS);
}

static void test_ranges(const struct window *window)
{
    MPI_Win win = window->win;
    MPI_Datatype backwards;
    MPI_Type_vector(2, 1, -2, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    memset(values, 1, sizeof values);
    for (int rank = 0; rank < window->size; rank++) {
        MPI_Aint at = window->starts[rank];
        /* A first access opens any fast path. */
        CHECK_ERROR(MPI_Put("", 1, MPI_CHAR, rank, at + window->rank, 1, MPI_CHAR, win), MPI_SUCCESS);
        MPI_Win_flush(rank, win);
        check_out_of_range(window, rank, MPI_Put(values, 1, MPI_INT, rank, at + BYTES - 3, 1, MPI_INT, win));
        check_out_of_range(window, rank, MPI_Put(values, 2, MPI_INT, rank, at + 4, 1, backwards, win));
        check_out_of_range(window, rank,
                           MPI_Fetch_and_op(values, values + 1, MPI_INT, rank, at + BYTES, MPI_SUM, win));
        check_out_of_range(window, rank,
                           MPI_Put(values, LONG_BYTES, MPI_BYTE, rank, at, LONG_BYTES, MPI_BYTE, win));
        check_out_of_range(window, rank,
                           MPI_Get(values, LONG_BYTES, MPI_BYTE, rank, at, LONG_BYTES, MPI_BYTE, win));
        CHECK_ERROR(MPI_Get(values, 1, MPI_INT, rank, INT64_MAX, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
        if (window->flavor != MPI_WIN_FLAVOR_DYNAMIC)
            CHECK_ERROR(MPI_Get(values, 1, MPI_INT, rank, -1, 1, MPI_INT, win), MPI_ERR_DISP);
    }
    CHECK_ERROR(MPI_Win_unlock_all(win), MPI_SUCCESS);
    window_settle(window);
    CHECK(memcmp(window->memory, (char[BYTES]){0}, BYTES) == 0 && values[1] == 0x01010101);
    MPI_Type_free(&backwards);
}

static void test_attachments(const struct window *window)
{
    MPI_Win win = window->win;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    if (window->flavor != MPI_WIN_FLAVOR_DYNAMIC) {
        CHECK_ERROR(MPI_Win_attach(win, values, 4), MPI_ERR_RMA_FLAVOR);
        CHECK_ERROR(MPI_Win_detach(win, values), MPI_ERR_RMA_FLAVOR);
        return;
    }
    void *base;
    CHECK_ERROR(MPI_Win_shared_query(win, 0, &(MPI_Aint){0}, &(int){0}, &base), MPI_ERR_RMA_FLAVOR);
    CHECK_ERROR(MPI_Win_attach(win, values + 2, 8), MPI_SUCCESS);
    CHECK_ERROR(MPI_Win_attach(win, values, 9), MPI_ERR_RMA_ATTACH);
    CHECK_ERROR(MPI_Win_attach(win, values, 8), MPI_SUCCESS);
    CHECK_ERROR(MPI_Win_detach(win, values + 1), MPI_ERR_RMA_ATTACH);
    CHECK_ERROR(MPI_Win_attach(win, NULL, 0), MPI_SUCCESS);
    CHECK_ERROR(MPI_Win_detach(win, NULL), MPI_SUCCESS);

    MPI_Aint at;
    MPI_Get_address(values, &at);
    MPI_Win_lock_all(0, win);
    CHECK_ERROR(MPI_Get(values + 4, 4, MPI_INT, window->rank, at, 4, MPI_INT, win), MPI_SUCCESS);
    MPI_Win_flush_all(win);
    CHECK_ERROR(MPI_Win_detach(win, values + 2), MPI_SUCCESS);
    CHECK_ERROR(MPI_Get(values + 4, 4, MPI_INT, window->rank, at, 4, MPI_INT, win), MPI_ERR_RMA_RANGE);
    MPI_Win_unlock_all(win);
}

static void test_creation(void)
{
    MPI_Win win;
    void *base;
    CHECK_ERROR(MPI_Win_create(values, -1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_SIZE);
    CHECK_ERROR(MPI_Win_create(values, 4, 0, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_DISP);
    CHECK_ERROR(MPI_Win_create(NULL, 4, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_BASE);
    CHECK_ERROR(MPI_Win_fence(0, MPI_WIN_NULL), MPI_ERR_WIN);
    CHECK_ERROR(MPI_Free_mem(values), MPI_ERR_BASE);

    MPI_Aint sizes[] = {(MPI_Aint)1 << 45, INT64_MAX};
    for (int index = 0; index < LENGTH_OF(sizes); index++) {
        MPI_Aint size = world_rank == 1 ? sizes[index] : 8;
        CHECK_ERROR(MPI_Win_allocate(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_NO_MEM);
        CHECK(win == MPI_WIN_NULL);
    }

    struct window host = window_open(MPI_WIN_FLAVOR_SHARED, 1);
    if (host.size < world_size)
        CHECK_ERROR(MPI_Win_allocate_shared(1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
                    MPI_ERR_RMA_SHARED);
    window_close(&host);

    struct window alone = window_open_on(MPI_COMM_SELF, MPI_WIN_FLAVOR_CREATE, 1);
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Win_set_errhandler(alone.win, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Win_post(world, 0, alone.win), MPI_ERR_GROUP);
    MPI_Group_free(&world);
    window_close(&alone);
}

int main(void)
{
    test_start();
    test_return_errors();
    test_creation();
    for_each_flavor(BYTES, test_epochs);
    for_each_flavor(BYTES, test_arguments);
    for_each_flavor(BYTES, test_ranges);
    for_each_flavor(BYTES, test_attachments);
    return test_end();
}
