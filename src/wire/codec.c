#include "wire/codec.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 256 };

uint8_t *writer_reserve(struct writer *writer, size_t length)
{
    if (writer->failed)
        return NULL;
    if (!writer->bytes || writer->capacity - writer->length < length) {
        size_t capacity = writer->length * 2 + length + FIRST_CAPACITY;
        uint8_t *bytes = realloc(writer->bytes, capacity);
        writer->failed = !bytes;
        if (!bytes)
            return NULL;
        writer->bytes = bytes;
        writer->capacity = capacity;
    }
    return writer->bytes + writer->length;
}

void put_raw(struct writer *writer, const void *bytes, size_t length)
{
    uint8_t *room = length > 0 ? writer_reserve(writer, length) : NULL;
    if (!room)
        return;
    memcpy(room, bytes, length);
    writer->length += length;
}

void put_number(struct writer *writer, int32_t value)
{
    uint32_t encoded = htole32(value);
    put_raw(writer, &encoded, sizeof encoded);
}

void put_wide(struct writer *writer, uint64_t value)
{
    uint64_t encoded = htole64(value);
    put_raw(writer, &encoded, sizeof encoded);
}

void put_bytes(struct writer *writer, const void *bytes, size_t length)
{
    put_number(writer, (int32_t)length);
    put_raw(writer, bytes, length);
}

void put_text(struct writer *writer, const char *text)
{
    put_bytes(writer, text ? text : "", text ? strlen(text) + 1 : 1);
}

void put_texts(struct writer *writer, const char *const *texts)
{
    int count = 0;
    while (texts && texts[count])
        count++;
    put_number(writer, count);
    for (int i = 0; i < count; i++)
        put_text(writer, texts[i]);
}

struct reader get_part(struct reader *reader, size_t length)
{
    reader->failed |= length > reader->left;
    if (reader->failed)
        return (struct reader){.failed = true};
    struct reader part = reader_of(reader->next, length);
    reader->next += length;
    reader->left -= length;
    return part;
}

void get_raw(struct reader *reader, void *bytes, size_t length)
{
    struct reader part = get_part(reader, length);
    if (part.failed)
        memset(bytes, 0, length);
    else
        memcpy(bytes, part.next, length);
}

int32_t get_number(struct reader *reader, int32_t least, int32_t greatest)
{
    uint32_t encoded;
    get_raw(reader, &encoded, sizeof encoded);
    int32_t value = (int32_t)le32toh(encoded);
    reader->failed |= value < least || value > greatest;
    return reader->failed ? least : value;
}

uint64_t get_wide(struct reader *reader)
{
    uint64_t encoded;
    get_raw(reader, &encoded, sizeof encoded);
    return le64toh(encoded);
}

struct reader get_bytes(struct reader *reader)
{
    return get_part(reader, get_number(reader, 0, INT32_MAX));
}

const char *get_text(struct reader *reader)
{
    struct reader part = get_bytes(reader);
    if (part.left > 0 && part.next[part.left - 1] == '\0')
        return (const char *)part.next;
    reader->failed = true;
    return "";
}

const char **get_texts(struct reader *reader)
{
    int count = get_number(reader, 0, (int32_t)(reader->left / sizeof(int32_t)));
    const char **texts = calloc(count + 1, sizeof *texts);
    reader->failed |= !texts;
    for (int i = 0; texts && i < count; i++)
        texts[i] = get_text(reader);
    return texts;
}
