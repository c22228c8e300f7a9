/* Keeps mpiexec told of the waits that last, and answers its probes (wire/control_protocol.h).
 *
 * All of it happens in the thread that sleeps, which wakes twice a second for the purpose once its wait has
 * lasted that long. A process that has no mpiexec and knows no other process is its own judge.
 */
#pragma once

/* As the library starts and stops. */
int deadlock_detector_start(void);
void deadlock_detector_finish(void);
