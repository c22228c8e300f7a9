/* The only code that calls UCX: its stable UCP interface, with active messages and remote memory access. */
#include "transport/ucx/module.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

/* The first release whose active messages have a header. */
#define OLDEST_MINOR 10
#define QUOTE(text) #text
#define TEXT_OF(macro) QUOTE(macro)

_Static_assert(
    UCP_API_MAJOR > 1 || UCP_API_MINOR >= OLDEST_MINOR,
    "Dunlin needs UCX 1." TEXT_OF(OLDEST_MINOR) " or later, but these headers are those of " TEXT_OF(
        UCP_API_MAJOR) "." TEXT_OF(UCP_API_MINOR));

enum { MESSAGE_ID = 0 };

static struct {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t *address;
    const struct fabric_user *user;
    pid_t owner;
    bool has_reached_another_host;
} ucx;

struct fabric_handle {
    ucp_ep_h handle;
    void *peer; /* NULL once it is disconnected */
    bool is_on_this_host;
    bool has_atomics;
};

static bool is_older_than(unsigned wanted_minor)
{
    unsigned major;
    unsigned minor;
    ucp_get_version(&major, &minor, &(unsigned){0});
    return major == 1 && minor < wanted_minor;
}

/* Before 1.14, UCX fails an assertion if it closes an endpoint whose first exchange has had no answer, or one
 * whose device says twice that its queue has drained, as Soft-RoCE does. */
static bool closes_safely(void)
{
    return !is_older_than(14);
}

/* NULL for success. The sentence lasts until the next call. */
static const char *explain(const char *step, ucs_status_t status)
{
    static char text[256];
    snprintf(text, sizeof text, "UCX cannot %s: %s", step, ucs_status_string(status));
    return status == UCS_OK ? NULL : text;
}

static const char *check_version(void)
{
    static char text[128];
    unsigned major;
    unsigned minor;
    unsigned release;
    ucp_get_version(&major, &minor, &release);
    snprintf(text, sizeof text, "UCX is version %u.%u.%u, but Dunlin needs 1.%d or later", major, minor,
             release, OLDEST_MINOR);
    return major > 1 || minor >= OLDEST_MINOR ? NULL : text;
}

static ucs_status_t take_active_message(void *unused, const void *label, size_t label_length, void *data,
                                        size_t length, const ucp_am_recv_param_t *parameters)
{
    (void)unused;
    (void)parameters;
    if (label_length > 0)
        ucx.user->arrived(label, label_length, data, length);
    return UCS_OK;
}

/* Ends a stream of open_memstream, whose text is then complete, or NULL. */
static void end_text(FILE *stream, char **text)
{
    if (fclose(stream) == 0)
        return;
    free(*text);
    *text = NULL;
}

/* UCX tells its settings only in print, as lines of NAME=VALUE. */
static const char *filter_devices(ucp_config_t *settings, ucx_device_filter *filter)
{
    static const char name[] = "UCX_NET_DEVICES=";
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (stream) {
        ucp_config_print(settings, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
        end_text(stream, &text);
    }
    char *line = text ? strstr(text, name) : NULL;
    const char *failure = "UCX does not tell its network devices";
    if (line) {
        line[strcspn(line, "\n")] = '\0';
        const char *configured = line + strlen(name);
        const char *devices = configured;
        failure = filter(&devices);
        if (!failure && devices != configured)
            failure = explain("take a list of devices", ucp_config_modify(settings, "NET_DEVICES", devices));
    }
    free(text);
    return failure;
}

/* The same goes for its resources, each on a line that ends in TRANSPORT/DEVICE. */
static bool uses_device(const char *name)
{
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (stream) {
        ucp_context_print_info(ucx.context, stream);
        end_text(stream, &text);
    }
    char ending[UCX_DEVICE_NAME_LIMIT + sizeof "/\n"];
    snprintf(ending, sizeof ending, "/%s\n", name);
    bool is_used = text && strstr(text, ending);
    free(text);
    return is_used;
}

static const char *make_context(ucx_device_filter *filter)
{
    ucp_params_t wishes = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features =
                               UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP};
    ucp_config_t *settings;
    const char *failure = explain("read its settings", ucp_config_read(NULL, NULL, &settings));
    if (failure)
        return failure;
    failure = filter_devices(settings, filter);
    /* Asking for the oldest interface lets a module that was built on a new UCX run on an old one. */
    if (!failure)
        failure = explain("start", ucp_init_version(1, OLDEST_MINOR, &wishes, settings, &ucx.context));
    ucp_config_release(settings);
    return failure;
}

