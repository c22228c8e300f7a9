/* The change from calls that skip the library's lock to calls that take it; base/call.h has the protocol. */
#pragma once

/* From now on all calls take the lock. The caller holds it, but gives it up to wait for a call that another
 * thread began without it. */
void locking_require(void);

/* The calling thread starts the library, and may go on without the lock for as long as no other comes. */
void locking_note_founder(void);

/* For each of the calls that any thread may make at any time, under the lock. */
void locking_admit(void);
