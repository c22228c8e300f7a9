/* How mpiexec starts its agents on other hosts: by the scheduler's command, or by a remote shell. */
#include <unistd.h>

#include "mpiexec/cli/parameters.h"
#include "mpiexec/common/text.h"

enum { DEFAULT_FANOUT = 32 };

/* A remote shell that stays on this host. Its last argument is the command. */
#define LOCAL_SHELL "sh -c 'for command; do :; done; eval \"$command\"' sh"

static void set_remote_shell(struct parser *parser)
{
    words_free(&parser->options->remote_shell);
    split_line(take_value(parser), &parser->options->remote_shell);
    if (parser->options->remote_shell.count == 0)
        quit(STATUS_USAGE, "%s needs %s", parser->typed, parser->known->value);
}

static void set_variable(struct parser *parser)
{
    words_set(&parser->variables, parser->known->info_key, take_value(parser));
}

static void set_display_forwarding(struct parser *parser)
{
    parser->display_flag = parser->known->info_key;
}

static void set_fanout(struct parser *parser)
{
    parser->options->fanout = take_count(parser);
}

/* Intel MPI has 0 for no tree, and a negative number for its default. */
static void set_branch_count(struct parser *parser)
{
    const char *value = take_value(parser);
    int count;
    if (!parse_integer(value, -1, RANK_LIMIT, &count))
        quit(STATUS_USAGE, "%s needs a number of hosts, not \"%s\"", parser->typed, value);
    parser->options->fanout = count == 0 ? RANK_LIMIT : count < 0 ? DEFAULT_FANOUT : count;
}

static bool has_program(const char *prefix, const char *name)
{
    char *path = format_text("%s/bin/%s", prefix, name);
    bool exists = access(path, X_OK) == 0;
    free(path);
    return exists;
}

static void put_first_in_path(struct parser *parser, const char *variable, const char *folder)
{
    const char *rest = find_variable(parser, variable);
    char *path = format_text("%s/%s%s%s", parser->prefix, folder, rest ? ":" : "", rest ? rest : "");
    words_set(&parser->options->environment, variable, path);
    free(path);
}

static void set_prefix(struct parser *parser)
{
    free(parser->prefix);
    parser->prefix = copy_unless_empty(take_value(parser));
}

/* A script that was written for another MPI gives that one's folder, where there is no agent. */
static void apply_prefix(struct parser *parser)
{
    const char *prefix = parser->prefix;
    if (!prefix || (has_program(prefix, "mpiexec") && !has_program(prefix, "dunlin")))
        return;
    parser->options->own_program = format_text("%s/bin/mpiexec", prefix);
    put_first_in_path(parser, "PATH", "bin");
    put_first_in_path(parser, "LD_LIBRARY_PATH", "lib");
}

/* Open MPI's parameter may list several commands, with colons between. The first that is installed counts. */
static void choose_installed_shell(struct parser *parser)
{
    char *commands = format_text("%s", take_value(parser));
    struct words *shell = &parser->options->remote_shell;
    char *found = NULL;
    for (char *rest = commands; rest && !found;) {
        words_free(shell);
        split_line(strsep(&rest, ":"), shell);
        if (shell->count > 0 && strchr(shell->items[0], '/'))
            found = access(shell->items[0], X_OK) == 0 ? copy_unless_empty(shell->items[0]) : NULL;
        else if (shell->count > 0)
            found = allocation_find_program(shell->items[0], NULL);
    }
    free(found);
    free(commands);
}

/* Hydra's name for a way to start processes. Returns whether it is a remote shell. */
static bool read_launcher_name(struct parser *parser)
{
    const char *name = take_value(parser);
    struct words *shell = &parser->options->remote_shell;
    if (is_among(name, "slurm srun pbs pbsdsh lsf blaunch sge qrsh"))
        return false;
    if (!is_among(name, "ssh rsh fork"))
        quit(STATUS_USAGE, "mpiexec has no launcher \"%s\"; use ssh, rsh, fork, slurm, pbs, lsf or sge",
             name);
    if (shell->count == 0)
        split_line(strcmp(name, "fork") == 0 ? LOCAL_SHELL : name, shell);
    return true;
}

/* Slurm sets both BOOTSTRAP variables to its own name, and a script changes only one of them. */
static bool names_remote_shell(struct parser *parser)
{
    if (find_variable(parser, "HYDRA_LAUNCHER"))
        return read_launcher_name(parser);
    return (find_variable(parser, "HYDRA_BOOTSTRAP") && read_launcher_name(parser)) ||
           (find_variable(parser, "I_MPI_HYDRA_BOOTSTRAP") && read_launcher_name(parser));
}

/* Returns whether the user prefers the remote shell to a scheduler's command. Open MPI's agent alone does not
 * displace that. */
