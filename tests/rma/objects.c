/* What a window says of itself, where its memory lies, and unusual operations.
 *
 * run: 1 3
 */
#include "windows.h"

static MPI_Info info_of(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static bool has_hint(MPI_Win win, const char *key, const char *expected)
{
    MPI_Info info;
    char value[64];
    int flag;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &flag);
    MPI_Info_free(&info);
    return expected ? flag && strcmp(value, expected) == 0 : !flag;
}

static void set_hint(MPI_Win win, const char *key, const char *value)
{
    MPI_Info info = info_of(key, value);
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
}

static void *attribute_of(MPI_Win win, int keyval)
{
    void *value;
    int flag;
    MPI_Win_get_attr(win, keyval, &value, &flag);
    CHECK(flag);
    return value;
}

static int deletions;

static int count_deletion(MPI_Win win, int keyval, void *value, void *state)
{
    (void)keyval;
    CHECK(value == state && *(int *)attribute_of(win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED);
    deletions++;
    return MPI_SUCCESS;
}

static void test_attributes(const struct window *window)
{
    bool is_dynamic = window->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    CHECK(attribute_of(window->win, MPI_WIN_BASE) == (is_dynamic ? MPI_BOTTOM : window->memory));
    CHECK_EQUAL(*(MPI_Aint *)attribute_of(window->win, MPI_WIN_SIZE), is_dynamic ? 0 : 24);
    CHECK_EQUAL(*(int *)attribute_of(window->win, MPI_WIN_DISP_UNIT), 1);
    CHECK_EQUAL(*(int *)attribute_of(window->win, MPI_WIN_CREATE_FLAVOR), window->flavor);

    int keyval;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &keyval, &deletions);
    MPI_Win_set_attr(window->win, keyval, &deletions);
    MPI_Win_delete_attr(window->win, keyval);
    MPI_Win_set_attr(window->win, keyval, &deletions);
    CHECK(attribute_of(window->win, keyval) == &deletions);
    MPI_Win_free_keyval(&keyval);
}

static void test_names_and_hints(const struct window *window)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Win_get_name(window->win, name, &length);
    CHECK(length == 0 && name[0] == '\0');
    MPI_Win_set_name(window->win, " halo  ");
    MPI_Win_get_name(window->win, name, &length);
    CHECK(length == 5 && strcmp(name, " halo") == 0);
    MPI_Win_get_name(MPI_WIN_NULL, name, &length);
    CHECK(strcmp(name, "MPI_WIN_NULL") == 0);

    CHECK(has_hint(window->win, "accumulate_ordering", "rar,raw,war,waw"));
    set_hint(window->win, "accumulate_ordering", "raw,waw");
    set_hint(window->win, "accumulate_ordering", "raw,");
    set_hint(window->win, "no_locks", "true");
    set_hint(window->win, "colour", "red");
    CHECK(has_hint(window->win, "accumulate_ordering", "raw,waw") &&
          has_hint(window->win, "no_locks", "true"));
    CHECK(has_hint(window->win, "same_size", "false") && has_hint(window->win, "colour", NULL));
}

/* Rank 0 has no memory, and rank r has r elements of 3 bytes. */
static void test_shared_layout(MPI_Comm host, bool is_contiguous)
{
    int rank;
    int size;
    char *own;
    MPI_Win win;
    MPI_Comm_rank(host, &rank);
    MPI_Comm_size(host, &size);
    MPI_Info info = info_of("alloc_shared_noncontig", is_contiguous ? "false" : "true");
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "1048576");
    MPI_Win_allocate_shared_c(3L * rank, 3, info, host, &own, &win);
    MPI_Info_free(&info);
    CHECK(has_hint(win, "alloc_shared_noncontig", is_contiguous ? "false" : "true"));
    if (rank == 1 || !is_contiguous)
        CHECK_EQUAL((uintptr_t)own % 1048576, 0);
    CHECK((own == NULL) == (rank == 0 && !is_contiguous));
    if (own)
        memset(own, rank, 3L * rank);
    MPI_Win_fence(0, win);

    char *next;
    MPI_Aint bytes;
    int unit;
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &next);
    CHECK_EQUAL(bytes, size > 1 ? 3 : 0);
    for (int other = 0; other < size; other++) {
        char *base;
        MPI_Win_shared_query(win, other, &bytes, &unit, &base);
        CHECK(bytes == 3L * other && unit == 3 && (base == next || !is_contiguous) &&
              (base == own || other != rank));
        for (int index = 0; index < bytes; index++)
            CHECK_EQUAL(base[index], other);
        next = base ? base + bytes : NULL;
    }
    MPI_Win_free(&win);
}

