/* How two groups that are to form an intercommunicator learn each other's members.
 *
 * At first only a leader in each knows of the other. It fills in an introduction, from the program's
 * arguments or by swapping with the remote leader, and then spreads it in its own group.
 */
#pragma once

#include "engine/comm.h"

/* Starts as zeros in all members. The caller frees `bytes`. */
struct introduction {
    struct {
        int64_t length; /* of `bytes`; zero if the leader failed */
        uint64_t key;   /* of the meetings between the two groups */
    } header;
    void *bytes;                  /* the remote group, encoded */
    struct process remote_leader; /* known to the leader alone */
};

/* For both leaders, once they have set the key and each other. Each gives its own group, and gets the
 * other's. */
int introduction_swap(const struct group *group, struct introduction *introduction);

/* Collective over `local`, and over the remote group if there are several jobs. Gives every member the key
 * and the remote group, with one reference, all of whose members it can then reach. An error of the leader's
 * fails the call in all. */
int introduction_spread(struct comm *local, int leader, struct introduction *introduction, int leader_error,
                        struct group **remote);
