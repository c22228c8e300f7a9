/* `dunlin doctor` runs tools/doctor as an ordinary job, with two ranks on each host, and sorts its output by
 * host. So whatever works for the doctor works for a program. */
#include <errno.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi_loader/abi_loader.h"
#include "base/error.h"
#include "doctor/verdict.h"
#include "dunlin/commands.h"
#include "os/clock.h"

enum { OWN_WORDS = 10 };

/* The timeouts for a route that drops packets, and for the whole job. */
#define LINK_SECONDS "10"
#define JOB_SECONDS "300"

struct line {
    long host;
    long number;
    char *text;
};

struct report {
    struct line *lines;
    int count;
    int hosts;
    int verdicts[VERDICTS];
};

static void *require(void *memory)
{
    if (!memory)
        error_fatal("out of memory");
    return memory;
}

/* The first argument may name hosts, and the others are mpiexec's. */
static char **make_command(char **arguments, char *mpiexec, char *doctor)
{
    int count = 0;
    while (arguments[count])
        count++;
    char **command = require(calloc(count + OWN_WORDS, sizeof *command));
    char **next = command;
    *next++ = mpiexec;
    *next++ = "--timeout=" JOB_SECONDS;
    *next++ = "-ppn=2";
    *next++ = "-initial-errhandler=mpi_errors_return";
    if (count > 0 && arguments[0][0] != '-')
        *next++ = "-hosts";
    memcpy(next, arguments, count * sizeof *next);
    next[count] = doctor;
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

static void read_report(FILE *job, struct report *report)
{
    char *text = NULL;
    for (size_t capacity = 0; getline(&text, &capacity, job) > 0;) {
        char *rest;
        long host = strtol(text, &rest, 10);
        report->lines = require(reallocarray(report->lines, report->count + 1, sizeof *report->lines));
        report->lines[report->count] =
            (struct line){host, report->count, require(strdup(rest + (*rest == ' ')))};
        report->count++;
    }
    free(text);
}

static int by_host(const void *first, const void *second)
{
    const struct line *left = first;
    const struct line *right = second;
    return left->host != right->host ? (left->host > right->host) - (left->host < right->host)
                                     : (int)(left->number - right->number);
}

static void print_report(struct report *report)
{
    if (report->count > 0)
        qsort(report->lines, report->count, sizeof *report->lines, by_host);
    for (int index = 0; index < report->count; index++) {
        char *text = report->lines[index].text;
        report->hosts += text[0] != ' ';
        for (int verdict = 0; verdict < VERDICTS && text[0] == ' '; verdict++)
            report->verdicts[verdict] +=
                strncmp(text + strspn(text, " "), verdict_name(verdict), strlen(verdict_name(verdict))) == 0;
        fputs(text, stdout);
        free(text);
    }
    free(report->lines);
}

static void print_summary(const struct report *report, bool has_job_failed, int64_t time)
{
    if (has_job_failed)
        printf("The trial job failed, for the reason that mpiexec gave above. Each host must be reachable by "
               "ssh without a password, or by srun, and have Dunlin at the same path.\n");
    else
        printf("The trial job ran on %d host%s in %.2f s: %d broken, %d slow.\n", report->hosts,
               report->hosts == 1 ? "" : "s", (double)time / (double)SECOND, report->verdicts[VERDICT_BROKEN],
               report->verdicts[VERDICT_SLOW]);
}

int run_doctor(char **arguments)
{
    char mpiexec[PATH_MAX];
    char doctor[PATH_MAX];
    if (!abi_loader_find_installed("bin/mpiexec", mpiexec) ||
        !abi_loader_find_installed("lib/dunlin/doctor", doctor))
        error_fatal("this Dunlin was installed without bin/mpiexec or lib/dunlin/doctor");
    setenv("DUNLIN_LINK_TIMEOUT", LINK_SECONDS, false);
    char **command = make_command(arguments, mpiexec, doctor);
    int64_t began = clock_now();
    pid_t pid;
    FILE *job = start(command, &pid);
    free(command);
    struct report report = {0};
    read_report(job, &report);
    fclose(job);
    int status;
    if (waitpid(pid, &status, 0) != pid)
        error_fatal("cannot wait for mpiexec: %s", strerror(errno));
    if (report.count == 0 && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_USAGE)
        return EXIT_USAGE;
    print_report(&report);
    print_summary(&report, status != 0, clock_now() - began);
    return status != 0 || report.verdicts[VERDICT_BROKEN] > 0;
}
