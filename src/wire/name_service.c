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
#include "os/system.h"

#define NOTICE_MAGIC "Dunlin's names 1"

enum { NO_SEGMENT = -1 };
enum { CLAIM_ATTEMPTS = 200, CLAIM_PAUSE_MICROSECONDS = 1000 };

/* A poster claims the service and then looks for others, so of two that race, at least one sees the other. */
enum notice_state { NOTICE_BLANK, NOTICE_CLAIMED, NOTICE_POSTED };

struct notice {
    _Atomic uint32_t state; /* the texts are complete, and never change, once it has left NOTICE_BLANK */
    char magic[sizeof NOTICE_MAGIC];
    char service[BOARD_TEXT_LIMIT];
    char port[BOARD_TEXT_LIMIT];
};

struct posting {
    struct link link;
    struct notice *notice;
    int segment;
    uint64_t poster;
};

static struct list postings;

static struct notice *attach(int segment)
{
    void *address = shmat(segment, NULL, 0);
    return (intptr_t)address == -1 ? NULL : address;
}

static bool is_about(const struct notice *notice, const char *service)
{
    return notice->state != NOTICE_BLANK && memcmp(notice->magic, NOTICE_MAGIC, sizeof notice->magic) == 0 &&
           strncmp(notice->service, service, sizeof notice->service) == 0;
}

/* The caller detaches the notice. NULL if the kernel's table has none for the service at this position. */
static struct notice *notice_at(int position, const char *service, int ignored_segment)
{
    struct shmid_ds facts;
    int segment = shmctl(position, SHM_STAT, &facts);
    if (segment < 0 || segment == ignored_segment || facts.shm_segsz != sizeof(struct notice) ||
        facts.shm_perm.cuid != geteuid() || !(facts.shm_perm.mode & SHM_DEST))
        return NULL;
    struct notice *notice = attach(segment);
    if (notice && !is_about(notice, service)) {
        shmdt(notice);
        return NULL;
    }
    return notice;
}

static struct notice *find(const char *service, enum notice_state least_state, int ignored_segment)
{
    struct shm_info table;
    int last_position = shmctl(0, SHM_INFO, (struct shmid_ds *)&table);
    for (int position = last_position; position >= 0; position--) {
        struct notice *notice = notice_at(position, service, ignored_segment);
        if (notice && notice->state >= least_state)
            return notice;
        if (notice)
            shmdt(notice);
    }
    return NULL;
}

/* Two claimants that see each other both step back, each for a time of its own. */
static bool claim(const struct posting *posting)
{
    struct notice *own = posting->notice;
    for (int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
        own->state = NOTICE_CLAIMED;
        struct notice *rival = find(own->service, NOTICE_CLAIMED, posting->segment);
        own->state = rival ? NOTICE_BLANK : NOTICE_POSTED;
        if (!rival)
            return true;
        bool is_taken = rival->state == NOTICE_POSTED;
        shmdt(rival);
        if (is_taken)
            break;
        usleep(clock_now() % CLAIM_PAUSE_MICROSECONDS);
    }
    return false;
}

static void take_down(struct posting *posting)
{
    posting->notice->state = NOTICE_BLANK;
    shmdt(posting->notice);
    list_remove(&postings, &posting->link);
    free(posting);
}

/* Gives the posting a blank notice. Returns an errno value. */
static int create_notice(struct posting *posting)
{
    posting->segment = shmget(IPC_PRIVATE, sizeof(struct notice), SHM_R | SHM_W);
    if (posting->segment < 0)
        return errno;
    posting->notice = attach(posting->segment);
    int cause = errno;
    shmctl(posting->segment, IPC_RMID, NULL);
    if (!posting->notice)
        return cause;
    /* A forked child would keep the notice up after its poster has ended. */
    madvise(posting->notice, sizeof(struct notice), MADV_DONTFORK);
    return 0;
}

static int post(const char *service, const char *port, uint64_t poster)
{
    struct posting *posting = calloc(1, sizeof *posting);
    int cause = posting ? create_notice(posting) : ENOMEM;
    if (cause) {
        free(posting);
        return cause;
    }
    struct notice *notice = posting->notice;
    strcpy(notice->magic, NOTICE_MAGIC);
    snprintf(notice->service, sizeof notice->service, "%s", service);
    snprintf(notice->port, sizeof notice->port, "%s", port);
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
        if (posting->notice->state == NOTICE_BLANK || (poster && posting->poster == *poster))
            take_down(posting);
    }
}

static int read_or_withdraw(enum board_action action, const char *service, char port[BOARD_TEXT_LIMIT])
{
    struct notice *notice = find(service, NOTICE_POSTED, NO_SEGMENT);
    if (!notice)
        return ENOENT;
    int cause = 0;
    if (action == BOARD_READ)
        snprintf(port, BOARD_TEXT_LIMIT, "%.*s", BOARD_TEXT_LIMIT - 1, notice->port);
    else if (strncmp(port, notice->port, sizeof notice->port) != 0 ||
             atomic_exchange(&notice->state, NOTICE_BLANK) != NOTICE_POSTED)
        cause = ENOENT;
    shmdt(notice);
    return cause;
}

int board_act(enum board_action action, const char *service, char port[BOARD_TEXT_LIMIT], uint64_t poster)
{
    int cause = action == BOARD_POST ? post(service, port, poster) : read_or_withdraw(action, service, port);
    tidy(NULL);
    return cause;
}

void board_clear(uint64_t poster)
{
    tidy(&poster);
}
