/* The doctor's checks of UCX and libfabric, and of the limits that RDMA runs into. It asks the library that
 * it runs on, so that it finds what a job would. */
#include <inttypes.h>
#include <string.h>

#include "doctor/doctor.h"
#include "os/memory_limits.h"
#include "os/userfaultfd.h"

enum { START_SECONDS = 50, ENOUGH_LOCKED_MIB = 1024 };

static const struct fabric {
    const char *name;
    const char *title;
    const char *obstacle;
} fabrics[] = {{"ucx", "UCX", "ucx_obstacle"}, {"ofi", "libfabric", "ofi_obstacle"}};

static MPI_T_cvar_handle open_variable(const char *name, MPI_Group *group)
{
    int index, count;
    MPI_T_cvar_handle handle = MPI_T_CVAR_HANDLE_NULL;
    if (MPI_T_cvar_get_index(name, &index) == MPI_SUCCESS)
        MPI_T_cvar_handle_alloc(index, group, &handle, &count);
    return handle;
}

struct value library_says(const char *variable, int peer)
{
    struct value value = {""};
    MPI_Group world, group = MPI_GROUP_NULL;
    if (peer != MPI_PROC_NULL && MPI_Comm_group(MPI_COMM_WORLD, &world) == MPI_SUCCESS) {
        MPI_Group_incl(world, 1, &peer, &group);
        MPI_Group_free(&world);
    }
    MPI_T_cvar_handle handle = open_variable(variable, &group);
    MPI_T_cvar_read(handle, value.text);
    MPI_T_cvar_handle_free(&handle);
    if (group != MPI_GROUP_NULL)
        MPI_Group_free(&group);
    return value;
}

const char *fabric_title(void)
{
    struct value started = library_says("fabric_library", MPI_PROC_NULL);
    for (size_t index = 0; index < LENGTH_OF(fabrics); index++)
        if (strcmp(started.text, fabrics[index].name) == 0)
            return fabrics[index].title;
    return NULL;
}

/* A job on one host would not. */
static void start_fabric(void)
{
    guard_begin(
        START_SECONDS, "fabric",
        "UCX or libfabric crashes or hangs as it starts; leave them out with DUNLIN_TRANSPORTS=shm,tcp");
    MPI_T_cvar_handle handle = open_variable("fabric_tried", NULL);
    MPI_T_cvar_write(handle, "yes");
    MPI_T_cvar_handle_free(&handle);
    guard_end();
}

static void examine_fabric(const struct fabric *fabric, bool has_device)
{
    struct value obstacle = library_says(fabric->obstacle, MPI_PROC_NULL);
    struct value devices = library_says("fabric_devices", MPI_PROC_NULL);
    if (obstacle.text[0] && fabric_title())
        report(VERDICT_ABSENT, fabric->title, "%s", obstacle.text);
    else if (obstacle.text[0])
        report(has_device ? VERDICT_SLOW : VERDICT_ABSENT, fabric->title,
               "%s, so traffic between hosts takes TCP", obstacle.text);
    else if (devices.text[0])
        report(VERDICT_OK, fabric->title, "starts on %s", devices.text);
    else
        report(VERDICT_OK, fabric->title, "starts because DUNLIN_TRANSPORTS names it, but has no RDMA port");
}

static void examine_locked_memory(bool has_device)
{
    int64_t limit = memory_lock_limit();
    double mebibytes = (double)limit / MIB;
    if (limit == INT64_MAX)
        report(VERDICT_OK, "locked memory", "ulimit -l does not limit it");
    else if (!has_device || mebibytes >= ENOUGH_LOCKED_MIB)
        report(VERDICT_OK, "locked memory", "ulimit -l allows %g MiB%s", mebibytes,
               has_device ? "" : "; only RDMA needs more");
    else
        report(VERDICT_SLOW, "locked memory",
               "ulimit -l allows only %g MiB, so RDMA may not start, or copy what it cannot register; make "
               "memlock unlimited in limits.conf, or for the scheduler's daemon",
               mebibytes);
}

static void examine_registrations(bool has_device)
{
    enum verdict verdict = has_device ? VERDICT_SLOW : VERDICT_ABSENT;
    const char *obstacle = userfaultfd_obstacle();
    if (settings.registration_cache == REGISTRATION_CACHE_OFF)
        report(verdict, "registrations", "are not cached, since DUNLIN_REGISTRATION_CACHE is off");
    else if (obstacle)
        report(verdict, "registrations",
               "are cached only for MPI_Alloc_mem, windows, persistent requests and GPUs: %s%s", obstacle,
               has_device ? "" : "; only RDMA needs them");
    else
        report(VERDICT_OK, "registrations", "can be cached, since userfaultfd reports unmapping");
}

void examine_fabrics(void)
{
    start_fabric();
    struct value candidates = library_says("fabric_candidates", MPI_PROC_NULL);
    for (size_t index = 0; index < LENGTH_OF(fabrics); index++)
        examine_fabric(&fabrics[index], strstr(candidates.text, fabrics[index].name));
    examine_locked_memory(candidates.text[0]);
    examine_registrations(candidates.text[0]);
}
