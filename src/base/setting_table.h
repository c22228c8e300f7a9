/* settings.def as data, for those who list settings or change them by name: `dunlin info` and MPI_T. */
#pragma once

#include "base/settings.h"

#define SETTING_PREFIX "DUNLIN_"

/* The words that DUNLIN_TRANSPORTS may hold, in the form of a setting's choices. */
#define TRANSPORT_NAMES "shm|tcp|ucx|ofi"

enum setting_kind { SETTING_NUMBER, SETTING_CHOICE, SETTING_TEXT };

enum {
#define NUMBER_SETTING(field, ...) SETTING_INDEX_##field,
#define CHOICE_SETTING NUMBER_SETTING
#define TEXT_SETTING NUMBER_SETTING
#include "base/settings.def"
#undef NUMBER_SETTING
#undef CHOICE_SETTING
#undef TEXT_SETTING
    SETTING_COUNT
};

enum { SETTING_TEXT_LIMIT = 1024 }; /* with the null character */

struct setting {
    enum setting_kind kind;
    const char *name;
    const char *description;
    void *value;         /* its field of `settings` */
    const char *choices; /* with "|" between */
    int64_t least;
    int64_t greatest;
};

extern INTERNAL const struct setting setting_table[SETTING_COUNT];

/* The setting whose name is the `length` characters at `name`, or NULL. */
const struct setting *setting_find(const char *name, size_t length);

/* The choice at a position and its length, or NULL beyond the last. */
const char *choice_at(const char *choices, int position, size_t *length);

/* The present value, as a user would type it. */
void setting_format(const struct setting *setting, char text[SETTING_TEXT_LIMIT]);

/* Sets a value that settings_load then leaves alone. */
int setting_override(const struct setting *setting, const char *text);
