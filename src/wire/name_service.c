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

/* A poster claims the service and then looks for others, so of two that race, at least one sees the other. */
enum entry_state { ENTRY_BLANK, ENTRY_CLAIMED, ENTRY_POSTED };

struct entry {
    _Atomic uint32_t state; /* the texts are complete, and never change, once it has left ENTRY_BLANK */
    char magic[sizeof ENTRY_MAGIC];
    char service[NAME_SERVICE_TEXT_LIMIT];
    char port[NAME_SERVICE_TEXT_LIMIT];
};

struct posting {
    struct link link;
    struct entry *entry;
    int segment;
    uint64_t poster;
};

static struct list postings;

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
    struct shmid_ds facts;
    int segment = shmctl(position, SHM_STAT, &facts);
    if (segment < 0 || segment == ignored_segment || facts.shm_segsz != sizeof(struct entry) ||
        facts.shm_perm.cuid != geteuid() || !(facts.shm_perm.mode & SHM_DEST))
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

/* Two claimants that see each other both step back, each for a time of its own. */
static bool claim(const struct posting *posting)
{
    struct entry *own = posting->entry;
    for (int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
        own->state = ENTRY_CLAIMED;
        struct entry *rival = find(own->service, ENTRY_CLAIMED, posting->segment);
        own->state = rival ? ENTRY_BLANK : ENTRY_POSTED;
        if (!rival)
            return true;
        bool is_taken = rival->state == ENTRY_POSTED;
        shmdt(rival);
        if (is_taken)
            break;
        usleep(clock_now() % CLAIM_PAUSE_MICROSECONDS);
    }
    return false;
}

static void take_down(struct posting *posting)
{
    posting->entry->state = ENTRY_BLANK;
    shmdt(posting->entry);
    list_remove(&postings, &posting->link);
    free(posting);
}

/* Gives the posting a blank entry. Returns an errno value. */
static int create_entry(struct posting *posting)
{
    posting->segment = shmget(IPC_PRIVATE, sizeof(struct entry), SHM_R | SHM_W);
    if (posting->segment < 0)
        return errno;
    posting->entry = attach(posting->segment);
    int cause = errno;
    shmctl(posting->segment, IPC_RMID, NULL);
    if (!posting->entry)
        return cause;
    /* A forked child would keep the entry up after its poster has ended. */
    madvise(posting->entry, sizeof(struct entry), MADV_DONTFORK);
    return 0;
}

static int post(const char *service, const char *port, uint64_t poster)
{
    struct posting *posting = calloc(1, sizeof *posting);
    int cause = posting ? create_entry(posting) : ENOMEM;
    if (cause) {
        free(posting);
        return cause;
    }
    struct entry *entry = posting->entry;
    strcpy(entry->magic, ENTRY_MAGIC);
    snprintf(entry->service, sizeof entry->service, "%s", service);
    snprintf(entry->port, sizeof entry->port, "%s", port);
    posting->poster = poster;
    list_append(&postings, &posting->link);
    return claim(posting) ? 0 : EEXIST;
}

/* Takes down what was withdrawn or lost its claim, and all of the poster's if there is one. */
static void tidy(const uint64_t *poster)
{
    for (struct link *link = postings.first, *next; link; link = next) {
        struct posting *posting = CONTAINER_OF(link, struct posting, link);
        next = link->next;
        if (posting->entry->state == ENTRY_BLANK || (poster && posting->poster == *poster))
            take_down(posting);
    }
}

static int read_or_withdraw(enum name_service_action action, const char *service,
                            char port[NAME_SERVICE_TEXT_LIMIT])
{
    struct entry *entry = find(service, ENTRY_POSTED, NO_SEGMENT);
    if (!entry)
        return ENOENT;
    int cause = 0;
    if (action == NAME_SERVICE_READ)
        snprintf(port, NAME_SERVICE_TEXT_LIMIT, "%.*s", NAME_SERVICE_TEXT_LIMIT - 1, entry->port);
    else if (strncmp(port, entry->port, sizeof entry->port) != 0 ||
             atomic_exchange(&entry->state, ENTRY_BLANK) != ENTRY_POSTED)
        cause = ENOENT;
    shmdt(entry);
    return cause;
}

int name_service_act(enum name_service_action action, const char *service, char port[NAME_SERVICE_TEXT_LIMIT],
                     uint64_t poster)
{
    int cause =
        action == NAME_SERVICE_POST ? post(service, port, poster) : read_or_withdraw(action, service, port);
    tidy(NULL);
    return cause;
}

void name_service_clear(uint64_t poster)
{
    tidy(&poster);
}
