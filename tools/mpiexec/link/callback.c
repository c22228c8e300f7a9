#include "mpiexec/link/callback.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/error.h"
#include "base/network_interfaces.h"
#include "base/settings.h"
#include "base/tcp_ports.h"
#include "mpiexec/link/frame.h"

/* It starts each end's first message in a meeting. */
#define MEETING_MARK (UINT64_C(0x44756e6c696e0000) + AGENT_VERSION)

enum role { CLIENT, SERVER };

enum { ATTEMPTS_PER_INVITATION = 32, ACCEPTS_PER_TURN = 64 };

struct proof {
    uint64_t wish; /* the sender's, for encryption */
    struct token signature;
};

/* A connection whose other end has yet to prove itself. */
struct attempt {
    struct link link;
    struct watch watch;
    struct callback *callback; /* NULL at the parent, which learns it from the proof */
    struct in6_addr destination;
    enum encryption_wish own_wish;
    struct proof proof; /* the other end's */
    size_t received;

    /* In a meeting. */
    enum role role;
    struct token nonces[2]; /* by role */
};

static struct {
    struct watch watch;
    uint16_t port;
    struct list callbacks;
    int callback_count;
    struct list attempts;
    int attempt_count;
} listener = {.watch.descriptor = -1};

char *callback_random_secret(void)
{
    uint64_t bits[2];
    require(getrandom(bits, sizeof bits, 0) == sizeof bits, "draw a secret");
    return format_text("%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
}

static struct token master_key(const char *secret)
{
    return siphash((struct token){0}, secret, strlen(secret));
}

static void derive_key(struct callback *callback, const char *secret, const char *invitation)
{
    callback->key = siphash(master_key(secret), invitation, strlen(invitation));
}

static struct token signature_of(const struct attempt *attempt, const struct callback *callback,
                                 enum role prover, uint64_t wish)
{
    struct {
        uint64_t prover;
        uint64_t wish;
        struct in6_addr destination;
    } text = {prover, wish, attempt->destination};
    return siphash(callback->key, &text, sizeof text);
}

struct token callback_key_for_tls(const struct callback *callback)
{
    return siphash(callback->key, "TLS", strlen("TLS"));
}

static struct attempt *add_attempt(struct callback *callback, int socket, const struct in6_addr *destination,
                                   void (*ready)(struct watch *watch))
{
    struct attempt *attempt = allocate(1, sizeof *attempt);
    attempt->callback = callback;
    attempt->destination = *destination;
    list_append(callback ? &callback->attempts : &listener.attempts, &attempt->link);
    listener.attempt_count += !callback;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    watch_open(&attempt->watch, socket, ready);
    return attempt;
}

static void drop(struct attempt *attempt, int cause)
{
    struct callback *callback = attempt->callback;
    if (callback)
        callback->cause = cause;
    list_remove(callback ? &callback->attempts : &listener.attempts, &attempt->link);
    listener.attempt_count -= !callback;
    watch_close(&attempt->watch);
    free(attempt);
}

static void drop_all(const struct list *attempts)
{
    FOR_EACH (struct attempt, attempt, attempts)
        drop(attempt, 0);
}

void callback_close(struct callback *callback)
{
    drop_all(&callback->attempts);
    if (!callback->is_listening)
        return;
    callback->is_listening = false;
    list_remove(&listener.callbacks, &callback->link);
    if (--listener.callback_count > 0)
        return;
    watch_close(&listener.watch);
    drop_all(&listener.attempts);
}

/* Like the next, it drops an attempt that has failed. */
static bool send_proof(struct attempt *attempt, const struct callback *callback, enum role own_role)
{
    attempt->own_wish = encryption_wish_for(attempt->watch.descriptor);
    struct proof proof = {attempt->own_wish, signature_of(attempt, callback, own_role, attempt->own_wish)};
    if (send(attempt->watch.descriptor, &proof, sizeof proof, MSG_NOSIGNAL) == sizeof proof)
        return true;
    drop(attempt, errno);
    return false;
}

/* True once all of the other end's proof has come. */
static bool receive_proof(struct attempt *attempt)
{
    ssize_t length = read(attempt->watch.descriptor, (char *)&attempt->proof + attempt->received,
                          sizeof attempt->proof - attempt->received);
    if (length == 0 || (length < 0 && errno != EAGAIN))
        drop(attempt, length == 0 ? ECONNRESET : errno);
    return length > 0 && (attempt->received += length) == sizeof attempt->proof;
}

static bool is_proven(const struct attempt *attempt, const struct callback *callback, enum role prover)
{
    return tokens_are_equal(attempt->proof.signature,
                            signature_of(attempt, callback, prover, attempt->proof.wish));
}

static void succeed(struct attempt *attempt, struct callback *callback)
{
    int socket = attempt->watch.descriptor;
    callback->own_wish = attempt->own_wish;
    callback->other_wish = attempt->proof.wish;
    watch_for(&attempt->watch, 0);
    attempt->watch.descriptor = -1;
    drop(attempt, 0);
    callback_close(callback);
    callback->connected(callback, socket);
}

static struct callback *find_invitation(const struct attempt *attempt)
{
    FOR_EACH (struct callback, callback, &listener.callbacks)
        if (is_proven(attempt, callback, CLIENT))
            return callback;
    return NULL;
}

static void server_socket_ready(struct watch *watch)
{
    struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
    if (!receive_proof(attempt))
        return;
    struct callback *callback = find_invitation(attempt);
    if (!callback)
        drop(attempt, EACCES);
    else if (send_proof(attempt, callback, SERVER))
        succeed(attempt, callback);
}

/* The oldest attempt makes room, so that idle connections cannot lock an agent out. When descriptors run out
 * with none to drop, the listener is closed, since it would otherwise stay readable for ever. */
static bool accept_client(struct watch *watch)
{
    int socket = accept4(watch->descriptor, NULL, NULL, SOCK_CLOEXEC);
    bool is_shortage = socket < 0 && (errno == EMFILE || errno == ENFILE);
    bool is_full = socket >= 0 && listener.attempt_count >= ATTEMPTS_PER_INVITATION * listener.callback_count;
    if (is_shortage && !listener.attempts.first)
        watch_close(watch);
    else if (is_shortage || is_full)
        drop(CONTAINER_OF(listener.attempts.first, struct attempt, link), 0);
    if (socket < 0)
        return false;
    struct in6_addr destination = socket_own_address(socket);
    server_socket_ready(&add_attempt(NULL, socket, &destination, server_socket_ready)->watch);
    return true;
}

/* A turn of the loop visits every agent, so thousands that call at once must not take a turn each. */
static void accept_clients(struct watch *watch)
{
    for (int count = 0; count < ACCEPTS_PER_TURN && watch->descriptor >= 0 && accept_client(watch); count++)
        continue;
}

static int open_listener(void)
{
    int descriptor;
    int error = tcp_port_listen(&descriptor, &listener.port);
    if (!error)
        watch_open(&listener.watch, descriptor, accept_clients);
    return error;
}

char *callback_invite(char **invitation)
{
    static struct ip_addresses own; /* listed once, since a parent may invite thousands of agents */
    char explanation[MPI_MAX_ERROR_STRING] = "no network interface is up";
    int error = own.count > 0 ? MPI_SUCCESS : interfaces_load(&own);
    if (!error && own.count > 0 && listener.watch.descriptor < 0)
        error = open_listener();
    if (error)
        error_explanation(error, explanation);
    if (error || own.count == 0)
        return format_text("%s", explanation);
    char *nonce = callback_random_secret();
    FILE *text = text_open(invitation);
    fprintf(text, "%s,%d,%d", nonce, settings.encrypt, listener.port);
    for (int i = 0; i < own.count; i++) {
        char address[INET6_ADDRSTRLEN];
        inet_ntop(AF_INET6, &own.items[i], address, sizeof address);
        fprintf(text, ",%s", address);
    }
    text_close(text);
    free(nonce);
    return NULL;
}

void callback_expect(struct callback *callback, const char *secret, const char *invitation)
{
    derive_key(callback, secret, invitation);
    callback->is_listening = true;
    list_append(&listener.callbacks, &callback->link);
    listener.callback_count++;
}

char *callback_listen(struct callback *callback, const char *secret, char **invitation)
{
    char *problem = callback_invite(invitation);
    if (!problem)
        callback_expect(callback, secret, *invitation);
    return problem;
}

static void client_socket_ready(struct watch *watch)
{
    struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
    if (watch->events == EPOLLOUT) {
        if (send_proof(attempt, attempt->callback, CLIENT))
            watch_for(watch, EPOLLIN);
    } else if (receive_proof(attempt)) {
        if (is_proven(attempt, attempt->callback, SERVER))
            succeed(attempt, attempt->callback);
        else
            drop(attempt, EACCES);
    }
}

static void start_connecting(struct callback *callback, const struct in6_addr *address, int port)
{
    union endpoint remote;
    socklen_t length = endpoint_make(&remote, address, port);
    int client = socket(remote.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (client >= 0 && (connect(client, &remote.any, length) == 0 || errno == EINPROGRESS)) {
        watch_for(&add_attempt(callback, client, address, client_socket_ready)->watch, EPOLLOUT);
        return;
    }
    callback->cause = errno;
    if (client >= 0)
        close(client);
}

/* Addresses that this host has too, such as loopback, are tried only if the parent has no others. */
void callback_connect(struct callback *callback, const char *secret, const char *invitation)
{
    char *copy = format_text("%s", invitation);
    char *rest = copy;
    derive_key(callback, secret, invitation);
    strsep(&rest, ",");
    callback->cause = EINVAL;
    int port = 0;
    struct ip_addresses parent = {0};
    if (rest && parse_integer(strsep(&rest, ","), ENCRYPT_AUTO, ENCRYPT_OFF, &settings.encrypt) && rest &&
        parse_integer(strsep(&rest, ","), 1, UINT16_MAX, &port))
        while (rest && parent.count < ADDRESS_LIMIT)
            parent.count += inet_pton(AF_INET6, strsep(&rest, ","), &parent.items[parent.count]) == 1;
    free(copy);
    interfaces_load(&(struct ip_addresses){0});
    bool is_same_host = true;
    for (int i = 0; i < parent.count; i++)
        is_same_host &= address_is_own(&parent.items[i]);
    for (int i = 0; i < parent.count; i++)
        if (is_same_host || !address_is_own(&parent.items[i]))
            start_connecting(callback, &parent.items[i], port);
}

/* A client with another secret gets an empty proof, which tells it so and reveals nothing. */
static void judge_visitor(struct watch *watch)
{
    struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
    if (!receive_proof(attempt))
        return;
    if (!is_proven(attempt, attempt->callback, CLIENT)) {
        send(watch->descriptor, &(struct proof){0}, sizeof(struct proof), MSG_NOSIGNAL);
        drop(attempt, EACCES);
    } else if (send_proof(attempt, attempt->callback, SERVER)) {
        succeed(attempt, attempt->callback);
    }
}

static void start_proving(struct attempt *attempt)
{
    struct callback *callback = attempt->callback;
    attempt->nonces[attempt->role == CLIENT ? SERVER : CLIENT] = attempt->proof.signature;
    callback->key = siphash(callback->key, attempt->nonces, sizeof attempt->nonces);
    attempt->received = 0;
    attempt->watch.ready = attempt->role == CLIENT ? client_socket_ready : judge_visitor;
    if (attempt->role == CLIENT)
        send_proof(attempt, callback, CLIENT);
}

/* A nonce travels in the form of a proof. */
static void exchange_nonces(struct watch *watch)
{
    struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
    if (watch->events == EPOLLOUT) {
        struct proof greeting = {MEETING_MARK, attempt->nonces[attempt->role]};
        if (send(watch->descriptor, &greeting, sizeof greeting, MSG_NOSIGNAL) == sizeof greeting)
            watch_for(watch, EPOLLIN);
        else
            drop(attempt, errno);
    } else if (receive_proof(attempt)) {
        if (attempt->proof.wish == MEETING_MARK)
            start_proving(attempt);
        else
            drop(attempt, EPROTO);
    }
}

/* The proofs leave out the destination, since a proxy may translate it and the nonces prevent a replay. */
void callback_meet(struct callback *callback, const char *secret, int socket, bool is_server)
{
    struct attempt *attempt = add_attempt(callback, socket, &in6addr_any, exchange_nonces);
    attempt->role = is_server ? SERVER : CLIENT;
    require(getrandom(attempt->nonces, sizeof attempt->nonces, 0) == sizeof attempt->nonces, "draw a nonce");
    callback->key = master_key(secret);
    watch_for(&attempt->watch, EPOLLOUT);
}

bool callback_is_connecting(const struct callback *callback)
{
    return callback->attempts.first;
}
