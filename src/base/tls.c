/* OpenSSL never touches the socket: it reads from `incoming` and writes to `outgoing`. So several records
 * take one system call, no write raises SIGPIPE, and this file knows of every byte that is held back.
 *
 * A call's outcome is judged without SSL_get_error, which would be misled by errors that the program's own
 * use of OpenSSL has left in the thread's queue. */
#include "base/tls.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/assert.h"
#include "base/openssl.h"
#include "os/large_stack.h"

#define IDENTITY "dunlin"
#define CIPHER_SUITE "TLS_AES_128_GCM_SHA256"

enum {
    RECORD_LIMIT = 16 * KIB,
    RECORD_OVERHEAD_LIMIT = 512,
    /* The receiver decrypts one batch while the sender encrypts the next. */
    BATCH = 4 * RECORD_LIMIT,
    BUFFER_SIZE = 2 * BATCH,
};

struct tls {
    SSL *ssl;
    int socket;
    struct token key;
    bool is_client;
    bool is_established;
    int64_t records; /* under the present key */
    char *unsent;
    size_t unsent_length;
    int cause;         /* the errno of a send that failed */
    char failure[160]; /* empty unless TLS itself has ended the stream */
};

struct transfer {
    struct tls *tls;
    const struct iovec *parts;
    int count;
    int64_t bytes;
};

/* RFC 8446 allows 2 to the power of 24.5. */
int64_t tls_records_per_key = 1 << 24;

static SSL_CTX *context;
static BIO_METHOD *buffers;
static const struct token *current_key;

/* All connections share these: nothing stays in them between calls. */
static struct {
    size_t position;
    size_t length;
    bool was_exhausted; /* OpenSSL has asked for more */
    char bytes[BUFFER_SIZE];
} incoming;

static struct {
    size_t length;
    char bytes[BUFFER_SIZE];
} outgoing;

static int read_incoming(BIO *bio, char *target, int room)
{
    size_t length = minimum(room, (int64_t)(incoming.length - incoming.position));
    if (length == 0) {
        incoming.was_exhausted = true;
        openssl.BIO_set_flags(bio, BIO_FLAGS_READ | BIO_FLAGS_SHOULD_RETRY);
        return -1;
    }
    memcpy(target, incoming.bytes + incoming.position, length);
    incoming.position += length;
    return (int)length;
}

static int write_outgoing(BIO *bio, const char *bytes, int length)
{
    (void)bio;
    if ((size_t)length > sizeof outgoing.bytes - outgoing.length)
        return -1;
    memcpy(outgoing.bytes + outgoing.length, bytes, length);
    outgoing.length += length;
    return length;
}

static long control_buffers(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static unsigned give_server_key(SSL *ssl, const char *identity, unsigned char *key, unsigned key_room)
{
    (void)ssl, (void)identity;
    if (key_room < sizeof *current_key || !current_key)
        return 0;
    memcpy(key, current_key, sizeof *current_key);
    return sizeof *current_key;
}

static unsigned give_client_key(SSL *ssl, const char *hint, char *identity, unsigned identity_room,
                                unsigned char *key, unsigned key_room)
{
    snprintf(identity, identity_room, IDENTITY);
    return give_server_key(ssl, hint, key, key_room);
}

static const char *take_error(void)
{
    const char *reason = openssl.ERR_reason_error_string(openssl.ERR_peek_last_error());
    openssl.ERR_clear_error();
    return reason ? reason : "OpenSSL gives no reason";
}

/* These override the host's openssl.cnf, which still chooses the group for the key exchange. A ticket would
 * lie unread in the socket of a process that only sends. */
static bool configure(SSL_CTX *fresh)
{
    openssl.SSL_CTX_clear_options(fresh, SSL_OP_ALLOW_NO_DHE_KEX);
    openssl.SSL_CTX_ctrl(fresh, SSL_CTRL_MODE, SSL_MODE_RELEASE_BUFFERS, NULL);
    openssl.SSL_CTX_set_psk_client_callback(fresh, give_client_key);
    openssl.SSL_CTX_set_psk_server_callback(fresh, give_server_key);
    return openssl.SSL_CTX_ctrl(fresh, SSL_CTRL_SET_MAX_PROTO_VERSION, TLS1_3_VERSION, NULL) &&
           openssl.SSL_CTX_ctrl(fresh, SSL_CTRL_SET_MIN_PROTO_VERSION, TLS1_3_VERSION, NULL) &&
           openssl.SSL_CTX_set_ciphersuites(fresh, CIPHER_SUITE) && openssl.SSL_CTX_set_num_tickets(fresh, 0);
}

/* A program may finalize MPI from an exit handler, so OpenSSL must not clean up in one. */
static bool set_up(void)
{
    return openssl.OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL) &&
           (context = openssl.SSL_CTX_new(openssl.TLS_method())) && configure(context) &&
           (buffers = openssl.BIO_meth_new(BIO_TYPE_SOURCE_SINK, IDENTITY)) &&
           openssl.BIO_meth_set_read(buffers, read_incoming) &&
           openssl.BIO_meth_set_write(buffers, write_outgoing) &&
           openssl.BIO_meth_set_ctrl(buffers, control_buffers);
}

