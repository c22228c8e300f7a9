/* MPIX_Query_cuda_support, its kin, and the info keys on kinds of memory. test_inquiries.py runs it with the
 * answer to expect, 0 or 1, and has mpiexec request STARTUP_KINDS. */
#include <dlfcn.h>
#include <mpi-ext.h>

#include "check.h"

#define DRIVER "libcuda.so.1"
#define KINDS_KEY "mpi_memory_alloc_kinds"
#define ASSERTION_KEY "mpi_assert_memory_alloc_kinds"
#define STARTUP_KINDS "cuda:device,rocm,mpi:alloc_mem"
#define SPAWN_KINDS "level_zero,cuda:managed"

enum { NOT_INITIALIZED = 3 };

static bool has_cuda;

/* MPI_INFO_NULL for a value of NULL. */
static MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info = MPI_INFO_NULL;
    if (value) {
        MPI_Info_create(&info);
        MPI_Info_set(info, key, value);
    }
    return info;
}

static void discard_info(MPI_Info info)
{
    if (info != MPI_INFO_NULL)
        MPI_Info_free(&info);
}

/* NULL expects the key to be missing. */
static void expect_value(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL + 1] = "(not set)";
    int is_set;
    MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &is_set);
    bool is_right = expected ? is_set && strcmp(value, expected) == 0 : !is_set;
    if (!is_right)
        fprintf(stderr, "%s is \"%s\", not \"%s\"\n", key, value, expected ? expected : "(not set)");
    CHECK(is_right);
}

/* Makes a communicator, a window and a file from `parent` with an assertion, or gives it to them afterwards.
 */
static void expect_of_objects(MPI_Comm parent, const char *assertion, bool is_late, const char *kinds,
                              const char *kept)
{
    MPI_Info given = info_with(ASSERTION_KEY, assertion);
    MPI_Info first = is_late ? MPI_INFO_NULL : given;
    MPI_Info used[3];
    MPI_Comm comm;
    MPI_Win window;
    MPI_File file;
    MPI_Comm_dup_with_info(parent, first, &comm);
    MPI_Win_create_dynamic(first, parent, &window);
    CHECK_EQUAL(MPI_File_open(parent, "/dev/null", MPI_MODE_RDONLY, first, &file), MPI_SUCCESS);
    if (is_late) {
        MPI_Comm_set_info(comm, given);
        MPI_Win_set_info(window, given);
        MPI_File_set_info(file, given);
    }
    discard_info(given);
    MPI_Comm_get_info(comm, &used[0]);
    MPI_Win_get_info(window, &used[1]);
    MPI_File_get_info(file, &used[2]);
    for (int i = 0; i < LENGTH_OF(used); i++) {
        expect_value(used[i], KINDS_KEY, kinds);
        expect_value(used[i], ASSERTION_KEY, kept);
        discard_info(used[i]);
    }
    MPI_File_close(&file);
    MPI_Win_free(&window);
    MPI_Comm_free(&comm);
}

