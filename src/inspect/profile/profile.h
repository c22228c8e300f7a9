/* mpiexec --profile and --trace: times calls and waits, and reports to mpiexec ten times a second
 * (wire/observation_protocol.h). Everything runs under the lock, and does nothing unless the profile has
 * started. */
#pragma once

#include "engine/wait.h"

int profile_start(void);

/* Counts the call that this thread is in, and sends what is left. */
void profile_finish(void);

void profile_begin_call(void);
void profile_end_call(void);

int64_t profile_before_sleep(const struct wait *wait);
void profile_after_wait(const struct wait *wait);
