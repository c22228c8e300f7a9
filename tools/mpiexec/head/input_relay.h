/* Relays mpiexec's standard input to the hosts whose ranks read it (agent/standard_input.h). It reads only
 * when one of them asks, and none is full. */
#pragma once

#include "mpiexec/head/supervisor.h"

/* Once the first job has its hosts, this or input_relay_progress quits if the ranks that are to read do not
 * exist. */
void input_relay_open(struct supervisor *supervisor);

/* For FRAME_INPUT_WANTED. */
void input_relay_receive(struct frame *frame);

/* Call it before each wait. Returns when to call it again at the latest. */
int64_t input_relay_progress(void);

void input_relay_close(void);
