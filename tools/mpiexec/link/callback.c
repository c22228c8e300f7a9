#include "mpiexec/link/callback.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/error.h"
#include "base/network_interfaces.h"
#include "base/siphash.h"

enum role { CALLER, LISTENER };

char *callback_draw_secret(void)
{
    uint64_t bits[2];
    require(getrandom(bits, sizeof bits, 0) == sizeof bits, "draw a secret");
    return format_text("%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
}

static void derive_key(struct callback *callback, const char *secret, const char *ticket)
{
    struct token master = siphash((struct token){0}, secret, strlen(secret));
    memcpy(callback->key, siphash(master, ticket, strlen(ticket)).words, sizeof callback->key);
}

/* The proof that `prover` must give, as the end `own_role` of a connection works it out. */
static struct token proof_of(const struct attempt *attempt, enum role prover, enum role own_role)
{
    union endpoint called = {0};
    socklen_t length = sizeof called;
    if (own_role == CALLER)
        getpeername(attempt->watch.descriptor, &called.any, &length);
    else
        getsockname(attempt->watch.descriptor, &called.any, &length);
    char text[1 + INET6_ADDRSTRLEN] = {(char)prover};
    if (called.any.sa_family == AF_INET)
        inet_ntop(AF_INET, &called.version4.sin_addr, text + 1, INET6_ADDRSTRLEN);
    else
        address_print(&called.version6.sin6_addr, text + 1);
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

/* The oldest attempt makes room, so strangers who stay silent shut nobody out. */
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
    if (tokens_are_equal(given, proof_of(attempt, own_role == CALLER ? LISTENER : CALLER, own_role)))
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

static void hear_caller(struct watch *watch)
{
    struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
    if (receive_proof(attempt, LISTENER) && send_proof(attempt, LISTENER))
        succeed(attempt);
}

/* A listener that has no descriptor to accept with would stay ready for ever. */
static void admit(struct watch *watch)
{
    struct callback *callback = CONTAINER_OF(watch, struct callback, listener);
    int socket = accept4(watch->descriptor, NULL, NULL, SOCK_CLOEXEC);
    if (socket >= 0)
        hear_caller(&add_attempt(callback, socket, hear_caller)->watch);
    else if (errno == EMFILE || errno == ENFILE)
        callback_close(callback);
}

/* Returns the port, or 0 with errno set. */
static int open_listener(struct callback *callback, int family)
{
    union endpoint near = {.any.sa_family = family};
    socklen_t length = sizeof near;
    int listener = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0)
        return 0;
    if ((family == AF_INET6 &&
         setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int)) != 0) ||
        listen(listener, ATTEMPT_LIMIT) != 0 || getsockname(listener, &near.any, &length) != 0) {
        close(listener);
        return 0;
    }
    watch_open(&callback->listener, listener, admit);
    callback->is_listening = true;
    return ntohs(family == AF_INET ? near.version4.sin_port : near.version6.sin6_port);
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
    char *ticket = callback_draw_secret();
    derive_key(callback, secret, ticket);
    FILE *text = text_open(invitation);
    fprintf(text, "%s,%d", ticket, port);
    for (int i = 0; i < own.count; i++) {
        char address[INET6_ADDRSTRLEN];
        inet_ntop(AF_INET6, &own.items[i], address, sizeof address);
        fprintf(text, ",%s", address);
    }
    text_close(text);
    free(ticket);
    return NULL;
}

static void hear_listener(struct watch *watch)
{
    struct attempt *attempt = CONTAINER_OF(watch, struct attempt, watch);
    if (watch->events == EPOLLOUT) {
        if (send_proof(attempt, CALLER))
            watch_for(watch, EPOLLIN);
    } else if (receive_proof(attempt, CALLER)) {
        succeed(attempt);
    }
}

static void dial(struct callback *callback, const struct in6_addr *address, int port)
{
    union endpoint far;
    socklen_t length = endpoint_make(&far, address, port);
    int caller = socket(far.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (caller >= 0 && (connect(caller, &far.any, length) == 0 || errno == EINPROGRESS)) {
        watch_for(&add_attempt(callback, caller, hear_listener)->watch, EPOLLOUT);
        return;
    }
    callback->cause = errno;
    if (caller >= 0)
        close(caller);
}

/* An address that this host has too, such as loopback, is tried only if all are so. */
void callback_dial(struct callback *callback, const char *secret, const char *invitation)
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
            dial(callback, &parent.items[i], port);
}

bool callback_is_dialling(const struct callback *callback)
{
    for (int i = 0; i < ATTEMPT_LIMIT; i++)
        if (callback->attempts[i].callback)
            return true;
    return false;
}
