#include "mpiexec/agent/singletons.h"

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "mpiexec/agent/descendants.h"
#include "mpiexec/agent/ranks.h"
#include "mpiexec/common/event_loop.h"

/* Most programs call MPI_Init early, so scans of the descendants are frequent at first and then grow rare.
 * The interval is at least INTERVAL_PER_SCAN times the CPU time of a scan. */
#define FIRST_INTERVAL (20 * MILLISECOND)
#define LONGEST_INTERVAL (2 * SECOND)
enum { AGE_PER_INTERVAL = 16, INTERVAL_PER_SCAN = 50 };

#define DAEMON_REASON                                                                                        \
    "has %s start a program. That passes on no descriptors, so an MPI program would run alone. "             \
    "Run mpiexec inside the container or the daemon, or use Apptainer. " CONTROL_SINGLETONS_ADVICE

static struct list watched;
static struct watch listener = {.descriptor = -1};
static char listener_name[sizeof "dunlin-agent/0123456789abcdef"];
static struct watch timer = {.descriptor = -1};
static int64_t latest_start;

static const char *find_word(const char *word, const char *const *list)
{
    while (*list && strcmp(word, *list) != 0)
        list++;
    return *list;
}

/* The client's name, if the words have a daemon start a program. Otherwise NULL. */
static const char *find_daemon_client(char *const *words)
{
    static const char *const clients[] = {"docker", "podman", "nerdctl", "ctr", "kubectl",
                                          "lxc",    "incus",  "tmux",    NULL};
    static const char *const verbs[] = {"run",        "exec",   "new",          "new-session", "neww",
                                        "new-window", "splitw", "split-window", NULL};
    const char *client = find_word(basename(words[0]), clients);
    bool runs = false;
    while (client && *++words) {
        if (starts_with(*words, "--preserve-fd"))
            return NULL;
        runs |= find_word(*words, verbs) != NULL;
    }
    return runs ? client : NULL;
}

char *singletons_check_command(const struct words *command)
{
    const char *client = find_daemon_client(command->items);
    return client ? format_text("its command " DAEMON_REASON, client) : NULL;
}

/* Returns whether the rank is in MPI. */
static bool take_report(struct reader report)
{
    ino_t inode = get_wide(&report);
    const char *reason = get_text(&report);
    FOR_EACH (struct join_state, state, &watched) {
        if (report.failed || state->inode != inode)
            continue;
        ranks_update_join_state(state);
        if (!state->is_in_mpi)
            ranks_abort(state, reason);
        return state->is_in_mpi;
    }
    return false;
}

/* Any user can send to this socket, so the sender's credentials are checked. The control buffer has no room
 * for descriptors, so none can be passed. */
static void read_report(struct watch *watch)
{
    uint8_t bytes[CONTROL_REPLY_LIMIT];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct sockaddr_un sender;
    struct iovec part = {bytes, sizeof bytes};
    struct msghdr message = {.msg_name = &sender,
                             .msg_namelen = sizeof sender,
                             .msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t length = recvmsg(watch->descriptor, &message, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *extra = length > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (!extra || extra->cmsg_type != SCM_CREDENTIALS)
        return;
    struct ucred user;
    memcpy(&user, CMSG_DATA(extra), sizeof user);
    uint8_t is_in_mpi = (user.uid == getuid() || user.uid == 0) && take_report(reader_of(bytes, length));
    sendto(watch->descriptor, &is_in_mpi, sizeof is_in_mpi, 0, (struct sockaddr *)&sender,
           message.msg_namelen);
}

/* Failure, as in a sandbox, is ignored: a program without its socket still refuses to run, but cannot abort
 * the job. */
static void open_listener(void)
{
    uint64_t random;
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) != sizeof random)
        return;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length =
        snprintf(listener_name, sizeof listener_name, "dunlin-agent/%016llx", (unsigned long long)random);
    memcpy(address.sun_path + 1, listener_name, length);
    int descriptor = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return;
    if (setsockopt(descriptor, SOL_SOCKET, SO_PASSCRED, &(int){true}, sizeof(int)) == 0 &&
        bind(descriptor, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length) ==
            0)
        watch_open(&listener, descriptor, read_report);
    else
        close(descriptor);
}

static ino_t inode_of(int socket)
{
    struct stat status;
    return fstat(socket, &status) == 0 ? status.st_ino : 0;
}

static bool apptainer_clears_variables(const struct words *command)
{
    static const char *const runtimes[] = {"apptainer", "singularity", NULL};
    static const char *const options[] = {"--cleanenv", "-e", "--containall", "-C", "--compat", NULL};
    int index = 0;
    while (index < command->count && !find_word(basename(command->items[index]), runtimes))
        index++;
    while (index < command->count && !find_word(command->items[index], options))
        index++;
    return index < command->count;
}

/* Apptainer sets NAME in the container from APPTAINERENV_NAME, if the image has the usual scripts, and then
 * ignores the host's NAME. */