static int load(void *result)
{
    static char text[128];
    const char **failure = result;
    *failure = openssl_load();
    if (!*failure && !set_up()) {
        snprintf(text, sizeof text, "OpenSSL cannot be set up for TLS 1.3 (%s)", take_error());
        *failure = text;
    }
    return 0;
}

const char *tls_load(void)
{
    static bool was_tried;
    static const char *failure;
    if (!was_tried)
        large_stack_call(load, (void *)&failure);
    was_tried = true;
    return failure;
}

/* The shutdown tells the other end, and makes epoll report the socket. */
static void end_with(struct tls *tls, const char *failure)
{
    if (!*tls->failure)
        snprintf(tls->failure, sizeof tls->failure, "%s", failure);
    shutdown(tls->socket, SHUT_RDWR);
}

/* Returns the bytes that are done with, which after a failure are all. */
static size_t send_some(struct tls *tls, const char *bytes, size_t length)
{
    ssize_t sent = send(tls->socket, bytes, length, MSG_NOSIGNAL);
    if (sent >= 0 || errno == EAGAIN || errno == EINTR)
        return maximum(sent, 0);
    if (!tls->cause)
        tls->cause = errno;
    end_with(tls, "");
    return length;
}

static void send_unsent(struct tls *tls)
{
    size_t sent = send_some(tls, tls->unsent, tls->unsent_length);
    tls->unsent_length -= sent;
    memmove(tls->unsent, tls->unsent + sent, tls->unsent_length);
    if (tls->unsent_length == 0) {
        free(tls->unsent);
        tls->unsent = NULL;
    }
}

static void send_outgoing(struct tls *tls)
{
    size_t sent = outgoing.length == 0 || tls->unsent ? 0 : send_some(tls, outgoing.bytes, outgoing.length);
    size_t rest = outgoing.length - sent;
    outgoing.length = 0;
    if (rest == 0)
        return;
    char *longer = realloc(tls->unsent, tls->unsent_length + rest);
    if (!longer) {
        end_with(tls, "out of memory");
        return;
    }
    memcpy(longer + tls->unsent_length, outgoing.bytes + sent, rest);
    tls->unsent = longer;
    tls->unsent_length += rest;
}

/* OpenSSL has written an alert for the other end. */
static void end_for_error(struct tls *tls)
{
    char reason[sizeof tls->failure];
    snprintf(reason, sizeof reason, "%s%s", take_error(),
             tls->is_established ? "; something in the network may be changing data"
                                 : ", in TLS's handshake");
    send_outgoing(tls);
    end_with(tls, reason);
}

/* OpenSSL counts a handshake with the shared key as a session reused. */
static void shake_hands(struct tls *tls)
{
    current_key = &tls->key;
    int result = openssl.SSL_do_handshake(tls->ssl);
    current_key = NULL;
    tls->is_established = result == 1 && openssl.SSL_session_reused(tls->ssl);
    if (!tls->is_established && (result == 1 || !incoming.was_exhausted))
        end_for_error(tls);
}

static void expect_incoming(size_t length)
{
    incoming.position = 0;
    incoming.length = length;
    incoming.was_exhausted = false;
}

/* A client trusts no certificate, so it refuses a server that offers one instead of the key. */
static void start_client(struct tls *tls)
{
    openssl.SSL_set_verify(tls->ssl, SSL_VERIFY_PEER, NULL);
    openssl.SSL_set_connect_state(tls->ssl);
    expect_incoming(0);
    shake_hands(tls);
    send_outgoing(tls);
}

static int start(void *argument)
{
    struct tls *tls = argument;
    bool is_running = openssl.OPENSSL_init_ssl(0, NULL);
    tls->ssl = is_running ? openssl.SSL_new(context) : NULL;
    BIO *bio = tls->ssl ? openssl.BIO_new(buffers) : NULL;
    if (!bio) {
        end_with(tls,
                 is_running
                     ? take_error()
                     : "the program has shut OpenSSL down, as its exit does; call MPI_Finalize before that");
        return 0;
    }
    openssl.BIO_set_init(bio, true);
    openssl.SSL_set_bio(tls->ssl, bio, bio);
    if (tls->is_client)
        start_client(tls);
    else
        openssl.SSL_set_accept_state(tls->ssl);
    return 0;
}

