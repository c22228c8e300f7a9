/* The interface to another launcher, over PMI-1 or PMIx: this task's rank, and a key-value store. */
#pragma once

#include "os/compiler.h"

enum { PMI_TEXT_LIMIT = 1024 };

struct pmi_task {
    int rank;
    int size;
    int app_number;       /* negative if unknown */
    int universe_size;    /* the same */
    bool outlives_others; /* the launcher lets the job go on when one of its tasks has died */
};

struct pmi {
    int (*open)(struct pmi_task *task);

    /* Keys and texts hold no space. Each rank puts a key once at most. */
    int (*put)(const char *key, const char *text);

    /* A barrier, after which all earlier puts are visible. */
    int (*fence)(void);
    int (*get)(int rank, const char *key, char text[PMI_TEXT_LIMIT]);

    void (*abort)(int code);
    void (*close)(void);
};

/* Speaks PMI-1 on the descriptor PMI_FD. */
extern INTERNAL const struct pmi pmi1_client;

/* Loads libpmix, which runs a thread of its own. */
extern INTERNAL const struct pmi pmix_client;

/* The number in a variable of the environment, or -1 if it holds none that is 0 or more. */
int pmi_variable(const char *name);

/* Put and get binary values of less than PMI_TEXT_LIMIT / 2 bytes. `*length` is the capacity on entry, and
 * the value's length on return. */
int pmi_put_bytes(const struct pmi *pmi, const char *key, const void *bytes, size_t length);
int pmi_get_bytes(const struct pmi *pmi, int rank, const char *key, void *bytes, size_t *length);
