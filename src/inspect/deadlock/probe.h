/* The packet counts and thread states with which a rank answers mpiexec's deadlock probe. */
#pragma once

#include "engine/wait.h"
#include "wire/codec.h"
#include "wire/control_protocol.h"

/* The packets that this process has sent and received. */
uint64_t deadlock_probe_packets(void);

/* The packets sent to a job's processes less those received from them, each weighted by a hash of its two
 * ends. Over all processes these add up to zero exactly when no packet is on its way between any two. */
uint64_t deadlock_probe_balance(const struct job *job);

/* The action to take if all other processes are blocked too. `waiting` is the number of this process's
 * threads that wait for them. `*have_others_run` tells whether any thread that could call MPI has run since
 * the last call. */
enum deadlock_action deadlock_probe_action(int waiting, bool *have_others_run);

/* Whether the process has a child, or a thread beside those that wait in MPI. */
bool deadlock_probe_has_helpers(int waiting);
