#include <unistd.h>

#include "mpiexec/common/text.h"
#include "mpiexec/head/status_report.h"
#include "mpiexec/head/wait_state.h"

/* Writes one line of a text as a string, and returns the next. */
static const char *write_line(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (int length; *text && *text != '\n'; text += maximum(length, 1)) {
        length = utf8_length((const unsigned char *)text);
        if (length == 0)
            fputs("\\ufffd", stream);
        else if (*text == '"' || *text == '\\')
            fprintf(stream, "\\%c", *text);
        else if ((unsigned char)*text >= ' ')
            fprintf(stream, "%.*s", length, text);
    }
    fputc('"', stream);
    return text + (*text == '\n');
}

static void write_field(FILE *stream, const char *name, const char *text)
{
    fprintf(stream, ", \"%s\": ", name);
    if (text)
        write_line(stream, text);
    else
        fputs("null", stream);
}

static void write_rank(FILE *stream, const struct supervisor *supervisor, const struct launch *launch,
                       int rank)
{
    const struct member *member = &launch->members[rank];
    struct wait_state wait = wait_state_of(supervisor, member);
    fprintf(stream, "\n  {\"spawn\": %d, \"rank\": %d, \"pid\": %d", launch->number, rank,
            member->process.pid);
    write_field(stream, "host", supervisor->cluster.hosts[member->host].name);
    write_field(stream, "state", wait.state);
    write_field(stream, "call", wait.call);
    write_field(stream, "place", member->wait.location);
    fprintf(stream, ", \"seconds\": %.1f, \"cpu_percent\": %d, \"details\": [",
            (double)wait.duration / SECOND, member->process.cpu_percent);
    for (const char *line = member->wait.wait_report; line && *line;) {
        line = write_line(stream, line);
        fputs(*line ? ", " : "", stream);
    }
    fputs("]}", stream);
}

char *report_as_json(const struct supervisor *supervisor)
{
    char *text;
    char *command = wait_state_command(supervisor);
    FILE *stream = text_open(&text);
    fprintf(stream, "{\"job\": %d, \"seconds\": %.1f", getpid(),
            (double)(supervisor->now - supervisor->start_time) / SECOND);
    write_field(stream, "command", command);
    fputs(", \"ranks\": [", stream);
    FOR_EACH (struct launch, launch, &supervisor->launches) {
        for (int rank = 0; rank < launch->size; rank++) {
            fputs(rank > 0 || launch->link.previous ? "," : "", stream);
            write_rank(stream, supervisor, launch, rank);
        }
    }
    fputs("\n]}", stream);
    text_close(stream);
    free(command);
    return text;
}
