#include "mpiexec/head/pmi_server.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>

#include "mpiexec/head/rank_requests.h"
#include "wire/control_protocol.h"

enum { NAME_LIMIT = 256, KEY_LIMIT = 64, VALUE_LIMIT = 1024, LINE_LIMIT = 4 * KIB };

struct client {
    struct queue unread;
    bool has_joined;
    bool is_in_barrier;
    bool is_in_spawn; /* the one request of many lines */
    int spawn_parts;  /* that have ended */
    int spawn_total;
};

/* The key-value stores are trees (tsearch) of "KEY=VALUE" strings. */
struct pmi_server {
    struct client *clients; /* by rank */
    int joined;
    int in_barrier;
    void *values;
    void *services;
};

struct pmi_request {
    struct supervisor *supervisor;
    struct launch *launch;
    struct pmi_server *server;
    int rank;
    struct words fields;
};

static int compare_keys(const void *left, const void *right)
{
    size_t left_length = strcspn(left, "=");
    size_t right_length = strcspn(right, "=");
    return left_length == right_length  ? memcmp(left, right, left_length)
           : left_length < right_length ? -1
                                        : 1;
}

static const char *store_find(void *const *store, const char *key)
{
    char **node = tfind(key, store, compare_keys);
    return node ? strchr(*node, '=') + 1 : NULL;
}

static bool store_remove(void **store, const char *key)
{
    char **node = tfind(key, store, compare_keys);
    char *entry = node ? *node : NULL;
    tdelete(key, store, compare_keys);
    free(entry);
    return node != NULL;
}

static void store_put(void **store, const char *key, const char *value)
{
    store_remove(store, key);
    require(tsearch(format_text("%s=%s", key, value), store, compare_keys), "get memory");
}

static bool hosts_repeat(const int *hosts, int size, int period)
{
    return memcmp(hosts, hosts + period, (size - period) * sizeof *hosts) == 0;
}

static int run_length(const int *hosts, int size, int first, int host)
{
    int end = first;
    while (end < size && hosts[end] == host)
        end++;
    return end - first;
}

/* PMI_process_mapping is a list of (first host, hosts, ranks on each), which the client repeats to the end of
 * the job. If it does not fit, it is left out, and the client compares host names instead. */
static void put_mapping(struct pmi_server *server, const int *hosts, int size)
{
    char text[VALUE_LIMIT] = "(vector";
    size_t length = strlen(text);
    for (int rank = 0; length < sizeof text - 1;) {
        if (rank > 0 && hosts_repeat(hosts, size, rank)) {
            memcpy(text + length, ")", 2);
            store_put(&server->values, "PMI_process_mapping", text);
            return;
        }
        int first = hosts[rank];
        int each = run_length(hosts, size, rank, first);
        int count = 0;
        for (; run_length(hosts, size, rank, first + count) == each; count++)
            rank += each;
        length += snprintf(text + length, sizeof text - length, ",(%d,%d,%d)", first, count, each);
    }
}

static struct pmi_server *create_server(const struct launch *launch, int host_count)
{
    struct pmi_server *server = allocate(1, sizeof *server);
    server->clients = allocate(launch->size, sizeof *server->clients);
    int *hosts = allocate(launch->size, sizeof *hosts); /* numbered in order of appearance */
    int *numbers = allocate(host_count, sizeof *numbers);
    for (int rank = 0, seen = 0; rank < launch->size; rank++) {
        int *number = &numbers[launch->members[rank].host];
        if (!*number)
            *number = ++seen;
        hosts[rank] = *number - 1;
    }
    put_mapping(server, hosts, launch->size);
    free(hosts);
    free(numbers);
    return server;
}

PRINTF_LIKE(2) static void reply(const struct pmi_request *request, const char *format, ...)
{
    char line[2 * LINE_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);
    line[length++] = '\n';
    struct writer *outbox = &request->supervisor->cluster.outbox;
    size_t start = frame_begin(outbox, FRAME_PMI_REPLY, request->launch->members[request->rank].host);
    put_number(outbox, request->launch->number);
    put_number(outbox, request->rank);
    put_bytes(outbox, line, length);
    frame_end(outbox, start);
}

