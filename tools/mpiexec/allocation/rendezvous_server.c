/* The port stays open while the job runs, so that an mpiexec which comes too late is told why. */
#include "mpiexec/allocation/rendezvous_server.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/network_interfaces.h"
#include "base/settings.h"
#include "base/tcp_ports.h"
#include "mpiexec/common/signals.h"
#include "mpiexec/link/agent_link.h"
#include "mpiexec/link/agent_tree.h"

#define FAREWELL_TIMEOUT (2 * SECOND)

enum { SPARE_STRANGERS = 32, LISTED_INDEXES = 8 };

enum guest_state {
    STRANGER, /* it has not said who it is, and perhaps not proved the secret */
    MEMBER,
    DISMISSED, /* it has its verdict, and will hang up */
};

struct guest {
    struct link link;
    enum guest_state state;
    struct callback callback;
    struct agent_link connection;
    struct in6_addr address;
    int index;
    char *name;
    int host; /* of its agent, or HEAD while it has none */
};

static struct {
    const struct rendezvous *rendezvous;
    const char *id;
    const char *own_name;
    pid_t pid;
    struct watch listener;
    struct list guests;
    int guest_count;
    struct guest **members; /* by index; those that had none get theirs when the job starts */
    int member_count;
    bool was_reached;
    bool has_started;
    bool tolerates_faults;
} server;

static void send_verdict(struct guest *guest, int status, const char *message)
{
    struct writer *writer = &guest->connection.outgoing.writer;
    size_t start = frame_begin(writer, FRAME_VERDICT, HEAD);
    put_number(writer, status);
    put_text(writer, message);
    frame_end(writer, start);
}

/* Frees the reason. */
static void end_membership(struct guest *guest, char *reason)
{
    if (guest->state == MEMBER && guest->index != ANY_INDEX)
        server.members[guest->index] = NULL;
    server.member_count -= guest->state == MEMBER;
    guest->state = DISMISSED;
    if (guest->host != HEAD)
        tree_end_agent(guest->host, reason);
    else
        free(reason);
}

static void remove_guest(struct guest *guest)
{
    end_membership(guest, format_text("its mpiexec has ended, or did not answer within DUNLIN_LINK_TIMEOUT"));
    list_remove(&server.guests, &guest->link);
    server.guest_count--;
    callback_close(&guest->callback);
    agent_link_close(&guest->connection);
    free(guest->name);
    free(guest);
}

/* Why a guest cannot be part of this job, from malloc, or NULL. */
static char *find_conflict(const struct guest *guest, int count, int encrypt, uint64_t programs)
{
    const struct rendezvous *own = server.rendezvous;
    if (count != own->count)
        return format_text("%s has --nnodes %d, but %s has %d", guest->name, count, server.own_name,
                           own->count);
    const struct guest *holder = guest->index > FIRST_INDEX ? server.members[guest->index] : NULL;
    if (guest->index == FIRST_INDEX || holder)
        return format_text("%s and %s both have index %d", holder ? holder->name : server.own_name,
                           guest->name, guest->index);
    if (encrypt != settings.encrypt)
        return format_text("%s and %s differ in DUNLIN_ENCRYPT", server.own_name, guest->name);
    if (programs != own->programs)
        return format_text(
            "%s and %s name different programs or arguments; give each the whole job's command",
            server.own_name, guest->name);
    if (server.has_started || server.member_count == own->count - 1)
        return format_text("%s is too late: the job has started with %d others", guest->name, own->count);
    return NULL;
}

/* Before the job starts, either of two that disagree may be the wrong one, so all fail. */
static void refuse(struct guest *guest, char *conflict)
{
    guest->state = DISMISSED;
    send_verdict(guest, STATUS_USAGE, conflict);
    if (!server.has_started)
        quit(STATUS_USAGE, "%s", conflict);
    free(conflict);
}

static void receive_arrival(struct guest *guest, struct reader *fields)
{
    bool is_self = strcmp(get_text(fields), server.id) == 0;
    int index = get_number(fields, ANY_INDEX, HOST_LIMIT);
    int count = get_number(fields, index + 1, HOST_LIMIT);
    int encrypt = get_number(fields, ENCRYPT_AUTO, ENCRYPT_OFF);
    uint64_t programs = get_wide(fields);
    const char *name = get_text(fields);
    server.was_reached = true;
    if (is_self || fields->failed)
        return;
    guest->index = index;
    guest->name = format_text("%s", name);
    char *conflict = find_conflict(guest, count, encrypt, programs);
    if (conflict) {
        refuse(guest, conflict);
        return;
    }
    guest->state = MEMBER;
    server.member_count++;
    if (index != ANY_INDEX)
        server.members[index] = guest;
}

/* A signal to any mpiexec is one to the job, but an evicted pod may be replaced before the job starts,
 * and a job that tolerates faults outlives it. */
