/* `dunlin ps` and `dunlin status`, which ask the user's mpiexecs on this host (wire/status_protocol.h). */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/un.h>

#include "base/error.h"
#include "dunlin/commands.h"
#include "wire/status_protocol.h"

enum { SUMMARY_PATIENCE = 2, SURVEY_PATIENCE = 10 }; /* in seconds */

struct desk {
    long job;
    struct sockaddr_un address;
};

struct desks {
    struct desk *items;
    size_t count;
};

static int compare_jobs(const void *left, const void *right)
{
    long one = ((const struct desk *)left)->job;
    long other = ((const struct desk *)right)->job;
    return (one > other) - (one < other);
}

/* A desk's connections have its name too. */
static void add_desk(struct desks *desks, const char *name, long job)
{
    struct desk desk = {.job = job, .address.sun_family = AF_UNIX};
    snprintf(desk.address.sun_path + 1, sizeof desk.address.sun_path - 1, "%.*s", (int)strcspn(name, "\n"),
             name);
    for (size_t index = 0; index < desks->count; index++)
        if (strcmp(desks->items[index].address.sun_path + 1, desk.address.sun_path + 1) == 0)
            return;
    struct desk *items = realloc(desks->items, (desks->count + 1) * sizeof desk);
    if (!items)
        error_fatal("out of memory for the list of jobs");
    desks->items = items;
    desks->items[desks->count++] = desk;
}

static struct desks find_desks(void)
{
    char prefix[32];
    int length = snprintf(prefix, sizeof prefix, " @" DESK_PREFIX, geteuid());
    FILE *table = fopen("/proc/net/unix", "r");
    if (!table)
        error_fatal("cannot look for jobs in /proc/net/unix: %s", strerror(errno));
    struct desks desks = {0};
    for (char line[256]; fgets(line, sizeof line, table);) {
        const char *name = strstr(line, prefix);
        if (name)
            add_desk(&desks, name + strlen(" @"), strtol(name + length, NULL, 10));
    }
    fclose(table);
    if (desks.items)
        qsort(desks.items, desks.count, sizeof *desks.items, compare_jobs);
    return desks;
}

enum outcome { ANSWERED, GONE, SILENT };

static enum outcome copy_answer(int socket)
{
    char bytes[16 * KIB];
    enum outcome outcome = GONE;
    ssize_t length;
    while ((length = TEMP_FAILURE_RETRY(read(socket, bytes, sizeof bytes))) > 0) {
        fwrite(bytes, 1, length, stdout);
        outcome = ANSWERED;
    }
    return length < 0 && errno == EAGAIN ? SILENT : outcome;
}

/* Prints the answer. A desk that is another user's counts as gone. */
static enum outcome ask(const struct desk *desk, char request)
{
    int descriptor = socket(AF_UNIX, SOCK_STREAM, 0);
    struct timeval patience = {.tv_sec = request == DESK_SUMMARY ? SUMMARY_PATIENCE : SURVEY_PATIENCE};
    if (descriptor < 0 || setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0)
        error_fatal("cannot make a socket: %s", strerror(errno));
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(desk->address.sun_path + 1);
    enum outcome outcome = GONE;
    if (connect(descriptor, (const struct sockaddr *)&desk->address, length) != 0)
        outcome = errno == EAGAIN ? SILENT : GONE;
    else if (desk_is_own_user(descriptor) && send(descriptor, &request, 1, MSG_NOSIGNAL) == 1)
        outcome = copy_answer(descriptor);
    close(descriptor);
    return outcome;
}

int show_jobs(void)
{
    struct desks desks = find_desks();
    printf("%7s %6s %7s %9s  %s\n", "JOB", "RANKS", "WAITING", "TIME", "COMMAND");
    for (size_t index = 0; index < desks.count; index++)
        if (ask(&desks.items[index], DESK_SUMMARY) == SILENT)
            printf("%7ld %6s %7s %9s  (mpiexec does not answer; is it suspended?)\n", desks.items[index].job,
                   "-", "-", "-");
    free(desks.items);
    return 0;
}

static int show_job(long job, char request)
{
    struct desks desks = find_desks();
    enum outcome outcome = GONE;
    for (size_t index = 0; index < desks.count && outcome == GONE; index++)
        if (desks.items[index].job == job)
            outcome = ask(&desks.items[index], request);
    free(desks.items);
    if (outcome == GONE)
        error_print("you have no job %ld on this host; `dunlin ps` lists yours", job);
    else if (outcome == SILENT)
        error_print("the mpiexec of job %ld does not answer; is it suspended?", job);
    return outcome != ANSWERED;
}

int show_status(char **arguments)
{
    char request = DESK_TEXT;
    long job = 0;
    for (; *arguments; arguments++) {
        char *end = *arguments;
        if (strcmp(*arguments, "--json") == 0)
            request = DESK_JSON;
        else if (job || (job = strtol(*arguments, &end, 10)) <= 0 || *end)
            break;
    }
    if (job && !*arguments)
        return show_job(job, request);
    error_print("status needs a job's number from `dunlin ps`, and may have --json");
    return EXIT_USAGE;
}
