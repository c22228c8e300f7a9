/* "Did you mean" suggestions. Offer each valid word in turn, then read the nearest. */
#pragma once

#include "os/compiler.h"

struct nearest {
    const char *typed;
    const char *word; /* the nearest so far, or NULL */
    int distance;     /* in letters added, dropped, changed or swapped; case does not count */
};

void nearest_offer(struct nearest *nearest, const char *word);

/* Whether the nearest word is so close that the typed one must be a misspelling of it. */
bool nearest_is_close(const struct nearest *nearest);
