/* The parents' side of a spawn: their root asks mpiexec for the children, and accepts them at a port. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/library_lock.h"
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
static const char *const passed_keys[] = {"soft", "arch", "file", "mpi_initial_errhandler",
                                          "mpi_memory_alloc_kinds"};

/* The program's arguments, which mean something at the root alone. */
struct order {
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

static int describe_command(const struct order *order, int index, struct spawn_command *command)
{
    struct info *info;
    int error = check_pointer(order->commands[index], order->is_multiple ? "one of the commands" : "command");
    if (!error)
        error = check_root_info(order->infos[index], order->is_multiple ? "one of the infos" : "info", &info);
    if (!error)
        error = describe_words(command, order->commands[index],
                               order->arguments ? order->arguments[index] : NULL);
    command->count = order->counts[index];
    return error ? error : describe_info(command, info);
}

static int check_order(struct order *order)
{
    int error = check_positive(order->command_count, "count");
    if (!error)
        error = check_pointer(order->commands, "array_of_commands");
    if (!error)
        error = check_pointer(order->counts, "array_of_maxprocs");
    if (!error)
        error = check_pointer(order->infos, "array_of_info");
    int64_t total = 0;
    for (int index = 0; !error && index < order->command_count; index++) {
        error = check_positive(order->counts[index], "maxprocs");
        total += order->counts[index];
    }
    if (!error && total > INT_MAX)
        return fail(MPI_ERR_ARG, "the commands ask for more processes than a communicator can hold");
    order->total = error ? 0 : (int)total;
    return error;
}

static int request_children(const struct order *order, const char *port_name, int *ticket)
{
    struct spawn_command *commands = calloc(order->command_count, sizeof *commands);
    if (!commands)
        return fail_no_memory("the commands");
    int error = MPI_SUCCESS;
    for (int index = 0; index < order->command_count && !error; index++)
        error = describe_command(order, index, &commands[index]);
    if (!error)
        error = spawn_request(commands, order->command_count, port_name, ticket);
    free_commands(commands, order->command_count);
    return error ? error : jobs_watch();
}

static bool has_news(const struct wait *wait)
{
    return ((const struct birth *)wait->subject)->has_news;
}

static int await_children(struct birth *birth, const struct writer *own, struct writer *other)
{
    list_append(&births, &birth->link);
    engine_wait(
        &(struct wait){.is_over = has_news, .subject = birth, .purpose = "for the children to start"});
    int error = birth->port ? port_accept(birth->port, FOREVER, own, other) : MPI_ERR_SPAWN;
    list_remove(&births, &birth->link);
    return error && !birth->port ? fail(MPI_ERR_SPAWN, "%s", birth->news.reason) : error;
}

static int bear_children(void *subject, const struct writer *own, struct writer *other)
{
    struct birth birth = {0};
    char name[PORT_NAME_LIMIT];
    int error = check_order(subject);
    if (!error)
        error = port_open(&birth.port, name);
    if (!error)
        error = request_children(subject, name, &birth.ticket);
    if (!error)
        error = await_children(&birth, own, other);
    if (birth.port)
        port_close(birth.port);
    return error;
}

static void mark_started(const struct order *order, bool *started)
{
    for (int index = 0; index < order->command_count; index++) {
        struct info *info;
        check_root_info(order->infos[index], "info", &info);
        const char *soft = info_find(info, "soft");
        memset(started, true, soft ? soft_count(soft, order->counts[index]) : order->counts[index]);
        started += order->counts[index];
    }
}

static void set_code(int *codes, int index, bool has_started)
{
    if (codes != MPI_ERRCODES_IGNORE)
        codes[index] = has_started ? MPI_SUCCESS : MPI_ERR_SPAWN;
}

/* Only the root knows which children a soft limit left out. */
static int fill_mixed_codes(const struct order *order, int root, struct comm *comm, int *codes)
{
    bool *started = calloc(order->total, sizeof *started);
    if (!started)
        return fail_no_memory("the children's error codes");
    if (comm->rank == root)
        mark_started(order, started);
    int error = internal_broadcast(comm, root, started, order->total);
    for (int index = 0; index < order->total && !error; index++)
        set_code(codes, index, started[index]);
    free(started);
    return error;
}

/* Only the root knows how many were asked for. */
static int fill_codes(struct order *order, int root, struct comm *comm, int child_count, int *codes)
{
    int error = internal_broadcast(comm, root, &order->total, sizeof order->total);
    if (error)
        return error;
    if (child_count > 0 && child_count < order->total)
        return fill_mixed_codes(order, root, comm, codes);
    for (int index = 0; index < order->total; index++)
        set_code(codes, index, child_count > 0);
    return MPI_SUCCESS;
}

/* All ranks get these. After any other error, the others may not come to a broadcast. */
static bool is_roots_verdict(int error)
{
    return error == MPI_ERR_SPAWN || error == MPI_ERR_ARG || error == MPI_ERR_INFO ||
           error == MPI_ERR_INFO_VALUE;
}

static int spawn(struct order *order, int root, struct comm *comm, struct comm **children, int *codes)
{
    int error = connect_groups(comm, root, bear_children, order, children);
    if (error && !is_roots_verdict(error))
        return error;
    int codes_error = fill_codes(order, root, comm, error ? 0 : (*children)->target_count, codes);
    return comm_deliver(children, first_error(error, codes_error));
}

int comm_spawn(const char *command, char **arguments, int count, MPI_Info info, int root, struct comm *comm,
               struct comm **children, int *codes)
{
    struct order order = {1, (char *const *)&command, &arguments, &count, &info, .is_multiple = false};
    return spawn(&order, root, comm, children, codes);
}

int comm_spawn_multiple(int command_count, char **commands, char ***arguments, const int *counts,
                        const MPI_Info *infos, int root, struct comm *comm, struct comm **children,
                        int *codes)
{
    struct order order = {command_count, commands, arguments, counts, infos, .is_multiple = true};
    return spawn(&order, root, comm, children, codes);
}
