#include "boot/spawn_request.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "boot/boot.h"
#include "boot/control_socket.h"
#include "boot/install_path.h"
#include "os/start_failure.h"

/* The drop-in library that mpiexec is to supply children with: the one that their parent runs on. */
#if defined(ABI_IS_MPICH)
#define DROP_IN_ABI "mpich"
#elif defined(ABI_IS_OPENMPI)
#define DROP_IN_ABI "openmpi"
#else
#define DROP_IN_ABI ""
#endif

static pid_t own_launcher;
static bool is_listening;
static int last_ticket = INT_MAX - 1; /* it wraps early, where tests see it */

/* Returns an errno value. */
static int run_launcher(char *path, int control_socket)
{
    posix_spawn_file_actions_t actions;
    int cause = posix_spawn_file_actions_init(&actions);
    if (cause)
        return cause;
    char job_size[sizeof "2147483647"];
    snprintf(job_size, sizeof job_size, "%d", boot.job->size);
    char *words[] = {path, CONTROL_ADOPT_OPTION, job_size, NULL};
    cause = posix_spawn_file_actions_adddup2(&actions, control_socket, CONTROL_DESCRIPTOR);
    if (!cause)
        cause = posix_spawn(&own_launcher, path, &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

static int start_launcher(void)
{
    char path[PATH_MAX];
    int error = install_path("bin/mpiexec", path);
    if (error)
        return error;
    if (sysconf(_SC_OPEN_MAX) <= CONTROL_DESCRIPTOR)
        return fail(MPI_ERR_SPAWN, "starting mpiexec takes descriptor %d; raise `ulimit -n`",
                    CONTROL_DESCRIPTOR);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(MPI_ERR_SPAWN, "cannot make a socket for mpiexec: %s", strerror(errno));
    int cause = run_launcher(path, ends[1]);
    close(ends[1]);
    if (cause) {
        close(ends[0]);
        own_launcher = 0;
        return fail(MPI_ERR_SPAWN, "cannot run %s: %s", path, describe_failure_to_start(cause));
    }
    control_socket_descriptor = ends[0];
    return control_socket_send_kind(CONTROL_JOINED);
}

static void put_command(struct writer *message, const struct spawn_command *command)
{
    put_number(message, command->count);
    put_texts(message, command->words);
    put_texts(message, command->info);
    put_text(message, command->folder);
    put_text(message, command->path);
    put_text(message, command->host);
}

int spawn_request(const struct spawn_command *commands, int count, const char *text, int *ticket)
{
    int descriptor;
    int error = control_socket_descriptor < 0 ? start_launcher() : MPI_SUCCESS;
    if (!error)
        error = spawn_listen(&descriptor);
    if (error)
        return error;
    char here[PATH_MAX];
    if (!getcwd(here, sizeof here))
        strcpy(here, ".");
    last_ticket = last_ticket % INT_MAX + 1;
    *ticket = last_ticket;
    struct writer message = control_socket_message(CONTROL_SPAWN);
    put_number(&message, *ticket);
    put_text(&message, text);
    put_text(&message, DROP_IN_ABI);
    put_text(&message, here);
    put_number(&message, count);
    for (int i = 0; i < count; i++)
        put_command(&message, &commands[i]);
    return control_socket_send(&message);
}

int spawn_listen(int *descriptor)
{
    *descriptor = control_socket_descriptor;
    if (is_listening || control_socket_descriptor < 0)
        return MPI_SUCCESS;
    is_listening = true;
    return control_socket_send_kind(CONTROL_LISTEN);
}

static enum spawn_event event_of(enum control_kind kind)
{
    if (kind == CONTROL_SPAWNED)
        return SPAWN_STARTED;
    return kind == CONTROL_SPAWN_FAILED ? SPAWN_FAILED : SPAWN_JOB_LOST;
}

int spawn_next_event(struct spawn_status *news, bool *found)
{
    struct control_reply reply;
    int error = control_socket_poll(&reply, found);
    if (error || !*found)
        return error;
    news->event = event_of(reply.kind);
    news->ticket = get_number(&reply.fields, 0, INT32_MAX);
    get_raw(&reply.fields, &news->job, sizeof news->job);
    news->size = get_number(&reply.fields, 0, INT32_MAX);
    snprintf(news->reason, sizeof news->reason, "%s", get_text(&reply.fields));
    return reply.fields.failed ? fail(MPI_ERR_INTERN, "mpiexec sent a malformed message") : MPI_SUCCESS;
}

/* This uses shutdown, since close has no effect while a forked child holds the socket too. */
bool spawn_hang_up(void)
{
    if (own_launcher && control_socket_send_kind(CONTROL_LEFT) == MPI_SUCCESS)
        shutdown(control_socket_descriptor, SHUT_WR);
    return own_launcher;
}

void spawn_abandon(void)
{
    is_listening = false;
    own_launcher = 0;
}

void spawn_finish(void)
{
    is_listening = false;
    if (!spawn_hang_up())
        return;
    TEMP_FAILURE_RETRY(waitpid(own_launcher, NULL, 0));
    own_launcher = 0;
    control_socket_close();
}
