/* A layer over libfabric that poses as the provider of a card. CHECKER_PROFILE says which (profiles.c).
 *
 * It reports that provider's modes and limits, aborts on any breach of them, and delays and reorders all that
 * the provider may. Messages go over the real tcp provider (wire.c). Gets, puts and atomics go through
 * /proc/PID/mem (card.c), so like a card's they need nothing of the target, and all processes must share a
 * kernel. A thread keeps operations moving while the program is elsewhere.
 */
#pragma once

#include <pthread.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "base/list.h"

struct profile {
    const char *name;
    const char *provider;
    const char *fabric;
    const char *cards; /* the domains, with commas between; CHECKER_CARDS replaces them */
    uint64_t caps;
    uint64_t mode;
    int mr_mode;          /* that it demands */
    int optional_mr_mode; /* that it takes if offered */
    uint64_t order;       /* that it keeps if asked */
    bool is_always_ordered;
    bool manages_resources;
    bool has_delivery_complete; /* without it, each put that completes has arrived */
    bool emulates_writes;
    bool needs_to_know_initiators; /* the target of an access must have its address */
    enum { DESCRIPTOR_SOUND, DESCRIPTOR_LOSSY, DESCRIPTOR_NONE } descriptor;
    size_t message_size;
    size_t access_size;
    size_t inject_size;
    size_t prefix_size;
    size_t key_size;
    size_t queue_size;
};

enum { REGION_LIMIT = 4096, KNOWN_LIMIT = 1024, WIRE_NAME_LIMIT = 64, LONGEST_MESSAGE = 65 * KIB };

/* Marks a key that fi_mr_map_raw has made. */
#define MAPPED_KEY (UINT64_C(1) << 40)

struct region {
    uint64_t key;
    uint64_t address;
    uint64_t length;
    uint64_t bus_address; /* where the card finds it */
    uint64_t access;      /* zero unless it is enabled */
};

/* What the cards of other processes read of this one. A key's remainder is its region's slot. */
struct exposed {
    uint64_t identity;
    uint64_t backlog;         /* of messages for which no receive is posted */
    pid_t known[KNOWN_LIMIT]; /* the address vector */
    struct region regions[REGION_LIMIT];
};

struct name {
    pid_t process;
    uint64_t identity;
    uint64_t exposed;
    char wire[WIRE_NAME_LIMIT];
};

struct peer {
    struct name name;
    fi_addr_t on_wire;
    uint64_t held_up_in;
    int operations;
};

struct memory_region {
    struct fid_mr mr;
    struct region region;
    bool is_bound;
    int operations;
};

enum operation_kind { SEND, RECEIVE, GET, PUT, ATOMIC };

struct operation {
    struct link link;
    enum operation_kind kind;
    void *context;
    bool is_injected; /* only its failure has a completion, with no context */
    bool is_reported; /* its completion is out, or it has none */
    int polls_to_wait;
    int error;

    struct peer *peer;
    struct memory_region *region;
    char *buffer; /* by its bus address */
    size_t length;
    char *copy; /* of the buffer as it was posted, for a send or for a put that completes early */

    uint64_t remote;
    uint64_t key;
    enum fi_op atomic;
    uint64_t operand;
    uint64_t expected;
};

extern struct checker {
    const struct profile *profile;
    struct fi_info *info; /* that the domain was opened with */
    pthread_mutex_t lock; /* of all that follows */
    bool is_enabled;
    struct fid *endpoint;
    struct list pending;  /* that the card has yet to carry out */
    struct list receives; /* posted */
    struct list completions;
    size_t transmits; /* whose completion has not been read */
    size_t posted_receives;
    struct exposed exposed;
} checker;

_Noreturn void breach(const char *format, ...) PRINTF_LIKE(1);

#define REQUIRE(condition, ...) ((condition) ? (void)0 : breach(__VA_ARGS__))

/* profiles.c */
void *allocate(size_t bytes);
int random_below(int limit);

/* Without a version, the newest. */
void *real_function(const char *name, const char *version);

static inline bool demands(int mr_mode)
{
    return checker.info->domain_attr->mr_mode & mr_mode;
}

/* objects.c */
int open_fabric(struct fid_fabric **fabric);
struct peer *peer_at(fi_addr_t address);

/* regions.c */
extern struct fi_ops_mr region_operations;
int control_domain(struct fid *domain, int command, void *argument);

/* Checks a local buffer. Returns its region, or NULL if it has none and needs none. */
struct memory_region *region_for(void *descriptor, const void *buffer, size_t length, uint64_t access);
char *bus_address_of(const struct memory_region *region, const void *buffer);

/* operations.c */
extern struct fi_ops_msg message_operations;
extern struct fi_ops_rma access_operations;
extern struct fi_ops_atomic atomic_operations;

/* Queues its completion, unless that is out already. */
void report(struct operation *operation, int error);

/* Takes a completion off the queue, after which the context and the buffer are the program's again. */
void retire(struct operation *completion);

/* card.c */
void card_start(struct name *own);
int card_descriptor(void);
void card_take(struct operation *operation);

/* Carries out the operations that are due, or all, and matches what has arrived. */
void card_work(bool does_all);

/* The descriptor becomes readable at the next completion. */
void card_arm(void);

/* Forgets the operations to a peer, or with NULL all. */
void card_drop(const struct peer *peer);

/* wire.c */
void wire_open(char name[WIRE_NAME_LIMIT]);
fi_addr_t wire_connect(const char name[WIRE_NAME_LIMIT]);
void wire_disconnect(fi_addr_t peer);

/* False if it cannot take the message now. */
bool wire_send(fi_addr_t peer, const void *data, size_t length);

/* Takes the next message that has arrived, and returns its whole length; or -1. */
ssize_t wire_receive(void *buffer, size_t capacity);
void wire_poll(void);

/* The descriptor to sleep on, or -1 if there is work. */
int wire_prepare_sleep(void);
int wire_unacknowledged(void);
