/* Flux. It describes resources in no variable, so mpiexec asks the `flux` command. The allocation is the
 * instance of `flux batch`, `flux alloc` or `flux start`, or within a task of `flux run` that task's job. A
 * host has a slot for each core.
 *
 * `flux exec` names a host by its broker's rank, or in a job by its place among the job's hosts. It passes on
 * its environment, and output only in whole lines.
 */
#include <unistd.h>

#include "mpiexec/allocation/allocation.h"

/* Prints lines such as "rank[0-1]/core[0-3],gpu0 rank2/core0", "node[1-3]" and "0-2". */
#define DESCRIBE " | flux R decode --short --nodelist --ranks"

/* Steps through a set of numbers such as "0-3,7". */
static bool next_range(const char **set, int *first, int *last)
{
    if (!parse_range(set, first, last))
        return false;
    *set += **set == ',';
    return true;
}

/* What follows a word such as "core" in "core[0-3]" or "core0". */
static const char *set_after(const char *text, const char *word)
{
    const char *found = strstr(text, word);
    return found ? found + strlen(word) + (found[strlen(word)] == '[') : "";
}

static int count_cores(const char *group)
{
    int64_t count = 0;
    const char *set = set_after(group, "core");
    for (int first, last; next_range(&set, &first, &last);)
        count += last - first + 1;
    return (int)minimum(count, RANK_LIMIT);
}

/* The hosts are in the order of their ranks. */
static bool number_hosts(struct host_list *hosts, const char *ranks)
{
    int index = 0;
    for (int first, last; next_range(&ranks, &first, &last);) {
        if (last - first >= hosts->count - index)
            return false;
        for (int rank = first; rank <= last; rank++)
            hosts->entries[index++].scheduler_index = rank;
    }
    return index == hosts->count;
}

static void set_group_slots(struct host_list *hosts, const char *group)
{
    int cores = (int)maximum(count_cores(group), 1);
    const char *ranks = set_after(group, "rank");
    struct host_entry *host = hosts->entries;
    for (int first, last; next_range(&ranks, &first, &last);)
        for (; host < hosts->entries + hosts->count && host->scheduler_index <= last; host++)
            if (host->scheduler_index >= first)
                host->slots = cores;
}

static char *parse_description(struct host_list *hosts, char *text)
{
    char *groups = strsep(&text, "\n");
    const char *nodes = strsep(&text, "\n");
    char *problem = nodes ? host_list_parse_ranges(hosts, nodes, NULL) : NULL;
    if (problem)
        return problem;
    if (!text || !number_hosts(hosts, text))
        return format_text("`flux R decode` did not give a rank for each host");
    while (groups)
        set_group_slots(hosts, strsep(&groups, " "));
    return NULL;
}

/* FLUX_URI may lead to the whole cluster's instance, whose hosts are not this user's to take. */
static bool is_other_users_instance(void)
{
    char *owner = allocation_query("flux getattr security.owner 2>/dev/null </dev/null");
    bool is_other_users = owner && strtoul(owner, NULL, 10) != getuid();
    free(owner);
    return is_other_users;
}

static char *read_flux(struct allocation *allocation)
{
    bool is_in_job = allocation_variable("FLUX_JOB_ID");
    if (!allocation_variable("FLUX_URI") || (!is_in_job && is_other_users_instance()))
        return NULL;
    char *text = allocation_query(is_in_job ? "flux job info \"$FLUX_JOB_ID\" R </dev/null" DESCRIBE
                                            : "flux kvs get resource.R </dev/null" DESCRIBE);
    if (!text)
        return format_text("FLUX_URI is set, but the flux command does not tell the resources");
    char *problem = parse_description(&allocation->hosts, text);
    free(text);
    for (int index = 0; is_in_job && index < allocation->hosts.count; index++)
        allocation->hosts.entries[index].scheduler_index = index;
    allocation->launcher = allocation_find_program("flux", NULL);
    return problem;
}

static void add_arguments(struct words *command, const struct host_entry *host)
{
    const char *job = allocation_variable("FLUX_JOB_ID");
    words_add(command, "exec");
    words_add(command, "--noinput");
    words_add(command, "--dir=/");
    if (job)
        words_take(command, format_text("--jobid=%s", job));
    words_take(command, format_text("--rank=%d", host->scheduler_index));
}

const struct scheduler flux_scheduler = {
    .name = "Flux",
    .read = read_flux,
    .add_arguments = add_arguments,
    .secret_variable = SECRET_VARIABLE,
    .variable_prefix = "FLUX_",
};
