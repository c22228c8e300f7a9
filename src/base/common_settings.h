/* The settings on which processes must agree. The ranks of a host compare them in shared memory at start-up,
 * and other processes in the handshake of their connection. A mismatch is thus found before the first message
 * that it could affect, without a barrier. */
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

enum { CONFLICT_TEXT_LIMIT = 384, TRANSPORTS_TEXT_LIMIT = 16 };

struct common_settings common_settings_own(void);

/* True if the settings conflict. `text` then completes a sentence that starts with the other's name. */
bool common_settings_conflict(const struct common_settings *other, enum closeness closeness, int own_rank,
                              char text[CONFLICT_TEXT_LIMIT]);

/* A value of DUNLIN_TRANSPORTS, or "unset". */
const char *transports_describe(uint8_t named, char text[TRANSPORTS_TEXT_LIMIT]);
