/* Pods start in any order, and a name may resolve late or to a pod that is gone, so the first one's address
 * is looked up and called again and again. The first calls it too, until it knows that the address is its
 * own: that is how two with index 0 find each other. */
#include "mpiexec/allocation/rendezvous.h"

#include <netdb.h>
#include <signal.h>

#include "base/error.h"
#include "base/network_interfaces.h"
#include "base/settings.h"
#include "mpiexec/allocation/rendezvous_guest.h"
#include "mpiexec/allocation/rendezvous_server.h"
#include "mpiexec/common/signals.h"
#include "mpiexec/link/callback.h"

#define FIRST_PAUSE (20 * MILLISECOND)
#define LONGEST_PAUSE (2 * SECOND)

enum { DEFAULT_PORT = 28400, NOTES_PER_LINK_TIMEOUT = 3 };

struct meeting {
    const struct rendezvous *rendezvous;
    const char *own_name;
    char *id;
    bool is_serving;
    bool owns_address;
    int lookup_error; /* of getaddrinfo */
    int dial_error;   /* an errno */
    int tries;
    int64_t pause;
    int64_t next_try;
};

static void handle_signal(int number)
{
    quit(STATUS_SIGNAL + number, "stopped waiting for the other mpiexecs on signal %d (%s)", number,
         strsignal(number));
}

static bool is_own(const struct addrinfo *found)
{
    union endpoint endpoint = {0};
    memcpy(&endpoint, found->ai_addr, found->ai_addrlen);
    struct in6_addr address = endpoint.version6.sin6_addr;
    if (found->ai_family == AF_INET)
        address =
            (struct in6_addr){.s6_addr32 = {0, 0, htonl(UINT16_MAX), endpoint.version4.sin_addr.s_addr}};
    return address_is_own(&address);
}

static void try_serving(struct meeting *meeting)
{
    int index = meeting->rendezvous->index;
    if (!meeting->is_serving && (index == FIRST_INDEX || (index == ANY_INDEX && meeting->owns_address)))
        meeting->is_serving = rendezvous_server_open(meeting->rendezvous, meeting->id, meeting->own_name);
}

static bool is_surely_first(const struct meeting *meeting)
{
    return meeting->is_serving && (meeting->owns_address || rendezvous_server_was_reached());
}

/* Each try takes the next of the name's addresses. */
static void try_address(struct meeting *meeting)
{
    char *port = format_text("%d", meeting->rendezvous->port);
    struct addrinfo *found;
    meeting->lookup_error =
        getaddrinfo(meeting->rendezvous->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    free(port);
    if (meeting->lookup_error)
        return;
    int count = 0;
    for (const struct addrinfo *each = found; each; each = each->ai_next, count++)
        meeting->owns_address |= is_own(each);
    try_serving(meeting);
    const struct addrinfo *chosen = found;
    for (int turn = meeting->tries++ % count; turn > 0; turn--)
        chosen = chosen->ai_next;
    if (!is_surely_first(meeting))
        rendezvous_guest_dial(chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
}

/* Returns when to call it again at the latest. */
static int64_t call_first(struct meeting *meeting)
{
    if (is_surely_first(meeting)) {
        rendezvous_guest_close();
        return FOREVER;
    }
    if (has_passed(meeting->next_try, loop_now())) {
        if (!rendezvous_guest_is_connected())
            try_address(meeting);
        meeting->next_try = loop_now() + meeting->pause;
        meeting->pause = minimum(meeting->pause * 3 / 2, LONGEST_PAUSE);
    }
    int error = rendezvous_guest_progress();
    meeting->dial_error = error ? error : meeting->dial_error;
    return meeting->next_try;
}

/* From malloc. NULL once the first has all its guests. */
static char *describe_awaited(const struct meeting *meeting)
{
    const struct rendezvous *rendezvous = meeting->rendezvous;
    if (meeting->is_serving)
        return rendezvous_server_missing();
    return format_text("the first mpiexec at %s, port %d: %s", rendezvous->host, rendezvous->port,
                       meeting->lookup_error ? gai_strerror(meeting->lookup_error)
                       : meeting->dial_error ? strerror(meeting->dial_error)
                                             : "it does not answer");
}

static void await_others(struct meeting *meeting, int timeout)
{
    int64_t deadline = loop_now() + timeout * SECOND;
    int64_t note_time = loop_now() + settings.link_timeout * SECOND / NOTES_PER_LINK_TIMEOUT;
    for (;;) {
        int64_t next_try = call_first(meeting);
        if (meeting->is_serving)
            rendezvous_server_progress();
        else if (rendezvous_guest_is_admitted())
            rendezvous_guest_serve();
        char *awaited = describe_awaited(meeting);
        if (!awaited)
            return;
        if (has_passed(deadline, loop_now()))
            quit(STATUS_FAILURE, "gave up after the --start-timeout of %d s, waiting for %s", timeout,
                 awaited);
        if (has_passed(note_time, loop_now())) {
            fprintf(stderr, "mpiexec: waiting up to %d s for %s\n", timeout, awaited);
            note_time = FOREVER;
        }
        free(awaited);
        loop_turn(earlier(next_try, earlier(note_time, deadline)));
    }
}

void rendezvous_meet(struct rendezvous *rendezvous, int timeout, const char *own_name,
                     struct allocation *allocation)
{
    struct port_range range;
    if (!rendezvous->port)
        rendezvous->port = settings_port_range(&range) ? range.first : DEFAULT_PORT;
    loop_open(signal_bit(SIGINT) | signal_bit(SIGTERM) | signal_bit(SIGHUP) | signal_bit(SIGQUIT),
              handle_signal);
    char explanation[MPI_MAX_ERROR_STRING];
    int error = interfaces_load(&(struct ip_addresses){0});
    if (error && error_explanation(error, explanation))
        quit(STATUS_USAGE, "%s", explanation);
    struct meeting meeting = {
        .rendezvous = rendezvous, .own_name = own_name, .id = callback_random_secret(), .pause = FIRST_PAUSE};
    rendezvous_guest_open(rendezvous, meeting.id, own_name);
    try_serving(&meeting);
    await_others(&meeting, timeout);
    rendezvous_guest_close();
    rendezvous_server_allocate(allocation);
}
