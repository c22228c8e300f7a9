/* What Dunlin needs of another launcher: this task's place in the job, and an exchange of short texts. */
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

    /* Waits for all ranks. What any of them put before can be got afterwards. */
    int (*fence)(void);
    int (*get)(int rank, const char *key, char text[PMI_TEXT_LIMIT]);

    void (*abort)(int code);
    void (*close)(void);
};

/* Speaks PMI-1 on the descriptor PMI_FD. */
extern INTERNAL const struct pmi pmi_1;

/* Loads libpmix, which runs a thread of its own. */
extern INTERNAL const struct pmi pmi_x;

/* The number in a variable of the environment, or -1 if it holds none that is 0 or more. */
int pmi_variable(const char *name);

/* Exchange any bytes, up to half of the limit for texts. Getting gives the length in *length, which holds the
 * capacity before. */
int pmi_put_bytes(const struct pmi *pmi, const char *key, const void *bytes, size_t length);
int pmi_get_bytes(const struct pmi *pmi, int rank, const char *key, void *bytes, size_t *length);
