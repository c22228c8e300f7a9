/* The job of `dunlin doctor`. Ranks 2N and 2N + 1 are on host N. Each host reports on itself before it tries
 * the others, and no collective is used, so a dead route hides nothing else. Errors return from the start. */
#include "doctor/doctor.h"

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"

enum { SHORT_TRIALS = 200, LONG_TRIALS = 4, LONG_BYTES = 4 * MIB };

/* Beyond these, something is in the way of what even old hardware does. */
static const struct speed {
    double microseconds;
    double gigabytes_per_second;
} least_on_host = {5, 1}, least_between_hosts = {200, 0.1};

struct trial {
    int error;
    struct speed speed;
    char host[MPI_MAX_PROCESSOR_NAME];
};

static MPI_T_pvar_session counting;
static MPI_T_pvar_handle fabric_connections;
static int own_rank;
static char own_host[MPI_MAX_PROCESSOR_NAME];

void report(enum verdict verdict, const char *subject, const char *format, ...)
{
    printf("%d   %-7s %-14s ", own_rank / 2, verdict_name(verdict), subject);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\n");
}

static int swap(const void *outgoing, void *incoming, int bytes, int partner)
{
    return MPI_Sendrecv(outgoing, bytes, MPI_BYTE, partner, 0, incoming, bytes, MPI_BYTE, partner, 0,
                        MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Seconds for one way, in the best of some round trips. */
static double time_message(int partner, int bytes, int trials, int *error)
{
    static char data[LONG_BYTES];
    double best = 0;
    for (int trial = 0; trial < trials && !*error; trial++) {
        double start = MPI_Wtime();
        for (int leg = 0; leg < 2 && !*error; leg++)
            *error = leg == (own_rank > partner)
                         ? MPI_Send(data, bytes, MPI_BYTE, partner, 0, MPI_COMM_WORLD)
                         : MPI_Recv(data, bytes, MPI_BYTE, partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        double time = (MPI_Wtime() - start) / 2;
        best = trial == 0 || time < best ? time : best;
    }
    return best;
}

/* Both ranks send first, so that both learn of a dead route. Only the lower one sees whole round trips. */
static struct trial try_partner(int partner)
{
    struct trial trial = {0};
    trial.error = swap(own_host, trial.host, sizeof own_host, partner);
    struct speed own = {.microseconds = 1e6 * time_message(partner, 1, SHORT_TRIALS, &trial.error)};
    double time = time_message(partner, LONG_BYTES, LONG_TRIALS, &trial.error);
    if (trial.error)
        return trial;
    own.gigabytes_per_second = LONG_BYTES / time / 1e9;
    trial.error = swap(&own, &trial.speed, sizeof own, partner);
    if (own_rank < partner)
        trial.speed = own;
    return trial;
}

const char *cause_of(int error, char text[MPI_MAX_ERROR_STRING])
{
    int length;
    MPI_Error_string(error, text, &length);
    text[strcspn(text, "\n")] = '\0';
    /* The cause follows the class and the call. */
    const char *call = strstr(text, "MPI_");
    const char *cause = call ? strstr(call, ": ") : NULL;
    return cause ? cause + 2 : text;
}

static void say_failure(const char *subject, int error)
{
    char text[MPI_MAX_ERROR_STRING];
    report(VERDICT_BROKEN, subject, "%s", cause_of(error, text));
}

static bool is_below(struct speed speed, struct speed least)
{
    return speed.microseconds > least.microseconds || speed.gigabytes_per_second < least.gigabytes_per_second;
}

static void examine_neighbor(void)
{
    struct sample own = {getpid(), &own.value, MPI_Wtime()};
    struct sample other;
    int error = swap(&own, &other, sizeof own, own_rank ^ 1);
    if (own_rank % 2 == 0 && !error)
        examine_single_copy(&other);
    struct trial trial = try_partner(own_rank ^ 1);
    if (own_rank % 2 == 1)
        return;
    bool is_slow = is_below(trial.speed, least_on_host);
    if (trial.error)
        say_failure("messages", trial.error);
    else
        report(is_slow ? VERDICT_SLOW : VERDICT_OK, "messages",
               "between two ranks here take %.2f us, and long ones go at %.2f GB/s%s",
               trial.speed.microseconds, trial.speed.gigabytes_per_second,
               is_slow ? "; the ranks share a CPU, other work is running, or shared memory is turned off"
                       : "");
}

/* From before MPI_Init, since another host may call at any time. */
static void start_counting_fabric_connections(void)
{
    int number;
    if (MPI_T_init_thread(MPI_THREAD_SINGLE, &number) == MPI_SUCCESS &&
        MPI_T_pvar_get_index("fabric_connections", MPI_T_PVAR_CLASS_COUNTER, &number) == MPI_SUCCESS &&
        MPI_T_pvar_session_create(&counting) == MPI_SUCCESS &&
        MPI_T_pvar_handle_alloc(counting, number, NULL, &fabric_connections, &number) == MPI_SUCCESS)
        MPI_T_pvar_start(counting, fabric_connections);
}

/* Without shared memory, one of the connections leads to this host's other rank. */
static void say_fabric(int reached)
{
    unsigned long long count = 0;
    MPI_T_pvar_read(counting, fabric_connections, &count);
    int over_ucx = (int)maximum((int64_t)count - !settings_allow_transport("shm"), 0);
    if (over_ucx >= reached)
        report(VERDICT_OK, "fabric", "UCX carries the traffic to all %d of them", reached);
    else
        report(
            VERDICT_SLOW, "fabric",
            "UCX carries the traffic to %d of them, and TCP to %d, which have no UCX or did not answer over "
            "it",
            over_ucx, reached - over_ucx);
}

/* In each round the hosts pair off, and every pair meets once. */
static void examine_routes(int hosts, bool offers_ucx)
{
    int reached = 0;
    struct trial slowest = {0};
    for (int round = 0; round < hosts; round++) {
        int partner = 2 * ((round - own_rank / 2 + hosts) % hosts);
        if (partner == own_rank)
            continue;
        struct trial trial = try_partner(partner);
        if (trial.error)
            say_failure("routes", trial.error);
        else if (reached++ == 0 || trial.speed.gigabytes_per_second < slowest.speed.gigabytes_per_second)
            slowest = trial;
    }
    bool is_slow = is_below(slowest.speed, least_between_hosts);
    if (reached > 0)
        report(is_slow ? VERDICT_SLOW : VERDICT_OK, "routes",
               "reach %d of %d other hosts; the slowest is %s, at %.0f us and %.2f GB/s%s", reached,
               hosts - 1, slowest.host, slowest.speed.microseconds, slowest.speed.gigabytes_per_second,
               is_slow ? "; if there is a faster network, name it in DUNLIN_INTERFACES" : "");
    if (reached > 0 && offers_ucx)
        say_fabric(reached);
}

static void examine_host(void)
{
    examine_cpus();
    examine_descriptors();
    examine_interfaces();
    examine_ssh();
    examine_slurm();
    examine_pmix();
    examine_libdw();
    examine_gpus();
}

int main(void)
{
    int size;
    int length;
    setvbuf(stdout, NULL, _IOLBF, 0);
    start_counting_fabric_connections();
    int error = MPI_Init(NULL, NULL);
    if (error) {
        say_failure("start", error);
        return 1;
    }
    settings_load(); /* for this program's own copy; MPI_Init has found them valid */
    MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(own_host, &length);
    if (own_rank % 2 == 0)
        printf("%d %s\n", own_rank / 2, own_host);
    if ((own_rank ^ 1) < size)
        examine_neighbor();
    if (own_rank % 2 == 0) {
        examine_host();
        examine_routes((size + 1) / 2, examine_ucx());
    }
    MPI_Finalize();
    return 0;
}
