#include "boot/slurm_step.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/settings.h"
#include "boot/pmi.h"
#include "os/kernel_file.h"

enum { STEP_NAME_LIMIT = 24, FIRST_CHECK_SECONDS = 2, LINK_TIMEOUTS_TO_START = 2 };

#define DIGITS "0123456789"
#define SUCCESS_LINE "succeeded"

static bool has_terminal(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return terminal >= 0 && close(terminal) == 0;
}

/* A shell that runs a script or a command has it as an operand. */
static bool has_only_options(pid_t process)
{
    char words[4 * KIB];
    size_t length = kernel_file_read(words, sizeof words, "/proc/%d/cmdline", process);
    for (size_t next = strlen(words) + 1; next < length; next += strlen(words + next) + 1)
        if (words[next] != '-')
            return false;
    return length > 0;
}

/* A step that is started from that shell inherits SLURM_PTY_PORT, but not the terminal. */
bool slurm_is_run_by_hand(bool offers_pmi)
{
    pid_t task = pmi_variable("SLURM_TASK_PID");
    if (!getenv("SLURM_PTY_PORT") || pmi_variable("SLURM_PROCID") != 0 || task == getpid() || !has_terminal())
        return false;
    return !offers_pmi || (getpgrp() != task && has_only_options(task));
}

bool slurm_is_step(const char *name)
{
    size_t job = strspn(name, DIGITS);
    size_t step = job > 0 && name[job] == '.' ? strspn(name + job + 1, DIGITS) : 0;
    return step > 0 && !name[job + 1 + step] && strlen(name) < STEP_NAME_LIMIT;
}

/* 1 for a line that counts, 0 for one that does not, and -1 for one that makes the whole count unreliable. */
typedef int line_weight(const char *line);

/* -1 if the command fails. Success is detected by a last line, since the program may reap the child first. */
static int count_lines(const char *command, const char *step, line_weight *weight_of)
{
    char script[128];
    snprintf(script, sizeof script, "exec 2>&1 </dev/null; %s %s && echo " SUCCESS_LINE, command, step);
    FILE *output = popen(script, "re"); // NOLINT(cert-env33-c): a constant, and the digits of a step
    if (!output)
        return -1;
    int count = 0;
    bool has_succeeded = false;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, output) > 0;) {
        has_succeeded = strcmp(line, SUCCESS_LINE "\n") == 0;
        int weight = has_succeeded ? 0 : weight_of(line);
        count = count < 0 || weight < 0 ? -1 : count + weight;
    }
    free(line);
    pclose(output);
    return has_succeeded ? count : -1;
}

/* PID JOBID STEPID LOCALID GLOBALID, under a heading. The descendants of a task have no local id. */
static int weigh_process(const char *line)
{
    char local_id;
    if (strncmp(line, "PID ", strlen("PID ")) == 0)
        return 0;
    if (sscanf(line, "%*[" DIGITS "] %*s %*s %c", &local_id) != 1)
        return -1;
    return local_id != '-';
}

/* A host's line starts with the step. For an unreachable host there is an error message instead. */
static int weigh_host(const char *line)
{
    return strspn(line, DIGITS) > 0 ? 1 : -1;
}

static int check_this_host(const char *step)
{
    const char *ranks = getenv("SLURM_GTIDS");
    const char *rest = ranks ? ranks : "";
    int started = 0;
    for (size_t length; list_next_word(&rest, &length);)
        started++;
    int running = started > 1 ? count_lines("scontrol listpids", step, weigh_process) : -1;
    char host[64] = "";
    if (running <= 0 || running >= started)
        return MPI_SUCCESS;
    gethostname(host, sizeof host - 1);
    return fail(MPI_ERR_OTHER,
                "%d of the %d tasks on %s ended before all had joined the job; see srun's report",
                started - running, started, host);
}

/* sstat leaves out a host on which the step does not run, or prints nothing at all. In a heterogeneous step
 * it lists one component, whose size the variables do not tell. */
static int check_other_hosts(const char *step, int64_t seconds)
{
    int hosts = getenv("SLURM_HET_SIZE") ? 1 : pmi_variable("SLURM_STEP_NUM_NODES");
    int running =
        hosts > 1 ? count_lines("sstat --noheader --parsable2 --pidformat --jobs", step, weigh_host) : -1;
    if (running < 0 || running >= hosts)
        return MPI_SUCCESS;
    return fail(
        MPI_ERR_OTHER,
        "a host of step %s runs no task after %d seconds, so its tasks ended before all had joined the "
        "job; see srun's report, or raise DUNLIN_LINK_TIMEOUT if hosts take that long to start",
        step, (int)seconds);
}

/* The intervals double, and tasks with higher numbers begin later, so even a large job seldom queries
 * Slurm. */
static bool is_due(int64_t seconds, int64_t first, const char *variable)
{
    int64_t period = first * (1 + maximum(pmi_variable(variable), 0));
    int64_t periods = seconds / period;
    return seconds % period == 0 && (periods & (periods - 1)) == 0;
}

/* A host without the step may just be late, so other hosts are checked only after a longer time. Only a
 * host's first task does that; if that task is gone, the check of its own host fails the others. */
int slurm_check_tasks(const char *step, int64_t seconds_waited)
{
    int64_t timeout = LINK_TIMEOUTS_TO_START * settings.link_timeout;
    int error =
        is_due(seconds_waited, FIRST_CHECK_SECONDS, "SLURM_LOCALID") ? check_this_host(step) : MPI_SUCCESS;
    if (!error && seconds_waited > timeout && pmi_variable("SLURM_LOCALID") == 0 &&
        is_due(seconds_waited - timeout, 1, "SLURM_NODEID"))
        error = check_other_hosts(step, seconds_waited);
    return error;
}
