#include "os/fork_count.h"

#include <pthread.h>
#include <stdatomic.h>

static _Atomic unsigned forks_begun;
static _Atomic unsigned forks_ended;

static void count_beginning(void)
{
    forks_begun++;
}

static void count_end(void)
{
    forks_ended++;
}

bool fork_count_start(void)
{
    static bool has_started;
    has_started = has_started || pthread_atfork(count_beginning, count_end, NULL) == 0;
    return has_started;
}

bool fork_has_happened(void)
{
    static unsigned ended_before;
    unsigned ended = forks_ended;
    bool has_happened = forks_begun != ended_before;
    ended_before = ended;
    return has_happened;
}
