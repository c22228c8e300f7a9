/* The parents' side of a spawn: their root asks mpiexec for the children, and accepts them at a port. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/soft_limit.h"
#include "coll/algorithms/internal.h"
#include "comm/communicator.h"
#include "dynamic/dynamic.h"
#include "dynamic/join_groups.h"
#include "dynamic/other_jobs.h"
#include "engine/wait.h"
#include "object/argument_checks.h"
#include "os/clock.h"

/* The info keys that travel as "key=value". */
static const char *const passed_keys[] = {"soft",
                                          "arch",
                                          "file",
                                          "mpi_initial_errhandler",
                                          "mpi_memory_alloc_kinds",
                                          "env",
                                          "ompi_param",
                                          "hosts",
                                          "add-host",
                                          "hostfile",
                                          "add-hostfile"};

/* The program's arguments, which mean something at the root alone. */
struct spawn_arguments {
    int command_count;
    char *const *commands;
    char **const *arguments;
    const int *counts;
    const MPI_Info *infos;
    bool is_multiple;
    int total; /* of the counts, once they are checked */
};

static int describe_words(struct spawn_command *command, const char *program, char *const *arguments)
{
    size_t count = 0;
    while (arguments && arguments[count])
        count++;
    const char **words = calloc(count + 2, sizeof *words);
    if (!words)
        return fail_no_memory("a command's arguments");
    words[0] = program;
    for (size_t index = 0; index < count; index++)
        words[index + 1] = arguments[index];
    command->words = words;
    return MPI_SUCCESS;
}

static int describe_info(struct spawn_command *command, const struct info *info)
{
    command->folder = info_find(info, "wdir");
    command->path = info_find(info, "path");
    command->host = info_find(info, "host");
    char **texts = calloc(LENGTH_OF(passed_keys) + 1, sizeof *texts);
    if (!texts)
        return fail_no_memory("a command's info");
    command->info = (const char *const *)texts;
    for (size_t index = 0; index < LENGTH_OF(passed_keys); index++) {
        const char *value = info_find(info, passed_keys[index]);
        if (!value)
            continue;
        char *text;
        if (asprintf(&text, "%s=%s", passed_keys[index], value) < 0)
            return fail_no_memory("a command's info");
        *texts++ = text;
    }
    return MPI_SUCCESS;
}

static void free_commands(struct spawn_command *commands, int count)
{
    for (struct spawn_command *command = commands; command < commands + count; command++) {
        for (const char *const *text = command->info; text && *text; text++)
            free((void *)*text);
        free((void *)command->info);
        free((void *)command->words);
    }
    free(commands);
}

static int describe_command(const struct spawn_arguments *call, int index, struct spawn_command *command)
{
    struct info *info;
    int error = check_pointer(call->commands[index], call->is_multiple ? "one of the commands" : "command");
    if (!error)
        error = check_root_info(call->infos[index], call->is_multiple ? "one of the infos" : "info", &info);
    if (!error)
        error =
            describe_words(command, call->commands[index], call->arguments ? call->arguments[index] : NULL);
    command->count = call->counts[index];
    return error ? error : describe_info(command, info);
}

static int check_arguments(struct spawn_arguments *call)
{
    int error = check_positive(call->command_count, "count");
    if (!error)
        error = check_pointer(call->commands, "array_of_commands");
    if (!error)
        error = check_pointer(call->counts, "array_of_maxprocs");
    if (!error)
        error = check_pointer(call->infos, "array_of_info");
    int64_t total = 0;
    for (int index = 0; !error && index < call->command_count; index++) {
        error = check_positive(call->counts[index], "maxprocs");
        total += call->counts[index];
    }
    if (!error && total > INT_MAX)
        return fail(MPI_ERR_ARG, "the commands ask for more processes than a communicator can hold");
    call->total = error ? 0 : (int)total;
    return error;
}

static int request_children(const struct spawn_arguments *call, const char *port_name, int *ticket)
{
    struct spawn_command *commands = calloc(call->command_count, sizeof *commands);
    if (!commands)
        return fail_no_memory("the commands");
    int error = MPI_SUCCESS;
    for (int index = 0; index < call->command_count && !error; index++)
        error = describe_command(call, index, &commands[index]);
    if (!error)
        error = spawn_request(commands, call->command_count, port_name, ticket);
    free_commands(commands, call->command_count);
    return error ? error : jobs_watch();
}

