/* Starts a group of agents as the tasks of one step. srun gives each the secret on its standard input.
 *
 * The step outlasts the loss of a host, so srun's exit cannot tell of one. Its messages do: they name the
 * hosts whose tasks have failed.
 */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/network_interfaces.h"
#include "base/settings.h"
#include "mpiexec/allocation/slurm.h"
#include "mpiexec/common/process.h"
#include "mpiexec/link/agent_tree.h"
#include "mpiexec/link/error_output.h"
#include "os/start_failure.h"

#define EXIT_TIMEOUT (5 * SECOND)
#define DIGITS "0123456789"

enum { AGENT_WORDS = 2, NUMBER_LENGTH_LIMIT = 9 };

struct step {
    struct link link;
    pid_t pid;
    struct error_output errors;
    struct host_list agents; /* an entry's scheduler_index is its host's number */
    int remaining;
    bool has_abandoned; /* an agent that srun may wait for for ever */
    int64_t deadline;   /* for killing srun */
};

static struct list steps;

/* srun needs connections from the hosts too, so the agents can come the same way. mpiexec's host may have a
 * firewall that is open only for SrunPortRange, and a login host may lack the ranks' network. */
static void prepare(void)
{
    static bool is_prepared;
    if (is_prepared)
        return;
    is_prepared = true;
    if (interfaces_load(&(struct ip_addresses){0}))
        settings.interfaces = settings.tcp_interfaces = NULL;
    char *line = settings.ports ? NULL
                                : allocation_query("scontrol show config 2>/dev/null </dev/null | "
                                                   "grep '^SrunPortRange *= [1-9][0-9]*-[1-9]'");
    if (line) {
        const char *range = line + strcspn(line, DIGITS);
        settings.ports = format_text("%.*s", (int)strspn(range, DIGITS "-"), range);
    }
    free(line);
}

/* The length of a name without the number at its end, if it has one that fits an int. */
static size_t stem_length(const char *name)
{
    size_t length = strlen(name);
    size_t stem = length;
    while (stem > 0 && length - stem < NUMBER_LENGTH_LIMIT && strchr(DIGITS, name[stem - 1]))
        stem--;
    return stem;
}

static bool have_same_form(const char *name, const char *other)
{
    size_t stem = stem_length(name);
    return name[stem] && strlen(name) == strlen(other) && stem == stem_length(other) &&
           strncmp(name, other, stem) == 0;
}

static bool is_successor(const char *name, const char *next)
{
    size_t stem = stem_length(name);
    return have_same_form(name, next) && strtol(name + stem, NULL, 10) + 1 == strtol(next + stem, NULL, 10);
}

/* As in "--nodelist=node[01-03,07],gpu", since one argument has room for only some thousand whole names. */
static char *node_list_option(const struct words *names)
{
    char *option;
    FILE *text = text_open(&option);
    fputs("--nodelist=", text);
    for (int i = 0; i < names->count; i++) {
        const char *previous = i > 0 ? names->items[i - 1] : "";
        const char *name = names->items[i];
        const char *next = i + 1 < names->count ? names->items[i + 1] : "";
        int stem = (int)stem_length(name);
        bool opens = !have_same_form(previous, name);
        bool closes = !have_same_form(name, next);
        if (opens)
            fprintf(text, "%s%.*s%s%s", i > 0 ? "," : "", stem, name, closes ? "" : "[", name + stem);
        else if (!is_successor(previous, name) || !is_successor(name, next))
            fprintf(text, "%c%s", is_successor(previous, name) ? '-' : ',', name + stem);
        if (closes && !opens)
            fputc(']', text);
    }
    text_close(text);
    return option;
}

static struct words make_command(const struct agent_group *group)
{
    struct words command = {0};
    for (int i = 0; i < group->command.count; i++) {
        if (i == group->command.count - AGENT_WORDS) {
            words_take(&command, format_text("--nodes=%d", group->names.count));
            words_take(&command, format_text("--ntasks=%d", group->names.count));
            words_take(&command, node_list_option(&group->names));
        }
        words_add(&command, group->command.items[i]);
    }
    words_add(&command, group->invitation);
    words_add(&command, SLURM_AGENT_MARK);
    return command;
}

