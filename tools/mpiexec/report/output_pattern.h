/* Patterns for the labels of lines and for the names of output files. Nothing here does I/O.
 *
 * Users may write Hydra's codes: %r the rank, %g the job, %p the host's number, %h its name, %t the second
 * since the start, from 1, and %% itself. These others serve the formats that options stand for:
 *
 *   %R  the rank, padded with zeros   %l  the rank, after its job if that is spawned   %s  stdout or stderr
 *   %j  the job, counted from 1       %n  Open MPI's name for the job                  %i  the rank's pid
 *   %d  the date, as ctime writes it  %D  the date, in numbers
 */
#pragma once

#include <time.h>

#include "mpiexec/common/support.h"

/* Where and when a piece of output was written. */
struct origin {
    int job;
    int rank;
    int stream;
    int job_size;
    int pid;
    int host;
    const char *host_name;
    const char *head_name;
    int64_t elapsed;
    time_t date;
};

/* The first % that starts none of Hydra's codes, or NULL. */
const char *pattern_find_mistake(const char *pattern);

/* A pattern that stands for this very text, from malloc. */
char *pattern_quote(const char *text);

/* From malloc. NULL stays NULL. */
char *pattern_expand(const char *pattern, const struct origin *origin);