static void receive_signal(struct guest *guest, int number)
{
    bool leaves = server.has_started ? number == SIGTERM && server.tolerates_faults
                                     : number == SIGINT || signal_ends_job(number);
    if (!leaves) {
        if (server.has_started)
            tree_report_signal(guest->host != HEAD ? guest->host : LOCAL_HOST, number);
        return;
    }
    char *reason = format_text("its mpiexec got signal %d (%s)", number, strsignal(number));
    char *message = format_text("left the job on signal %d (%s)", number, strsignal(number));
    send_verdict(guest, STATUS_SIGNAL + number, message);
    end_membership(guest, reason);
    free(message);
}

static void handle_frame(struct frame *frame)
{
    struct guest *guest = CONTAINER_OF(frame->link, struct guest, connection);
    if (frame->kind == FRAME_ARRIVAL && guest->state == STRANGER)
        receive_arrival(guest, &frame->fields);
    else if (frame->kind == FRAME_SIGNALLED && guest->state == MEMBER)
        receive_signal(guest, get_number(&frame->fields, 1, NSIG - 1));
    else if (frame->kind == FRAME_HOST_LOST && guest->host != HEAD)
        tree_end_agent(guest->host, format_text("%s", get_text(&frame->fields)));
}

static void on_connected(struct callback *callback, int socket)
{
    struct guest *guest = CONTAINER_OF(callback, struct guest, callback);
    require(keepalive_enable(socket), "watch the connection to another mpiexec");
    char *problem = agent_link_connect_back(&guest->connection, callback, socket, false);
    if (problem && !server.has_started)
        quit(STATUS_FAILURE, "cannot talk to another mpiexec: %s", problem);
    free(problem);
}

/* The oldest makes room, so that idle connections cannot lock a guest out. */
static bool drop_a_stranger(void)
{
    FOR_EACH (struct guest, guest, &server.guests) {
        if (guest->state != MEMBER) {
            remove_guest(guest);
            return true;
        }
    }
    return false;
}

static void accept_guest(struct watch *watch)
{
    int socket = accept4(watch->descriptor, NULL, NULL, SOCK_CLOEXEC);
    if (socket < 0 && (errno == EMFILE || errno == ENFILE) && !drop_a_stranger()) {
        require(server.has_started, "accept another mpiexec");
        watch_close(watch);
    }
    if (socket < 0)
        return;
    if (server.guest_count >= server.rendezvous->count + SPARE_STRANGERS)
        drop_a_stranger();
    struct guest *guest = allocate(1, sizeof *guest);
    *guest = (struct guest){.callback.connected = on_connected, .address = socket_peer_address(socket)};
    agent_link_open(&guest->connection, handle_frame);
    list_append(&server.guests, &guest->link);
    server.guest_count++;
    callback_meet(&guest->callback, server.rendezvous->secret, socket, true);
}

/* A stranger must not end the job, but the one that it waits for may have the wrong secret. */
static void note_wrong_secret(const struct guest *guest)
{
    static bool has_noted;
    if (has_noted || server.has_started)
        return;
    has_noted = true;
    char address[INET6_ADDRSTRLEN];
    address_print(&guest->address, address);
    fprintf(stderr, "mpiexec: turned away an mpiexec from %s, which has another secret\n", address);
}

/* True if a guest has gone. */
static bool serve_guests(void)
{
    int count_before = server.guest_count;
    FOR_EACH (struct guest, guest, &server.guests) {
        agent_link_flush(&guest->connection);
        if (guest->callback.cause == EACCES)
            note_wrong_secret(guest);
        if (guest->callback.cause || agent_link_has_ended(&guest->connection))
            remove_guest(guest);
    }
    return server.guest_count < count_before;
}

void rendezvous_server_progress(void)
{
    serve_guests();
}

static void await_hang_up(struct agent_link *connection, int64_t deadline)
{
    while (connection->input.descriptor >= 0) {
        agent_link_flush(connection);
        struct pollfd ready = {.fd = connection->input.descriptor,
                               .events = connection->output.events ? POLLIN | POLLOUT : POLLIN};
        if (poll(&ready, 1, (int)maximum((deadline - clock_now()) / MILLISECOND, 0)) <= 0)
            return;
        agent_link_read(connection);
    }
}

/* A pod's network ends with its process, so a verdict has surely arrived only when the guest hangs up. This
 * may run within a turn of the event loop, and so cannot use it. */
static void say_farewell(int status, const char *message)
{
    if (getpid() != server.pid)
        return;
    server.pid = 0;
    FOR_EACH (struct guest, guest, &server.guests) {
        if (guest->state == MEMBER)
            send_verdict(guest, status, message);
        else if (guest->state == STRANGER && guest->connection.is_connected)
            send_verdict(guest, status ? status : STATUS_FAILURE,
                         status ? message : "the job has ended already");
        guest->state = DISMISSED;
        guest->host = HEAD;
        agent_link_flush(&guest->connection);
    }
    int64_t deadline = clock_now() + FAREWELL_TIMEOUT;
    FOR_EACH (struct guest, guest, &server.guests)
        await_hang_up(&guest->connection, deadline);
}

