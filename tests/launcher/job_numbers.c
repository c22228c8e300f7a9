/* Prints the numbers that mpiexec gives to jobs, from just below their limit, while jobs 0 and 1 still run.
 *
 * sources: tools/mpiexec/supervisor.c tools/mpiexec/requests.c tools/mpiexec/launch.c tools/mpiexec/cluster.c
 * sources: tools/mpiexec/arbiter.c
 * sources: tools/mpiexec/watchdog.c tools/mpiexec/report.c tools/mpiexec/standing.c
 * sources: tools/mpiexec/sink.c tools/mpiexec/frame.c tools/mpiexec/plan.c tools/mpiexec/hostlist.c
 * sources: tools/mpiexec/support.c tools/mpiexec/text.c tools/mpiexec/pmi_server.c src/boot/codec.c
 * sources: tools/mpiexec/observations.c tools/mpiexec/profile.c tools/mpiexec/trace.c
 * sources: tools/mpiexec/findings.c
 * sources: src/boot/soft.c
 * sources: src/boot/board.c
 */
#include "../../tools/mpiexec/supervisor.h"

static int add_job(struct supervisor *supervisor)
{
    struct plan plan = {0};
    plan_add_section(&plan)->count = 1;
    return supervisor_add(supervisor, &plan)->number;
}

int main(void)
{
    struct options options = {.own_name = "head"};
    struct supervisor supervisor = {0};
    cluster_open(&supervisor.cluster, &options);
    add_job(&supervisor);
    add_job(&supervisor);
    supervisor.next_number = INT32_MAX - 1;
    for (int job = 0; job < 4; job++)
        printf("%d\n", add_job(&supervisor));
    FOR_EACH (struct launch, launch, &supervisor.launches)
        launch_free(launch);
    cluster_close(&supervisor.cluster);
    return 0;
}
