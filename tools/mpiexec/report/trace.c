#include "mpiexec/report/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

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

/* The length of the UTF-8 character at the start of the text, or 0 if it is malformed. */
static int character_length(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    int length = 2 + (text[0] >= 0xe0) + (text[0] >= 0xf0);
    uint32_t code = text[0] & (0x7f >> length);
    for (int index = 1; index < length; index++) {
        if ((text[index] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[index] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code < 0xe000;
    return code < least[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

static void write_string(const char *text)
{
    putc('"', trace.file);
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        int length = character_length(next);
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

/* Viewers drop what lies before zero, as a call on a host whose clock is behind could. */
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
    write_time("ts", span->moment - trace.start);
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
