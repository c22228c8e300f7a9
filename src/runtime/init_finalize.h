/* Initialization and finalization of the library, for the world model and for sessions. */
#pragma once

#include "os/compiler.h"

/* Begins each call that is allowed at any time, under the lock (engine/thread_admission.h). The first makes
 * the predefined objects and reads the settings. It starts nothing. */
int runtime_prepare(void);

/* The library runs while it has users: the world model, and each open session. The thread level only rises,
 * and not after MPI_Init has returned it. */
int runtime_acquire(int thread_level);
int runtime_release(void);

/* The error of a call that needs the library to run. */
COLD int runtime_explain_not_running(void);

/* The MPI functions. */
int runtime_init(int required, int *provided);
int runtime_finalize(void);
int runtime_initialized(int *flag);
int runtime_finalized(int *flag);
int runtime_query_thread(int *provided);
int runtime_is_thread_main(int *flag);
_Noreturn int runtime_abort(int code);
