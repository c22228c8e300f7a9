#include "boot/boot.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/error.h"
#include "base/library_lock.h"
#include "boot/control_socket.h"
#include "boot/inherited_socket.h"
#include "boot/mpiexec_bootstrap.h"
#include "boot/pmi_bootstrap.h"
#include "boot/spawn_request.h"
#include "os/cpu_limits.h"

struct boot boot;

static enum { ORIGIN_UNKNOWN, ORIGIN_MPIEXEC, ORIGIN_PMI, ORIGIN_ALONE } origin;

int boot_find_local_ranks(void)
{
    int host = job_host_of(boot.job, boot.rank);
    int count = 0;
    for (int rank = 0; rank < boot.job->size; rank++)
        count += job_host_of(boot.job, rank) == host;
    boot.local_ranks = calloc(maximum(count, 1), sizeof(int));
    if (!boot.local_ranks)
        return fail_no_memory("the list of local ranks");
    for (int rank = 0; rank < boot.job->size; rank++) {
        if (rank == boot.rank)
            boot.local_rank = boot.local_size;
        if (job_host_of(boot.job, rank) == host)
            boot.local_ranks[boot.local_size++] = rank;
    }
    return MPI_SUCCESS;
}

static int start_alone(void)
{
    struct job_id id;
    if (TEMP_FAILURE_RETRY(getrandom(&id, sizeof id, 0)) != sizeof id)
        return fail(MPI_ERR_OTHER, "cannot draw a name for the job: %s", strerror(errno));
    if (!host_share_create(&boot.share, 1))
        return fail(MPI_ERR_OTHER, "cannot make the job's shared memory: %s", strerror(errno));
    origin = ORIGIN_ALONE;
    boot.universe_size = cpus_available();
    boot.job = job_intern(id, 1);
    return boot.job ? boot_find_local_ranks() : fail_no_memory("the job");
}

static int join_mpiexec(void)
{
    int error = mpiexec_bootstrap_start(&control_socket_descriptor);
    if (control_socket_descriptor >= 0)
        origin = ORIGIN_MPIEXEC;
    boot.tolerates_faults = boot_info(CONTROL_TOLERANCE_KEY);
    return error;
}

static int join_pmi(void)
{
    bool is_joined = false;
    int error = pmi_bootstrap_start(&is_joined);
    if (is_joined)
        origin = ORIGIN_PMI;
    return error;
}

static int find_origin(void)
{
    if (gethostname(boot.host, sizeof boot.host - 1) != 0 || !boot.host[0])
        strcpy(boot.host, "localhost");
    int error = join_mpiexec();
    if (!error && origin == ORIGIN_UNKNOWN)
        error = join_pmi();
    if (!error && origin == ORIGIN_UNKNOWN)
        error = inherited_socket_check_singleton();
    if (!error && origin == ORIGIN_UNKNOWN)
        error = start_alone();
    return error;
}

int boot_start(void)
{
    int error = origin == ORIGIN_UNKNOWN ? find_origin() : MPI_SUCCESS;
    if (error)
        return error;
    if (!boot.local_ranks)
        return fail(MPI_ERR_OTHER, "this process has already failed to join its job");
    if (origin == ORIGIN_PMI)
        pmi_bootstrap_set_finished(false);
    return origin == ORIGIN_MPIEXEC ? control_socket_send_kind(CONTROL_JOINED) : MPI_SUCCESS;
}

int boot_finish(void)
{
    int error = origin == ORIGIN_MPIEXEC ? control_socket_send_kind(CONTROL_LEFT) : MPI_SUCCESS;
    spawn_finish();
    if (origin == ORIGIN_PMI)
        pmi_bootstrap_set_finished(true);
    return error;
}

void boot_abandon_launcher(void)
{
    origin = ORIGIN_ALONE;
    spawn_abandon();
    if (control_socket_descriptor >= 0)
        close(control_socket_descriptor);
    control_socket_descriptor = -1;
}

static bool send_abort(int status, const char *reason)
{
    struct writer message = control_socket_message(CONTROL_ABORT);
    put_number(&message, status);
    put_text(&message, reason);
    return control_socket_send(&message) == MPI_SUCCESS;
}

void boot_abort(int code, const char *reason)
{
    int status = control_exit_status(code);
    fflush(NULL);
    if (library_callbacks.calls)
        library_callbacks.calls->before_abort();
    if (origin == ORIGIN_UNKNOWN)
        join_mpiexec();
    bool is_reported = origin == ORIGIN_MPIEXEC && send_abort(status, reason);
    if (!is_reported && reason)
        error_print("%s", reason);
    if (origin == ORIGIN_PMI)
        pmi_bootstrap_abort(status);
    _exit(status);
}

const char *boot_info(const char *key)
{
    size_t length = strlen(key);
    for (const char **entry = boot.info; entry && *entry; entry++)
        if (strncmp(*entry, key, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

int boot_publish_address(const struct packed_address *address, struct reader fabric_address)
{
    int error = job_set_address((struct process){boot.job, boot.rank}, address);
    if (error || origin == ORIGIN_ALONE)
        return error;
    if (origin == ORIGIN_PMI)
        return pmi_bootstrap_publish_address(address, fabric_address);
    struct writer message = control_socket_message(CONTROL_PUBLISH);
    put_bytes(&message, address->bytes, address->length);
    put_bytes(&message, fabric_address.next, fabric_address.left);
    return control_socket_send(&message);
}

/* `fabric_address` and `has_ended` may be NULL. */
static int look_up_from_mpiexec(int rank, struct writer *fabric_address, bool *has_ended)
{
    struct writer message = control_socket_message(CONTROL_LOOK_UP);
    struct control_reply reply;
    put_number(&message, rank);
    int error = control_socket_send(&message);
    if (!error)
        error = control_socket_await(CONTROL_ADDRESS, &reply);
    if (error)
        return error;
    if (get_number(&reply.fields, false, true) && has_ended)
        *has_ended = true;
    if (!get_number(&reply.fields, false, true))
        return fail(MPI_ERR_OTHER,
                    "rank %d ended without a network address; do all ranks have the same DUNLIN_TRANSPORTS?",
                    rank);
    struct packed_address address = {.length = get_number(&reply.fields, 0, PACKED_ADDRESS_LIMIT)};
    get_raw(&reply.fields, address.bytes, address.length);
    struct reader rest = get_bytes(&reply.fields);
    if (fabric_address)
        put_raw(fabric_address, rest.next, rest.left);
    return job_set_address((struct process){boot.job, rank}, &address);
}

int boot_look_up_address(int rank, struct writer *fabric_address)
{
    if (job_address((struct process){boot.job, rank}))
        return MPI_SUCCESS;
    if (origin == ORIGIN_ALONE)
        return fail(MPI_ERR_INTERN, "this process has not published its network address");
    return origin == ORIGIN_PMI ? pmi_bootstrap_look_up_address(rank)
                                : look_up_from_mpiexec(rank, fabric_address, NULL);
}

int boot_look_up_fabric_address(int rank, size_t length, struct writer *address)
{
    if (address->length == length)
        return MPI_SUCCESS;
    int error = origin == ORIGIN_PMI ? pmi_bootstrap_look_up_fabric_address(rank, length, address)
                                     : look_up_from_mpiexec(rank, address, NULL);
    return !error && address->failed ? fail_no_memory("an address") : error;
}

bool boot_has_ended(int rank)
{
    bool has_ended = false;
    if (origin == ORIGIN_MPIEXEC)
        (void)look_up_from_mpiexec(rank, NULL, &has_ended);
    return has_ended;
}
