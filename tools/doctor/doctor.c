/* The job of `dunlin doctor`. It uses no collective of all ranks, so a dead link hides nothing else. Errors
 * return from the start. */
#include "doctor/doctor.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

int own_rank;
int host_count;
char own_host[MPI_MAX_PROCESSOR_NAME];

static void say_failure(const char *subject, int error)
{
    char text[MPI_MAX_ERROR_STRING];
    report(VERDICT_BROKEN, subject, "%s", cause_of(error, text));
}

/* An option such as --map-by would have some hosts left out. */
static void check_placement(void)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    if (swap_with(own_rank ^ 1, own_host, host, sizeof host) == MPI_SUCCESS && own_rank % 2 == 0 &&
        strcmp(host, own_host) != 0)
        report(VERDICT_BROKEN, "start", "rank %d is on %s, not here; leave out the options that place ranks",
               own_rank + 1, host);
}

static void examine_neighbor(void)
{
    struct sample own = {getpid(), &own.value, MPI_Wtime()};
    struct sample other;
    struct speed speed;
    check_placement();
    int error = swap_with(own_rank ^ 1, &own, &other, sizeof own);
    if (own_rank % 2 == 0 && !error)
        examine_single_copy(&other);
    error = error ? error : measure_speed(own_rank ^ 1, &speed);
    if (own_rank % 2 == 1)
        return;
    if (error) {
        say_failure("messages", error);
        return;
    }
    bool is_slow = speed_is_below(speed, LEAST_ON_HOST);
    report(is_slow ? VERDICT_SLOW : VERDICT_OK, "messages",
           "between two ranks here take %.2f us, and long ones go at %.2f GB/s%s", speed.microseconds,
           speed.gigabytes_per_second,
           is_slow ? "; the ranks share a CPU, other work is running, or shared memory is turned off" : "");
}

/* The `dunlin` command ends a job with a broken link. If this rank left, the other end would blame that. */
static _Noreturn void serve_until_ended(void)
{
    for (;; usleep(10000))
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
}

/* The links are checked first, while the hosts are still in step. */
static void examine_host(void)
{
    check_links();
    examine_cpus();
    examine_descriptors();
    examine_interfaces();
    examine_ssh();
    examine_slurm();
    examine_pmix();
    examine_libdw();
    examine_openssl();
    examine_gpus();
    examine_fabrics();
    bool do_all_work = examine_links();
    printf(RECORD_DONE "\t%d\n", own_rank / 2);
    if (!do_all_work)
        serve_until_ended();
}

int main(void)
{
    int size;
    int number;
    setvbuf(stdout, NULL, _IOLBF, 0);
    int error = MPI_Init(NULL, NULL);
    if (error || (error = MPI_T_init_thread(MPI_THREAD_SINGLE, &number))) {
        say_failure("start", error);
        return 1;
    }
    settings_load(); /* for this program's own copy; MPI_Init has found them valid */
    MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(own_host, &number);
    host_count = (size + 1) / 2;
    if (own_rank % 2 == 0)
        printf(RECORD_HOST "\t%d\t%d\t%s\n", own_rank / 2, host_count, own_host);
    if ((own_rank ^ 1) < size)
        examine_neighbor();
    if (own_rank % 2 == 0)
        examine_host();
    MPI_T_finalize();
    MPI_Finalize();
    return 0;
}
