/* Two pipes of bytes in one memfd, for processes of different jobs on one host.
 *
 * A process that is not polling its pipes is woken by a byte on the socket that it shares with the other,
 * when there is something to read or, after a short write, room again.
 */
#pragma once

#include <sys/uio.h>

#include "os/compiler.h"

struct pipes {
    struct pipe *both; /* NULL if there are none */
    struct pipe *in;
    struct pipe *out;
    int socket;
    /* This end's positions, and the other's as last seen. */
    uint64_t read;
    uint64_t written;
    uint64_t other_read;
};

/* A fresh memfd, or -1 with errno set. */
int pipes_create(void);

/* False with errno set. The descriptor is not needed afterwards. */
bool pipes_map(struct pipes *pipes, int memory, int socket, bool is_creator);
void pipes_unmap(struct pipes *pipes);

/* Both return the bytes that they moved. */
int64_t pipes_write(struct pipes *pipes, const struct iovec *parts, int count);
int64_t pipes_read(struct pipes *pipes, const struct iovec *parts, int count);

/* After it stops, the caller must read, and retry a short write, once more. */
void pipes_set_polling(struct pipes *pipes, bool is_polling);
