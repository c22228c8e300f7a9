/* The system calls on a file. Each gives up the library's lock, if it is held, and is retried after a signal.
 * A "cause" is an errno, or zero. */
#pragma once

#include "io/file.h"

/* Explains an errno as in "cannot ACTION 'NAME': ...", and returns its error class. */
COLD int disk_fail(int cause, const char *action, const char *name);

/* The path in a file name, which may start with a prefix such as "ufs:". */
const char *disk_path(const char *name);

/* Returns how many bytes moved. If they are too few, `*cause` says why, and is zero at the file's end. */
int64_t disk_move(struct file *file, bool is_write, struct run run, char *memory, int *cause);

/* For a change that bypasses the functions here, and comes before this call. */
void disk_note_change(struct file *file);

int disk_open(struct file *file, bool may_create);
int disk_close(struct file *file);
int disk_delete(const char *name);
int disk_size(const struct file *file, int64_t *size);
int disk_resize(struct file *file, int64_t size);
int disk_allocate(struct file *file, int64_t size);

/* Does nothing if this descriptor has changed nothing since the last time. */
int disk_sync(struct file *file);

/* Waits for a lock of the type F_RDLCK or F_WRLCK, or gives it back with F_UNLCK. */
int disk_lock(const struct file *file, short type, struct run range);
