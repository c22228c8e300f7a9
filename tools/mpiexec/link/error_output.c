#include "mpiexec/link/error_output.h"

#include <fcntl.h>
#include <unistd.h>

#include "mpiexec/link/frame.h"

enum { TAIL_LIMIT = 600, LINE_LIMIT = MIB };

static void add_byte(struct error_output *output, char byte)
{
    if (byte == '\r')
        return;
    put_raw(&output->tail.writer, (unsigned char)byte < ' ' ? " " : &byte, 1);
    queue_drop(&output->tail, maximum((int64_t)queue_contents(&output->tail).left - TAIL_LIMIT, 0));
    if (!output->line_ended)
        return;
    if (byte == '\n') {
        put_raw(&output->line, "", 1);
        require(!output->line.failed, "get memory");
        output->line_ended(output, (char *)output->line.bytes);
        output->line.length = 0;
    } else if (output->line.length < LINE_LIMIT) {
        put_raw(&output->line, &byte, 1);
    }
}

void error_output_read(struct error_output *output)
{
    char text[CHUNK_LIMIT];
    ssize_t length = output->watch.descriptor >= 0 ? read(output->watch.descriptor, text, sizeof text) : 0;
    if (length == 0)
        watch_close(&output->watch);
    for (ssize_t i = 0; i < length; i++)
        add_byte(output, text[i]);
}

static void output_ready(struct watch *watch)
{
    error_output_read(CONTAINER_OF(watch, struct error_output, watch));
}

int error_output_open(struct error_output *output)
{
    int ends[2];
    require(pipe2(ends, O_CLOEXEC) == 0, "open a link to an agent");
    *output = (struct error_output){.line_ended = output->line_ended};
    watch_open(&output->watch, ends[0], output_ready);
    return ends[1];
}

char *error_output_quote(const struct error_output *output, const char *text)
{
    struct reader tail = queue_contents(&output->tail);
    while (tail.left > 0 && tail.next[tail.left - 1] == ' ')
        tail.left--;
    return tail.left ? format_text("%s: %.*s", text, (int)tail.left, (const char *)tail.next)
                     : format_text("%s", text);
}

void error_output_close(struct error_output *output)
{
    watch_close(&output->watch);
    queue_free(&output->tail);
    free(output->line.bytes);
    output->line = (struct writer){0};
}