/* A session that requests some kinds, and all that derives from it, report others. */
static void expect_of_session(const char *requested, const char *kinds)
{
    MPI_Info info = info_with(KINDS_KEY, requested);
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    discard_info(info);
    MPI_Session_get_info(session, &info);
    expect_value(info, KINDS_KEY, kinds);
    discard_info(info);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "kinds", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    expect_of_objects(comm, NULL, false, kinds, NULL);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

static bool is_driver_loaded(void)
{
    void *driver = dlopen(DRIVER, RTLD_LAZY | RTLD_NOLOAD);
    if (driver)
        dlclose(driver);
    return driver;
}

static void ask(void)
{
    const int types[] = {MPIX_GPU_SUPPORT_CUDA, MPIX_GPU_SUPPORT_HIP, MPIX_GPU_SUPPORT_ZE};
    CHECK_EQUAL(MPIX_CUDA_AWARE_SUPPORT && MPIX_Query_cuda_support(), has_cuda);
    CHECK(!MPIX_Query_rocm_support() && !MPIX_Query_hip_support() && !MPIX_Query_ze_support());
    for (int i = 0; i < LENGTH_OF(types); i++) {
        int answer = -1;
        CHECK_EQUAL(MPIX_GPU_query_support(types[i], &answer), MPI_SUCCESS);
        CHECK_EQUAL(answer, i == 0 && has_cuda);
    }
}

static void check_requests(const char *world_kinds)
{
    expect_value(MPI_INFO_ENV, KINDS_KEY, STARTUP_KINDS);
    expect_of_objects(MPI_COMM_WORLD, NULL, false, world_kinds, NULL);
    expect_of_session(NULL, world_kinds);
    expect_of_session("", "mpi,system");
    expect_of_session("system:host,mpi:device,cuda:,cuda:alloc_mem,CUDA,cud,cudas,:,", "mpi,system");
    expect_of_session(" mpi:win_allocate , system,,mpi:win_allocate", "mpi,system,mpi:win_allocate");
    expect_of_session("cuda:host,cuda,cuda:device:managed",
                      has_cuda ? "mpi,system,cuda:host,cuda,cuda:device:managed" : "mpi,system");
}

static void check_assertions(const char *kinds, bool is_late)
{
    expect_of_objects(MPI_COMM_WORLD, "system, mpi:alloc_mem", is_late, kinds, "system, mpi:alloc_mem");
    expect_of_objects(MPI_COMM_WORLD, "", is_late, kinds, "");
    expect_of_objects(MPI_COMM_WORLD, "system,rocm", is_late, kinds, NULL);
    expect_of_objects(MPI_COMM_WORLD, "cuda:device", is_late, kinds, has_cuda ? "cuda:device" : NULL);
}

static void spawn(char **arguments)
{
    MPI_Comm child;
    MPI_Info info = info_with(KINDS_KEY, SPAWN_KINDS);
    MPI_Comm_spawn(arguments[0], arguments + 1, 1, info, 0, MPI_COMM_WORLD, &child, MPI_ERRCODES_IGNORE);
    discard_info(info);
    MPI_Comm_disconnect(&child);
}

static int be_spawned(MPI_Comm parent)
{
    expect_value(MPI_INFO_ENV, KINDS_KEY, SPAWN_KINDS);
    expect_of_objects(MPI_COMM_WORLD, NULL, false, has_cuda ? "mpi,system,cuda:managed" : "mpi,system", NULL);
    MPI_Comm_disconnect(&parent);
    return MPI_Finalize();
}

/* A program that has loaded the driver need not request its memory. Asking does not start CUDA. */
static void check_with_loaded_driver(void)
{
    void *driver = dlopen(DRIVER, RTLD_LAZY);
    unsigned (*count_devices)(int *count);
    ask();
    expect_of_session("", has_cuda ? "mpi,system,cuda" : "mpi,system");
    if (!has_cuda)
        return;
    *(void **)&count_devices = dlsym(driver, "cuDeviceGetCount");
    CHECK_EQUAL(count_devices(&(int){0}), NOT_INITIALIZED);
}

int main(int count, char **arguments)
{
    MPI_Comm parent;
    CHECK_EQUAL(count, 2);
    has_cuda = strcmp(arguments[1], "1") == 0;
    ask();
    test_start();
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        return be_spawned(parent);
    const char *kinds = has_cuda ? "mpi,system,cuda:device,mpi:alloc_mem" : "mpi,system,mpi:alloc_mem";
    check_requests(kinds);
    check_assertions(kinds, false);
    check_assertions(kinds, true);
    spawn(arguments);
    CHECK(!is_driver_loaded());
    check_with_loaded_driver();
    test_return_errors();
    CHECK_ERROR(MPIX_GPU_query_support(3, &count), MPI_ERR_ARG);
    return test_end();
}
