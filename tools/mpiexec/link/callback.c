#include "mpiexec/link/callback.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/error.h"
#include "base/network_interfaces.h"
#include "base/siphash.h"

enum role { CLIENT, SERVER };

char *callback_random_secret(void)
{
    uint64_t bits[2];
    require(getrandom(bits, sizeof bits, 0) == sizeof bits, "draw a secret");
    return format_text("%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
}

static void derive_key(struct callback *callback, const char *secret, const char *nonce)
{
    struct token master = siphash((struct token){0}, secret, strlen(secret));
    memcpy(callback->key, siphash(master, nonce, strlen(nonce)).words, sizeof callback->key);
}

/* The proof expected from `prover`, as computed by the end that has `own_role`. */
static struct token proof_of(const struct attempt *attempt, enum role prover, enum role own_role)
{
    union endpoint destination = {0};
    socklen_t length = sizeof destination;
    if (own_role == CLIENT)
        getpeername(attempt->watch.descriptor, &destination.any, &length);
    else
        getsockname(attempt->watch.descriptor, &destination.any, &length);
    char text[1 + INET6_ADDRSTRLEN] = {(char)prover};
    if (destination.any.sa_family == AF_INET)
        inet_ntop(AF_INET, &destination.version4.sin_addr, text + 1, INET6_ADDRSTRLEN);
    else
        address_print(&destination.version6.sin6_addr, text + 1);
    struct token key;
    memcpy(key.words, attempt->callback->key, sizeof key.words);
    return siphash(key, text, 1 + strlen(text + 1));
}

static void drop(struct attempt *attempt, int cause)
{
    if (!attempt->callback)
        return;
    attempt->callback->cause = cause;
    watch_close(&attempt->watch);
    attempt->callback = NULL;
}

void callback_close(struct callback *callback)
{
    if (callback->is_listening)
        watch_close(&callback->listener);
    callback->is_listening = false;
    for (int i = 0; i < ATTEMPT_LIMIT; i++)
        drop(&callback->attempts[i], 0);
}

/* Evicts the oldest attempt, so that idle connections cannot lock the agent out. */
static struct attempt *add_attempt(struct callback *callback, int socket, void (*ready)(struct watch *watch))
{
    struct attempt *attempt = &callback->attempts[callback->next_attempt++ % ATTEMPT_LIMIT];
    drop(attempt, 0);
    *attempt = (struct attempt){.callback = callback};
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    watch_open(&attempt->watch, socket, ready);
    return attempt;
}

static bool send_proof(struct attempt *attempt, enum role own_role)
{
    struct token proof = proof_of(attempt, own_role, own_role);
    if (send(attempt->watch.descriptor, &proof, sizeof proof, MSG_NOSIGNAL) == sizeof proof)
        return true;
    drop(attempt, errno);
    return false;
}

/* True once the other end's proof has come and is right. */
static bool receive_proof(struct attempt *attempt, enum role own_role)
{
    ssize_t length = read(attempt->watch.descriptor, (char *)attempt->proof + attempt->received,
                          sizeof attempt->proof - attempt->received);
    if (length == 0 || (length < 0 && errno != EAGAIN))
        drop(attempt, length == 0 ? ECONNRESET : errno);
    if (length <= 0 || (attempt->received += length) < sizeof attempt->proof)
        return false;
    struct token given;
    memcpy(given.words, attempt->proof, sizeof given.words);
    if (tokens_are_equal(given, proof_of(attempt, own_role == CLIENT ? SERVER : CLIENT, own_role)))
        return true;
    drop(attempt, EACCES);
    return false;
}

static void succeed(struct attempt *attempt)
{
    struct callback *callback = attempt->callback;
    watch_for(&attempt->watch, 0);
    attempt->callback = NULL;
    callback_close(callback);
    callback->connected(callback, attempt->watch.descriptor);
}

static void server_socket_ready(struct watch *watch)
{
    struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
    if (receive_proof(attempt, SERVER) && send_proof(attempt, SERVER))
        succeed(attempt);
}

/* When descriptors run out the listener is closed, since it would otherwise stay readable for ever. */
static void accept_client(struct watch *watch)
{
    struct callback *callback = CONTAINER_OF(watch, struct callback, listener);
    int socket = accept4(watch->descriptor, NULL, NULL, SOCK_CLOEXEC);
    if (socket >= 0)
        server_socket_ready(&add_attempt(callback, socket, server_socket_ready)->watch);
    else if (errno == EMFILE || errno == ENFILE)
        callback_close(callback);
}

/* Returns the port, or 0 with errno set. */
static int open_listener(struct callback *callback, int family)
{
    union endpoint local = {.any.sa_family = family};
    socklen_t length = sizeof local;
    int listener = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0)
        return 0;
    if ((family == AF_INET6 &&
         setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int)) != 0) ||
        listen(listener, ATTEMPT_LIMIT) != 0 || getsockname(listener, &local.any, &length) != 0) {
        close(listener);
        return 0;
    }
    watch_open(&callback->listener, listener, accept_client);
    callback->is_listening = true;
    return ntohs(family == AF_INET ? local.version4.sin_port : local.version6.sin6_port);
}

char *callback_listen(struct callback *callback, const char *secret, char **invitation)
{
    static struct ip_addresses own; /* listed once, since a parent may invite thousands of agents */
    char explanation[MPI_MAX_ERROR_STRING] = "no network interface is up";
    int error = own.count > 0 ? MPI_SUCCESS : interfaces_load(&own);
    if (error)
        error_explanation(error, explanation);
    if (error || own.count == 0)
        return format_text("%s", explanation);
    int port = open_listener(callback, AF_INET6);
    if (!port && !(port = open_listener(callback, AF_INET)))
        return format_text("cannot open a port: %s", strerror(errno));
    char *nonce = callback_random_secret();
    derive_key(callback, secret, nonce);
    FILE *text = text_open(invitation);
    fprintf(text, "%s,%d", nonce, port);
    for (int i = 0; i < own.count; i++) {
        char address[INET6_ADDRSTRLEN];
        inet_ntop(AF_INET6, &own.items[i], address, sizeof address);
        fprintf(text, ",%s", address);
    }
    text_close(text);
    free(nonce);
    return NULL;
}

static void client_socket_ready(struct watch *watch)
{
    struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
    if (watch->events == EPOLLOUT) {
        if (send_proof(attempt, CLIENT))
            watch_for(watch, EPOLLIN);
    } else if (receive_proof(attempt, CLIENT)) {
        succeed(attempt);
    }
}

static void start_connecting(struct callback *callback, const struct in6_addr *address, int port)
{
    union endpoint remote;
    socklen_t length = endpoint_make(&remote, address, port);
    int client = socket(remote.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (client >= 0 && (connect(client, &remote.any, length) == 0 || errno == EINPROGRESS)) {
        watch_for(&add_attempt(callback, client, client_socket_ready)->watch, EPOLLOUT);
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
    derive_key(callback, secret, strsep(&rest, ","));
    callback->cause = EINVAL;
    int port = 0;
    struct ip_addresses parent = {0};
    if (rest && parse_integer(strsep(&rest, ","), 1, UINT16_MAX, &port))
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

bool callback_is_connecting(const struct callback *callback)
{
    for (int i = 0; i < ATTEMPT_LIMIT; i++)
        if (callback->attempts[i].callback)
            return true;
    return false;
}
