#include "mpiexec/cli/defaults.h"

#include <limits.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/setting_table.h"
#include "base/settings.h"
#include "mpiexec/common/process.h"
#include "os/cpu_limits.h"

enum { DEFAULT_FANOUT = 32, HEARTBEATS_PER_LINK_TIMEOUT = 6, HEARTBEATS_PER_TIMEOUT = 16 };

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
    const char *timeout = getenv("MPIEXEC_TIMEOUT");
    if (!options->timeout && timeout && !parse_integer(timeout, 0, INT_MAX, &options->timeout))
        quit(STATUS_USAGE, "MPIEXEC_TIMEOUT is \"%s\", but must be a number of seconds", timeout);
    const char *universe = getenv("MPIEXEC_UNIVERSE_SIZE");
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

/* If the user names the hosts, an unreadable allocation is no error: they are then reached by ssh. */
static void read_hosts(struct options *options, struct job_spec *spec)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, HOST_NAME_MAX);
    options->own_name = copy_unless_empty(name[0] ? name : "localhost");
    if (options->hosts.count == 0 && spec->count > 0) {
        options->hosts = spec->apps[0].hosts;
        spec->apps[0].hosts = (struct host_list){0};
    }
    char *problem = allocation_read(&options->allocation, options->own_name);
    if (options->hosts.count == 0 && spec->count > 0) {
        if (problem)
            quit(STATUS_USAGE, "%s; to run without it, name the hosts, as in -host localhost", problem);
        options->hosts = options->allocation.hosts;
    }
    /* A program that spawns without mpiexec may use the allocation only if it runs on the first host.
     * Elsewhere it is one of many tasks. */
    if (spec->count == 0 &&
        host_list_find(&options->allocation.hosts, options->own_name) == options->allocation.hosts.entries)
        options->hosts = options->allocation.hosts;
    free(problem);
}

static void choose_launcher(struct options *options)
{
    if (options->remote_shell.count == 0) {
        words_add(&options->remote_shell, "ssh");
    } else {
        free(options->allocation.launcher);
        options->allocation.launcher = NULL;
    }
    if (!options->fanout)
        options->fanout = DEFAULT_FANOUT;
}

static struct capture read_capture(void)
{
    struct capture capture = {.is_terminal = {isatty(STDOUT_FILENO), isatty(STDERR_FILENO)}};
    struct stat output;
    struct stat error;
    capture.is_merged = fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &error) == 0 &&
                        output.st_dev == error.st_dev && output.st_ino == error.st_ino;
    /* Ranks are outside the terminal's job control, so a background job could steal the shell's input. */
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    capture.inherits_input = foreground < 0 || foreground == getpgrp();
    struct winsize size = {0};
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
        ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    capture.rows = size.ws_row;
    capture.columns = size.ws_col;
    return capture;
}

void defaults_read(struct options *options, struct job_spec *spec)
{
    char path[PATH_MAX];
    spec->home = copy_unless_empty(getcwd(path, sizeof path) ? path : ".");
    ssize_t length = readlink("/proc/self/exe", path, sizeof path);
    options->own_program = length > 0 ? format_text("%.*s", (int)length, path) : format_text("mpiexec");
    options->capture = read_capture();
    options->cpus = cpus_available();
    options->descriptor_limit = process_descriptor_limit();
    read_settings(options, spec);
    options->heartbeat_interval = choose_heartbeat_interval(options->timeout);
    read_hosts(options, spec);
    choose_launcher(options);
}
