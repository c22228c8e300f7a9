/* Which hosts a job has: those of the options, of a variable, or of the scheduler's allocation. */
#include <limits.h>
#include <unistd.h>

#include "mpiexec/allocation/host_file.h"
#include "mpiexec/cli/parameters.h"

static void check(const struct parser *parser, const char *problem)
{
    if (problem)
        quit(STATUS_USAGE, "%s: %s", parser->typed, problem);
}

static void add_hosts(struct parser *parser)
{
    const char *hosts = take_value(parser);
    check(parser, host_list_parse(&parser->app->hosts, hosts));
    words_set(&parser->app->info, "host", hosts);
    parser->shares_first_hosts |= parser->app == parser->spec->apps &&
                                  is_among(parser->typed + strspn(parser->typed, "-"), "hosts hostlist");
}

static void add_host_ranges(struct parser *parser)
{
    check(parser, host_list_parse_ranges(&parser->options->hosts, take_value(parser), NULL));
    parser->has_open_mpi_hosts = true;
}

/* The first file serves the job, but see return_file_to_owner. A later program's further one is its own. */
static void add_file(struct parser *parser)
{
    bool is_later = parser->app > parser->spec->apps && parser->options->hosts.count > 0;
    struct host_list *list = is_later ? &parser->app->hosts : &parser->options->hosts;
    const char *problem = host_file_read(list, take_value(parser));
    if (problem)
        quit(STATUS_USAGE, "%s", problem);
}

static void add_open_mpi_file(struct parser *parser)
{
    if (parser->options->hosts.count == 0)
        parser->file_owner = parser->spec->count - 1;
    add_file(parser);
    parser->has_open_mpi_hosts = true;
}

/* Only Open MPI's manual writes --machinefile with two dashes. */
static void add_hydra_file(struct parser *parser)
{
    if (strcmp(parser->typed, "--machinefile") == 0)
        add_open_mpi_file(parser);
    else
        add_file(parser);
}

static void set_default_file(struct parser *parser)
{
    words_set(&parser->mca, "prte_default_hostfile", take_value(parser));
}

static void set_resource_manager(struct parser *parser)
{
    words_set(&parser->variables, "HYDRA_RMK", take_value(parser));
}

/* mpiexec finds a scheduler by itself, so a name matters only if it turns that off or is not supported. */
static bool ignores_allocation(struct parser *parser)
{
    if (!find_variable(parser, "HYDRA_RMK I_MPI_HYDRA_RMK"))
        return excludes_scheduler(find_mca(parser, "ras"), &parser->options->allocation);
    const char *name = take_value(parser);
    if (!is_among(name, "user slurm pbs lsf sge"))
        quit(STATUS_USAGE, "mpiexec cannot read the allocation of \"%s\"; give the file of its hosts with -f",
             name);
    return strcmp(name, "user") == 0;
}

/* A default file may be empty, as the one that comes with Open MPI is. */
static void read_variable_file(struct parser *parser, bool fills_cores)
{
    char *problem = host_file_read(&parser->options->hosts, take_value(parser));
    check(parser, problem && strstr(problem, ": " NAMES_NO_HOST) ? NULL : problem);
    free(problem);
    parser->has_open_mpi_hosts = fills_cores && parser->options->hosts.count > 0;
}

/* Hydra's and Intel MPI's variables win over an allocation, and Open MPI's yield to it. Intel MPI fills a
 * host's cores, as Open MPI does. */
static void read_default_hosts(struct parser *parser, const struct host_list *granted)
{
    if (find_variable(parser, "HYDRA_HOST_FILE"))
        read_variable_file(parser, false);
    else if (find_variable(parser, "I_MPI_HYDRA_HOST_FILE"))
        read_variable_file(parser, true);
    else if (find_variable(parser, "I_MPI_HYDRA_HOSTS_GROUP"))
        add_host_ranges(parser);
    else if (granted->count > 0)
        return;
    else if (find_mca(parser, "prte_default_dash_host orte_default_dash_host"))
        check(parser, host_list_parse(&parser->options->hosts, take_value(parser)));
    else if (find_mca(parser, "prte_default_hostfile orte_default_hostfile") &&
             strcmp(parser->attached, "none") != 0)
        read_variable_file(parser, true);
}

static struct default_slots read_default_slots(struct parser *parser)
{
    static const char *const units[] = {[SLOT_PER_HWTHREAD] = "hwthreads",
                                        [SLOT_PER_CORE] = "cores",
                                        [SLOT_PER_NUMA] = "numas",
                                        [SLOT_PER_SOCKET] = "sockets packages"};
    const char *value = find_mca(parser, "prte_set_default_slots orte_set_default_slots");
    struct default_slots slots = OPEN_MPI_DEFAULT_SLOTS;
    if (!value)
        return slots;
    for (slots.unit = SLOT_PER_HWTHREAD; slots.unit < LENGTH_OF(units); slots.unit++)
        if (is_among(value, units[slots.unit]))
            return slots;
    slots.unit = SLOTS_COUNTED;
    if (!parse_integer(value, 1, RANK_LIMIT, &slots.count))
        quit(STATUS_USAGE, "%s needs a number, cores, hwthreads, numas or sockets, not \"%s\"", parser->typed,
             value);
    return slots;
}