struct tls *tls_open(int socket, struct token key, bool is_client)
{
    struct tls *tls = malloc(sizeof *tls);
    if (!tls)
        return NULL;
    *tls = (struct tls){.socket = socket, .key = key, .is_client = is_client};
    large_stack_call(start, tls);
    return tls;
}

static int destroy(void *ssl)
{
    openssl.SSL_free(ssl);
    return 0;
}

void tls_close(struct tls *tls)
{
    if (!tls)
        return;
    large_stack_call(destroy, tls->ssl);
    free(tls->unsent);
    free(tls);
}

/* Returns the bytes that it has put there. */
static size_t decrypt_into(struct tls *tls, struct iovec part)
{
    size_t done = 0;
    while (done < part.iov_len && !incoming.was_exhausted && !*tls->failure) {
        int room = (int)minimum((int64_t)(part.iov_len - done), RECORD_LIMIT);
        int bytes = openssl.SSL_read(tls->ssl, (char *)part.iov_base + done, room);
        if (bytes > 0)
            done += bytes;
        else if (!incoming.was_exhausted)
            end_for_error(tls);
    }
    return done;
}

static int decrypt_parts(void *argument)
{
    struct transfer *transfer = argument;
    struct tls *tls = transfer->tls;
    if (!tls->is_established)
        shake_hands(tls);
    for (int index = 0; index < transfer->count && tls->is_established; index++)
        transfer->bytes += (int64_t)decrypt_into(tls, transfer->parts[index]);
    ASSERT(incoming.was_exhausted || incoming.position == incoming.length || *tls->failure);
    send_outgoing(tls);
    return 0;
}

/* OpenSSL holds at most one record that is incomplete. So if no more is taken from the socket than fits
 * beside one, all that can be decrypted has room. */
int64_t tls_read(struct tls *tls, const struct iovec *parts, int count)
{
    int64_t room = 0;
    for (int index = 0; index < count; index++)
        room += (int64_t)parts[index].iov_len;
    ASSERT(room >= TLS_READ_ROOM);
    size_t wanted = minimum(room - RECORD_LIMIT - RECORD_OVERHEAD_LIMIT, BUFFER_SIZE);
    ssize_t length = *tls->failure ? 0 : recv(tls->socket, incoming.bytes, wanted, 0);
    if (length < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (length < 0 && !tls->cause)
        tls->cause = errno;
    struct transfer transfer = {tls, parts, count, 0};
    if (length > 0) {
        expect_incoming(length);
        large_stack_call(decrypt_parts, &transfer);
    }
    errno = tls->cause;
    return length <= 0 || *tls->failure ? -1 : transfer.bytes;
}

static bool encrypt_record(struct tls *tls, const char *bytes, int length)
{
    bool is_key_spent = ++tls->records >= tls_records_per_key;
    if (is_key_spent)
        tls->records = 0;
    if ((!is_key_spent || openssl.SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED)) &&
        openssl.SSL_write(tls->ssl, bytes, length) == length)
        return true;
    end_for_error(tls);
    return false;
}

static bool takes_more(const struct tls *tls)
{
    return tls->is_established && !tls->unsent && !tls->cause && !*tls->failure;
}

static int encrypt_parts(void *argument)
{
    struct transfer *transfer = argument;
    struct tls *tls = transfer->tls;
    for (const struct iovec *part = transfer->parts; part < transfer->parts + transfer->count; part++) {
        for (size_t done = 0; done < part->iov_len && takes_more(tls); done += RECORD_LIMIT) {
            int length = (int)minimum((int64_t)(part->iov_len - done), RECORD_LIMIT);
            if (encrypt_record(tls, (const char *)part->iov_base + done, length))
                transfer->bytes += length;
            if (outgoing.length >= BATCH)
                send_outgoing(tls);
        }
    }
    send_outgoing(tls);
    return 0;
}

/* Bytes that a failed send has dropped do not count as taken. */
int64_t tls_write(struct tls *tls, const struct iovec *parts, int count)
{
    struct transfer transfer = {tls, parts, count, 0};
    if (tls->unsent)
        send_unsent(tls);
    if (count > 0 && takes_more(tls))
        large_stack_call(encrypt_parts, &transfer);
    return tls->cause ? 0 : transfer.bytes;
}

bool tls_has_unsent(const struct tls *tls)
{
    return tls->unsent;
}

bool tls_is_established(const struct tls *tls)
{
    return tls->is_established;
}

const char *tls_failure(const struct tls *tls)
{
    return *tls->failure ? tls->failure : NULL;
}