static bool has_news(const struct wait *wait)
{
    return ((const struct pending_spawn *)wait->subject)->has_news;
}

static int await_children(struct pending_spawn *pending, const struct writer *own, struct writer *other)
{
    list_append(&pending_spawns, &pending->link);
    engine_wait(
        &(struct wait){.is_over = has_news, .subject = pending, .purpose = "for the children to start"});
    int error = pending->port ? port_accept(pending->port, FOREVER, own, other) : MPI_ERR_SPAWN;
    list_remove(&pending_spawns, &pending->link);
    return error && !pending->port ? fail(MPI_ERR_SPAWN, "%s", pending->news.reason) : error;
}

static int spawn_at_root(void *subject, const struct writer *own, struct writer *other)
{
    struct pending_spawn pending = {0};
    char name[PORT_NAME_LIMIT];
    int error = check_arguments(subject);
    if (!error)
        error = port_open(&pending.port, name);
    if (!error)
        error = request_children(subject, name, &pending.ticket);
    if (!error)
        error = await_children(&pending, own, other);
    if (pending.port)
        port_close(pending.port);
    return error;
}

static void mark_started(const struct spawn_arguments *call, bool *started)
{
    for (int index = 0; index < call->command_count; index++) {
        struct info *info;
        check_root_info(call->infos[index], "info", &info);
        const char *soft = info_find(info, "soft");
        memset(started, true, soft ? soft_count(soft, call->counts[index]) : call->counts[index]);
        started += call->counts[index];
    }
}

static void set_code(int *codes, int index, bool has_started)
{
    if (codes != MPI_ERRCODES_IGNORE)
        codes[index] = has_started ? MPI_SUCCESS : MPI_ERR_SPAWN;
}

/* Only the root knows which children a soft limit left out. */
static int fill_mixed_codes(const struct spawn_arguments *call, int root, struct comm *comm, int *codes)
{
    bool *started = calloc(call->total, sizeof *started);
    if (!started)
        return fail_no_memory("the children's error codes");
    if (comm->rank == root)
        mark_started(call, started);
    int error = internal_broadcast(comm, root, started, call->total);
    for (int index = 0; index < call->total && !error; index++)
        set_code(codes, index, started[index]);
    free(started);
    return error;
}

/* Only the root knows how many were asked for. */
static int fill_codes(struct spawn_arguments *call, int root, struct comm *comm, int child_count, int *codes)
{
    int error = internal_broadcast(comm, root, &call->total, sizeof call->total);
    if (error)
        return error;
    if (child_count > 0 && child_count < call->total)
        return fill_mixed_codes(call, root, comm, codes);
    for (int index = 0; index < call->total; index++)
        set_code(codes, index, child_count > 0);
    return MPI_SUCCESS;
}

/* The root's errors, which all ranks get. After any other, some ranks may not join a broadcast. */
static bool is_root_error(int error)
{
    return error == MPI_ERR_SPAWN || error == MPI_ERR_ARG || error == MPI_ERR_INFO ||
           error == MPI_ERR_INFO_VALUE;
}

static int spawn(struct spawn_arguments *call, int root, struct comm *comm, struct comm **children,
                 int *codes)
{
    int error = join_groups(comm, root, spawn_at_root, call, children);
    if (error && !is_root_error(error))
        return error;
    int codes_error = fill_codes(call, root, comm, error ? 0 : (*children)->target_count, codes);
    return comm_deliver(children, first_error(error, codes_error));
}

int comm_spawn(const char *command, char **arguments, int count, MPI_Info info, int root, struct comm *comm,
               struct comm **children, int *codes)
{
    struct spawn_arguments call = {1,     (char *const *)&command, &arguments, &count,
                                   &info, .is_multiple = false};
    return spawn(&call, root, comm, children, codes);
}

int comm_spawn_multiple(int command_count, char **commands, char ***arguments, const int *counts,
                        const MPI_Info *infos, int root, struct comm *comm, struct comm **children,
                        int *codes)
{
    struct spawn_arguments call = {command_count, commands, arguments, counts, infos, .is_multiple = true};
    return spawn(&call, root, comm, children, codes);
}
