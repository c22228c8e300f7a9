#include "mpiexec/report/output_pattern.h"

#include <unistd.h>

#include "mpiexec/link/frame.h"

const char *pattern_find_mistake(const char *pattern)
{
    for (const char *next = pattern; (next = strchr(next, '%')); next += 2)
        if (!next[1] || !strchr("rgpht%", next[1]))
            return next;
    return NULL;
}

char *pattern_quote(const char *text)
{
    char *pattern;
    FILE *stream = text_open(&pattern);
    for (; *text; text++)
        fprintf(stream, *text == '%' ? "%%%c" : "%c", *text);
    text_close(stream);
    return pattern;
}

static void write_date(FILE *stream, time_t date, const char *format)
{
    char text[64];
    struct tm parts;
    if (localtime_r(&date, &parts) && strftime(text, sizeof text, format, &parts) > 0)
        fputs(text, stream);
}

static void write_code(FILE *stream, char code, const struct origin *origin)
{
    switch (code) {
    case 'l':
        if (origin->job != FIRST_JOB)
            fprintf(stream, "%d,", origin->job);
        fprintf(stream, "%d", origin->rank);
        break;
    case 'r':
        fprintf(stream, "%d", origin->rank);
        break;
    case 'R':
        fprintf(stream, "%0*d", snprintf(NULL, 0, "%d", origin->job_size), origin->rank);
        break;
    case 'g':
        fprintf(stream, "%d", origin->job);
        break;
    case 'j':
        fprintf(stream, "%u", origin->job + 1U);
        break;
    case 'n':
        fprintf(stream, "prterun-%.*s-%d@%u", (int)strcspn(origin->head_name, "."), origin->head_name,
                getpid(), origin->job + 1U);
        break;
    case 'p':
        fprintf(stream, "%d", origin->host);
        break;
    case 'h':
        fputs(origin->host_name, stream);
        break;
    case 'i':
        fprintf(stream, "%d", origin->pid);
        break;
    case 's':
        fputs(origin->stream == STREAM_OUTPUT ? "stdout" : "stderr", stream);
        break;
    case 't':
        fprintf(stream, "%d", (int)(origin->elapsed / SECOND) + 1);
        break;
    case 'd':
        write_date(stream, origin->date, "%a %b %e %H:%M:%S %Y");
        break;
    case 'D':
        write_date(stream, origin->date, "%Y-%m-%d %H:%M:%S");
        break;
    default:
        fputc(code, stream);
    }
}

char *pattern_expand(const char *pattern, const struct origin *origin)
{
    if (!pattern)
        return NULL;
    char *text;
    FILE *stream = text_open(&text);
    for (; *pattern; pattern++) {
        if (*pattern == '%' && pattern[1])
            write_code(stream, *++pattern, origin);
        else
            fputc(*pattern, stream);
    }
    text_close(stream);
    return text;
}
