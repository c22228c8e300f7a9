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

/* Programs mostly call MPI_Init early, so the looks at a rank's descendants start often and grow rare. They
 * never take more than a small part of the time. */
#define FIRST_PAUSE (20 * MILLISECOND)
#define LONGEST_PAUSE (2 * SECOND)
enum { AGE_PER_PAUSE = 16, PAUSE_PER_LOOK = 50 };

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
    FOR_EACH (struct joining, joining, &watched) {
        if (report.failed || joining->inode != inode)
            continue;
        ranks_read_from(joining);
        if (!joining->is_in_mpi)
            ranks_abort(joining, reason);
        return joining->is_in_mpi;
    }
    return false;
}

/* Any user can find the socket's name. The room for credentials leaves none for descriptors. */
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

/* Without it, as in a sandbox, a detached program still refuses to run, but cannot end the job. */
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

static bool has_apptainer_clear_variables(const struct words *command)
{
    static const char *const runtimes[] = {"apptainer", "singularity", NULL};
    static const char *const options[] = {"--cleanenv", "-e", "--containall", "-C", "--compat", NULL};
    int place = 0;
    while (place < command->count && !find_word(basename(command->items[place]), runtimes))
        place++;
    while (place < command->count && !find_word(command->items[place], options))
        place++;
    return place < command->count;
}

/* Apptainer sets these itself, in an image that has its usual scripts, and then passes on no others of their
 * names. */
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
    if (is_guarded && has_apptainer_clear_variables(command))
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

/* An environment that may not be read looks empty, but so do the mappings then. */
static bool has_lost_variables(pid_t process)
{
    struct words environment = descendants_read(process, "environ", '\0');
    bool has_lost =
        !words_value(&environment, CONTROL_GUARD_VARIABLE) && !words_value(&environment, "PMI_FD");
    words_free(&environment);
    return has_lost;
}

/* Open MPI starts threads in MPI_Init, and so does MPICH over UCX. A tool that is merely linked with them
 * does not. */
static void inspect(pid_t process, int threads, void *context)
{
    struct joining *joining = context;
    struct words command = descendants_read(process, "cmdline", '\0');
    for (int i = 0; i < minimum(command.count, 2) && !joining->daemon_client; i++)
        joining->daemon_client = find_daemon_client(command.items + i); /* the second, if it is a script */
    words_free(&command);
    char *library = threads > 1 && has_lost_variables(process) ? find_other_mpi(process) : NULL;
    if (library && joining->is_guarded) {
        char *reason = format_text("runs %s without the job's variables, so it would run alone. Have its "
                                   "wrapper or container keep the environment. " CONTROL_SINGLETONS_ADVICE,
                                   library);
        ranks_abort(joining, reason);
        joining->is_guarded = false;
        free(reason);
    }
    free(library);
}

static void look_after(int64_t pause)
{
    struct itimerspec time = {.it_value = {pause / SECOND, pause % SECOND}};
    require(timerfd_settime(timer.descriptor, 0, &time, NULL) == 0, "set a timer");
}

/* Setting the timer, or clearing it, also ends its readiness. */
static void look(struct watch *watch)
{
    (void)watch;
    clock_t start = clock();
    bool is_any_left = false;
    FOR_EACH (struct joining, joining, &watched) {
        if (joining->is_guarded && !joining->has_joined) {
            descendants_visit(joining->pid, inspect, joining);
            is_any_left = true;
        }
    }
    int64_t cost = (clock() - start) * (SECOND / CLOCKS_PER_SEC);
    int64_t pause = minimum((clock_now() - latest_start) / AGE_PER_PAUSE, LONGEST_PAUSE);
    look_after(is_any_left ? maximum(maximum(pause, FIRST_PAUSE), cost * PAUSE_PER_LOOK) : 0);
}

void singletons_watch(struct joining *joining, pid_t pid, int rank_socket, bool is_guarded)
{
    *joining = (struct joining){.pid = pid, .inode = inode_of(rank_socket), .is_guarded = is_guarded};
    list_append(&watched, &joining->link);
    if (!is_guarded)
        return;
    if (timer.descriptor < 0) {
        int descriptor = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
        require(descriptor >= 0, "make a timer");
        watch_open(&timer, descriptor, look);
    }
    latest_start = clock_now();
    look_after(FIRST_PAUSE);
}

/* A script may use a container for a tool, and then run the rank's program. */
void singletons_end_watch(struct joining *joining, bool has_succeeded)
{
    if (joining->pid)
        list_remove(&watched, &joining->link);
    if (!has_succeeded || joining->has_joined || !joining->daemon_client)
        return;
    char *reason = format_text("never joined the job. It " DAEMON_REASON, joining->daemon_client);
    ranks_abort(joining, reason);
    free(reason);
}
