/* Prints the numbers that mpiexec gives to jobs, from just below their limit, while jobs 0 and 1 still run.
 *
 * sources: tools/mpiexec/head/supervisor.c tools/mpiexec/head/rank_requests.c tools/mpiexec/head/launch.c
 * sources: tools/mpiexec/placement/[a-z]*.c tools/mpiexec/head/failure_coordinator.c
 * sources: tools/mpiexec/head/ending.c tools/mpiexec/head/next_program.c
 * sources: tools/mpiexec/head/output_routing.c tools/mpiexec/report/output_*.c
 * sources: tools/mpiexec/head/spawn_keys.c tools/mpiexec/allocation/host_file.c
 * sources: tools/mpiexec/head/deadlock_detector.c tools/mpiexec/head/status_report.c
 * sources: tools/mpiexec/head/wait_state.c tools/mpiexec/report/merged_output.c tools/mpiexec/link/frame.c
 * sources: tools/mpiexec/head/first_job.c tools/mpiexec/allocation/hostlist.c
 * sources: tools/mpiexec/common/support.c tools/mpiexec/common/text.c tools/mpiexec/head/pmi_server.c
 * sources: tools/mpiexec/head/observations.c tools/mpiexec/report/profile_tables.c
 * sources: tools/mpiexec/report/trace.c tools/mpiexec/report/check_findings.c
 * sources: tools/mpiexec/head/spawn_keys.c tools/mpiexec/allocation/host_file.c
 */
#include "mpiexec/head/supervisor.h"

static int add_job(struct supervisor *supervisor)
{
    struct job_spec spec = {0};
    job_spec_add_app(&spec)->count = 1;
    return supervisor_add(supervisor, &spec)->number;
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
