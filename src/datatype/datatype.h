/* Datatypes, as the rest of the library uses them. */
#pragma once

#include <string.h>

#include "api/handles.h"
#include "base/list.h"
#include "datatype/format.h"
#include "datatype/layout.h"
#include "memory/copy.h"
#include "memory/cuda_driver.h"

/* The standard's groups of predefined types, which decide the operations that apply. */
enum family {
    FAMILY_INTEGER = 1 << 0,
    FAMILY_REAL = 1 << 1,
    FAMILY_COMPLEX = 1 << 2,
    FAMILY_LOGICAL = 1 << 3,
    FAMILY_BYTE = 1 << 4,
    FAMILY_PAIR = 1 << 5,
    FAMILY_OPAQUE = 1 << 6,
};

struct datatype {
    struct shared_object shared;
    int64_t size;
    int64_t lower_bound;
    int64_t extent;
    int64_t true_lower_bound;
    int64_t true_extent;
    bool is_committed;
    /* Any number of elements are one run of bytes, in the type map's order, from the true lower bound on. */
    bool is_contiguous;
    bool is_run; /* the same, for a single element */
    /* Cannot be freed. Only the named ones, below DATATYPE_PREDEFINED, have the same index everywhere. */
    bool is_predefined;
    /* That bound was set, and does not follow from the data. MPI_LB and MPI_UB set one alone. */
    bool has_lower_marker;
    bool has_upper_marker;
    uint8_t alignment;
    uint8_t format;       /* of a datatype that is its own `basic`; for a pair, that of its value */
    uint8_t family;       /* likewise */
    uint8_t index_format; /* of a pair */
    int lent;             /* how many of the handles are held by running callbacks */
    /* The one predefined type that it is made of, or NULL. A pair such as MPI_2INT counts as one. */
    struct datatype *basic;
    int64_t external_size;       /* in external32 */
    struct piece element;        /* where the bytes of one element are */
    struct piece stream;         /* the same for consecutive elements; multiply its count by their number */
    struct type_layout *layouts; /* those that it owns */
    /* Its type signature repeats that of `pattern`, which is a single basic element or has members. */
    const struct datatype *pattern;
    struct members *members;
    struct type_contents *type_contents; /* NULL for a named type */
    int64_t depth;                       /* greater than that of any type that it is built from */
    struct attributes *attributes;
    char *name;              /* NULL until the program sets one */
    struct list gpu_layouts; /* copies of its layouts on GPUs; see gpu_pack.c */
    uint8_t gpu_layout_bits;
    /* For traversals, which would overflow the stack if they recursed. NULL outside them. */
    struct datatype *next_visited;
};

/* Set by the layer that implements attributes, and called only for a datatype whose `attributes` is not NULL.
 * If `copy` fails, it leaves the copy with none. If `delete_all` fails, MPI_Type_free does. */
struct datatype_callbacks {
    int (*copy)(struct datatype *from, struct datatype *to);
    int (*delete_all)(struct datatype *datatype);
};

extern INTERNAL struct datatype_callbacks datatype_callbacks;

/* Linux maps nothing below this address. */
enum { LOWEST_ADDRESS = 4 * KIB };

/* Memory as a program describes it. */
struct buffer {
    char *address;
    int64_t count;
    struct datatype *datatype;
};

/* The same memory as a sequence of bytes, which is all that moving it takes. */
struct payload {
    char *address;
    int64_t bytes;
    /* NULL if the bytes are contiguous from `address` on, and the host's. So code that touches a payload
     * without a layout needs no other test. */
    struct datatype *layout;
    const struct memory_kind *kind; /* NULL for the host's memory */
};

int datatype_prepare(void);

static inline struct datatype *datatype_predefined(uint32_t index)
{
    return object_at(OBJECT_DATATYPE, index);
}

/* For messages: its name, or a description if it has none. */
const char *datatype_name(const struct datatype *datatype);

void datatype_destroy(struct datatype *datatype);

static inline void datatype_retain(struct datatype *datatype)
{
    datatype->shared.references++;
}

/* Never runs a user's callback, so the engine may call it at any point. */
static inline void datatype_release(struct datatype *datatype)
{
    if (unlikely(--datatype->shared.references == 0))
        datatype_destroy(datatype);
}

/* These keep the handle valid during a user's callback, even if the program frees the datatype. */
static inline void datatype_lend(struct datatype *datatype)
{
    shared_object_open(&datatype->shared);
    datatype->lent++;
}

static inline void datatype_take_back(struct datatype *datatype)
{
    datatype->lent--;
    shared_object_close(&datatype->shared);
    datatype_release(datatype);
}

/* Copy `bytes` bytes of the packed form of consecutive elements at `address`, from its byte `position` on.
 * They keep no state between calls, start and stop at any byte, allocate nothing and cannot fail. */
void datatype_gather(const struct datatype *datatype, const char *address, int64_t position, void *packed,
                     int64_t bytes);
void datatype_scatter(const struct datatype *datatype, char *address, int64_t position, const void *packed,
                      int64_t bytes);

/* Lists where the bytes from `*position` to `end` of the packed form of consecutive elements are, in the type
 * map's order, with adjacent runs merged. Stops when `capacity` runs are full, advances `*position` past them
 * and returns their number. Offsets count from the address of the first element. */
int datatype_runs(const struct datatype *datatype, int64_t *position, int64_t end, struct run *runs,
                  int capacity);

/* The slow path of check_buffer. It also waits for the GPU work that may be producing the buffer, without the
 * library's lock. */
int check_unusual_buffer(const struct buffer *buffer, const char *name, const char *datatype_name);

