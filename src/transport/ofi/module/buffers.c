/* Buffers that are registered once, for messages and short accesses. There are as many of each size as have
 * ever been in use together, which the limits on posted requests bound. */
#include <stdlib.h>
#include <sys/mman.h>

#include "transport/ofi/module/endpoint.h"

enum { SIZE_CLASSES = 5, SLACK = 256, LEAST_CHUNK = 128 * KIB };

_Static_assert(SLACK >= MESSAGE_OVERHEAD + PREFIX_LIMIT, "a round length of data fits its class");

/* The memory has pages of its own, which a fork cannot make the parent copy by writing to something else. */
struct chunk {
    struct chunk *next;
    struct fid_mr *region;
    char *bytes;
    size_t length;
    struct buffer *buffers;
};

static struct chunk *chunks;
static struct buffer *spare[SIZE_CLASSES];

static size_t capacity_of(int size_class)
{
    return (LONGEST_COPY >> 2 * (SIZE_CLASSES - 1 - size_class)) + SLACK;
}

char *buffers_allocate(size_t length, void **descriptor, int *error)
{
    struct chunk *chunk = malloc(sizeof *chunk);
    char *bytes = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct fabric_memory memory = {.address = bytes, .length = length, .gpu = NO_GPU};
    struct fid_mr *region = NULL;
    *error = chunk && bytes != MAP_FAILED
                 ? register_region(&memory, FI_SEND | FI_RECV | FI_READ | FI_WRITE, &region)
                 : -FI_ENOMEM;
    if (*error) {
        if (bytes != MAP_FAILED)
            munmap(bytes, length);
        free(chunk);
        return NULL;
    }
    *chunk = (struct chunk){chunks, region, bytes, length, NULL};
    chunks = chunk;
    *descriptor = fi_mr_desc(region);
    return bytes;
}

static int grow(int size_class)
{
    size_t capacity = capacity_of(size_class);
    size_t count = LEAST_CHUNK / capacity + 1;
    struct buffer *buffers = calloc(count, sizeof *buffers);
    void *descriptor;
    int error = -FI_ENOMEM;
    char *bytes = buffers ? buffers_allocate(count * capacity, &descriptor, &error) : NULL;
    if (!bytes) {
        free(buffers);
        return error;
    }
    chunks->buffers = buffers;
    for (size_t index = count; index-- > 0;) {
        buffers[index] = (struct buffer){bytes + index * capacity, descriptor, NULL, size_class};
        buffer_give_back(&buffers[index]);
    }
    return 0;
}

int buffers_open(void)
{
    return grow(SIZE_CLASSES - 1);
}

void buffers_close(void)
{
    for (struct chunk *chunk; (chunk = chunks); free(chunk)) {
        chunks = chunk->next;
        fi_close(&chunk->region->fid);
        munmap(chunk->bytes, chunk->length);
        free(chunk->buffers);
    }
    for (int size_class = 0; size_class < SIZE_CLASSES; size_class++)
        spare[size_class] = NULL;
}

/* Where no more can be registered, as under `ulimit -l`, a larger one does. */
struct buffer *buffer_take(size_t bytes)
{
    int size_class = 0;
    while (capacity_of(size_class) < bytes)
        size_class++;
    if (unlikely(!spare[size_class]) && grow(size_class) != 0)
        while (size_class < SIZE_CLASSES - 1 && !spare[size_class])
            size_class++;
    struct buffer *buffer = spare[size_class];
    if (buffer)
        spare[size_class] = buffer->next;
    return buffer;
}

void buffer_give_back(struct buffer *buffer)
{
    buffer->next = spare[buffer->size_class];
    spare[buffer->size_class] = buffer;
}
