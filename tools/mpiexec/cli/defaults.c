#include "mpiexec/cli/defaults.h"

#include <limits.h>
#include <unistd.h>

#include "base/error.h"
#include "base/setting_table.h"
#include "base/settings.h"
#include "mpiexec/cli/capture.h"
#include "mpiexec/cli/parameters.h"
#include "mpiexec/common/process.h"
#include "os/cpu_limits.h"

enum { HEARTBEATS_PER_LINK_TIMEOUT = 6, HEARTBEATS_PER_TIMEOUT = 16 };

static void load_settings(const struct words *for_all, const struct words *for_one)
{
    struct words variables = {0};
    char **own = environ;
    for (char **variable = own; *variable; variable++)
        if (starts_with(*variable, SETTING_PREFIX))
            words_add(&variables, *variable);
    words_assign_all(&variables, for_all);
    words_assign_all(&variables, for_one);
    environ = variables.items;
    int error = settings_load();
    environ = own;
    words_free(&variables);
    char explanation[MPI_MAX_ERROR_STRING];
    if (error && error_explanation(error, explanation))
        quit(STATUS_USAGE, "%s", explanation);
}

static void read_settings(struct options *options, const struct job_spec *spec)
{
    /* The settings for single programs are only validated. Those for all programs apply to mpiexec too. */
    struct settings defaults = settings;
    for (int i = 0; i < spec->count; i++)
        load_settings(&options->environment, &spec->apps[i].environment);
    settings = defaults;
    load_settings(&options->environment, &(struct words){0});
    static const char *const timeouts[] = {"MPIEXEC_TIMEOUT", "I_MPI_JOB_TIMEOUT", "I_MPI_MPIEXEC_TIMEOUT"};
    for (size_t i = 0; i < LENGTH_OF(timeouts) && !options->timeout; i++) {
        const char *timeout = first_programs_variable(options, spec, timeouts[i]);
        if (timeout && !parse_integer(timeout, 0, INT_MAX, &options->timeout))
            quit(STATUS_USAGE, "%s is \"%s\", but must be a number of seconds", timeouts[i], timeout);
    }
    const char *universe = first_programs_variable(options, spec, "MPIEXEC_UNIVERSE_SIZE");
    if (!options->universe_size && universe && !parse_integer(universe, 1, INT_MAX, &options->universe_size))
        quit(STATUS_USAGE, "MPIEXEC_UNIVERSE_SIZE is \"%s\", but must be a number of processes", universe);
}

/* Missing heartbeats also reveal a stopped host, which must be known well before the job's timeout. */
static int choose_heartbeat_interval(int timeout)
{
    int64_t interval = settings.link_timeout * SECOND / HEARTBEATS_PER_LINK_TIMEOUT;
    return (int)((timeout ? minimum(interval, timeout * SECOND / HEARTBEATS_PER_TIMEOUT) : interval) /
                 MILLISECOND);
}

void defaults_read(struct options *options, struct job_spec *spec)
{
    char path[PATH_MAX];
    spec->home = copy_unless_empty(getcwd(path, sizeof path) ? path : ".");
    ssize_t length = readlink("/proc/self/exe", path, sizeof path);
    if (!options->own_program)
        options->own_program = length > 0 ? format_text("%.*s", (int)length, path) : format_text("mpiexec");
    capture_choose(options);
    options->cpus = cpus_available();
    options->descriptor_limit = process_descriptor_limit();
    read_settings(options, spec);
    options->heartbeat_interval = choose_heartbeat_interval(options->timeout);
}
