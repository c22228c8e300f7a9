/* A sink merges the ranks' output into one stream. Nothing here does I/O.
 *
 * Output is forwarded at once, unfinished lines too, so that prompts and progress bars show. While one rank's
 * line is unfinished, the others' output is held back. After a second, a line break is inserted and the held
 * output follows.
 */
#pragma once

#include "base/list.h"
#include "mpiexec/common/support.h"

struct sink {
    struct queue queue; /* ready to be written */
    bool is_mid_line;
    struct source *owner; /* of the unfinished line, while it may still finish it */
    struct list sources;  /* the ranks with held output or an unfinished line */
    size_t bytes_held;
    int64_t break_time; /* FOREVER at first */
};

/* Some output from one stream of one rank. */
struct piece {
    int job;
    int rank;
    int stream;
    struct reader bytes; /* none at the end of the stream */
    const char *label;   /* to start each line, or NULL */
    bool is_alone;       /* the job has no other rank */
};

void sink_add(struct sink *sink, const struct piece *piece);

/* These add text of mpiexec's own: whole lines as they are, or one after mpiexec's name. */
void sink_print(struct sink *sink, const char *lines);
void sink_report(struct sink *sink, const char *text);

/* Breaks a line that has kept others waiting. Returns when to call it again at the latest. */
int64_t sink_progress(struct sink *sink, int64_t now);

/* Ends every rank's output. */
void sink_finish(struct sink *sink);
