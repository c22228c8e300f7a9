/* Spawning: what the children get, what the parents are told, and how both disconnect.
 *
 * run: 1 3
 */
#include <limits.h>

#include "family.h"

static char *odd_arguments[] = {"arguments", "", "two words", "$HOME;'\"*", "-n", NULL};

static int attribute(int keyval)
{
    int *value;
    int is_set;
    MPI_Comm_get_attr(MPI_COMM_WORLD, keyval, &value, &is_set);
    CHECK(is_set);
    return *value;
}

static void check_own_parent(MPI_Comm parent)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(parent, name, &length);
    CHECK(strcmp(name, "MPI_COMM_PARENT") == 0);
    CHECK(parent_of_job() == parent);
    CHECK_EQUAL(rank_in(parent), world_rank);
    CHECK_EQUAL(size_of(parent), world_size);
    CHECK(attribute(MPI_UNIVERSE_SIZE) >= world_size + remote_size_of(parent));
}

/* What a child reports about itself. */
struct child_report {
    int app_number;
    int argument_count;
    int returns_errors;
    char folder[PATH_MAX];
};

static void send_report(MPI_Comm parent, int argument_count)
{
    struct child_report own = {.app_number = attribute(MPI_APPNUM), .argument_count = argument_count};
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(parent, &handler);
    own.returns_errors = handler == MPI_ERRORS_RETURN;
    MPI_Errhandler_free(&handler);
    CHECK(getcwd(own.folder, sizeof own.folder));
    MPI_Allgather(&own, sizeof own, MPI_BYTE, NULL, 0, MPI_BYTE, parent);
}

static void gather_reports(MPI_Comm children, struct child_report *reports, int count)
{
    CHECK_EQUAL(remote_size_of(children), count);
    MPI_Allgather(NULL, 0, MPI_BYTE, reports, sizeof *reports, MPI_BYTE, children);
    disconnect(children);
}

static int be_child(int count, char **arguments, MPI_Comm parent)
{
    check_own_parent(parent);
    if (has_role(arguments, "arguments")) {
        CHECK_EQUAL(count, LENGTH_OF(odd_arguments));
        for (int index = 1; index < count; index++)
            CHECK(strcmp(arguments[index], odd_arguments[index - 1]) == 0);
        exchange(parent, LONG_COUNT);
    } else if (has_role(arguments, "nested")) {
        exchange_and_disconnect(spawn_role("plain", 1, MPI_COMM_WORLD));
    } else if (has_role(arguments, "plain")) {
        exchange(parent, 1);
        exchange(parent, LONG_COUNT);
    } else {
        send_report(parent, count);
    }
    disconnect(parent);
    CHECK(parent_of_job() == MPI_COMM_NULL);
    return child_end();
}

/* The other ranks pass nothing that makes sense. */
static void test_arguments(void)
{
    MPI_Comm children;
    int codes[3] = {-1, -1, -1};
    if (world_rank == 0)
        MPI_Comm_spawn(program, odd_arguments, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, codes);
    else
        MPI_Comm_spawn(NULL, NULL, -5, (MPI_Info)0, 0, MPI_COMM_WORLD, &children, codes);
    CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS && codes[2] == -1);
    CHECK_EQUAL(rank_in(children), world_rank);
    exchange(children, LONG_COUNT);
    disconnect(children);
}

