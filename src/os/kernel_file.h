/* The short files in which the kernel describes processes and machines, under /proc and /sys. */
#pragma once

#include "os/compiler.h"

/* Reads as much of the file as fits, adds a null character, and returns the length without that. A file that
 * cannot be read is empty, since a sandbox may hide any of them. */
size_t kernel_file_read(char *text, size_t capacity, const char *path_format, ...) PRINTF_LIKE(3);