static void refuse(const struct pmi_request *request, const char *reason)
{
    supervisor_abort(request->supervisor, request->launch, request->rank, STATUS_FAILURE, reason);
}

static const char *field(const struct pmi_request *request, const char *key)
{
    const char *value = words_value(&request->fields, key);
    return value ? value : "";
}

static struct client *client_of(const struct pmi_request *request)
{
    return &request->server->clients[request->rank];
}

/* A program that a rank starts later inherits the socket, but is not the rank. */
static void initialize(struct pmi_request *request)
{
    bool is_first = !request->launch->members[request->rank].has_joined;
    bool is_accepted = is_first && strcmp(field(request, "pmi_version"), "1") == 0;
    if (is_accepted && request->launch->ticket) {
        refuse(request, "uses another MPI's library, which cannot reach its parent");
        return;
    }
    if (is_accepted) {
        client_of(request)->has_joined = true;
        request->server->joined++;
        requests_join(request->supervisor, request->launch, request->rank);
    }
    reply(request, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=%d", is_accepted ? 0 : -1);
}

static void finalize(struct pmi_request *request)
{
    if (client_of(request)->has_joined)
        request->launch->members[request->rank].phase = PHASE_LEFT;
    reply(request, "cmd=finalize_ack rc=0");
}

static void abort_job(struct pmi_request *request)
{
    int code = STATUS_FAILURE;
    parse_integer(field(request, "exitcode"), INT32_MIN, INT32_MAX, &code);
    char *reason = format_text("aborted the job with code %d", code);
    supervisor_abort(request->supervisor, request->launch, request->rank, control_exit_status(code), reason);
    free(reason);
}

static void get_limits(struct pmi_request *request)
{
    reply(request, "cmd=maxes rc=0 kvsname_max=%d keylen_max=%d vallen_max=%d", NAME_LIMIT, KEY_LIMIT,
          VALUE_LIMIT);
}

static void get_app_number(struct pmi_request *request)
{
    reply(request, "cmd=appnum rc=0 appnum=%d", request->launch->members[request->rank].app);
}

static void get_universe_size(struct pmi_request *request)
{
    reply(request, "cmd=universe_size rc=0 size=%d", request->supervisor->universe_size);
}

/* MPICH names its shared memory after the store, so the name must be unique. It holds half of the job's id;
 * the other half stays secret. */
static void get_store_name(struct pmi_request *request)
{
    unsigned long long tag;
    memcpy(&tag, &request->launch->id, sizeof tag);
    reply(request, "cmd=my_kvsname rc=0 kvsname=dunlin_%016llx", tag);
}

static void put(struct pmi_request *request)
{
    store_put(&request->server->values, field(request, "key"), field(request, "value"));
    reply(request, "cmd=put_result rc=0");
}

static void reply_with_entry(const struct pmi_request *request, const char *command, const char *key,
                             const char *value)
{
    if (value)
        reply(request, "cmd=%s rc=0 %s=%s", command, key, value);
    else
        reply(request, "cmd=%s rc=-1 msg=not_found", command);
}

static void get(struct pmi_request *request)
{
    reply_with_entry(request, "get_result", "value",
                     store_find(&request->server->values, field(request, "key")));
}

static void enter_barrier(struct pmi_request *request)
{
    request->server->in_barrier += !client_of(request)->is_in_barrier;
    client_of(request)->is_in_barrier = true;
    if (request->server->in_barrier < request->launch->size)
        return;
    request->server->in_barrier = 0;
    for (request->rank = 0; request->rank < request->launch->size; request->rank++) {
        client_of(request)->is_in_barrier = false;
        reply(request, "cmd=barrier_out rc=0");
    }
}

static void publish_name(struct pmi_request *request)
{
    bool is_taken = store_find(&request->server->services, field(request, "service"));
    if (!is_taken)
        store_put(&request->server->services, field(request, "service"), field(request, "port"));
    reply(request, "cmd=publish_result rc=%s", is_taken ? "-1 msg=already_published" : "0");
}

static void unpublish_name(struct pmi_request *request)
{
    bool was_there = store_remove(&request->server->services, field(request, "service"));
    reply(request, "cmd=unpublish_result rc=%s", was_there ? "0" : "-1 msg=not_found");
}

static void look_up_name(struct pmi_request *request)
{
    reply_with_entry(request, "lookup_result", "port",
                     store_find(&request->server->services, field(request, "service")));
}

static const struct {
    const char *name;
    void (*serve)(struct pmi_request *request);
} commands[] = {
    {"init", initialize},
    {"finalize", finalize},
    {"abort", abort_job},
    {"get_maxes", get_limits},
    {"get_appnum", get_app_number},
    {"get_universe_size", get_universe_size},
    {"get_my_kvsname", get_store_name},
    {"put", put},
    {"get", get},
    {"barrier_in", enter_barrier},
    {"publish_name", publish_name},
    {"unpublish_name", unpublish_name},
    {"lookup_name", look_up_name},
};

/* Spawning is optional in PMI-1. The refusal is due after the last of the request's parts. */
static void skip_spawn(struct pmi_request *request, const char *line)
{
    struct client *client = client_of(request);
    parse_integer(field(request, "totspawns"), 1, INT32_MAX, &client->spawn_total);
    client->is_in_spawn = strcmp(line, "endcmd") != 0;
    if (client->is_in_spawn || ++client->spawn_parts < client->spawn_total)
        return;
    client->spawn_parts = 0;
    reply(request, "cmd=spawn_result rc=-1 msg=spawning_needs_the_Dunlin_library");
}

/* A value runs to the end of the line. */
static void split_fields(const char *line, struct words *fields)
{
    while (*(line += strspn(line, " \t"))) {
        int length = (int)(starts_with(line, "value=") ? strlen(line) : strcspn(line, " \t"));
        words_take(fields, format_text("%.*s", length, line));
        line += length;
    }
}

static void serve_line(struct pmi_request request, const char *line)
{
    split_fields(line, &request.fields);
    size_t index = 0;
    while (index < LENGTH_OF(commands) && strcmp(commands[index].name, field(&request, "cmd")) != 0)
        index++;
    if (client_of(&request)->is_in_spawn || strcmp(field(&request, "mcmd"), "spawn") == 0)
        skip_spawn(&request, line);
    else if (index < LENGTH_OF(commands))
        commands[index].serve(&request);
    else if (request.fields.count > 0)
        refuse(&request, "sent a request that is not one of PMI-1");
    words_free(&request.fields);
}

void pmi_server_receive(struct supervisor *supervisor, struct launch *launch, int rank, struct reader bytes)
{
    if (!launch->pmi)
        launch->pmi = create_server(launch, supervisor->cluster.count);
    struct pmi_request request = {supervisor, launch, launch->pmi, rank, {0}};
    struct queue *unread = &client_of(&request)->unread;
    if (!launch->members[rank].has_aborted)
        put_raw(&unread->writer, bytes.next, bytes.left);
    for (struct reader rest;
         (rest = queue_contents(unread)).left > 0 && !launch->members[rank].has_aborted;) {
        const uint8_t *end = memchr(rest.next, '\n', rest.left < LINE_LIMIT ? rest.left : LINE_LIMIT);
        if (!end && rest.left >= LINE_LIMIT)
            refuse(&request, "sent a PMI request that is too long");
        if (!end)
            return;
        char *line = format_text("%.*s", (int)(end - rest.next), (const char *)rest.next);
        queue_drop(unread, end + 1 - rest.next);
        serve_line(request, line);
        free(line);
    }
}

bool pmi_server_has_mixed_ranks(const struct launch *launch)
{
    return launch->pmi && launch->pmi->joined > 0 && launch->pmi->joined < launch->joined;
}

void pmi_server_free(struct launch *launch)
{
    struct pmi_server *server = launch->pmi;
    if (!server)
        return;
    for (int rank = 0; rank < launch->size; rank++)
        queue_free(&server->clients[rank].unread);
    tdestroy(server->values, free);
    tdestroy(server->services, free);
    free(server->clients);
    free(server);
}
