/* The values of the settings in settings.def. */
#pragma once

#include "os/compiler.h"

enum { SINGLE_COPY_AUTO, SINGLE_COPY_OFF };
enum { DEADLOCK_ABORT, DEADLOCK_WARN, DEADLOCK_OFF };
enum { SINGLETONS_REFUSE, SINGLETONS_ALLOW, SINGLETONS_ALONE };
enum { WAKEUPS_FAST, WAKEUPS_STRICT };
enum { REGISTRATION_CACHE_AUTO, REGISTRATION_CACHE_OFF };
enum { ENCRYPT_AUTO, ENCRYPT_ON, ENCRYPT_OFF };
enum { PROGRESS_THREAD_OFF, PROGRESS_THREAD_ON };
enum { WINDOW_RDMA_AUTO, WINDOW_RDMA_OFF, WINDOW_RDMA_TRANSFERS, WINDOW_RDMA_ALL };
enum { CHECK_OFF, CHECK_ON };
enum { PROFILE_OFF, PROFILE_ON, PROFILE_TIMELINE };

struct settings {
#define NUMBER_SETTING(field, ...) int64_t field;
#define CHOICE_SETTING(field, ...) int field;
#define TEXT_SETTING(field, ...) const char *field;
#include "base/settings.def"
#undef NUMBER_SETTING
#undef CHOICE_SETTING
#undef TEXT_SETTING
};

extern INTERNAL struct settings settings;

/* Reads the environment. A bad value is an error that names the setting. */
int settings_load(void);

/* In the order of TRANSPORT_NAMES. */
enum { TRANSPORT_SHM = 1, TRANSPORT_TCP = 2, TRANSPORT_UCX = 4, TRANSPORT_OFI = 8 };
enum { TRANSPORT_FABRICS = TRANSPORT_UCX | TRANSPORT_OFI };

/* The transports that DUNLIN_TRANSPORTS names: none if it is not set, which allows all. */
uint8_t settings_named_transports(void);

static inline bool transports_allow(uint8_t named, unsigned any_of)
{
    return !named || named & any_of;
}

/* Whether DUNLIN_TRANSPORTS allows the transport. */
bool settings_allow_transport(const char *name);

struct port_range {
    int first;
    int last;
};

/* False if DUNLIN_PORTS is not set. */
bool settings_port_range(struct port_range *range);

/* Steps through a list of words with ",", "|" or spaces between. NULL at its end. */
const char *list_next_word(const char **list, size_t *length);

/* A fabric needs TCP too, to meet other jobs. */
static inline bool settings_allow_network(void)
{
    return transports_allow(settings_named_transports(), TRANSPORT_TCP | TRANSPORT_FABRICS);
}
