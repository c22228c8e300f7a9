/* A file view: which bytes of a file a process sees.
 *
 * A "position" counts the bytes that the view shows, and an "offset" those of the file, except where MPI
 * gives an offset in etypes. The filetype is never flattened.
 */
#pragma once

#include "io/datarep.h"

struct view {
    int64_t displacement;
    struct datatype *etype;
    struct datatype *filetype;
    const struct datarep *datarep;

    struct datatype *tile; /* the filetype as it lies in the file */
    int64_t etype_bytes;   /* in the file */
    int64_t run_bytes;     /* the mean length of the runs that it shows */
    bool is_ascending;     /* a later position always has a greater offset */
};

/* Checks the parts and retains them. The displacement is left zero. Close the view even after an error. */
int view_open(struct view *view, struct datatype *etype, struct datatype *filetype, const char *datarep,
              bool is_writable);

/* Accepts all zeros. */
void view_close(struct view *view);

/* The position of an etype, if the view reaches `bytes` further without overflow. The functions below take
 * only such positions. */
int view_locate(const struct view *view, int64_t etypes, int64_t bytes, int64_t *position);

int64_t view_offset_at(const struct view *view, int64_t position);

/* A range of the file that holds these bytes, of which there is at least one. */
struct run view_bounds(const struct view *view, int64_t position, int64_t bytes);

/* How many etypes start within a file of this size. */
int64_t view_etypes_before(const struct view *view, int64_t size);

/* Walks the runs of the file that a range of positions stands for. */
struct view_cursor {
    const struct view *view;
    int64_t position;
    int64_t end;
    int next;
    int count;
    struct run runs[128];
};

void cursor_start(struct view_cursor *cursor, const struct view *view, int64_t position, int64_t bytes);
bool cursor_refill(struct view_cursor *cursor);

/* The rest of the current run, or NULL at the end. */
static inline const struct run *cursor_peek(struct view_cursor *cursor)
{
    return cursor->next < cursor->count || cursor_refill(cursor) ? &cursor->runs[cursor->next] : NULL;
}

/* Takes at most `limit` bytes of the run that cursor_peek gave. */
static inline struct run cursor_take(struct view_cursor *cursor, int64_t limit)
{
    struct run *rest = &cursor->runs[cursor->next];
    struct run taken = {rest->offset, minimum(rest->length, limit)};
    rest->offset += taken.length;
    rest->length -= taken.length;
    cursor->next += rest->length == 0;
    return taken;
}
