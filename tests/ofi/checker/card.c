/* Carries out operations, each after a random number of polls, and so out of order. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <unistd.h>

#include "checker.h"

enum {
    MOST_POLLS = 12,
    MOST_BACKLOG = 64,
    MISSED_WAKE_UPS = 16,
    BUSY_MILLISECONDS = 1,
    IDLE_MILLISECONDS = 500
};

static struct {
    pid_t owner;
    int for_program; /* the wait descriptor */
    int for_thread;
    bool is_armed;
    bool is_thread_idle;
} card;

/* The peer's memory */

static bool read_at(int memory, void *to, size_t length, uint64_t address)
{
    return pread(memory, to, length, (off_t)address) == (ssize_t)length;
}

static bool write_at(int memory, const void *from, size_t length, uint64_t address)
{
    return pwrite(memory, from, length, (off_t)address) == (ssize_t)length;
}

/* -1 if it has exited. */
static int open_memory(const struct name *peer)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", peer->process);
    int memory = open(path, O_RDWR | O_CLOEXEC);
    uint64_t identity;
    if (memory < 0 ||
        (read_at(memory, &identity, sizeof identity, peer->exposed) && identity == peer->identity))
        return memory;
    close(memory);
    return -1;
}

static bool is_known_to(int memory, const struct name *peer)
{
    static pid_t known[KNOWN_LIMIT];
    if (!read_at(memory, known, sizeof known, peer->exposed + offsetof(struct exposed, known)))
        return false;
    for (int index = 0; index < KNOWN_LIMIT; index++)
        if (known[index] == card.owner)
            return true;
    return false;
}

/* Zero for a key that the peer does not have, as when it has just closed the region. */
static uint64_t translate(int memory, const struct operation *operation)
{
    const struct name *peer = &operation->peer->name;
    REQUIRE(operation->key != FI_KEY_NOTAVAIL, "a key was read before its region had one");
    REQUIRE(!(operation->key & MAPPED_KEY) == !demands(FI_MR_RAW), "FI_MR_RAW: a key was never mapped");
    uint64_t key = operation->key & ~MAPPED_KEY;
    struct region region;
    uint64_t slot = peer->exposed + offsetof(struct exposed, regions) + key % REGION_LIMIT * sizeof region;
    if (!read_at(memory, &region, sizeof region, slot) || !region.access || region.key != key ||
        (checker.profile->needs_to_know_initiators && !is_known_to(memory, peer)))
        return 0;
    uint64_t offset = operation->remote - (demands(FI_MR_VIRT_ADDR) ? region.address : 0);
    REQUIRE(offset <= region.length && operation->length <= region.length - offset,
            "an access is not within its key's region, which starts at %s",
            demands(FI_MR_VIRT_ADDR) ? "its virtual address" : "zero");
    uint64_t needed =
        (operation->kind == PUT ? 0 : FI_REMOTE_READ) | (operation->kind == GET ? 0 : FI_REMOTE_WRITE);
    REQUIRE(!(needed & ~region.access), "a region was not registered for this access");
    REQUIRE(operation->kind != ATOMIC || (region.address + offset) % sizeof(uint64_t) == 0,
            "an atomic is not aligned");
    return region.bus_address + offset;
}

/* The lock ends when the file is closed. */
static bool update(int memory, const struct operation *operation, uint64_t address)
{
    uint64_t earlier;
    while (flock(memory, LOCK_EX) != 0)
        continue;
    if (!read_at(memory, &earlier, sizeof earlier, address))
        return false;
    memcpy(operation->buffer, &earlier, sizeof earlier);
    uint64_t later = operation->operand + (operation->atomic == FI_SUM ? earlier : 0);
    bool is_kept = later == earlier || (operation->atomic == FI_CSWAP && earlier != operation->expected);
    return is_kept || write_at(memory, &later, sizeof later, address);
}

static int access_memory(int memory, const struct operation *operation)
{
    uint64_t address = translate(memory, operation);
    if (!address)
        return FI_EACCES;
    const char *source = operation->copy ? operation->copy : operation->buffer;
    bool is_done = operation->kind == GET   ? read_at(memory, operation->buffer, operation->length, address)
                   : operation->kind == PUT ? write_at(memory, source, operation->length, address)
                                            : update(memory, operation, address);
    return is_done ? 0 : FI_EIO;
}

/* Operations */

/* A receiver that falls behind is not ready for more. */
static int send_message(int memory, const struct operation *operation)
{
    uint64_t backlog;
    if (read_at(memory, &backlog, sizeof backlog,
                operation->peer->name.exposed + offsetof(struct exposed, backlog)) &&
        backlog > MOST_BACKLOG)
        return FI_EAGAIN;
    size_t prefix = checker.profile->prefix_size;
    return wire_send(operation->peer->on_wire, operation->copy + prefix, operation->length - prefix)
               ? 0
               : FI_EAGAIN;
}

static void forget(struct list *list, struct operation *operation)
{
    list_remove(list, &operation->link);
    free(operation->copy);
    free(operation);
}

