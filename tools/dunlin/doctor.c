/* `dunlin doctor` runs tools/doctor as an ordinary job, with two ranks on each host. So whatever works for
 * the doctor works for a program. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi_loader/abi_loader.h"
#include "base/error.h"
#include "dunlin/commands.h"
#include "dunlin/doctor_results.h"
#include "os/clock.h"

enum { OWN_WORDS = 11 };

/* The timeouts for a route that drops packets, and for the whole job. */
#define LINK_SECONDS "10"
#define JOB_SECONDS "300"

static bool is_option(const char *argument, const char *name)
{
    return argument[0] == '-' && strcmp(argument + strspn(argument, "-"), name) == 0;
}

/* The first argument may name hosts, and the others are mpiexec's. */
static char **make_command(char **arguments, char *mpiexec, char *doctor, bool *prints_all)
{
    int count = 0;
    while (arguments[count])
        count++;
    char **command = require(calloc(count + OWN_WORDS, sizeof *command));
    char **next = command;
    *next++ = mpiexec;
    *next++ = "--timeout=" JOB_SECONDS;
    *next++ = "-ppn=2";
    *next++ = "--bind-to=none"; /* the ranks examine all the CPUs that a job gets */
    *next++ = "-initial-errhandler=mpi_errors_return";
    for (char **first = next; *arguments; arguments++) {
        if (is_option(*arguments, "all")) {
            *prints_all = true;
            continue;
        }
        if (is_option(*arguments, "hosts") && !arguments[1]) {
            error_print("--hosts needs the names of hosts, with commas between");
            exit(EXIT_USAGE);
        }
        if (next == first && **arguments != '-')
            *next++ = "-hosts";
        *next++ = *arguments;
    }
    *next = doctor;
    return command;
}

static FILE *start(char **command, pid_t *pid)
{
    int ends[2];
    posix_spawn_file_actions_t actions;
    if (pipe(ends) != 0 || posix_spawn_file_actions_init(&actions) != 0 ||
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) != 0)
        error_fatal("cannot make a pipe: %s", strerror(errno));
    int cause = posix_spawn(pid, command[0], &actions, NULL, command, environ);
    if (cause)
        error_fatal("cannot run %s: %s", command[0], strerror(cause));
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    return require(fdopen(ends[0], "r"));
}

/* Messages on a dead link would keep the job from ending by itself. */
static bool must_end_job(const struct results *results)
{
    return results->is_stuck || (results->has_broken_link && results->hosts_done == results->host_count);
}

/* Other lines are those of some library, such as UCX's log. */
static void read_results(FILE *job, pid_t mpiexec, struct results *results)
{
    char *line = NULL;
    bool has_ended_job = false;
    for (size_t capacity = 0; getline(&line, &capacity, job) > 0;) {
        if (!results_take(results, line))
            fputs(line, stdout);
        if (!has_ended_job && must_end_job(results))
            has_ended_job = kill(mpiexec, SIGTERM) == 0;
    }
    free(line);
}

static void print_summary(const struct results *results, bool has_job_failed, int64_t time)
{
    if (results->is_stuck)
        printf("The trial job was ended early, because of what is broken above.\n");
    else if (has_job_failed)
        printf("The trial job failed, for the reason that mpiexec gave above. Each host must be reachable by "
               "ssh without a password, or by srun, and have Dunlin at the same path.\n");
    else
        printf("The trial job ran on %d host%s in %.2f s: %d broken, %d slow.\n", results->host_count,
               results->host_count == 1 ? "" : "s", (double)time / (double)SECOND,
               results->printed[VERDICT_BROKEN], results->printed[VERDICT_SLOW]);
}

static int run_job(char **command, struct results *results)
{
    pid_t pid;
    FILE *job = start(command, &pid);
    read_results(job, pid, results);
    fclose(job);
    int status;
    if (waitpid(pid, &status, 0) != pid)
        error_fatal("cannot wait for mpiexec: %s", strerror(errno));
    return status;
}

int run_doctor(char **arguments)
{
    static struct results results;
    char mpiexec[PATH_MAX];
    char doctor[PATH_MAX];
    if (!abi_loader_find_installed("bin/mpiexec", mpiexec) ||
        !abi_loader_find_installed("lib/dunlin/doctor", doctor))
        error_fatal("this Dunlin was installed without bin/mpiexec or lib/dunlin/doctor");
    setenv("DUNLIN_LINK_TIMEOUT", LINK_SECONDS, false);
    char **command = make_command(arguments, mpiexec, doctor, &results.prints_all);
    int64_t began = clock_now();
    int status = run_job(command, &results);
    free(command);
    if (results.host_count == 0 && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_USAGE)
        return EXIT_USAGE;
    print_findings(&results);
    print_links(&results);
    bool has_job_failed = status != 0 && !must_end_job(&results);
    print_summary(&results, has_job_failed, clock_now() - began);
    return has_job_failed || results.printed[VERDICT_BROKEN] > 0;
}
