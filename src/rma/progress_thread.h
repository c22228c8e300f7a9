/* The thread that makes progress while the program computes: for one-sided operations if
 * DUNLIN_PROGRESS_THREAD asks, and for the operations on GPU streams. */
#pragma once

/* The thread runs while it has users. Dropping the last one gives up the lock until it has ended. */
int progress_thread_acquire(void);
void progress_thread_release(void);

/* The same for a caller that must not wait, such as the thread itself. It ends in its own time. */
void progress_thread_release_later(void);

/* Ends it even if it has users, since a program may finalize without freeing its windows. */
void progress_thread_stop(void);
