/* What ranks send to mpiexec for --check, --profile and --trace. A CONTROL_OBSERVED message holds any number
 * of entries, each a kind and its fields (wire/codec.h).
 *
 * Times are 64-bit counts of nanoseconds, and a start is a time of day. Each entry holds what is new since
 * the last of its kind, so that mpiexec has most of the data even if the rank dies.
 */
#pragma once

/* Stands for the awaited rank where there is none, or it is of another job. */
enum { NOBODY = -1 };

enum entry_kind {
    ENTRY_ELAPSED, /* elapsed time; supersedes any earlier ENTRY_PENDING */
    ENTRY_TOTAL,   /* function, calls, time, the part of it spent waiting */
    ENTRY_WAITED,  /* awaited rank, time */
    ENTRY_SPAN,    /* function, thread, start, time, calls, the rank awaited longest, communicator's name */
    ENTRY_PENDING, /* the same, for a call that has not returned */
    ENTRY_FINDING, /* severity, headline, example, how often */
    ENTRY_KINDS,
};

enum severity { SEVERITY_ERROR, SEVERITY_WARNING };

static inline const char *severity_name(enum severity severity)
{
    return severity == SEVERITY_ERROR ? "error" : "warning";
}