void rendezvous_finish(int status)
{
    if (!server.pid)
        return;
    char *message = status ? format_text("the job failed with status %d; the output of %s says why", status,
                                         server.own_name)
                           : NULL;
    say_farewell(status, message);
    free(message);
}

bool rendezvous_server_open(const struct rendezvous *rendezvous, const char *id, const char *own_name)
{
    int descriptor = tcp_port_listen_at(rendezvous->port);
    if (descriptor < 0 && errno == EADDRINUSE)
        return false;
    if (descriptor < 0)
        quit(STATUS_FAILURE, "cannot listen on port %d for the other mpiexecs: %s", rendezvous->port,
             strerror(errno));
    server.rendezvous = rendezvous;
    server.id = id;
    server.own_name = own_name;
    server.pid = getpid();
    server.members = allocate(rendezvous->count, sizeof(struct guest *));
    watch_open(&server.listener, descriptor, accept_guest);
    before_quit(say_farewell);
    return true;
}

bool rendezvous_server_was_reached(void)
{
    return server.was_reached;
}

char *rendezvous_server_missing(void)
{
    int count = server.rendezvous->count;
    int missing = count - 1 - server.member_count;
    if (missing == 0)
        return NULL;
    char *description;
    FILE *text = text_open(&description);
    fprintf(text, "%d of the %d mpiexecs", missing, count);
    for (int index = 1, listed = 0; server.rendezvous->index != ANY_INDEX && index < count; index++) {
        if (server.members[index] || listed > LISTED_INDEXES)
            continue;
        if (listed++ == LISTED_INDEXES)
            fputs(" and more", text);
        else
            fprintf(text, "%s %d", listed == 1 ? ": index" : ",", index);
    }
    text_close(text);
    return description;
}

static struct guest *find_member(const char *name)
{
    FOR_EACH (struct guest, guest, &server.guests)
        if (guest->state == MEMBER && strcmp(guest->name, name) == 0)
            return guest;
    return NULL;
}

static void invite(const struct agent_group *group)
{
    server.tolerates_faults = group->tolerates_faults;
    for (int i = 0; i < group->names.count; i++) {
        struct guest *guest = find_member(group->names.items[i]);
        if (!guest) {
            tree_end_agent(group->hosts[i], format_text("no mpiexec of the rendezvous runs there"));
            continue;
        }
        guest->host = group->hosts[i];
        char *secret = agent_group_secret_for(group->secret, guest->name);
        struct writer *writer = &guest->connection.outgoing.writer;
        size_t start = frame_begin(writer, FRAME_INVITATION, HEAD);
        put_text(writer, group->invitation);
        put_text(writer, secret);
        frame_end(writer, start);
        free(secret);
    }
}

static void forget(int host, bool is_abandoned)
{
    (void)is_abandoned;
    FOR_EACH (struct guest, guest, &server.guests)
        if (guest->host == host)
            guest->host = HEAD;
}

static int64_t progress(int64_t now)
{
    return serve_guests() ? now : FOREVER;
}

static const struct group_launcher launcher = {.start = invite, .forget = forget, .progress = progress};

static const struct scheduler scheduler = {.name = "the rendezvous",
                                           .group_launcher = &launcher,
                                           .provides_environment = true,
                                           .takes_any_host = true};

/* Containers may share a host name, or have one that mpiexec would take for its own. */
static void add_member(struct host_list *hosts, struct guest *guest)
{
    bool is_usable = !host_list_find(hosts, guest->name) && strcmp(guest->name, "localhost") != 0;
    char *problem = is_usable ? host_list_add(hosts, guest->name, "1") : NULL;
    if (!is_usable || problem) {
        free(guest->name);
        guest->name = format_text("%s-index-%d", hosts->entries[0].name, guest->index);
        free(host_list_add(hosts, guest->name, "1"));
    }
    free(problem);
}

void rendezvous_server_allocate(struct allocation *allocation)
{
    server.has_started = true;
    int free_index = FIRST_INDEX + 1;
    FOR_EACH (struct guest, guest, &server.guests) {
        if (guest->state != MEMBER || guest->index != ANY_INDEX)
            continue;
        while (server.members[free_index])
            free_index++;
        guest->index = free_index;
        server.members[free_index] = guest;
    }
    *allocation = (struct allocation){.scheduler = &scheduler, .launcher = format_text("mpiexec")};
    char *problem = host_list_add(&allocation->hosts, server.own_name, "1");
    if (problem)
        quit(STATUS_FAILURE, "%s", problem);
    for (int index = FIRST_INDEX + 1; index < server.rendezvous->count; index++)
        add_member(&allocation->hosts, server.members[index]);
}
