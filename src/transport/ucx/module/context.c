/* Starts UCX with the settings that suit its release and this host. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucs/config/global_opts.h>

#include "transport/ucx/module/internal.h"

struct ucx ucx;

bool ucx_is_older_than(unsigned minor)
{
    unsigned own_major;
    unsigned own_minor;
    ucp_get_version(&own_major, &own_minor, &(unsigned){0});
    return own_major == 1 && own_minor < minor;
}

const char *ucx_explain(const char *step, ucs_status_t status)
{
    static char text[256];
    snprintf(text, sizeof text, "UCX cannot %s: %s", step, ucs_status_string(status));
    return status == UCS_OK ? NULL : text;
}

void ucx_silence(void)
{
    (void)ucs_global_opts_set_value("LOG_LEVEL", "fatal");
}

static const char *refuse_release(void)
{
    static char text[128];
    unsigned major;
    unsigned minor;
    unsigned release;
    ucp_get_version(&major, &minor, &release);
    snprintf(text, sizeof text, "UCX is version %u.%u.%u, but Dunlin needs 1.%d or later", major, minor,
             release, OLDEST_MINOR);
    return text;
}

static const char *choose_devices(ucp_config_t *settings, ucx_device_filter *filter)
{
    char *configured = ucx_setting(settings, "NET_DEVICES");
    if (!configured)
        return "UCX does not tell its network devices";
    const char *devices = configured;
    const char *failure = filter(ucx.user, &devices);
    if (!failure && devices != configured)
        failure = ucx_explain("take a list of devices", ucp_config_modify(settings, "NET_DEVICES", devices));
    free(configured);
    return failure;
}

/* False if the user has made the choice. */
static bool prefer(ucp_config_t *settings, const char *variable, const char *value)
{
    return !getenv(variable) && ucp_config_modify(settings, variable + strlen("UCX_"), value) == UCS_OK;
}

/* On an endpoint that survives its peer's failure, the new protocols have no atomics, and before 1.19 they do
 * gets in software. The old ones would copy a GPU's memory with the CPU, and have no gets or puts from 1.22
 * on. */
static bool wants_old_protocols(const struct ucx_host *host)
{
    return ucx_is_older_than(host->has_gpu ? 19 : 22);
}

/* True if UCX will then register only what Dunlin has registered. */
static bool prefer_card(ucp_config_t *settings, const struct ucx_host *host)
{
    if (wants_old_protocols(host))
        prefer(settings, "UCX_PROTO_ENABLE", "n");

    /* All atomics on a process's memory then pass through one card, also those from its own host. */
    prefer(settings, "UCX_ATOMIC_MODE", "device");

    /* Dunlin has its own rendezvous. For UCX's, it would shun a card that cannot revoke a key. */
    prefer(settings, "UCX_RNDV_THRESH", "inf");
    return prefer(settings, "UCX_ZCOPY_THRESH", TEXT_OF(CARD_ZERO_COPY_BYTES));
}

static bool is_on(const ucp_config_t *settings, const char *name)
{
    char *value = ucx_setting(settings, name);
    bool is_yes = value && *value == 'y';
    free(value);
    return is_yes;
}

/* In a large job, UCX takes transports that need no queue pair for each peer, such as DC. Asking for the
 * oldest interface lets a module that was built on a new UCX run on an old one. */
static ucs_status_t init(ucp_config_t *settings, const struct ucx_host *host)
{
    ucp_params_t parameters = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_EPS | UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
        .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP,
        .request_size = sizeof(struct request_state),
        .estimated_num_eps = ucx.user->job_size,
        .estimated_num_ppn = ucx.user->local_size};
    bool registers_nothing_else = host->has_rdma_port && prefer_card(settings, host);
    if (!host->has_rdma_port)
        prefer(settings, "UCX_ZCOPY_THRESH", TEXT_OF(SOFTWARE_ZERO_COPY_BYTES));
    ucx.has_new_protocols = is_on(settings, "PROTO_ENABLE");
    if (registers_nothing_else && ucx_is_older_than(14))
        return ucx_init_with_own_cache(&parameters, settings);
    return ucp_init_version(1, OLDEST_MINOR, &parameters, settings, &ucx.context);
}

const char *ucx_make_context(const struct ucx_host *host)
{
    if (ucx_is_older_than(OLDEST_MINOR))
        return refuse_release();
    ucp_config_t *settings;
    const char *failure = ucx_explain("read its settings", ucp_config_read(NULL, NULL, &settings));
    if (failure)
        return failure;
    failure = choose_devices(settings, host->filter_devices);
    if (!failure)
        failure = ucx_explain("start", init(settings, host));
    ucp_config_release(settings);
    if (!failure)
        ucx.card_domains = ucx_find_card_domains();
    return failure;
}

static ucs_status_t create_worker(void)
{
    ucp_worker_params_t threads = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    return ucp_worker_create(ucx.context, &threads, &ucx.worker);
}

/* Given a range that is full, UCX's tcp would search it for ever. So it is given one port at a time, and each
 * rank begins at another. */
static ucs_status_t create_worker_within(const struct ucx_host *host)
{
    ucs_status_t status = UCS_ERR_BUSY;
    if (!getenv("UCX_LOG_LEVEL"))
        ucx_silence();
    for (int tried = 0; tried < host->tcp_ports && status == UCS_ERR_BUSY; tried++) {
        char port[16];
        snprintf(port, sizeof port, "%d",
                 host->first_tcp_port + (ucx.user->local_rank + tried) % host->tcp_ports);
        status = setenv("UCX_TCP_PORT_RANGE", port, true) == 0 ? create_worker() : UCS_ERR_NO_MEMORY;
    }
    unsetenv("UCX_TCP_PORT_RANGE");
    return status;
}

const char *ucx_make_worker(const struct ucx_host *host)
{
    bool is_confined = host->tcp_ports > 0 && !getenv("UCX_TCP_PORT_RANGE") && ucx_has_transport("tcp");
    ucs_status_t status = is_confined ? create_worker_within(host) : create_worker();
    if (is_confined && status == UCS_ERR_BUSY)
        return "UCX's tcp finds no free port in DUNLIN_PORTS; it needs one for each rank, beside Dunlin's "
               "own";
    return ucx_explain("make a worker", status);
}
