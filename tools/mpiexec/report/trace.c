#include "mpiexec/report/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "mpiexec/common/text.h"
#include "wire/observation_protocol.h"

static struct {
    FILE *file;
    const char *path;
    int64_t start; /* a time of day */
    bool has_events;
} trace;

void trace_open(const char *path)
{
    trace.file = fopen(path, "we");
    if (!trace.file)
        quit(STATUS_USAGE, "cannot write the trace to \"%s\": %s", path, strerror(errno));
    trace.path = path;
    trace.start = clock_now() + clock_offset_of_day();
    /* Flushed, or each fork would hold a copy. */
    fputs("{\"traceEvents\":[", trace.file);
    fflush(trace.file);
}

static void write_string(const char *text)
{
    putc('"', trace.file);
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        int length = utf8_length(next);
        if (length == 0 || *next < ' ' || *next == '"' || *next == '\\')
            fprintf(trace.file, "\\u%04x", length ? *next : 0xfffd);
        else
            fwrite_unlocked(next, 1, length, trace.file);
        next += maximum(length, 1);
    }
    putc('"', trace.file);
}

static void begin_event(char phase, int track, const char *name)
{
    fprintf(trace.file, "%s\n{\"ph\":\"%c\",\"pid\":%d,\"name\":", trace.has_events ? "," : "", phase, track);
    write_string(name);
    trace.has_events = true;
}

void trace_name_track(int track, const char *name)
{
    if (!trace.file)
        return;
    begin_event('M', track, "process_name");
    fputs(",\"args\":{\"name\":", trace.file);
    write_string(name);
    fputs("}}", trace.file);
    begin_event('M', track, "process_sort_index");
    fprintf(trace.file, ",\"args\":{\"sort_index\":%d}}", track);
}

/* Viewers drop events with negative times, which a host with a late clock could produce. */
static void write_time(const char *key, int64_t time)
{
    time = maximum(time, 0);
    fprintf(trace.file, ",\"%s\":%" PRId64 ".%03d", key, time / MICROSECOND, (int)(time % MICROSECOND));
}

void trace_add(const struct span *span)
{
    if (!trace.file)
        return;
    begin_event('X', span->track, span->function);
    write_time("ts", span->start_time - trace.start);
    write_time("dur", span->time);
    fprintf(trace.file, ",\"tid\":%d,\"args\":{\"calls\":%" PRId64, span->thread, span->calls);
    if (span->awaited != NOBODY)
        fprintf(trace.file, ",\"waited for rank\":%d", span->awaited);
    if (span->comm[0]) {
        fputs(",\"communicator\":", trace.file);
        write_string(span->comm);
    }
    fputs(span->is_unfinished ? ",\"unfinished\":true}}" : "}}", trace.file);
}

char *trace_close(void)
{
    if (!trace.file)
        return NULL;
    fputs("\n]}\n", trace.file);
    bool has_failed = ferror(trace.file);
    has_failed |= fclose(trace.file) != 0;
    trace.file = NULL;
    return has_failed ? format_text("cannot write the trace to \"%s\": %s", trace.path, strerror(errno))
                      : NULL;
}
