/* The external32 representation. One element of a datatype takes its `external_size` bytes. */
#pragma once

#include "datatype/staged_copy.h"

/* A buffer under conversion, and how far that has come in its native packed form. */
struct external32_cursor {
    const struct datatype *datatype;
    const struct payload *payload;
    struct staging *staging;
    int64_t *position;
};

/* Fails if a long or a wchar_t of the buffer is beyond the range that it has in external32. */
int external32_check(const struct buffer *buffer);

/* Convert the buffer's basic elements from the cursor on, for as long as whole ones fit in the `*bytes` bytes
 * of external32, which are on the host. They advance the cursor, and set `*bytes` to the bytes that they
 * used. Only a GPU can make them fail. */
int external32_write(const struct external32_cursor *cursor, void *external, int64_t *bytes);
int external32_read(const struct external32_cursor *cursor, const void *external, int64_t *bytes);

/* A datatype_sizer, which needs no context. */
int external32_sizer(struct datatype *named, void *context, int64_t *size);
