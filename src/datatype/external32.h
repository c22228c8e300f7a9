/* The external32 representation. One element of a datatype takes its `external_size` bytes. */
#pragma once

#include "datatype/datatype.h"

/* Fails if a long or a wchar_t of the buffer is beyond the range that it has in external32. */
int external32_check(const struct buffer *buffer);

/* Convert the buffer's basic elements from byte `*position` of its native packed form on, for as long as
 * whole ones fit in `bytes` bytes of external32. They advance `*position`, return the bytes of external32
 * that they used, and cannot fail. */
int64_t external32_write(const struct buffer *buffer, int64_t *position, void *external, int64_t bytes);
int64_t external32_read(const struct buffer *buffer, int64_t *position, const void *external, int64_t bytes);

/* A datatype_sizer, which needs no context. */
int external32_sizer(struct datatype *named, void *context, int64_t *size);
