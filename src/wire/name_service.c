#include "wire/name_service.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "base/list.h"
#include "os/clock.h"

#define ENTRY_MAGIC "Dunlin's names 1"

enum { NO_SEGMENT = -1 };
enum { CLAIM_ATTEMPTS = 200, CLAIM_PAUSE_MICROSECONDS = 1000 };

/* A publisher marks its entry as claimed before it looks for others, so of two that race, at least one sees
 * the other. */
enum entry_state { ENTRY_BLANK, ENTRY_CLAIMED, ENTRY_PUBLISHED };

struct entry {
    _Atomic uint32_t state; /* the texts are complete, and never change, once it has left ENTRY_BLANK */
    char magic[sizeof ENTRY_MAGIC];
    char service[NAME_SERVICE_TEXT_LIMIT];
    char port[NAME_SERVICE_TEXT_LIMIT];
};

struct publication {
    struct link link;
    struct entry *entry;
    int segment;
    uint64_t publisher;
};

static struct list publications;

static struct entry *attach(int segment)
{
    void *address = shmat(segment, NULL, 0);
    return (intptr_t)address == -1 ? NULL : address;
}

static bool is_about(const struct entry *entry, const char *service)
{
    return entry->state != ENTRY_BLANK && memcmp(entry->magic, ENTRY_MAGIC, sizeof entry->magic) == 0 &&
           strncmp(entry->service, service, sizeof entry->service) == 0;
}

/* The caller detaches the entry. NULL if the kernel's table has none for the service at this position. */
static struct entry *entry_at(int position, const char *service, int ignored_segment)
{
    struct shmid_ds status;
    int segment = shmctl(position, SHM_STAT, &status);
    if (segment < 0 || segment == ignored_segment || status.shm_segsz != sizeof(struct entry) ||
        status.shm_perm.cuid != geteuid() || !(status.shm_perm.mode & SHM_DEST))
        return NULL;
    struct entry *entry = attach(segment);
    if (entry && !is_about(entry, service)) {
        shmdt(entry);
        return NULL;
    }
    return entry;
}

static struct entry *find(const char *service, enum entry_state least_state, int ignored_segment)
{
    struct shm_info table;
    int last_position = shmctl(0, SHM_INFO, (struct shmid_ds *)&table);
    for (int position = last_position; position >= 0; position--) {
        struct entry *entry = entry_at(position, service, ignored_segment);
        if (entry && entry->state >= least_state)
            return entry;
        if (entry)
            shmdt(entry);
    }
    return NULL;
}

/* Two publishers that see each other's claims both back off, for a random time. */
static bool claim(const struct publication *publication)
{
    struct entry *own = publication->entry;
    for (int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
        own->state = ENTRY_CLAIMED;
        struct entry *other = find(own->service, ENTRY_CLAIMED, publication->segment);
        own->state = other ? ENTRY_BLANK : ENTRY_PUBLISHED;
        if (!other)
            return true;
        bool is_taken = other->state == ENTRY_PUBLISHED;
        shmdt(other);
        if (is_taken)
            break;
        usleep(clock_now() % CLAIM_PAUSE_MICROSECONDS);
    }
    return false;
}

static void remove_publication(struct publication *publication)
{
    publication->entry->state = ENTRY_BLANK;
    shmdt(publication->entry);
    list_remove(&publications, &publication->link);
    free(publication);
}

/* Creates a blank entry. Returns an errno value. */
static int create_entry(struct publication *publication)
{
    publication->segment = shmget(IPC_PRIVATE, sizeof(struct entry), SHM_R | SHM_W);
    if (publication->segment < 0)
        return errno;
    publication->entry = attach(publication->segment);
    int cause = errno;
    shmctl(publication->segment, IPC_RMID, NULL);
    if (!publication->entry)
        return cause;
    /* A forked child would keep the entry alive after its publisher has ended. */
    madvise(publication->entry, sizeof(struct entry), MADV_DONTFORK);
    return 0;
}

static int publish(const char *service, const char *port, uint64_t publisher)
{
    struct publication *publication = calloc(1, sizeof *publication);
    int cause = publication ? create_entry(publication) : ENOMEM;
    if (cause) {
        free(publication);
        return cause;
    }
    struct entry *entry = publication->entry;
    strcpy(entry->magic, ENTRY_MAGIC);
    snprintf(entry->service, sizeof entry->service, "%s", service);
    snprintf(entry->port, sizeof entry->port, "%s", port);
    publication->publisher = publisher;
    list_append(&publications, &publication->link);
    return claim(publication) ? 0 : EEXIST;
}

/* Removes the entries that were unpublished or lost their claim and, given a publisher, all of its
 * entries. */
static void remove_stale(const uint64_t *publisher)
{
    for (struct link *link = publications.first, *next; link; link = next) {
        struct publication *publication = CONTAINER_OF(link, struct publication, link);
        next = link->next;
        if (publication->entry->state == ENTRY_BLANK || (publisher && publication->publisher == *publisher))
            remove_publication(publication);
    }
}

static int look_up_or_unpublish(enum name_service_action action, const char *service,
                                char port[NAME_SERVICE_TEXT_LIMIT])
{
    struct entry *entry = find(service, ENTRY_PUBLISHED, NO_SEGMENT);
    if (!entry)
        return ENOENT;
    int cause = 0;
    if (action == NAME_SERVICE_LOOKUP)
        snprintf(port, NAME_SERVICE_TEXT_LIMIT, "%.*s", NAME_SERVICE_TEXT_LIMIT - 1, entry->port);
    else if (strncmp(port, entry->port, sizeof entry->port) != 0 ||
             atomic_exchange(&entry->state, ENTRY_BLANK) != ENTRY_PUBLISHED)
        cause = ENOENT;
    shmdt(entry);
    return cause;
}

int name_service_act(enum name_service_action action, const char *service, char port[NAME_SERVICE_TEXT_LIMIT],
                     uint64_t publisher)
{
    int cause = action == NAME_SERVICE_PUBLISH ? publish(service, port, publisher)
                                               : look_up_or_unpublish(action, service, port);
    remove_stale(NULL);
    return cause;
}

void name_service_clear(uint64_t publisher)
{
    remove_stale(&publisher);
}
