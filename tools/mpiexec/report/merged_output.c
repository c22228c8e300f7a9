#include "mpiexec/report/merged_output.h"

#include "mpiexec/link/frame.h"

#define LINE_TIMEOUT SECOND

enum { HOLD_LIMIT = 64 * MIB, STDIO_BLOCK = 4 * KIB, OWN_JOB = -1 };

struct source {
    struct link link;
    int job;
    int rank;
    int stream;
    char *label; /* or NULL */
    struct queue held;
    bool has_ended;
    bool was_broken; /* a line break was inserted into its current line */
    /* Its last write was a whole number of stdio buffers. The unfinished line is then not a prompt, and its
     * rest may come much later. */
    bool ends_at_buffer_boundary;
};

static struct source *find_source(struct sink *sink, const struct piece *piece)
{
    FOR_EACH (struct source, source, &sink->sources)
        if (source->job == piece->job && source->rank == piece->rank && source->stream == piece->stream)
            return source;
    struct source *source = allocate(1, sizeof *source);
    *source = (struct source){.job = piece->job, .rank = piece->rank, .stream = piece->stream};
    list_append(&sink->sources, &source->link);
    return source;
}

static void emit(struct sink *sink, struct source *source, size_t length)
{
    if (length == 0)
        return;
    struct writer *writer = &sink->queue.writer;
    if (sink->is_mid_line && sink->owner != source) {
        put_raw(writer, "\n", 1);
        sink->is_mid_line = false;
    }
    const uint8_t *next = queue_contents(&source->held).next;
    for (const uint8_t *end = next + length; next < end;) {
        const uint8_t *newline = source->label ? memchr(next, '\n', end - next) : NULL;
        const uint8_t *stop = newline ? newline + 1 : end;
        if (source->label && !sink->is_mid_line)
            put_raw(writer, source->label, strlen(source->label));
        put_raw(writer, next, stop - next);
        sink->is_mid_line = stop[-1] != '\n';
        next = stop;
    }
    queue_drop(&source->held, length);
    sink->bytes_held -= length;
    sink->owner = sink->is_mid_line ? source : NULL;
    if (!sink->owner)
        sink->break_time = FOREVER;
}

static void continue_line(struct sink *sink)
{
    struct source *owner = sink->owner;
    struct reader held = queue_contents(&owner->held);
    const uint8_t *newline = held.left ? memchr(held.next, '\n', held.left) : NULL;
    emit(sink, owner, newline ? (size_t)(newline + 1 - held.next) : held.left);
    if (owner->has_ended)
        sink->owner = NULL;
    list_remove(&sink->sources, &owner->link);
    list_append(&sink->sources, &owner->link);
}

static size_t length_of_lines(const struct source *source)
{
    struct reader held = queue_contents(&source->held);
    const uint8_t *newline = held.left ? memrchr(held.next, '\n', held.left) : NULL;
    return newline ? newline + 1 - held.next : 0;
}

static size_t length_that_is_due(const struct source *source)
{
    size_t length = queue_contents(&source->held).left;
    return source->ends_at_buffer_boundary && length < STDIO_BLOCK ? length_of_lines(source) : length;
}

static void emit_waiting(struct sink *sink)
{
    FOR_EACH (struct source, source, &sink->sources)
        emit(sink, source, length_of_lines(source));
    FOR_EACH (struct source, source, &sink->sources) {
        if (!sink->owner)
            emit(sink, source, length_that_is_due(source));
        if (sink->owner == source && source->has_ended)
            sink->owner = NULL;
        bool is_needed = source == sink->owner || (source->was_broken && !source->has_ended);
        if (!is_needed && queue_contents(&source->held).left == 0) {
            list_remove(&sink->sources, &source->link);
            queue_free(&source->held);
            free(source->label);
            free(source);
        }
    }
}

static void advance(struct sink *sink)
{
    if (sink->owner)
        continue_line(sink);
    if (!sink->owner)
        emit_waiting(sink);
}

void sink_add(struct sink *sink, const struct piece *piece)
{
    struct source *source = find_source(sink, piece);
    struct reader bytes = piece->bytes;
    free(source->label);
    source->label = copy_unless_empty(piece->label);
    source->has_ended = bytes.left == 0;
    source->ends_at_buffer_boundary = !piece->is_alone && bytes.left > 0 && bytes.left % STDIO_BLOCK == 0;
    size_t skipped = source->was_broken && bytes.left > 0 && bytes.next[0] == '\n';
    source->was_broken = false;
    if (bytes.left > 0)
        put_raw(&source->held.writer, bytes.next + skipped, bytes.left - skipped);
    sink->bytes_held += bytes.left - skipped;
    advance(sink);
}

void sink_print(struct sink *sink, const char *lines)
{
    sink_add(sink,
             &(struct piece){.job = OWN_JOB, .bytes = reader_of(lines, strlen(lines)), .is_alone = true});
}

void sink_report(struct sink *sink, const char *text)
{
    char *line = format_text("mpiexec: %s\n", text);
    sink_print(sink, line);
    free(line);
}

static bool is_any_waiting(const struct sink *sink)
{
    FOR_EACH (struct source, source, &sink->sources)
        if (length_that_is_due(source) > 0)
            return true;
    return false;
}

/* No line is broken while the stream's reader is behind, since flow control may be what delays its owner. */
int64_t sink_progress(struct sink *sink, int64_t now)
{
    if (sink->owner && (has_passed(sink->break_time, now) || sink->bytes_held > HOLD_LIMIT)) {
        sink->owner->was_broken = true;
        sink->owner = NULL;
        sink->break_time = FOREVER;
        advance(sink);
    }
    if (!sink->owner || !is_any_waiting(sink) || queue_contents(&sink->queue).left > OUTPUT_WINDOW)
        sink->break_time = FOREVER;
    else
        sink->break_time = earlier(sink->break_time, now + LINE_TIMEOUT);
    return sink->break_time;
}

void sink_finish(struct sink *sink)
{
    FOR_EACH (struct source, source, &sink->sources) {
        source->has_ended = true;
        source->ends_at_buffer_boundary = false;
    }
    advance(sink);
}