static const char *open_module(ucx_device_filter *filter, const struct fabric_user *user,
                               struct fabric_port *port)
{
    ucp_worker_params_t threads = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                    UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                    UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
                                      .id = MESSAGE_ID,
                                      .flags = UCP_AM_FLAG_WHOLE_MSG,
                                      .cb = take_active_message};
    ucx.user = user;
    ucx.owner = getpid();
    const char *failure = check_version();
    if (!failure)
        failure = make_context(filter);
    if (!failure)
        failure = explain("make a worker", ucp_worker_create(ucx.context, &threads, &ucx.worker));
    if (!failure)
        failure = explain("take messages", ucp_worker_set_am_recv_handler(ucx.worker, &handler));
    if (!failure)
        failure = explain("wake a sleeper", ucp_worker_get_efd(ucx.worker, &port->descriptor));
    if (!failure)
        failure = explain("tell its address",
                          ucp_worker_get_address(ucx.worker, &ucx.address, &port->address_length));
    port->address = ucx.address;
    return failure;
}

/* Sessions may open again until the process ends. A forked child must leave its parent's segments alone. */
__attribute__((destructor)) static void close_module(void)
{
    if (ucx.owner != getpid() || (ucx.has_reached_another_host && !closes_safely()))
        return;
    if (ucx.address)
        ucp_worker_release_address(ucx.worker, ucx.address);
    if (ucx.worker)
        ucp_worker_destroy(ucx.worker);
    if (ucx.context)
        ucp_cleanup(ucx.context);
}

static struct fabric_operation operation_of(ucs_status_ptr_t result)
{
    if (UCS_PTR_IS_ERR(result))
        return (struct fabric_operation){.failure = ucs_status_string(UCS_PTR_STATUS(result))};
    return (struct fabric_operation){.request = result};
}

static void abandon(struct fabric_operation *operation)
{
    if (operation->request)
        ucp_request_free(operation->request);
    operation->request = NULL;
}

static bool is_done(struct fabric_operation *operation)
{
    ucs_status_t status = operation->request ? ucp_request_check_status(operation->request) : UCS_OK;
    if (status == UCS_INPROGRESS)
        return false;
    if (status != UCS_OK)
        operation->failure = ucs_status_string(status);
    abandon(operation);
    return true;
}

/* Always eager: the engine has the only rendezvous. */
static struct fabric_operation send_message(struct fabric_handle *endpoint, const void *label,
                                            size_t label_length, const void *data, size_t length)
{
    static const ucp_request_param_t parameters = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                                   .flags = UCP_AM_SEND_FLAG_EAGER};
    return operation_of(
        ucp_am_send_nbx(endpoint->handle, MESSAGE_ID, label, label_length, data, length, &parameters));
}

static void free_copy(void *request, ucs_status_t status, void *copy)
{
    (void)status;
    ucp_request_free(request);
    free(copy);
}

