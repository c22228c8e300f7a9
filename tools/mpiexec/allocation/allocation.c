#include "mpiexec/allocation/allocation.h"

#include <unistd.h>

#include "mpiexec/common/text.h"

extern const struct scheduler flux_scheduler, slurm_scheduler, lsf_scheduler, grid_engine_scheduler,
    pbs_scheduler;

/* A scheduler that can run inside another's job, or imitates its variables, must come before that one. */
static const struct scheduler *const schedulers[] = {
    &flux_scheduler, &slurm_scheduler, &lsf_scheduler, &grid_engine_scheduler, &pbs_scheduler,
};

static void allocation_free(struct allocation *allocation)
{
    host_list_free(&allocation->hosts);
    host_list_free(&allocation->task_hosts);
    free(allocation->launcher);
    *allocation = (struct allocation){0};
}

/* A job can inherit the variables of the job that submitted it, so an allocation that includes this host wins
 * over an earlier one that does not. */
char *allocation_read(struct allocation *allocation, const char *own_name)
{
    for (size_t i = 0; i < LENGTH_OF(schedulers) && !host_list_find(&allocation->hosts, own_name); i++) {
        struct allocation found = {.scheduler = schedulers[i]};
        char *problem = schedulers[i]->read(&found);
        bool is_first = !allocation->scheduler;
        if (!problem && found.hosts.count > 0 && (is_first || host_list_find(&found.hosts, own_name))) {
            allocation_free(allocation);
            *allocation = found;
            continue;
        }
        allocation_free(&found);
        if (problem && is_first)
            return explain(problem, "cannot read the allocation of %s", schedulers[i]->name);
        free(problem);
    }
    return NULL;
}

/* The second is the MPI operator's. */
bool allocation_is_kubernetes(void)
{
    return allocation_variable("KUBERNETES_SERVICE_HOST") || allocation_variable("K_MPI_JOB_ROLE");
}

const char *allocation_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

char *allocation_read_file(struct host_list *hosts, const char *variable, host_line_parser *parse_line)
{
    const char *path = allocation_variable(variable);
    struct writer text = {0};
    char *problem = text_read_file(path, &text);
    if (!problem)
        problem = host_list_parse_lines(hosts, (char *)text.bytes, text.length, parse_line);
    free(text.bytes);
    return explain(problem, "%s is %s", variable, path);
}

char *allocation_find_program(const char *name, const char *folder)
{
    const char *path = getenv("PATH");
    char *folders = format_text("%s:%s", folder ? folder : "", path ? path : "");
    char *found = NULL;
    char *rest = NULL;
    for (char *next = strtok_r(folders, ":", &rest); next && !found; next = strtok_r(NULL, ":", &rest)) {
        found = format_text("%s/%s", next, name);
        if (access(found, X_OK) != 0) {
            free(found);
            found = NULL;
        }
    }
    free(folders);
    return found;
}

char *allocation_query(const char *command)
{
    FILE *output = popen(command, "re"); /* NOLINT(cert-env33-c): the command is a constant */
    require(output, "ask the scheduler");
    struct writer answer = {0};
    char *problem = text_read(fileno(output), &answer);
    if (pclose(output) == 0 && !problem)
        return (char *)answer.bytes;
    free(problem);
    free(answer.bytes);
    return NULL;
}
