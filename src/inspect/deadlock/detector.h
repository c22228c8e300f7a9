/* The rank's side of deadlock detection: reports long waits to mpiexec, and answers its probes
 * (wire/control_protocol.h).
 *
 * It runs in the sleeping thread, which wakes twice a second for the purpose. A singleton without mpiexec
 * that is connected to no other process detects its own deadlock.
 */
#pragma once

int deadlock_detector_start(void);
void deadlock_detector_finish(void);
