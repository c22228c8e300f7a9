#include <unistd.h>

#include "mpiexec/head/status_report.h"
#include "mpiexec/head/wait_state.h"

/* The length of the UTF-8 character that starts a text, or 0 if it is not one. */
static int length_of_character(const unsigned char *text)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (*text < 0x80)
        return 1;
    int length = *text >= 0xf8 ? 0 : *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : *text >= 0xc0 ? 2 : 0;
    uint32_t code = *text & 0x7f >> length;
    for (int index = 1; index < length; index++) {
        if ((text[index] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[index] & 0x3f);
    }
    return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

/* Writes one line of a text as a string, and returns the next. */
static const char *write_line(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (int length; *text && *text != '\n'; text += maximum(length, 1)) {
        length = length_of_character((const unsigned char *)text);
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
    struct wait_state wait_state = wait_state_of(supervisor, member);
    fprintf(stream, "\n  {\"spawn\": %d, \"rank\": %d, \"pid\": %d", launch->number, rank,
            member->process_state.pid);
    write_field(stream, "host", supervisor->cluster.hosts[member->host].name);
    write_field(stream, "state", wait_state.state);
    write_field(stream, "call", wait_state.call);
    write_field(stream, "place", member->note.place);
    fprintf(stream, ", \"seconds\": %.1f, \"cpu_percent\": %d, \"details\": [",
            (double)wait_state.duration / SECOND, member->process_state.cpu_percent);
    for (const char *line = member->note.wait_report; line && *line;) {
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
