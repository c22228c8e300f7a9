#include "mpiexec/head/status_server.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/un.h>

#include "mpiexec/common/event_loop.h"
#include "mpiexec/head/status_report.h"
#include "wire/status_protocol.h"

enum { CLIENT_LIMIT = 16 };

struct client {
    struct link link;
    struct watch watch;
    char request; /* zero until it has come */
    int snapshot;
    struct queue answer;
    bool is_answered;
};

static struct supervisor *supervisor;
static struct watch listener = {.descriptor = -1};
static struct list clients;
static int client_count;

static void close_client(struct client *client)
{
    list_remove(&clients, &client->link);
    client_count--;
    watch_close(&client->watch);
    queue_free(&client->answer);
    free(client);
}

static void read_request(struct watch *watch)
{
    struct client *client = CONTAINER_OF(watch, struct client, watch);
    if (client->request)
        return;
    ssize_t length = read(watch->descriptor, &client->request, 1);
    if (length < 0 && errno == EAGAIN)
        return;
    watch_for(watch, 0);
    if (client->request == STATUS_SERVER_TEXT || client->request == STATUS_SERVER_JSON)
        client->snapshot = deadlock_detector_request_snapshot(&supervisor->detector);
    else if (client->request != STATUS_SERVER_SUMMARY)
        close_client(client);
}

/* Evicts the oldest client, so that idle ones cannot lock others out. When descriptors run out the listener
 * is closed, since it would otherwise stay readable for ever. */
static void accept_client(struct watch *watch)
{
    int socket = accept4(watch->descriptor, NULL, NULL, SOCK_CLOEXEC);
    if (socket < 0) {
        if (errno == EMFILE || errno == ENFILE)
            watch_close(watch);
        return;
    }
    if (!status_server_is_own_user(socket)) {
        close(socket);
        return;
    }
    if (client_count == CLIENT_LIMIT)
        close_client(LIST_ELEMENT(struct client, clients.first));
    struct client *client = allocate(1, sizeof *client);
    list_append(&clients, &client->link);
    client_count++;
    watch_open(&client->watch, socket, read_request);
}

/* The socket's name is public, so it must not be derived from the job's id. */
void status_server_open(struct supervisor *served)
{
    supervisor = served;
    uint64_t salt;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int descriptor =
        getentropy(&salt, sizeof salt) == 0 ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (descriptor < 0)
        return;
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1,
                          STATUS_SERVER_PREFIX "%d/%" PRIx64, geteuid(), getpid(), salt);
    if (bind(descriptor, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length) ==
            0 &&
        listen(descriptor, CLIENT_LIMIT) == 0)
        watch_open(&listener, descriptor, accept_client);
    else
        close(descriptor);
}

static void answer(struct client *client)
{
    char *text = client->request == STATUS_SERVER_SUMMARY ? report_summary(supervisor)
                 : client->request == STATUS_SERVER_JSON  ? report_as_json(supervisor)
                                                          : report_as_text(supervisor, NULL, false);
    put_raw(&client->answer.writer, text, strlen(text));
    put_raw(&client->answer.writer, "\n", 1);
    free(text);
    client->is_answered = true;
}

void status_server_progress(void)
{
    FOR_EACH (struct client, client, &clients) {
        if (client->request && !client->is_answered &&
            supervisor->detector.snapshots_done >= client->snapshot)
            answer(client);
        if (client->is_answered && (!watch_write(&client->watch, &client->answer) || !client->watch.events))
            close_client(client);
    }
}

void status_server_close(void)
{
    watch_close(&listener);
    FOR_EACH (struct client, client, &clients)
        close_client(client);
}
