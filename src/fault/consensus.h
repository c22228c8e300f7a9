/* Fault-tolerant consensus, as a vote: each member casts a ballot, and all survivors get the same set of
 * ballots, whoever dies meanwhile. They use no lane, and so work on a revoked communicator. */
#pragma once

#include "comm/construct.h"

struct ballot {
    enum { BALLOT_AGREE, BALLOT_SHRINK } kind;
    int32_t rank; /* in comm_everyone; set by vote_cast */
    union {
        struct {
            int32_t flag;
            int32_t acknowledged;
        };
        struct draft_ids ids;
    };
};

/* Runs exactly once for each vote_cast, and gives the operation's error. It must not wait. `ballots` is by
 * rank in comm_everyone, with NULL for the dead, and is NULL itself if `error` says that the vote failed. */
typedef int conclusion(struct comm *comm, const struct ballot *const *ballots, void *subject, int error);

/* Collective. Blocks, unless it is given `request`. */
int vote_cast(struct comm *comm, struct ballot ballot, conclusion *conclude, void *subject,
              struct request **request);
