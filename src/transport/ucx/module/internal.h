/* What the parts of the module share. It is the only code that calls UCX, whose stable UCP interface it uses
 * for active messages and remote memory access. Functions without a comment are as in struct fabric_provider.
 */
#pragma once

#include <ucp/api/ucp.h>

#include "os/compiler.h"
#include "transport/ucx/module.h"

/* The first release whose active messages have a header. */
#define OLDEST_MINOR 10
#define QUOTE(text) #text
#define TEXT_OF(macro) QUOTE(macro)

_Static_assert(
    UCP_API_MAJOR > 1 || UCP_API_MINOR >= OLDEST_MINOR,
    "Dunlin needs UCX 1." TEXT_OF(OLDEST_MINOR) " or later, but these headers are those of " TEXT_OF(
        UCP_API_MAJOR) "." TEXT_OF(UCP_API_MINOR));

/* UCX copies what is shorter, which every message is. So it registers nothing by itself, and its tcp keeps
 * off a path on which a peer's death completes a send twice. */
#define CARD_ZERO_COPY_BYTES 16384
#define SOFTWARE_ZERO_COPY_BYTES 131072

struct ucx {
    ucp_context_h context;
    ucp_worker_h worker;
    const struct fabric_user *user;

    /* UCX has two implementations of its protocols, between which UCX_PROTO_ENABLE chooses. */
    bool has_new_protocols;

    /* A bit for each of its memory domains that belongs to a card which does gets and puts. */
    uint64_t card_domains;
};

extern INTERNAL struct ucx ucx;

struct fabric_handle {
    ucp_ep_h endpoint;
    void *peer;                         /* NULL once it is disconnected */
    struct fabric_operation first_send; /* see endpoints.c */
    bool is_on_this_host;
    bool has_atomics;
    bool refuses_keys;
};

/* The `handle` of registered memory. */
struct region {
    ucp_mem_h handle;
    int users; /* Dunlin until it deregisters, and each access in flight */
    void *address;
    size_t length;
};

/* context.c */

bool ucx_is_older_than(unsigned minor);

/* NULL for success. The sentence lasts until the next call. */
const char *ucx_explain(const char *step, ucs_status_t status);

const char *ucx_make_context(const struct ucx_host *host);
const char *ucx_make_worker(const struct ucx_host *host);

/* UCX logs nothing from now on. */
void ucx_silence(void);

/* printed.c */

/* The value of a setting such as NET_DEVICES, which the caller frees. NULL on failure. */
char *ucx_setting(const ucp_config_t *settings, const char *name);

bool ucx_uses_device(const char *name);
bool ucx_has_transport(const char *name);
uint64_t ucx_find_card_domains(void);
bool ucx_has_card_lane(ucp_ep_h endpoint);
bool ucx_has_atomic_lane(ucp_ep_h endpoint);

/* operations.c */

/* Dunlin's part of each of UCX's requests. */
struct request_state {
    bool has_callback; /* which frees the request if it is abandoned */
    bool is_abandoned;
};

static inline struct fabric_operation ucx_operation_of(ucs_status_ptr_t result, bool has_callback)
{
    if (UCS_PTR_IS_ERR(result))
        return (struct fabric_operation){.failure = ucs_status_string(UCS_PTR_STATUS(result))};
    if (result)
        *(struct request_state *)result = (struct request_state){.has_callback = has_callback};
    return (struct fabric_operation){.request = result};
}

bool ucx_is_done(struct fabric_operation *operation);
void ucx_abandon(struct fabric_operation *operation);

/* endpoints.c */

const char *ucx_connect(const void *address, size_t length, bool is_on_this_host, void *peer,
                        struct fabric_handle **result);
void ucx_disconnect(struct fabric_handle *handle);

/* messages.c */

ucs_status_t ucx_receive_messages(void);

/* The receiver drops a message that has no label. */
struct fabric_operation ucx_send(struct fabric_handle *handle, const void *label, size_t label_length,
                                 const void *data, size_t length);
bool ucx_send_at_once(struct fabric_handle *handle, const void *label, size_t label_length, const void *data,
                      size_t length);
const char *ucx_send_copy(struct fabric_handle *handle, const void *label, size_t label_length,
                          const void *data, size_t length);

/* registration.c */

/* ucp_init, for a UCX whose gets and puts ignore the registration that they are given. */
ucs_status_t ucx_init_with_own_cache(const ucp_params_t *parameters, const ucp_config_t *settings);

bool ucx_register_memory(struct fabric_memory *memory);
void ucx_deregister(struct fabric_memory *memory);
void ucx_release_region(struct region *region);

/* remote_access.c */

struct remote_key *ucx_open_key(struct fabric_handle *handle, const void *packed, size_t length);
void ucx_close_key(struct remote_key *key);
bool ucx_has_atomics(struct fabric_handle *handle);
struct fabric_operation ucx_start_access(struct fabric_handle *handle, const struct fabric_access *access);
