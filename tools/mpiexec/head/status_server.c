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
    int survey;
    struct queue answer;
    bool is_answered;
};

static struct supervisor *subject;
static struct watch listener = {.descriptor = -1};
static struct list clients;
static int client_count;

static void dismiss(struct client *client)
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
        client->survey = deadlock_detector_order_survey(&subject->deadlock_detector);
    else if (client->request != STATUS_SERVER_SUMMARY)
        dismiss(client);
}

/* The oldest client makes room, so those that stay silent shut nobody out. A listener that has no descriptor
 * to accept with would stay ready for ever. */
static void admit(struct watch *watch)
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
        dismiss(LIST_ELEMENT(struct client, clients.first));
    struct client *client = allocate(1, sizeof *client);
    list_append(&clients, &client->link);
    client_count++;
    watch_open(&client->watch, socket, read_request);
}

/* The name is public, so it takes nothing from the job's id. */
void status_server_open(struct supervisor *supervisor)
{
    subject = supervisor;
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
        watch_open(&listener, descriptor, admit);
    else
        close(descriptor);
}

static void answer(struct client *client)
{
    char *text = client->request == STATUS_SERVER_SUMMARY ? report_summary(subject)
                 : client->request == STATUS_SERVER_JSON  ? report_as_json(subject)
                                                          : report_as_text(subject, NULL, false);
    put_raw(&client->answer.writer, text, strlen(text));
    put_raw(&client->answer.writer, "\n", 1);
    free(text);
    client->is_answered = true;
}

void status_server_tend(void)
{
    FOR_EACH (struct client, client, &clients) {
        if (client->request && !client->is_answered &&
            subject->deadlock_detector.surveys_done >= client->survey)
            answer(client);
        if (client->is_answered && (!watch_write(&client->watch, &client->answer) || !client->watch.events))
            dismiss(client);
    }
}

void status_server_close(void)
{
    watch_close(&listener);
    FOR_EACH (struct client, client, &clients)
        dismiss(client);
}