static void pass_through_apptainer(struct words *environment)
{
    static const char *const prefixes[] = {"APPTAINERENV_", "SINGULARITYENV_"};
    static const char *const names[] = {CONTROL_JOB_VARIABLES};
    for (size_t i = 0; i < LENGTH_OF(prefixes) * LENGTH_OF(names); i++) {
        const char *name = names[i % LENGTH_OF(names)];
        char *prefixed = format_text("%s%s", prefixes[i / LENGTH_OF(names)], name);
        words_set(environment, prefixed, words_value(environment, name));
        free(prefixed);
    }
}

void singletons_set_variables(struct words *environment, const struct words *command, int rank_socket,
                              bool is_guarded)
{
    if (!*listener_name)
        open_listener();
    char *value = format_text("%llu:%s", (unsigned long long)inode_of(rank_socket), listener_name);
    words_set(environment, CONTROL_SOCKET_VARIABLE, value);
    free(value);
    if (is_guarded && apptainer_clears_variables(command))
        pass_through_apptainer(environment);
}

/* The path of an MPI library that is not Dunlin's, from malloc, or NULL. */
static char *find_other_mpi(pid_t process)
{
    struct words mappings = descendants_read(process, "maps", '\n');
    char *library = NULL;
    for (int i = 0; i < mappings.count && !library; i++) {
        const char *path = strchrnul(mappings.items[i], '/');
        if ((starts_with(basename(path), "libmpi.so.") || starts_with(basename(path), "libmpich.so.")) &&
            !strstr(path, "/dunlin/"))
            library = copy_unless_empty(path);
    }
    words_free(&mappings);
    return library;
}

/* An unreadable environment looks empty. That causes no false report, because the mappings are then
 * unreadable too. */
static bool has_lost_variables(pid_t process)
{
    struct words environment = descendants_read(process, "environ", '\0');
    bool has_lost =
        !words_value(&environment, CONTROL_GUARD_VARIABLE) && !words_value(&environment, "PMI_FD");
    words_free(&environment);
    return has_lost;
}

/* Only a process with several threads is suspected. Open MPI starts threads in MPI_Init, and so does MPICH
 * over UCX, but a serial tool that is linked with them does not. */
static void check_descendant(pid_t process, int threads, void *context)
{
    struct join_state *state = context;
    struct words command = descendants_read(process, "cmdline", '\0');
    for (int i = 0; i < minimum(command.count, 2) && !state->daemon_client; i++)
        state->daemon_client = find_daemon_client(command.items + i); /* a script's name is second */
    words_free(&command);
    char *library = threads > 1 && has_lost_variables(process) ? find_other_mpi(process) : NULL;
    if (library && state->is_guarded) {
        char *reason = format_text("runs %s without the job's variables, so it would run alone. Have its "
                                   "wrapper or container keep the environment. " CONTROL_SINGLETONS_ADVICE,
                                   library);
        ranks_abort(state, reason);
        state->is_guarded = false;
        free(reason);
    }
    free(library);
}

static void schedule_scan(int64_t interval)
{
    struct itimerspec time = {.it_value = {interval / SECOND, interval % SECOND}};
    require(timerfd_settime(timer.descriptor, 0, &time, NULL) == 0, "set a timer");
}

/* The timer need not be read, because timerfd_settime resets its count of expirations. */
static void scan(struct watch *watch)
{
    (void)watch;
    clock_t start = clock();
    bool is_any_left = false;
    FOR_EACH (struct join_state, state, &watched) {
        if (state->is_guarded && !state->has_joined) {
            descendants_for_each(state->pid, check_descendant, state);
            is_any_left = true;
        }
    }
    int64_t cost = (clock() - start) * (SECOND / CLOCKS_PER_SEC);
    int64_t interval = minimum((clock_now() - latest_start) / AGE_PER_INTERVAL, LONGEST_INTERVAL);
    schedule_scan(is_any_left ? maximum(maximum(interval, FIRST_INTERVAL), cost * INTERVAL_PER_SCAN) : 0);
}

void singletons_watch(struct join_state *state, pid_t pid, int rank_socket, bool is_guarded)
{
    *state = (struct join_state){.pid = pid, .inode = inode_of(rank_socket), .is_guarded = is_guarded};
    list_append(&watched, &state->link);
    if (!is_guarded)
        return;
    if (timer.descriptor < 0) {
        int descriptor = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
        require(descriptor >= 0, "make a timer");
        watch_open(&timer, descriptor, scan);
    }
    latest_start = clock_now();
    schedule_scan(FIRST_INTERVAL);
}

/* A daemon's client is an error only if the rank never joined: a script may run a tool in a container, and
 * then the MPI program. */
void singletons_end_watch(struct join_state *state, bool has_succeeded)
{
    if (state->pid)
        list_remove(&watched, &state->link);
    if (!has_succeeded || state->has_joined || !state->daemon_client)
        return;
    char *reason = format_text("never joined the job. It " DAEMON_REASON, state->daemon_client);
    ranks_abort(state, reason);
    free(reason);
}