/* Completes a buffer whose count is not negative: the datatype is committed, the address is neither null (but
 * for MPI_BOTTOM with absolute addresses) nor MPI_IN_PLACE, and the size in bytes does not overflow. */
static inline int check_buffer(struct buffer *buffer, struct datatype *datatype, const char *name,
                               const char *datatype_name)
{
    int64_t bytes;
    buffer->datatype = datatype;
    bool is_plain_address = (buffer->address && buffer->address != MPI_IN_PLACE) || buffer->count == 0;
    if (likely(datatype->is_committed && is_plain_address &&
               !__builtin_mul_overflow(buffer->count, datatype->size, &bytes) && !cuda_may_be_loaded()))
        return MPI_SUCCESS;
    return check_unusual_buffer(&(struct buffer){buffer->address, buffer->count, datatype}, name,
                                datatype_name);
}

/* Goes through integers, since MPI_BOTTOM is a null pointer. */
static inline char *address_add(const void *address, int64_t displacement)
{
    return (char *)((uintptr_t)address + (uintptr_t)displacement);
}

/* For memory that is known to be the host's. */
static inline struct payload payload_of_bytes(const void *address, int64_t bytes)
{
    return (struct payload){(char *)address, bytes, NULL, NULL};
}

static inline struct payload payload_of_kind(const void *address, int64_t bytes,
                                             const struct memory_kind *kind)
{
    return (struct payload){(char *)address, bytes, kind ? datatype_predefined(DATATYPE_BYTE) : NULL, kind};
}

static inline bool payload_is_one_run(const struct payload *payload)
{
    return !payload->layout || payload->layout->is_contiguous;
}

/* Where the bytes of one run start; for others, the lowest byte of the first element. */
static inline char *payload_start(const struct payload *payload)
{
    return address_add(payload->address, payload->layout ? payload->layout->true_lower_bound : 0);
}

/* Copies field by field, so that the original stays in registers and store forwarding does not stall. */
#define PAYLOAD_STORED(from) ((struct payload){(from).address, (from).bytes, (from).layout, (from).kind})

/* Asks the GPU's driver. */
const struct memory_kind *buffer_kind(char *address, int64_t count, struct datatype *datatype);

static ALWAYS_INLINE struct payload payload_as_kind(const struct buffer *buffer,
                                                    const struct memory_kind *kind)
{
    struct datatype *datatype = buffer->datatype;
    int64_t bytes = buffer->count * datatype->size;
    if (likely(datatype->is_contiguous) || (datatype->is_run && buffer->count == 1))
        return payload_of_kind(address_add(buffer->address, datatype->true_lower_bound), bytes, kind);
    return (struct payload){buffer->address, bytes, datatype, kind};
}

static ALWAYS_INLINE struct payload payload_of(const struct buffer *buffer)
{
    if (cuda_may_be_loaded())
        return payload_as_kind(buffer, buffer_kind(buffer->address, buffer->count, buffer->datatype));
    return payload_as_kind(buffer, NULL);
}

/* For a call that uses a buffer which an earlier one has checked, such as MPI_Start. As check_unusual_buffer.
 */
int payload_await_producer(const struct payload *payload);

/* While it is set, this thread waits for no producer: the program's stream orders the operation instead. */
extern INTERNAL _Thread_local bool is_stream_ordered;

/* The copies below fail only where a GPU has a part in them. They have ended when they return. */

int gpu_payload_copy(const struct payload *to, int64_t to_position, const struct payload *from,
                     int64_t from_position, int64_t bytes);

/* These two are for a payload with a layout. */
int payload_gather(const struct payload *payload, int64_t position, void *to, int64_t bytes);
int payload_scatter(const struct payload *payload, int64_t position, const void *from, int64_t bytes);

/* The other end is the host's memory. */
static inline int payload_read(const struct payload *payload, int64_t position, void *to, int64_t bytes)
{
    if (payload->layout)
        return payload_gather(payload, position, to, bytes);
    if (bytes > 0)
        copy_between_cores(to, payload->address + position, bytes);
    return MPI_SUCCESS;
}

static inline int payload_write(const struct payload *payload, int64_t position, const void *from,
                                int64_t bytes)
{
    if (payload->layout)
        return payload_scatter(payload, position, from, bytes);
    if (bytes > 0)
        copy_between_cores(payload->address + position, from, bytes);
    return MPI_SUCCESS;
}

/* Copies as many bytes as the shorter of the two has. */
int payload_copy(const struct payload *to, const struct payload *from);

/* The bytes that an array of `count` elements takes, and where its address is in those. Each element has its
 * whole extent, since an operation may assign a struct with its padding. Both are multiples of 16. */
struct array_span {
    int64_t bytes;
    int64_t origin;
};

static inline struct array_span datatype_array_span(const struct datatype *datatype, int64_t count)
{
    enum { ALIGNMENT = 16 };
    int64_t reach = (maximum(count, 1) - 1) * datatype->extent;
    int64_t lowest = (datatype->true_lower_bound + minimum(reach, 0)) & -ALIGNMENT;
    int64_t end =
        datatype->true_lower_bound + maximum(reach, 0) + maximum(datatype->true_extent, datatype->extent);
    return (struct array_span){round_up(end - lowest, ALIGNMENT), -lowest};
}

/* Conversions for MPI_Get_elements and MPI_Status_set_elements. The first gives -1 if the bytes end inside a
 * basic element, the second if the result would overflow. */
int64_t datatype_elements_in_bytes(const struct datatype *datatype, int64_t bytes);
int64_t datatype_bytes_of_elements(const struct datatype *datatype, int64_t elements);
