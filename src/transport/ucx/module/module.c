/* The module's entry: makes UCX's worker, polls it, and says what it can do. */
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <ucs/async/async_fwd.h>
#include <unistd.h>

#include "transport/ucx/module/internal.h"

/* With its label and UCX's header, a fragment fits one of UCX's buffers. Those of its tcp are longer. */
enum { FRAGMENT_BYTES = 8 * KIB, TCP_FRAGMENT_BYTES = 32 * KIB };

_Static_assert(FRAGMENT_BYTES + FABRIC_LABEL_LIMIT < CARD_ZERO_COPY_BYTES, "UCX must not register a message");

/* The process that has made the worker, or 0. A child of fork has neither UCX's thread nor its files. */
static pid_t owner;
static bool has_files;

static bool progress(void)
{
    return ucp_worker_progress(ucx.worker) > 0;
}

static int64_t prepare_sleep(void)
{
    return ucp_worker_arm(ucx.worker) == UCS_OK ? -1 : 0;
}

static const struct fabric_provider provider = {
    .connect = ucx_connect,
    .disconnect = ucx_disconnect,
    .send = ucx_send,
    .send_at_once = ucx_send_at_once,
    .send_copy = ucx_send_copy,
    .register_memory = ucx_register_memory,
    .deregister = ucx_deregister,
    .open_key = ucx_open_key,
    .close_key = ucx_close_key,
    .has_atomics = ucx_has_atomics,
    .start_access = ucx_start_access,
    .is_done = ucx_is_done,
    .abandon = ucx_abandon,
    .progress = progress,
    .prepare_sleep = prepare_sleep,
};

/* The address lasts for good. */
static const char *open_worker(const struct ucx_host *host, struct fabric_port *port)
{
    ucp_address_t *address = NULL;
    const char *failure = ucx_make_worker(host);
    if (!failure)
        failure = ucx_explain("take messages", ucx_receive_messages());
    if (!failure)
        failure = ucx_explain("wake a sleeper", ucp_worker_get_efd(ucx.worker, &port->descriptor));
    if (!failure)
        failure = ucx_explain("tell its address",
                              ucp_worker_get_address(ucx.worker, &address, &port->address_length));
    port->address = address;
    return failure;
}

static bool knows_cuda(void)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    return ucp_context_query(ucx.context, &attributes) == UCS_OK &&
           (attributes.memory_types & UINT64_C(1) << UCS_MEMORY_TYPE_CUDA);
}

/* Left to cut a long message itself, UCX would put it together again in a buffer from malloc. */
static void describe(const struct ucx_host *host, struct fabric_port *port)
{
    bool is_shared_memory = ucx.user->local_size == ucx.user->job_size &&
                            (ucx_has_transport("sysv") || ucx_has_transport("posix"));
    port->eager_limit = 32 * KIB;
    port->segment_bytes = 64 * KIB;
    port->message_limit = host->has_rdma_port || is_shared_memory ? FRAGMENT_BYTES : TCP_FRAGMENT_BYTES;
    port->reads_data_later = true;
    port->least_to_register = host->has_rdma_port ? CARD_ZERO_COPY_BYTES : SOFTWARE_ZERO_COPY_BYTES;
    port->is_offloaded =
        ucx.card_domains && (ucx.has_new_protocols ? !ucx_is_older_than(19) : ucx_is_older_than(22));

    /* In shared memory, two cores that copy in and out together are twice as fast as the kernel's one copy.
     * Between hosts, UCX aborts if it serves a get in software and the peer has died. */
    port->prefers_streaming = !port->is_offloaded;
    port->offloads_atomics = port->is_offloaded && !ucx.has_new_protocols;
    port->takes_gpu_memory = port->is_offloaded && ucx.has_new_protocols && knows_cuda();
}

/* Once UCX has started, what it would log are the ends of peers, which Dunlin explains itself. */
static const char *open_port(const struct ucx_host *host, const struct fabric_user *user,
                             struct fabric_port *port)
{
    *port = (struct fabric_port){.provider = &provider, .network = "ucx"};
    ucx.user = user;
    const char *failure = ucx_make_context(host);
    if (!failure)
        failure = open_worker(host, port);
    owner = ucx.worker ? getpid() : 0;
    has_files = ucx.worker && getenv("UCX_POSIX_USE_PROC_LINK") && ucx_has_transport("posix");
    if (failure)
        return failure;
    describe(host, port);
    if (!getenv("UCX_LOG_LEVEL"))
        ucx_silence();
    return NULL;
}

static void sleep_for_good(int descriptor, ucs_event_set_types_t events, void *answer)
{
    (void)descriptor;
    (void)events;
    close(*(int *)answer);
    for (;;)
        pause();
}

/* UCX's destructors free what its thread looks up at each tick of a timer, and leave that thread running. So
 * it is given a last event, from which it does not return. */
static void stop_thread(void)
{
    enum { PATIENCE_MILLISECONDS = 2000 };
    static int event[2];
    static int answer[2];
    if (pipe2(event, O_CLOEXEC) != 0 || pipe2(answer, O_CLOEXEC) != 0 ||
        ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD_SPINLOCK, event[0], UCS_EVENT_SET_EVREAD,
                                    sleep_for_good, &answer[1], NULL) != UCS_OK)
        return;
    if (write(event[1], "", 1) == 1)
        poll(&(struct pollfd){.fd = answer[0], .events = POLLIN}, 1, PATIENCE_MILLISECONDS);
}

/* Sessions may open again until the process ends, and then the kernel frees all that UCX holds. Only its
 * shared memory may have names in /dev/shm. UCX would warn of each send to a peer that has left, which it
 * offers no way to cancel. */
__attribute__((destructor)) static void prepare_exit(void)
{
    if (owner != getpid())
        return;
    ucx_silence();
    if (has_files)
        ucp_worker_destroy(ucx.worker);
    stop_thread();
}

__attribute__((visibility("default")))
const struct ucx_module dunlin_ucx_module = {open_port, ucx_uses_device};