/* A host that -host names has one slot even if the file gives it more, as in Open MPI. */
static void fill_open_mpi_slots(struct parser *parser)
{
    struct options *options = parser->options;
    struct default_slots slots = read_default_slots(parser);
    if (parser->has_open_mpi_hosts)
        host_file_fill_slots(&options->hosts, slots, &options->allocation.hosts);
    for (struct app *app = parser->spec->apps; app < parser->spec->apps + parser->spec->count; app++)
        if (words_value(&app->info, "host"))
            host_file_copy_logins(&app->hosts, &options->hosts);
        else
            host_file_fill_slots(&app->hosts, slots, &options->allocation.hosts);
}

/* A program that spawns without mpiexec may use the allocation only if it runs on the first host. Elsewhere,
 * or in a job of another launcher, it is one of many tasks. */
static void choose_hosts_for_spawning(struct parser *parser, const struct host_list *granted)
{
    struct options *options = parser->options;
    if (options->adopted_job_size == 1)
        read_default_hosts(parser, granted);
    if (options->hosts.count == 0 && host_list_find(granted, options->own_name) == granted->entries)
        options->hosts = *granted;
}

/* A later program's --hostfile serves the others only if nothing else gives them hosts, as in Open MPI. */
static void return_file_to_owner(struct parser *parser, const struct host_list *granted)
{
    struct host_list *hosts = &parser->options->hosts;
    struct host_list file = *hosts;
    *hosts = (struct host_list){0};
    parser->has_open_mpi_hosts = false;
    read_default_hosts(parser, granted);
    if (hosts->count + granted->count > 0) {
        parser->spec->apps[parser->file_owner].hosts = file;
    } else {
        *hosts = file;
        parser->has_open_mpi_hosts = true;
    }
}

/* Whether a program is to run on the allocation or the default hosts, if there are any. */
static bool wants_default_hosts(const struct parser *parser)
{
    for (int i = 0; i < parser->spec->count && !parser->shares_first_hosts; i++)
        if (parser->spec->apps[i].hosts.count == 0)
            return true;
    return false;
}

/* If the user names the hosts, an unreadable allocation is no error: they are then reached by ssh. */
static void choose_hosts_for_job(struct parser *parser, const struct host_list *granted, const char *problem)
{
    struct options *options = parser->options;
    struct app *first = parser->spec->apps;
    bool wants_default = wants_default_hosts(parser);
    if (parser->file_owner && parser->spec->apps[parser->file_owner].hosts.count == 0)
        return_file_to_owner(parser, granted);
    else if (options->hosts.count == 0 && wants_default)
        read_default_hosts(parser, granted);
    if (options->hosts.count > 0)
        return;
    if (problem && wants_default)
        quit(STATUS_USAGE, "%s; to run without it, name the hosts, as in -hosts localhost", problem);
    if (wants_default && granted->count > 0) {
        options->hosts = *granted;
    } else {
        options->hosts = first->hosts;
        first->hosts = (struct host_list){0};
    }
}

/* A job that fits the task in which mpiexec runs stays there. A larger one takes the whole allocation. */
static struct host_list find_granted(struct allocation *allocation, const struct job_spec *spec)
{
    int64_t ranks = 0;
    for (int i = 0; i < spec->count; i++)
        ranks += maximum(spec->apps[i].count, 1);
    if (ranks == 0 || ranks > allocation->task_cpus)
        return allocation->hosts;
    allocation->confined_host = NULL;
    return allocation->task_hosts;
}

static void choose_hosts(struct parser *parser)
{
    struct options *options = parser->options;
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, HOST_NAME_MAX);
    options->own_name = copy_unless_empty(name[0] ? name : "localhost");
    char *problem = allocation_read(&options->allocation, options->own_name);
    bool is_ignored = ignores_allocation(parser);
    struct host_list granted =
        is_ignored ? (struct host_list){0} : find_granted(&options->allocation, parser->spec);
    if (parser->spec->count == 0)
        choose_hosts_for_spawning(parser, &granted);
    else
        choose_hosts_for_job(parser, &granted, is_ignored ? NULL : problem);
    if (parser->has_open_mpi_hosts || parser->file_owner)
        fill_open_mpi_slots(parser);
    free(problem);
}

static const struct known_option known[] = {
    {"-host -hosts -H -hostlist", "HOST[:SLOTS],...", add_hosts, "Run them on these hosts.", NULL},
    {"-f -machinefile -machine -machines -machinelist", "FILE", add_hydra_file,
     "Read hosts; a bare name has one slot.", NULL},
    {"--hostfile", "FILE", add_open_mpi_file, "Read hosts; a bare name has a slot for each core.", NULL},
    {"--default-hostfile", "FILE", set_default_file, "The same, if nothing else gives hosts.", NULL},
    {"-hosts-group", "RANGES", add_host_ranges, "Use all cores of hosts such as node[01-16].", NULL},
    {"-rmk", "NAME", set_resource_manager, "With user, ignore the scheduler's allocation.", NULL},
};

const struct option_group host_options = {"Hosts", known, LENGTH_OF(known), choose_hosts};
