/* What a process that waits can say toward the proof of a deadlock. The proof itself is mpiexec's. */
#pragma once

#include "engine/wait.h"
#include "wire/codec.h"
#include "wire/control_protocol.h"

/* The packets that this process has sent and received. */
uint64_t deadlock_probe_packets(void);

/* The packets sent to a job's processes less those received from them, each weighted by a hash of its two
 * ends. Over all processes these add up to zero exactly when no packet is on its way between any two. */
uint64_t deadlock_probe_balance(const struct job *job);

/* What should be done if all other processes stand still too. `waiting` is the number of this process's
 * threads that wait for them. `*have_others_run` tells whether any thread that could call MPI has run since
 * the last call. */
enum deadlock_action deadlock_probe_deadlock_action(int waiting, bool *have_others_run);