static void test_several_commands(void)
{
    char folder[PATH_MAX];
    char here[PATH_MAX];
    CHECK(realpath(program, folder) && getcwd(here, sizeof here));
    char *base = strrchr(folder, '/');
    *base++ = '\0';
    MPI_Info infos[] = {info_of("soft", "1,5:9"), info_of("path", folder), MPI_INFO_NULL};
    MPI_Info_set(infos[1], "wdir", "/");
    MPI_Info_set(infos[1], "mpi_initial_errhandler", "mpi_errors_return");
    MPI_Info_set(infos[1], "unknown", "ignored");
    char **arguments[] = {(char *[]){NULL}, (char *[]){"a", "b", NULL}, (char *[]){"a", NULL}};
    int codes[4];
    MPI_Comm children;
    MPI_Comm_spawn_multiple(3, (char *[]){program, base, program}, arguments, (int[]){2, 1, 1}, infos, 0,
                            MPI_COMM_WORLD, &children, codes);
    for (int index = 0; index < LENGTH_OF(codes); index++)
        CHECK_EQUAL(codes[index], index == 1 ? MPI_ERR_SPAWN : MPI_SUCCESS);
    struct child_report reports[3];
    gather_reports(children, reports, 3);
    for (int rank = 0; rank < 3; rank++) {
        CHECK_EQUAL(reports[rank].app_number, rank);
        CHECK_EQUAL(reports[rank].argument_count, ((int[]){1, 3, 2})[rank]);
        CHECK_EQUAL(reports[rank].returns_errors, rank == 1);
        CHECK(strcmp(reports[rank].folder, rank == 1 ? "/" : here) == 0);
    }
    MPI_Comm_spawn_multiple(1, &program, MPI_ARGVS_NULL, (int[]){1}, &infos[2], 0, MPI_COMM_WORLD, &children,
                            MPI_ERRCODES_IGNORE);
    gather_reports(children, reports, 1);
    CHECK_EQUAL(reports[0].argument_count, 1);
    MPI_Info_free(&infos[0]);
    MPI_Info_free(&infos[1]);
}

static void check_failure(const char *command, const char *key, const char *value, const char *words)
{
    MPI_Info info = info_of(key, value);
    MPI_Comm children = MPI_COMM_WORLD;
    int codes[2] = {0};
    int code = MPI_Comm_spawn(command, MPI_ARGV_NULL, 2, info, 0, MPI_COMM_WORLD, &children, codes);
    CHECK_ERROR(code, MPI_ERR_SPAWN);
    check_text(code, words);
    CHECK(children == MPI_COMM_NULL && codes[0] == MPI_ERR_SPAWN && codes[1] == MPI_ERR_SPAWN);
    MPI_Info_free(&info);
}

static int try_spawn(const char *command, int count, MPI_Info info, int root)
{
    MPI_Comm children;
    return MPI_Comm_spawn(command, MPI_ARGV_NULL, count, info, root, MPI_COMM_WORLD, &children,
                          MPI_ERRCODES_IGNORE);
}

static void test_failures(void)
{
    test_return_errors();
    check_failure("./no such program", "a", "b", "no such program");
    check_failure("false", "a", "b", "status 1");
    check_failure("true", "a", "b", "without calling MPI_Init");
    check_failure(program, "wdir", "/no/such/folder", "/no/such/folder");
    check_failure(program, "soft", "3:8", "soft limit");
    check_failure(program, "soft", "1:", "soft limit");
    CHECK_ERROR(try_spawn(NULL, 1, MPI_INFO_NULL, 0), MPI_ERR_ARG);
    CHECK_ERROR(try_spawn(program, 0, MPI_INFO_NULL, 0), MPI_ERR_ARG);
    CHECK_ERROR(try_spawn(program, 1, (MPI_Info)0, 0), MPI_ERR_INFO);
    CHECK_ERROR(try_spawn(program, 1, MPI_INFO_NULL, world_size), MPI_ERR_ROOT);
    MPI_Comm comm = MPI_COMM_WORLD;
    CHECK_ERROR(MPI_Comm_disconnect(&comm), MPI_ERR_COMM);
    CHECK_ERROR(MPI_Comm_spawn_multiple(0, &program, MPI_ARGVS_NULL, (int[]){1}, (MPI_Info[]){MPI_INFO_NULL},
                                        0, MPI_COMM_WORLD, &comm, MPI_ERRCODES_IGNORE),
                MPI_ERR_ARG);
    MPI_Comm children = spawn_role("nested", 2, MPI_COMM_WORLD);
    CHECK_ERROR(
        MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, children, &comm, MPI_ERRCODES_IGNORE),
        MPI_ERR_COMM);
    disconnect(children);
}

int main(int count, char **arguments)
{
    program = arguments[0];
    test_start();
    if (parent_of_job() != MPI_COMM_NULL)
        return be_child(count, arguments, parent_of_job());
    test_arguments();
    test_several_commands();
    test_failures();
    return test_end();
}
