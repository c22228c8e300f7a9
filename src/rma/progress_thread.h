/* The thread that serves one-sided operations while the program computes, if DUNLIN_PROGRESS_THREAD asks. */
#pragma once

/* The thread runs while it has users. Dropping the last one gives up the lock until it has ended. */
int progress_thread_acquire(void);
void progress_thread_release(void);

/* Ends it even if it has users, since a program may finalize without freeing its windows. */
void progress_thread_stop(void);