/* An allocated window shares exactly the parts that are on this host, and each has its own unit. */
static void test_allocated_layout(MPI_Comm host)
{
    int *own;
    MPI_Win win;
    MPI_Win_allocate(8 * sizeof(int), (world_rank + 1) * (int)sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                     &own, &win);
    int next = (world_rank + 1) % world_size;
    MPI_Win_fence(0, win);
    MPI_Put(&next, 1, MPI_INT, next, 2, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    int unseen;
    MPI_Comm_size(host, &unseen);
    for (int rank = 0; rank < world_size; rank++) {
        int *base;
        MPI_Aint bytes;
        MPI_Aint unit;
        MPI_Win_shared_query_c(win, rank, &bytes, &unit, &base);
        CHECK(bytes == 0 || base[2 * unit / sizeof(int)] == rank);
        unseen -= bytes > 0;
    }
    CHECK(unseen == 0 || getenv("DUNLIN_TRANSPORTS"));
    MPI_Win_free(&win);
}

/* MPI_PROC_NULL means the first rank that has memory, whether or not this process can reach it. */
static void test_created_layout(void)
{
    char own[4] = {0};
    char *base;
    MPI_Aint bytes;
    MPI_Win win;
    MPI_Win_create(own, sizeof own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &(int){0}, &base);
    CHECK(world_rank == 0 ? base == own && bytes == sizeof own : !base && bytes == 0);
    MPI_Win_free(&win);
}

static void test_aligned_memory(void)
{
    char *memory;
    MPI_Info info = info_of("mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(100, info, &memory);
    CHECK_EQUAL((uintptr_t)memory % 65536, 0);
    MPI_Free_mem(memory);
    MPI_Info_free(&info);
}

static void test_operations_on_nothing(const struct window *window)
{
    int value = 7;
    MPI_Request requests[2];
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, MPI_PROC_NULL, 0, window->win);
    MPI_Fetch_and_op(&value, &value, MPI_INT, MPI_PROC_NULL, 0, MPI_SUM, window->win);
    MPI_Win_flush(MPI_PROC_NULL, window->win);
    MPI_Win_unlock(MPI_PROC_NULL, window->win);
    MPI_Win_lock_all(0, window->win);
    MPI_Rget(&value, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window->win, &requests[0]);
    MPI_Rput(NULL, 0, MPI_INT, next_rank(window), 1000, 0, MPI_INT, window->win, &requests[1]);
    MPI_Accumulate(NULL, 0, MPI_BYTE, next_rank(window), 0, 0, MPI_BYTE, MPI_SUM, window->win);
    CHECK(requests[0] != MPI_REQUEST_NULL && requests[1] != MPI_REQUEST_NULL);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Win_unlock_all(window->win);
    MPI_Win_post(MPI_GROUP_EMPTY, 0, window->win);
    MPI_Win_start(MPI_GROUP_EMPTY, 0, window->win);
    MPI_Win_complete(window->win);
    MPI_Win_wait(window->win);
    CHECK_EQUAL(value, 7);
}

/* The origin may be shorter than the target, of which a fetch still returns all. */
static void test_unequal_lengths(const struct window *window)
{
    int values[] = {1, 2, 3};
    int fetched[2][4] = {{-1, -1, -1, -1}, {-1, -1, -1, -1}};
    int rank = next_rank(window);
    MPI_Aint at = window->starts[rank];
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window->win);
    MPI_Put(values, 3, MPI_INT, rank, at, 6, MPI_INT, window->win);
    MPI_Win_flush(rank, window->win);
    MPI_Get_accumulate(values, 2, MPI_INT, fetched[0], 4, MPI_INT, rank, at, 3, MPI_INT, MPI_SUM,
                       window->win);
    MPI_Get_accumulate(NULL, -1, MPI_DATATYPE_NULL, fetched[1], 4, MPI_INT, rank, at, 4, MPI_INT, MPI_NO_OP,
                       window->win);
    MPI_Win_unlock(rank, window->win);
    CHECK(memcmp(fetched, (int[2][4]){{1, 2, 3, -1}, {2, 4, 3, 0}}, sizeof fetched) == 0);
}

/* Such a type is predefined, but has no name to send. */
static void test_unnamed_type(const struct window *window)
{
    double own = 2.5;
    MPI_Datatype type;
    MPI_Type_create_f90_real(15, MPI_UNDEFINED, &type);
    MPI_Win_fence(0, window->win);
    MPI_Accumulate(&own, 1, type, 0, window->starts[0], 1, type, MPI_SUM, window->win);
    MPI_Win_fence(0, window->win);
    CHECK(*(double *)window->memory == (window->rank == 0 ? own * window->size : 0));
}

int main(void)
{
    test_start();
    for_each_flavor(24, test_attributes);
    CHECK_EQUAL(deletions, 2 * LENGTH_OF(flavors));
    for_each_flavor(24, test_names_and_hints);
    for_each_flavor(24, test_operations_on_nothing);
    for_each_flavor(24, test_unequal_lengths);
    for_each_flavor(24, test_unnamed_type);
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    test_shared_layout(host, true);
    test_shared_layout(host, false);
    test_allocated_layout(host);
    MPI_Comm_free(&host);
    test_created_layout();
    test_aligned_memory();
    return test_end();
}
