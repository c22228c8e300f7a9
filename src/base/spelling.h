/* Finds the word that a user most likely meant. Offer each real word in turn, then read the result. */
#pragma once

#include "os/compiler.h"

struct nearest {
    const char *typed;
    const char *word; /* the nearest so far, or NULL */
    int distance;     /* in letters added, dropped, changed or swapped; case does not count */
};

void nearest_offer(struct nearest *nearest, const char *word);

/* Whether the nearest word is so near that the typed one must be a slip. */
bool nearest_is_close(const struct nearest *nearest);
