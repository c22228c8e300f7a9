/* How an agent samples a rank's process from outside, which works while the rank computes or is stopped. */
#pragma once

#include <sys/types.h>

#include "mpiexec/common/support.h"
#include "wire/control_protocol.h"

/* The addresses in a rank's memory of the values that the agent samples. */
struct vitals {
    pid_t pid; /* from the socket's credentials, so it is right behind wrappers and namespaces; or 0 */
    uint64_t addresses[VITALS];
};

/* For the agent's end of a rank's socket, before the rank starts. */
void process_state_prepare(int socket);

/* Takes a message from a rank's socket. For a CONTROL_SAMPLE_ADDRESSES or CONTROL_LEFT it updates the vitals.
 * Returns as recv does. */
ssize_t process_state_receive(int socket, void *message, size_t capacity, struct vitals *vitals);

/* Puts the fields of a FRAME_PROCESS_STATE that follow the rank. Values that cannot be read are zero. */
void process_state_put(struct writer *writer, pid_t pid, const struct vitals *vitals);
