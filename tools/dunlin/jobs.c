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

enum { SUMMARY_TIMEOUT = 2, SNAPSHOT_TIMEOUT = 10 }; /* in seconds */

struct status_server {
    long job;
    struct sockaddr_un address;
};

struct status_servers {
    struct status_server *items;
    size_t count;
};

static int compare_jobs(const void *left, const void *right)
{
    long one = ((const struct status_server *)left)->job;
    long other = ((const struct status_server *)right)->job;
    return (one > other) - (one < other);
}

/* Accepted connections are listed under the server's name too, so duplicates are skipped. */
static void add_status_server(struct status_servers *servers, const char *name, long job)
{
    struct status_server server = {.job = job, .address.sun_family = AF_UNIX};
    snprintf(server.address.sun_path + 1, sizeof server.address.sun_path - 1, "%.*s",
             (int)strcspn(name, "\n"), name);
    for (size_t index = 0; index < servers->count; index++)
        if (strcmp(servers->items[index].address.sun_path + 1, server.address.sun_path + 1) == 0)
            return;
    struct status_server *items = realloc(servers->items, (servers->count + 1) * sizeof server);
    if (!items)
        error_fatal("out of memory for the list of jobs");
    servers->items = items;
    servers->items[servers->count++] = server;
}

static struct status_servers find_status_servers(void)
{
    char prefix[32];
    int length = snprintf(prefix, sizeof prefix, " @" STATUS_SERVER_PREFIX, geteuid());
    FILE *table = fopen("/proc/net/unix", "r");
    if (!table)
        error_fatal("cannot look for jobs in /proc/net/unix: %s", strerror(errno));
    struct status_servers servers = {0};
    for (char line[256]; fgets(line, sizeof line, table);) {
        const char *name = strstr(line, prefix);
        if (name)
            add_status_server(&servers, name + strlen(" @"), strtol(name + length, NULL, 10));
    }
    fclose(table);
    if (servers.items)
        qsort(servers.items, servers.count, sizeof *servers.items, compare_jobs);
    return servers;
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

/* Prints the answer. A status server that is another user's counts as gone. */
static enum outcome query(const struct status_server *server, char request)
{
    int descriptor = socket(AF_UNIX, SOCK_STREAM, 0);
    struct timeval timeout = {.tv_sec =
                                  request == STATUS_SERVER_SUMMARY ? SUMMARY_TIMEOUT : SNAPSHOT_TIMEOUT};
    if (descriptor < 0 || setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0 ||
        setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0)
        error_fatal("cannot make a socket: %s", strerror(errno));
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(server->address.sun_path + 1);
    enum outcome outcome = GONE;
    if (connect(descriptor, (const struct sockaddr *)&server->address, length) != 0)
        outcome = errno == EAGAIN ? SILENT : GONE;
    else if (status_server_is_own_user(descriptor) && send(descriptor, &request, 1, MSG_NOSIGNAL) == 1)
        outcome = copy_answer(descriptor);
    close(descriptor);
    return outcome;
}

int show_jobs(void)
{
    struct status_servers servers = find_status_servers();
    printf("%7s %6s %7s %9s  %s\n", "JOB", "RANKS", "WAITING", "TIME", "COMMAND");
    for (size_t index = 0; index < servers.count; index++)
        if (query(&servers.items[index], STATUS_SERVER_SUMMARY) == SILENT)
            printf("%7ld %6s %7s %9s  (mpiexec does not answer; is it suspended?)\n",
                   servers.items[index].job, "-", "-", "-");
    free(servers.items);
    return 0;
}

static int show_job(long job, char request)
{
    struct status_servers servers = find_status_servers();
    enum outcome outcome = GONE;
    for (size_t index = 0; index < servers.count && outcome == GONE; index++)
        if (servers.items[index].job == job)
            outcome = query(&servers.items[index], request);
    free(servers.items);
    if (outcome == GONE)
        error_print("you have no job %ld on this host; `dunlin ps` lists yours", job);
    else if (outcome == SILENT)
        error_print("the mpiexec of job %ld does not answer; is it suspended?", job);
    return outcome != ANSWERED;
}

int show_status(char **arguments)
{
    char request = STATUS_SERVER_TEXT;
    long job = 0;
    for (; *arguments; arguments++) {
        char *end = *arguments;
        if (strcmp(*arguments, "--json") == 0)
            request = STATUS_SERVER_JSON;
        else if (job || (job = strtol(*arguments, &end, 10)) <= 0 || *end)
            break;
    }
    if (job && !*arguments)
        return show_job(job, request);
    error_print("status needs a job's number from `dunlin ps`, and may have --json");
    return EXIT_USAGE;
}
