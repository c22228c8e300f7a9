/* The settings on which processes must agree, in the form in which they compare them: the ranks of a host
 * through their shared memory as they start, and any others in the handshake of their connection. So a
 * difference shows before the first message that it could spoil, and nobody waits for the comparison. */
#pragma once

#include "base/settings.h"

struct common_settings {
    uint64_t algorithms_hash; /* of the set of names */
    uint8_t transports;       /* see settings_named_transports */
    uint8_t check;
    char algorithms[54]; /* the start of the list, for messages */
};

/* The closer two processes are, the more they must agree on. */
enum closeness { OF_ANOTHER_JOB, OF_THIS_JOB, OF_THIS_JOB_AND_HOST };

enum { CONFLICT_TEXT_LIMIT = 256, TRANSPORTS_TEXT_LIMIT = 16 };

struct common_settings common_settings_own(void);

/* True if the two cannot work together. `text` then completes a sentence that starts with the other's name.
 */
bool common_settings_conflict(const struct common_settings *other, enum closeness closeness, int own_rank,
                              char text[CONFLICT_TEXT_LIMIT]);

/* A value of DUNLIN_TRANSPORTS, or "unset". */
const char *transports_describe(uint8_t named, char text[TRANSPORTS_TEXT_LIMIT]);
