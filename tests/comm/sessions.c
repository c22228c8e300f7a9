/* Sessions before the world model, one after another, and beside it.
 * run: 1 3
 */
#include "verify.h"

enum { LONG_MESSAGE = 1 << 20 };

static int raised;

static void remember(MPI_Session *session, int *code, ...)
{
    raised = *session == MPI_SESSION_NULL ? -*code : *code;
}

static MPI_Comm comm_of_set(MPI_Session session, const char *name)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, name, &group);
    MPI_Comm_create_from_group(group, "org.dunlin.test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    return comm;
}

static void test_queries(void)
{
    MPI_Session session;
    MPI_Errhandler handler;
    MPI_Session_create_errhandler(remember, &handler);
    MPI_Info info = info_with("thread_level", "many");
    CHECK_ERROR(MPI_Session_init(info, handler, &session), MPI_ERR_INFO_VALUE);
    CHECK_EQUAL(raised, -MPI_ERR_INFO_VALUE);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_FUNNELED");
    MPI_Session_init(info, handler, &session);
    MPI_Errhandler_free(&handler);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    CHECK(has_value(info, "thread_level", "MPI_THREAD_FUNNELED"));
    MPI_Info_free(&info);

    int count, length = 0;
    char name[MPI_MAX_PSET_NAME_LEN];
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, count - 1, &length, NULL);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, count - 1, &length, name);
    CHECK(count == 2 && strcmp(name, "mpi://SELF") == 0);
    MPI_Session_get_pset_info(session, name, &info);
    CHECK(has_value(info, "mpi_size", "1"));
    MPI_Info_free(&info);
    CHECK_ERROR(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, count, &length, name), MPI_ERR_ARG);
    CHECK_ERROR(MPI_Session_get_pset_info(session, "mpi://MARS", &info), MPI_ERR_ARG);
    CHECK_EQUAL(raised, MPI_ERR_ARG);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);
}

/* Rank 0 ends its session while its messages, too long to be buffered, may not have been received. */
static void test_finalize_with_pending_sends(void)
{
    static int sent[LONG_MESSAGE / sizeof(int)], received[LENGTH_OF(sent)];
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Comm comm = comm_of_set(session, "mpi://WORLD");
    int rank, size, *last = &sent[LENGTH_OF(sent) - 1];
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    ++*last;
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    for (int target = 1; target < size && rank == 0; target++)
        MPI_Bsend(sent, LENGTH_OF(sent), MPI_INT, target, 0, comm);
    if (rank > 0) {
        MPI_Recv(received, LENGTH_OF(sent), MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(received[LENGTH_OF(sent) - 1], *last);
    }
    MPI_Session_finalize(&session);
}

static void test_beside_world(MPI_Session session)
{
    MPI_Comm comm = comm_of_set(session, "mpi://WORLD"), part;
    struct members all = members_between(0, world_size, 1);
    struct members self = members_between(world_rank, world_rank + 1, 1);
    verify_and_free(comm_of_set(session, "mpi://SELF"), &self, NULL);
    MPI_Info info = info_with("mpi_pset_name", "mpi://SELF");
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &part);
    verify_and_free(part, &self, NULL);
    MPI_Info_set(info, "mpi_pset_name", "mpi://WORLD");
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &part);
    verify_and_free(part, &all, NULL);
    MPI_Info_free(&info);
    verify_and_free(comm, &all, NULL);
}

int main(void)
{
    test_queries();
    for (int round = 0; round < 5; round++)
        test_finalize_with_pending_sends();
    int is_initialized;
    MPI_Initialized(&is_initialized);
    CHECK(!is_initialized);

    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    test_start();
    test_beside_world(session);
    MPI_Comm comm = comm_of_set(session, "mpi://WORLD");
    int status = test_end();
    MPI_Barrier(comm);
    MPI_Session_finalize(&session);
    test_finalize_with_pending_sends();
    return status;
}