static bool choose_remote_shell(struct parser *parser)
{
    struct words *shell = &parser->options->remote_shell;
    if (shell->count == 0 &&
        find_variable(parser, "HYDRA_LAUNCHER_EXEC HYDRA_BOOTSTRAP_EXEC I_MPI_HYDRA_BOOTSTRAP_EXEC"))
        set_remote_shell(parser);
    bool is_preferred = shell->count > 0;
    if (shell->count == 0 && find_mca(parser, "plm_ssh_agent plm_rsh_agent orte_rsh_agent pls_rsh_agent"))
        choose_installed_shell(parser);
    is_preferred |= names_remote_shell(parser);
    const char *components = find_mca(parser, "plm");
    is_preferred |= (components && is_among(components, "ssh rsh")) ||
                    excludes_scheduler(components, &parser->options->allocation);
    return is_preferred || (find_mca(parser, "plm_ssh_disable_qrsh plm_rsh_disable_qrsh") &&
                            take_truth(parser) && allocation_variable("PE_HOSTFILE"));
}

static void add_arguments(struct words *command, const char *text)
{
    struct words arguments = {0};
    split_line(text ? text : "", &arguments);
    for (int i = 0; i < arguments.count; i++)
        if (strcmp(arguments.items[i], SLURMS_OWN_ARGUMENT) != 0)
            words_add(command, arguments.items[i]);
    words_free(&arguments);
}

static void add_all_arguments(struct parser *parser)
{
    struct options *options = parser->options;
    if (parser->display_flag)
        words_add(&options->remote_shell, parser->display_flag);
    add_arguments(&options->remote_shell, find_mca(parser, "plm_ssh_args plm_rsh_args"));
    if (options->allocation.launcher && strcmp(basename(options->allocation.launcher), "srun") == 0)
        add_arguments(&options->launcher_arguments, find_mca(parser, "plm_slurm_args"));
    add_arguments(options->allocation.launcher ? &options->launcher_arguments : &options->remote_shell,
                  find_variable(parser, "HYDRA_LAUNCHER_EXTRA_ARGS HYDRA_LAUNCH_EXTRA_ARGS "
                                        "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"));
}

static void choose_fanout(struct parser *parser)
{
    const char *routing = find_mca(parser, "routed");
    if ((routing && strcmp(routing, "direct") == 0) ||
        (find_mca(parser, "plm_ssh_no_tree_spawn plm_rsh_no_tree_spawn") && take_truth(parser)))
        parser->options->fanout = RANK_LIMIT;
    else if (find_variable(parser, "I_MPI_HYDRA_BRANCH_COUNT"))
        set_branch_count(parser);
    else
        parser->options->fanout = DEFAULT_FANOUT;
}

static void choose_launcher(struct parser *parser)
{
    struct options *options = parser->options;
    struct words *shell = &options->remote_shell;
    bool is_preferred = choose_remote_shell(parser);
    /* A scheduler's own command needs the arguments that mpiexec has for it, and is no remote shell. */
    bool is_schedulers = options->allocation.scheduler && shell->count == 1 &&
                         is_among(basename(shell->items[0]), "srun blaunch qrsh pbs_tmrsh");
    if (is_schedulers || is_preferred) {
        free(options->allocation.launcher);
        options->allocation.launcher = is_schedulers ? copy_unless_empty(shell->items[0]) : NULL;
    }
    if (is_schedulers)
        words_free(shell);
    if (shell->count == 0)
        words_add(shell, "ssh");
    add_all_arguments(parser);
    if (!options->fanout)
        choose_fanout(parser);
    apply_prefix(parser);
}

static const struct known_option known[] = {
    {"--ssh -launcher-exec -bootstrap-exec -rsh -r", "COMMAND", set_remote_shell,
     "Reach other hosts with this command.", NULL},
    {"-launcher -bootstrap", "NAME", set_variable, "Use ssh, rsh or fork even in an allocation.",
     "HYDRA_LAUNCHER"},
    {"-bootstrap-exec-args", "TEXT", set_variable,
     "Give these arguments to ssh, or to the scheduler's command.", "HYDRA_LAUNCHER_EXTRA_ARGS"},
    {"-enable-x", "", set_display_forwarding, "Let ssh forward X11.", "-X"},
    {"-disable-x", "", set_display_forwarding, "Do not let it.", "-x"},
    {"--fanout", "N", set_fanout, "Let each host start at most N others by ssh (32).", NULL},
    {"-branch-count", "N", set_branch_count, "The same; with 0, mpiexec starts them all.", NULL},
    {"--prefix", "FOLDER", set_prefix, "Dunlin is installed here on the other hosts.", NULL},
};

const struct option_group launcher_options = {"Reaching other hosts", known, LENGTH_OF(known),
                                              choose_launcher};