/* False if it must be tried again. */
static bool carry_out(struct operation *operation)
{
    int memory = open_memory(&operation->peer->name);
    int error = memory < 0                ? FI_EHOSTUNREACH
                : operation->kind == SEND ? send_message(memory, operation)
                                          : access_memory(memory, operation);
    if (memory >= 0)
        close(memory);
    if (error == FI_EAGAIN)
        return false;
    report(operation, error);
    forget(&checker.pending, operation);
    return true;
}

static void match_arrivals(void)
{
    size_t prefix = checker.profile->prefix_size;
    while (checker.receives.first) {
        struct operation *receive = CONTAINER_OF(checker.receives.first, struct operation, link);
        ssize_t length = wire_receive(receive->buffer + prefix, receive->length - prefix);
        if (length < 0)
            return;
        REQUIRE(prefix + length <= receive->length, "a message is longer than the buffer for it");
        memset(receive->buffer, UINT8_MAX, prefix);
        receive->length = prefix + length;
        report(receive, 0);
        forget(&checker.receives, receive);
    }
}

/* A peer is held up in the round in which a message to it has had to wait. */
void card_work(bool does_all)
{
    static uint64_t round;
    round++;
    bool is_ordered = checker.profile->is_always_ordered || checker.info->tx_attr->msg_order & FI_ORDER_SAS;
    for (struct link *link = checker.pending.first, *next; link; link = next) {
        struct operation *operation = CONTAINER_OF(link, struct operation, link);
        struct peer *peer = operation->peer;
        next = link->next;
        bool is_message = operation->kind == SEND;
        bool is_due = --operation->polls_to_wait < 0 || does_all;
        if (is_message && peer->held_up_in == round)
            continue;
        if (is_due ? !carry_out(operation) : is_message && is_ordered)
            peer->held_up_in = round;
    }
    wire_poll();
    match_arrivals();
    if (card.is_armed && checker.completions.first) {
        card.is_armed = false;
        if (checker.profile->descriptor != DESCRIPTOR_LOSSY || random_below(MISSED_WAKE_UPS) > 0)
            eventfd_write(card.for_program, 1);
    }
}

void card_take(struct operation *operation)
{
    operation->polls_to_wait = random_below(MOST_POLLS);
    list_append(operation->kind == RECEIVE ? &checker.receives : &checker.pending, &operation->link);
    if (card.is_thread_idle && operation->kind != RECEIVE)
        eventfd_write(card.for_thread, 1);
    card.is_thread_idle &= operation->kind == RECEIVE;
}

void card_drop(const struct peer *peer)
{
    struct list *lists[] = {&checker.pending, &checker.receives};
    for (size_t index = 0; index < LENGTH_OF(lists); index++)
        for (struct link *link = lists[index]->first, *next; link; link = next) {
            struct operation *operation = CONTAINER_OF(link, struct operation, link);
            next = link->next;
            if (!peer || operation->peer == peer)
                forget(lists[index], operation);
        }
}

int card_descriptor(void)
{
    return card.for_program;
}

void card_arm(void)
{
    eventfd_read(card.for_program, &(eventfd_t){0});
    card.is_armed = true;
}

/* After a quiet moment, it carries out all that the program's own polls have not. */
static void *keep_moving(void *unused)
{
    for (bool was_quiet = false;;) {
        pthread_mutex_lock(&checker.lock);
        eventfd_read(card.for_thread, &(eventfd_t){0});
        card_work(was_quiet);
        struct pollfd events[] = {{.fd = card.for_thread, .events = POLLIN},
                                  {.fd = wire_prepare_sleep(), .events = POLLIN}};
        bool is_idle = card.is_thread_idle = !checker.pending.first && events[1].fd >= 0;
        pthread_mutex_unlock(&checker.lock);
        was_quiet = poll(events, LENGTH_OF(events), is_idle ? IDLE_MILLISECONDS : BUSY_MILLISECONDS) == 0;
    }
    return unused;
}

/* What the card had not carried out is lost. What it had must arrive. The lock stays taken, since libfabric
 * is about to end. */
static void leave(void)
{
    if (getpid() != card.owner)
        return;
    pthread_mutex_lock(&checker.lock);
    for (int waited = 0; waited < IDLE_MILLISECONDS && wire_unacknowledged() > 0; waited++) {
        poll(NULL, 0, 1);
        wire_poll();
    }
}

void card_start(struct name *own)
{
    card.owner = getpid();
    card.for_program = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    card.for_thread = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    REQUIRE(card.for_program >= 0 && card.for_thread >= 0 &&
                getrandom(&checker.exposed.identity, sizeof(uint64_t), 0) > 0,
            "it cannot start");
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    *own = (struct name){card.owner, checker.exposed.identity, (uintptr_t)&checker.exposed, ""};
    wire_open(own->wire);
    REQUIRE(pthread_create(&(pthread_t){0}, NULL, keep_moving, NULL) == 0, "it cannot start a thread");
    atexit(leave);
}