/* The hosts in "srun: error: node[2-3]: tasks 1-2: Killed" or "srun: error: Node failure on node2". */
static struct host_list failed_hosts(const char *line)
{
    static const char error[] = "error: ";
    static const char failure[] = "Node failure on ";
    struct host_list hosts = {0};
    const char *start = strstr(line, error);
    if (!start)
        return hosts;
    start += strlen(error);
    bool is_failure = starts_with(start, failure);
    start += is_failure ? strlen(failure) : 0;
    size_t length = strcspn(start, ": ");
    char *list = format_text("%.*s", (int)length, start);
    if (is_failure || starts_with(start + length, ": task"))
        free(host_list_parse_ranges(&hosts, list, NULL));
    free(list);
    return hosts;
}

static void read_line(struct error_output *errors, const char *line)
{
    struct step *step = CONTAINER_OF(errors, struct step, errors);
    struct host_list failed = failed_hosts(line);
    for (int i = 0; i < failed.count; i++) {
        const struct host_entry *agent = host_list_find(&step->agents, failed.entries[i].name);
        if (agent)
            tree_end_agent(agent->scheduler_index, error_output_quote(errors, "its agent has ended"));
    }
    if (failed.count > 0)
        queue_free(&errors->tail);
    host_list_free(&failed);
}

/* Frees the event. */
static void end_step(struct step *step, char *event)
{
    list_remove(&steps, &step->link);
    for (int i = 0; i < step->agents.count; i++)
        tree_end_agent(step->agents.entries[i].scheduler_index, error_output_quote(&step->errors, event));
    error_output_close(&step->errors);
    host_list_free(&step->agents);
    free(event);
    free(step);
}

/* srun gets its own process group, because it catches the terminal's signals even if they are ignored. It
 * also outlives mpiexec, to clean up its tasks. */
static void run_srun(struct step *step, const struct agent_group *group)
{
    struct words command = make_command(group);
    struct words environment = slurm_environment_for_srun();
    /* From 23.11 on this gives the step all of the job's resources, and older releases ignore it. Slurm kills
     * such a step with any of its hosts, in spite of --no-kill. */
    if (!group->tolerates_faults)
        words_set(&environment, "SLURM_EXTERNAL_LAUNCHER", "1");
    int input = process_input_of(group->secret);
    int errors = error_output_open(&step->errors);
    step->pid = process_start(&(struct process_spec){.program = command.items[0],
                                                     .words = command.items,
                                                     .environment = environment.items,
                                                     .streams = {input, errors, errors},
                                                     .control = -1,
                                                     .pmi = -1,
                                                     .has_own_group = true});
    if (step->pid < 0)
        end_step(step, format_text("cannot run %s: %s", command.items[0], describe_failure_to_start(errno)));
    close(input);
    close(errors);
    words_free(&environment);
    words_free(&command);
}

static void start(const struct agent_group *group)
{
    struct step *step = allocate(1, sizeof *step);
    *step =
        (struct step){.errors.line_ended = read_line, .remaining = group->names.count, .deadline = FOREVER};
    for (int i = 0; i < group->names.count; i++)
        host_list_add_copy(&step->agents, &(struct host_entry){.name = group->names.items[i],
                                                               .scheduler_index = group->hosts[i]});
    list_append(&steps, &step->link);
    run_srun(step, group);
}

static void forget(int host, bool is_abandoned)
{
    FOR_EACH (struct step, step, &steps) {
        for (int i = 0; i < step->agents.count; i++) {
            if (step->agents.entries[i].scheduler_index != host)
                continue;
            step->has_abandoned |= is_abandoned;
            if (--step->remaining == 0)
                step->deadline = loop_now() + (step->has_abandoned ? 0 : EXIT_TIMEOUT);
        }
    }
}

static void child_ended(pid_t pid, int wait_status)
{
    FOR_EACH (struct step, step, &steps) {
        if (step->pid != pid)
            continue;
        error_output_read(&step->errors);
        int status;
        char *end = process_describe_end(wait_status, &status);
        end_step(step, format_text("srun %s", end));
        free(end);
    }
}

/* srun leaves a process behind that ends the step if srun is killed. */
static int64_t progress(int64_t now)
{
    int64_t deadline = FOREVER;
    FOR_EACH (struct step, step, &steps)
        if (has_passed(step->deadline, now))
            kill(step->pid, SIGKILL);
        else
            deadline = earlier(deadline, step->deadline);
    return deadline;
}

static bool is_busy(void)
{
    return steps.first;
}

const struct group_launcher slurm_steps = {prepare, start, forget, child_ended, progress, is_busy};
