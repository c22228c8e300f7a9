/* Each side stores to its own flag or position and then loads the other's, all in sequential consistency, so
 * that one of the two sees the other: no wake-up is lost. Positions only grow. */
#include "net/local_pipes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memory/copy.h"
#include "os/memfd.h"

/* A long write is published in pieces, so that both sides copy at once. */
enum { CAPACITY = 256 * KIB, PIECE = 32 * KIB };

struct pipe {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t written;
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t read;
    _Alignas(2 * CACHE_LINE) _Atomic bool writer_waits;
    _Atomic bool reader_is_alert; /* it is polling, or has been rung */
    _Alignas(2 * CACHE_LINE) char bytes[CAPACITY];
};

#define MAPPING (2 * sizeof(struct pipe))

int pipes_create(void)
{
    /* Beyond `ulimit -f`, ftruncate would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < MAPPING) {
        errno = EFBIG;
        return -1;
    }
    int memory = memfd_open("dunlin-pipes");
    if (memory >= 0 && (ftruncate(memory, MAPPING) != 0 || fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK) != 0)) {
        close(memory);
        return -1;
    }
    return memory;
}

bool pipes_map(struct pipes *pipes, int memory, int socket, bool is_creator)
{
    struct stat status;
    if (fstat(memory, &status) != 0)
        return false;
    if (status.st_size != MAPPING) {
        errno = EPROTO;
        return false;
    }
    struct pipe *both = mmap(NULL, MAPPING, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (both == MAP_FAILED)
        return false;
    *pipes =
        (struct pipes){.both = both, .in = &both[is_creator], .out = &both[!is_creator], .socket = socket};
    return true;
}

void pipes_unmap(struct pipes *pipes)
{
    if (pipes->both)
        munmap(pipes->both, MAPPING);
    pipes->both = NULL;
}

/* If the socket is full it is readable already, and if the other has gone, reading it will say so. */
static void alert_other(struct pipes *pipes)
{
    if (!atomic_load(&pipes->out->reader_is_alert) && !atomic_exchange(&pipes->out->reader_is_alert, true))
        send(pipes->socket, "", 1, MSG_NOSIGNAL);
}

static int64_t known_room(const struct pipes *pipes)
{
    return CAPACITY - (int64_t)(pipes->written - pipes->other_read);
}

static bool find_room(struct pipes *pipes)
{
    if (known_room(pipes) <= 0)
        pipes->other_read = atomic_load(&pipes->out->read);
    if (known_room(pipes) <= 0) {
        atomic_store(&pipes->out->writer_waits, true);
        pipes->other_read = atomic_load(&pipes->out->read);
    }
    return known_room(pipes) > 0;
}

/* A piece ends at a multiple of PIECE, so it never wraps. */
static int64_t piece_at(uint64_t position, int64_t wanted, int64_t possible)
{
    return minimum(minimum(wanted, possible), PIECE - (int64_t)(position % PIECE));
}

static void publish_written(struct pipes *pipes)
{
    atomic_store(&pipes->out->written, pipes->written);
    alert_other(pipes);
}

static void publish_read(struct pipes *pipes)
{
    atomic_store(&pipes->in->read, pipes->read);
    if (atomic_load(&pipes->in->writer_waits)) {
        atomic_store(&pipes->in->writer_waits, false);
        alert_other(pipes);
    }
}

static bool write_part(struct pipes *pipes, const char *bytes, int64_t left)
{
    while (left > 0 && find_room(pipes)) {
        int64_t piece = piece_at(pipes->written, left, known_room(pipes));
        copy_between_cores(pipes->out->bytes + pipes->written % CAPACITY, bytes, piece);
        pipes->written += piece;
        bytes += piece;
        left -= piece;
        if (pipes->written % PIECE == 0)
            publish_written(pipes);
    }
    return left == 0;
}

static bool read_part(struct pipes *pipes, char *bytes, int64_t left)
{
    int64_t available;
    while (left > 0 && (available = (int64_t)(atomic_load(&pipes->in->written) - pipes->read)) > 0) {
        int64_t piece = piece_at(pipes->read, left, available);
        copy_between_cores(bytes, pipes->in->bytes + pipes->read % CAPACITY, piece);
        pipes->read += piece;
        bytes += piece;
        left -= piece;
        if (pipes->read % PIECE == 0)
            publish_read(pipes);
    }
    return left == 0;
}

int64_t pipes_write(struct pipes *pipes, const struct iovec *parts, int count)
{
    uint64_t start = pipes->written;
    while (count-- > 0 && write_part(pipes, parts->iov_base, (int64_t)parts->iov_len))
        parts++;
    if (pipes->written != start)
        publish_written(pipes);
    return (int64_t)(pipes->written - start);
}

/* The writer learns of room only piece by piece. It cannot be waiting for less: a full pipe holds many. */
int64_t pipes_read(struct pipes *pipes, const struct iovec *parts, int count)
{
    uint64_t start = pipes->read;
    while (count-- > 0 && read_part(pipes, parts->iov_base, (int64_t)parts->iov_len))
        parts++;
    return (int64_t)(pipes->read - start);
}

void pipes_set_polling(struct pipes *pipes, bool is_polling)
{
    atomic_store(&pipes->in->reader_is_alert, is_polling);
}
