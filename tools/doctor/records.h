/* What the doctor's job tells the `dunlin` command: lines of fields with tabs between. Each starts with one
 * of the words below and the number of the host that writes it. */
#pragma once

#include <stdbool.h>

/* Then the number of hosts, and this one's name. It is the host's first. */
#define RECORD_HOST "host"

/* Then a verdict's number, a subject and a sentence. */
#define RECORD_FINDING "finding"

/* Then the other host's number, a link_state, microseconds, gigabytes per second, and the way that messages
 * take. Both ends write one, for a link that has failed or been timed. */
#define RECORD_LINK "link"

/* The host's last. */
#define RECORD_DONE "done"

/* The host cannot go on, and has said why. */
#define RECORD_STUCK "stuck"

enum verdict {
    VERDICT_OK,
    VERDICT_ABSENT, /* and not needed */
    VERDICT_SLOW,
    VERDICT_BROKEN,
    VERDICTS,
};

/* Of two ends' states, the greater holds. */
enum link_state {
    LINK_WORKS,
    LINK_WORKS_WITH_WINDOWS,
    LINK_FAILS_WINDOWS,
    LINK_FAILS_LONG_MESSAGES,
    LINK_FAILS,
    LINK_CORRUPTS,
    LINK_STATES,
};

struct speed {
    double microseconds;
    double gigabytes_per_second;
};

/* Beyond these, something is in the way of what even old hardware does. */
#define LEAST_ON_HOST ((struct speed){5, 1})
#define LEAST_BETWEEN_HOSTS ((struct speed){200, 0.1})

static inline bool speed_is_below(struct speed speed, struct speed least)
{
    return speed.microseconds > least.microseconds || speed.gigabytes_per_second < least.gigabytes_per_second;
}
