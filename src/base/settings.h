/* The values of the settings in settings.def. */
#pragma once

#include "base/compiler.h"

enum { SINGLE_COPY_AUTO, SINGLE_COPY_OFF };
enum { DEADLOCK_ABORT, DEADLOCK_WARN, DEADLOCK_OFF };
enum { SINGLETONS_REFUSE, SINGLETONS_ALLOW };
enum { WAKEUPS_FAST, WAKEUPS_STRICT };
enum { PROGRESS_THREAD_OFF, PROGRESS_THREAD_ON };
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

/* Whether DUNLIN_TRANSPORTS allows the transport. */
bool settings_allow_transport(const char *name);

/* UCX's peers meet over TCP. */
static inline bool settings_allow_network(void)
{
    return settings_allow_transport("tcp") || settings_allow_transport("ucx");
}
