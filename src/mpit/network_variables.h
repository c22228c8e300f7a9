/* Control variables that tell how this process reaches others. Each is a text. */
#pragma once

#include "base/setting_table.h"
#include "boot/job.h"
#include "mpit/catalogue.h"

enum { NETWORK_VARIABLE_COUNT = 9 };

struct network_variable {
    struct item_label label;

    /* Each has one of these. The text lasts until the next call. */
    const char *(*read)(void);
    const char *(*read_for)(struct process peer);

    int (*write)(const char *text); /* optional */
};

extern INTERNAL const struct network_variable network_variables[NETWORK_VARIABLE_COUNT];
