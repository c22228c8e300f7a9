/* Merges the ranks' output to one stream, without I/O.
 *
 * Everything passes at once, unfinished lines too, so prompts and progress bars show. While one rank's line
 * is unfinished the others wait. If that lasts a second, a line break is added, and they have their turn.
 */
#pragma once

#include "base/list.h"
#include "mpiexec/common/support.h"

struct sink {
    struct queue queue; /* ready to be written */
    bool tags_lines;
    bool is_mid_line;
    struct source *owner; /* of the unfinished line, while it may still finish it */
    struct list sources;  /* those that hold something back, or have to be remembered */
    size_t bytes_held;
    int64_t break_time; /* FOREVER at first */
};

/* No bytes end the rank's output. `is_alone` says that no other rank can be in the way. */
void sink_add(struct sink *sink, int job, int rank, struct reader bytes, bool is_alone);

/* Adds a line of mpiexec's own. */
void sink_report(struct sink *sink, const char *text);

/* Breaks a line that has kept others waiting. Returns when to call it again at the latest. */
int64_t sink_tend(struct sink *sink, int64_t now);

/* Ends every rank's output. */
void sink_finish(struct sink *sink);
