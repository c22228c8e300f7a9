/* Drives both ends of TLS on a pair of sockets with little room.
 *
 * sources: src/base/tls.c
 */
#include "base/tls.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"

#define CHECK(condition) ((condition) ? (void)0 : error_fatal("line %d: not %s", __LINE__, #condition))

enum { TOTAL = 3 * MIB, LONGEST = 200 * KIB, RECORD_HEADER = 5, RECORD_OVERHEAD = RECORD_HEADER + 17 };

static const struct token key = {{1, 2}};

static struct end {
    int socket;
    struct tls *tls;
    int64_t written;
    int64_t read;
} ends[2];

static char pattern[TOTAL], inbox[2 * LONGEST + TLS_READ_ROOM];
static unsigned seed;

static int below(int limit)
{
    return rand_r(&seed) % limit;
}

static void open_ends(struct token client_key, int buffer_size)
{
    int sockets[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets) == 0);
    for (int side = 0; side < 2; side++) {
        CHECK(setsockopt(sockets[side], SOL_SOCKET, SO_SNDBUF, &buffer_size, sizeof buffer_size) == 0);
        ends[side] = (struct end){.socket = sockets[side]};
        CHECK((ends[side].tls = tls_open(sockets[side], side ? client_key : key, side)));
    }
}

static void close_end(struct end *end)
{
    tls_close(end->tls);
    close(end->socket);
}

static bool is_readable(const struct end *end)
{
    return poll(&(struct pollfd){end->socket, POLLIN, 0}, 1, 0) == 1;
}

static int64_t read_some(struct end *end)
{
    int first = below(LONGEST);
    struct iovec parts[] = {{inbox, first}, {inbox + first, TLS_READ_ROOM + below(2) * below(LONGEST)}};
    int64_t bytes = tls_read(end->tls, parts, 2);
    CHECK(bytes <= 0 || memcmp(inbox, pattern + end->read, bytes) == 0);
    end->read += maximum(bytes, 0);
    return bytes;
}

static void write_some(struct end *end, int64_t most)
{
    int64_t length = minimum(most, TOTAL - end->written);
    int64_t first = below((int)length + 1);
    struct iovec parts[] = {{pattern + end->written, first},
                            {pattern + end->written + first, length - first}};
    end->written += tls_write(end->tls, parts, 2);
}

static void shake_hands(void)
{
    for (int step = 0; step < 3; step++)
        CHECK(read_some(&ends[step % 2]) == 0);
    CHECK(tls_is_established(ends[0].tls) && tls_is_established(ends[1].tls));
    CHECK(!is_readable(&ends[0]) && !is_readable(&ends[1]));
}

/* An end reads only while its socket is readable, as with epoll, and must still get all that was sent. */
static void stream_both_ways(int buffer_size)
{
    bool was_any_unsent = false;
    open_ends(key, buffer_size);
    while (ends[0].read < TOTAL || ends[1].read < TOTAL) {
        int side = below(2);
        struct end *writer = &ends[side], *reader = &ends[!side];
        for (int writes = 1 + below(4); writes > 0; writes--)
            write_some(writer, below(2) ? below(100) : below(LONGEST));
        while (is_readable(reader))
            CHECK(read_some(reader) >= 0);
        CHECK(reader->read == writer->written || tls_has_unsent(writer->tls));
        was_any_unsent |= tls_has_unsent(writer->tls);
    }
    CHECK(was_any_unsent);
    close_end(&ends[0]);
    write_some(&(struct end){.tls = ends[1].tls}, 10); /* SIGPIPE would end the test */
    CHECK(read_some(&ends[1]) == -1 && errno == EPIPE && !tls_failure(ends[1].tls));
    close_end(&ends[1]);
}

static void expect_failure_at_both_ends(void)
{
    for (int side = 0; side < 2; side++)
        CHECK(is_readable(&ends[side]) && read_some(&ends[side]) == -1 && tls_failure(ends[side].tls));
    close_end(&ends[0]);
    close_end(&ends[1]);
}

static void refuse_another_key(void)
{
    open_ends((struct token){{1, 3}}, LONGEST);
    expect_failure_at_both_ends();
}

static void notice_a_flipped_bit(int position)
{
    char record[1 + RECORD_OVERHEAD];
    open_ends(key, LONGEST);
    shake_hands();
    write_some(&ends[1], 1);
    CHECK(recv(ends[0].socket, record, sizeof record, 0) == sizeof record);
    record[position] ^= 1;
    CHECK(send(ends[1].socket, record, sizeof record, 0) == sizeof record);
    expect_failure_at_both_ends();
}

/* A change of key is a record of its own. */
static void change_keys(void)
{
    open_ends(key, LONGEST);
    shake_hands();
    for (int record = 1; record <= 2 * tls_records_per_key; record++) {
        write_some(&ends[1], 1);
        bool has_changed = recv(ends[0].socket, inbox, sizeof inbox, MSG_PEEK) > 1 + RECORD_OVERHEAD;
        CHECK(has_changed == (record % tls_records_per_key == 0) && read_some(&ends[0]) == 1);
    }
    close_end(&ends[0]);
    close_end(&ends[1]);
}

int main(void)
{
    const char *text = getenv("TEST_SEED");
    seed = text ? strtoul(text, NULL, 10) : 1;
    for (int index = 0; index < TOTAL; index++)
        pattern[index] = (char)below(256);
    const char *failure = tls_load();
    if (failure)
        error_fatal("%s", failure);
    tls_records_per_key = 5;
    stream_both_ways(2 * KIB);
    stream_both_ways(100 * KIB);
    refuse_another_key();
    for (int position = RECORD_HEADER; position <= RECORD_OVERHEAD; position++)
        notice_a_flipped_bit(position);
    change_keys();
    return 0;
}
