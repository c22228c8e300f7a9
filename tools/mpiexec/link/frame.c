#include "mpiexec/link/frame.h"

#include <endian.h>

size_t frame_begin(struct writer *writer, enum frame_kind kind, int host)
{
    size_t start = writer->length;
    put_number(writer, 0);
    put_number(writer, kind);
    put_number(writer, host);
    return start;
}

/* The length of a frame that is too long must not wrap into one that frame_next would accept. */
void frame_end(struct writer *writer, size_t start)
{
    require(!writer->failed, "get memory");
    uint32_t length = htole32(minimum((int64_t)(writer->length - start - sizeof length), FRAME_LIMIT + 1));
    memcpy(writer->bytes + start, &length, sizeof length);
}

bool frame_next(struct reader *stream, struct frame *frame)
{
    if (stream->left < sizeof(int32_t))
        return false;
    struct reader rest = *stream;
    size_t length = get_number(&rest, 0, FRAME_LIMIT);
    if (!rest.failed && length > rest.left)
        return false;
    frame->whole = reader_of(stream->next, sizeof(int32_t) + length);
    frame->fields = get_bytes(stream);
    frame->kind = get_number(&frame->fields, FRAME_HEARTBEAT, FRAME_HOST_LOST);
    frame->host = get_number(&frame->fields, 0, HOST_LIMIT);
    stream->failed |= rest.failed || frame->fields.failed;
    return !stream->failed;
}

void put_capture(struct writer *writer, const struct capture *capture)
{
    put_number(writer, capture->is_merged);
    put_number(writer, capture->inherits_input);
    put_text(writer, capture->input_ranks);
    put_number(writer, capture->is_terminal[STREAM_OUTPUT]);
    put_number(writer, capture->is_terminal[STREAM_ERROR]);
    put_number(writer, capture->rows);
    put_number(writer, capture->columns);
}

struct capture get_capture(struct reader *reader)
{
    struct capture capture;
    capture.is_merged = get_number(reader, false, true);
    capture.inherits_input = get_number(reader, false, true);
    capture.input_ranks = format_text("%s", get_text(reader));
    capture.is_terminal[STREAM_OUTPUT] = get_number(reader, false, true);
    capture.is_terminal[STREAM_ERROR] = get_number(reader, false, true);
    capture.rows = get_number(reader, 0, UINT16_MAX);
    capture.columns = get_number(reader, 0, UINT16_MAX);
    return capture;
}
