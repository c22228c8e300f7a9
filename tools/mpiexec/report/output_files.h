/* Writes the ranks' output to files, on the head's host.
 *
 * A file is emptied at its first use, and its folders are made. Ranks that share one keep their lines apart,
 * as on a terminal (merged_output.h). Only so many files are kept open, so any number of ranks can have their
 * own.
 */
#pragma once

#include "mpiexec/report/merged_output.h"

/* Makes the file's folders, and checks that it could be written. Returns NULL, or an error message from
 * malloc. */
char *output_files_prepare(const char *path);

/* Empty bytes end the source, and make the file only if `makes_empty_file`. False if the file has failed. */
bool output_files_add(const char *path, const struct piece *piece, bool makes_empty_file);

/* Writes the lines that have been held back long enough. Returns when to call it again at the latest. */
int64_t output_files_progress(int64_t now);

/* Writes all that is left, and frees everything. */
void output_files_close(void);

/* The first failure, from malloc, at the first call after it. Otherwise NULL. */
char *output_files_take_problem(void);
