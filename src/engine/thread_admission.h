/* The change from calls that skip the library's lock to calls that take it; base/library_lock.h has the
 * protocol.
 *
 * Below MPI_THREAD_MULTIPLE the program keeps its ordinary calls apart, but any thread may make one of those
 * that are allowed at any time beside them. Those hold the lock, which is of use only once all calls take it.
 */
#pragma once

#include <stdbool.h>

/* From now on all calls take the lock. The caller holds it, but gives it up to wait for a call that another
 * thread began without it. */
void locking_require(void);

/* The calling thread starts the library. Ordinary calls come from it alone, unless they are serialized. */
void locking_set_main_thread(bool is_serialized);

/* For each call that is allowed at any time, under the lock. Requires the lock of all calls, unless no other
 * thread can be in one. */
void locking_admit(void);
