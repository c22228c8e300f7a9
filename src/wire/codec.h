/* The encoding of the launcher's messages: little-endian numbers of 32 or 64 bits, and bytes that follow
 * their length.
 *
 * Failure is sticky on both sides, so a caller handles a whole message and then checks once. After a failure
 * a reader yields harmless values: the least number allowed, no bytes, empty texts.
 */
#pragma once

#include "os/compiler.h"

/* All zeros is an empty writer. Its owner frees `bytes`. */
struct writer {
    uint8_t *bytes;
    size_t length;
    size_t capacity;
    bool failed; /* memory ran out */
};

struct reader {
    const uint8_t *next;
    size_t left;
    bool failed;
};

/* Room for `length` more bytes, which the caller fills and then adds to the length. NULL on failure. */
uint8_t *writer_reserve(struct writer *writer, size_t length);

void put_raw(struct writer *writer, const void *bytes, size_t length);
void put_number(struct writer *writer, int32_t value);
void put_wide(struct writer *writer, uint64_t value);
void put_bytes(struct writer *writer, const void *bytes, size_t length);

/* NULL travels as the empty text, and as the empty list. A list ends with NULL. */
void put_text(struct writer *writer, const char *text);
void put_texts(struct writer *writer, const char *const *texts);

static inline struct reader reader_of(const void *bytes, size_t length)
{
    return (struct reader){.next = bytes, .left = length};
}

void get_raw(struct reader *reader, void *bytes, size_t length);
int32_t get_number(struct reader *reader, int32_t least, int32_t greatest);
uint64_t get_wide(struct reader *reader);

/* These point into the message. */
struct reader get_part(struct reader *reader, size_t length);
struct reader get_bytes(struct reader *reader);
const char *get_text(struct reader *reader);

/* The list itself is from malloc, and NULL only if the reader has failed. */
const char **get_texts(struct reader *reader);
