/* Splits by host and by hardware thread, with every rank pinned to one CPU.
 *
 * run: 1 4
 */
#include <dirent.h>
#include <sched.h>

#include "verify.h"

/* A process may run wherever any of its threads may, and UCX has one of its own. */
static void confine_threads(const cpu_set_t *cpus)
{
    DIR *threads = opendir("/proc/self/task");
    CHECK(threads);
    for (const struct dirent *thread; (thread = readdir(threads));)
        if (thread->d_name[0] != '.')
            CHECK_EQUAL(sched_setaffinity(atoi(thread->d_name), sizeof *cpus, cpus), 0);
    closedir(threads);
}

static int pin(void)
{
    cpu_set_t cpus;
    CHECK_EQUAL(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    int cpu = -1;
    for (int skip = world_rank % CPU_COUNT(&cpus); skip >= 0;)
        if (CPU_ISSET(++cpu, &cpus))
            skip--;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    confine_threads(&cpus);
    return cpu;
}

/* Compares a guided split with the expected communicator. */
static void test_guided(int type, const char *resource, MPI_Comm expected)
{
    MPI_Comm comm;
    MPI_Info info = info_with("mpi_hw_resource_type", resource);
    MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, info, &comm);
    MPI_Info_free(&info);
    CHECK_EQUAL(comm == MPI_COMM_NULL, expected == MPI_COMM_NULL);
    if (comm == MPI_COMM_NULL)
        return;
    int comparison;
    MPI_Comm_compare(comm, expected, &comparison);
    CHECK_EQUAL(comparison, MPI_CONGRUENT);
    MPI_Comm_free(&comm);
}

/* Each split gives a strict subset, until only the ranks of the smallest part are left. */
static void test_unguided(MPI_Comm parent, MPI_Comm smallest)
{
    MPI_Comm comm;
    MPI_Info info = info_with("unrelated", "hint");
    MPI_Comm_split_type(parent, MPI_COMM_TYPE_HW_UNGUIDED, 0, info, &comm);
    CHECK_EQUAL(has_value(info, "mpi_hw_resource_type", NULL), comm == MPI_COMM_NULL);
    MPI_Info_free(&info);
    int parent_size, size;
    MPI_Comm_size(parent, &parent_size);
    MPI_Comm_size(comm == MPI_COMM_NULL ? smallest : comm, &size);
    CHECK(comm == MPI_COMM_NULL ? size == parent_size : size < parent_size);
    if (comm != MPI_COMM_NULL) {
        test_unguided(comm, smallest);
        MPI_Comm_free(&comm);
    }
}

int main(void)
{
    test_start();
    int cpu = pin();
    MPI_Comm host, thread, comm;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_split(host, cpu, 0, &thread);
    int *is_one_host, flag, size;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_WTIME_IS_GLOBAL, &is_one_host, &flag);
    MPI_Comm_size(host, &size);
    CHECK_EQUAL(size == world_size, *is_one_host);

    MPI_Info info;
    MPI_Get_hw_resource_info(&info);
    CHECK(has_value(info, "hwloc://Machine", "true") && !has_value(info, "hwloc://PU", "false"));
    bool has_hwloc = has_value(info, "hwloc://PU", "true");
    CHECK(has_hwloc || !getenv("CI"));
    MPI_Info_free(&info);

    test_guided(MPI_COMM_TYPE_HW_GUIDED, "mpi_shared_memory", host);
    test_guided(MPI_COMM_TYPE_RESOURCE_GUIDED, "machine", host);
    test_guided(MPI_COMM_TYPE_HW_GUIDED, "hwloc://PU", has_hwloc ? thread : MPI_COMM_NULL);
    test_guided(MPI_COMM_TYPE_HW_GUIDED, "abacus", MPI_COMM_NULL);
    test_unguided(MPI_COMM_WORLD, has_hwloc ? thread : host);

    MPI_Comm_split_type(MPI_COMM_WORLD, world_rank ? MPI_UNDEFINED : MPI_COMM_TYPE_HW_UNGUIDED, 0,
                        MPI_INFO_NULL, &comm);
    CHECK(comm == MPI_COMM_NULL);
    MPI_Comm_free(&thread);
    MPI_Comm_free(&host);
    return test_end();
}
