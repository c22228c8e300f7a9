/* Byte-range locks. They belong to the descriptor, so unlike a process's locks they keep two opens in one
 * process apart, and survive when the program closes another descriptor of the file. */
#pragma once

#include "io/file.h"

/* Collective. Tests whether the ranks' locks exclude each other, and sets `lacks_locks` alike on all. Many
 * mounts refuse locks, or grant them without telling other hosts. */
int range_lock_probe(struct file *file);

/* Both return an errno, or zero. Whoever holds a lock waits for no other process, so it is safe to wait for
 * one without making progress. */
int range_lock_take(struct file *file, bool is_write, struct run range);
int range_lock_release(struct file *file, struct run range);
