/* At MPI_THREAD_SERIALIZED, the thread that started MPI makes calls that are allowed at any time, while
 * another makes ordinary ones. Both make and free info objects, which is as safe as at MPI_THREAD_MULTIPLE.
 * With TEST_LEVEL=inherited, the program asks for less, and gets that level because of an earlier session.
 * So few rounds do not always show a race by themselves, but they do to ThreadSanitizer.
 *
 * run: 1 TEST_LEVEL=asked
 * run: 1 TEST_LEVEL=inherited
 */
#include <pthread.h>
#include <stdatomic.h>

#include "check.h"

enum { ROUNDS = 5000, BATCH = 8 };

#define ASSERTION "mpi_assert_no_any_tag"

static _Atomic bool has_begun;
static _Atomic bool may_end;

static void use_serialized_session(void)
{
    MPI_Info info;
    MPI_Session session;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_SERIALIZED");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_finalize(&session);
    MPI_Info_free(&info);
}

/* Each duplicate keeps its hints in an info object. */
static void *duplicate_until_told(void *hints)
{
    while (!may_end) {
        MPI_Comm comm;
        MPI_Comm_dup_with_info(MPI_COMM_SELF, *(MPI_Info *)hints, &comm);
        MPI_Comm_free(&comm);
        has_begun = true;
    }
    return NULL;
}

static void check_new_infos_are_empty(void)
{
    MPI_Info infos[BATCH];
    for (int index = 0; index < BATCH; index++)
        MPI_Info_create(&infos[index]);
    for (int index = 0; index < BATCH; index++) {
        int keys = -1;
        MPI_Info_get_nkeys(infos[index], &keys);
        CHECK_EQUAL(keys, 0);
        MPI_Info_free(&infos[index]);
    }
}

int main(void)
{
    const char *level = getenv("TEST_LEVEL");
    CHECK(level);
    bool is_inherited = strcmp(level, "inherited") == 0;
    if (is_inherited)
        use_serialized_session();
    test_start_threads(is_inherited ? MPI_THREAD_FUNNELED : MPI_THREAD_SERIALIZED);
    int provided;
    MPI_Query_thread(&provided);
    CHECK_EQUAL(provided, MPI_THREAD_SERIALIZED);

    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, ASSERTION, "true");
    pthread_t worker;
    CHECK_EQUAL(pthread_create(&worker, NULL, duplicate_until_told, &hints), 0);
    while (!has_begun)
        sched_yield();
    for (int round = 0; round < ROUNDS; round++)
        check_new_infos_are_empty();
    may_end = true;
    CHECK_EQUAL(pthread_join(worker, NULL), 0);
    MPI_Info_free(&hints);
    return test_end();
}