static const char *send_copy(struct fabric_handle *endpoint, const void *label, size_t label_length,
                             const void *data, size_t length)
{
    char *copy = malloc(label_length + length);
    if (!copy)
        return "out of memory";
    memcpy(copy, label, label_length);
    if (length > 0)
        memcpy(copy + label_length, data, length);
    ucp_request_param_t parameters = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK |
                                                      UCP_OP_ATTR_FIELD_USER_DATA,
                                      .flags = UCP_AM_SEND_FLAG_EAGER,
                                      .cb.send = free_copy,
                                      .user_data = copy};
    struct fabric_operation sending = operation_of(ucp_am_send_nbx(
        endpoint->handle, MESSAGE_ID, copy, label_length, copy + label_length, length, &parameters));
    if (!sending.request)
        free(copy);
    return sending.failure;
}

static void take_failure(void *argument, ucp_ep_h unused, ucs_status_t status)
{
    (void)unused;
    const struct fabric_handle *endpoint = argument;
    if (endpoint->peer)
        ucx.user->failed(endpoint->peer, ucs_status_string(status));
}

/* UCX maps a local peer's buffers at the first message that is too long for its queue, and complains if the
 * peer has exited by then. So one is sent now, with no label. */
static void map_buffers(struct fabric_handle *endpoint)
{
    static const char padding[512];
    struct fabric_operation sending = send_message(endpoint, NULL, 0, padding, sizeof padding);
    abandon(&sending);
}

/* Asking UCX to survive a peer's failure rules out its shared-memory transports, so a local peer does
 * without. It still gets the handler: lacking one, UCX aborts when a copy from a dead process fails. */
static const char *connect_to(const void *address, size_t length, bool is_on_this_host, void *peer,
                              struct fabric_handle **result)
{
    (void)length;
    struct fabric_handle *endpoint = malloc(sizeof *endpoint);
    ucp_ep_params_t parameters = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = address,
        .err_mode = is_on_this_host ? UCP_ERR_HANDLING_MODE_NONE : UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {take_failure, endpoint}};
    if (endpoint)
        *endpoint = (struct fabric_handle){.peer = peer, .is_on_this_host = is_on_this_host};
    ucs_status_t status =
        endpoint ? ucp_ep_create(ucx.worker, &parameters, &endpoint->handle) : UCS_ERR_NO_MEMORY;
    if (status != UCS_OK) {
        free(endpoint);
        return explain("reach it", status);
    }
    if (is_on_this_host)
        map_buffers(endpoint);
    ucx.has_reached_another_host |= !is_on_this_host;
    /* From 1.16 on, an endpoint that survives its peer's failure has none, and trying one fails the endpoint.
     */
    endpoint->has_atomics = is_on_this_host || is_older_than(16);
    *result = endpoint;
    return NULL;
}

/* UCX keeps an endpoint as long as the worker unless it is closed by force, which it allows only for one that
 * survives its peer's failure. */
static void disconnect(struct fabric_handle *endpoint)
{
    endpoint->peer = NULL;
    if (endpoint->is_on_this_host || !closes_safely())
        return;
    ucp_request_param_t parameters = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                      .flags = UCP_EP_CLOSE_FLAG_FORCE};
    struct fabric_operation closing = operation_of(ucp_ep_close_nbx(endpoint->handle, &parameters));
    abandon(&closing);
    free(endpoint);
}

static bool send_at_once(struct fabric_handle *endpoint, const void *label, size_t label_length,
                         const void *data, size_t length)
{
    static const ucp_request_param_t parameters = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS |
                                                                   UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL,
                                                   .flags = UCP_AM_SEND_FLAG_EAGER};
    return ucp_am_send_nbx(endpoint->handle, MESSAGE_ID, label, label_length, data, length, &parameters) ==
           NULL;
}

static bool expose(struct fabric_memory *memory)
{
    unsigned readable = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ;
    unsigned writable = UCP_MEM_MAP_PROT_LOCAL_WRITE | UCP_MEM_MAP_PROT_REMOTE_WRITE;
    ucp_mem_map_params_t parameters = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                     UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                     UCP_MEM_MAP_PARAM_FIELD_PROT,
                                       .address = memory->address,
                                       .length = memory->length,
                                       .prot = readable | (memory->is_writable ? writable : 0)};
    ucp_mem_h handle;
    if (ucp_mem_map(ucx.context, &parameters, &handle) != UCS_OK)
        return false;
    memory->handle = handle;
    if (ucp_rkey_pack(ucx.context, handle, &memory->key, &memory->key_length) == UCS_OK)
        return true;
    ucp_mem_unmap(ucx.context, handle);
    return false;
}

static void withdraw(struct fabric_memory *memory)
{
    ucp_rkey_buffer_release(memory->key);
    ucp_mem_unmap(ucx.context, memory->handle);
}

/* For a compare and swap, UCX takes the new value from the buffer that gets the old one. */
static ucs_status_ptr_t start_atomic(ucp_ep_h handle, const struct fabric_access *access)
{
    ucp_request_param_t parameters = {.op_attr_mask =
                                          UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                      .datatype = ucp_dt_make_contig(sizeof(uint64_t)),
                                      .reply_buffer = access->local};
    bool compares = access->kind == FABRIC_COMPARE_SWAP;
    if (compares)
        memcpy(access->local, &access->operand, sizeof access->operand);
    return ucp_atomic_op_nbx(handle, compares ? UCP_ATOMIC_OP_CSWAP : UCP_ATOMIC_OP_ADD,
                             compares ? &access->expected : &access->operand, 1, access->remote,
                             (ucp_rkey_h)access->key, &parameters);
}

static struct fabric_operation start_access(struct fabric_handle *endpoint,
                                            const struct fabric_access *access)
{
    static const ucp_request_param_t plain;
    ucp_ep_h handle = endpoint->handle;
    if (access->kind == FABRIC_FLUSH)
        return operation_of(ucp_ep_flush_nbx(handle, &plain));
    ucp_rkey_h key = (ucp_rkey_h)access->key;
    if (access->kind == FABRIC_GET)
        return operation_of(ucp_get_nbx(handle, access->local, access->length, access->remote, key, &plain));
    if (access->kind == FABRIC_PUT)
        return operation_of(ucp_put_nbx(handle, access->local, access->length, access->remote, key, &plain));
    return operation_of(start_atomic(handle, access));
}

static struct remote_key *open_key(struct fabric_handle *endpoint, const void *packed, size_t length)
{
    (void)length;
    ucp_rkey_h key;
    return ucp_ep_rkey_unpack(endpoint->handle, packed, &key) == UCS_OK ? (struct remote_key *)key : NULL;
}

static void close_key(struct remote_key *key)
{
    ucp_rkey_destroy((ucp_rkey_h)key);
}

static bool has_atomics(struct fabric_handle *endpoint)
{
    return endpoint->has_atomics;
}

static bool progress(void)
{
    return ucp_worker_progress(ucx.worker) > 0;
}

static int64_t prepare_sleep(void)
{
    return ucp_worker_arm(ucx.worker) == UCS_OK ? -1 : 0;
}

static const char *open_port(ucx_device_filter *filter, const struct fabric_user *user,
                             struct fabric_port *port)
{
    static const struct fabric_provider provider = {
        .connect = connect_to,
        .disconnect = disconnect,
        .send = send_message,
        .send_at_once = send_at_once,
        .send_copy = send_copy,
        .register_memory = expose,
        .deregister = withdraw,
        .open_key = open_key,
        .close_key = close_key,
        .has_atomics = has_atomics,
        .start_access = start_access,
        .is_done = is_done,
        .abandon = abandon,
        .progress = progress,
        .prepare_sleep = prepare_sleep,
    };
    *port = (struct fabric_port){.provider = &provider,
                                 .network = "ucx",
                                 .eager_limit = 32 << 10,
                                 .segment_bytes = 64 << 10,
                                 .least_to_register = 128 << 10};
    return open_module(filter, user, port);
}

__attribute__((visibility("default"))) const struct ucx_module dunlin_ucx_module = {open_port, uses_device};
