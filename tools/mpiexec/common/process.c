#include "mpiexec/common/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mpiexec/common/signals.h"
#include "wire/control_protocol.h"

static sigset_t original_mask;
static struct rlimit original_limit;

static void set_group_signal_handlers(sighandler_t handler)
{
    uint64_t signals = signals_from_schedulers() | signal_bit(SIGTSTP);
    for (int number = 1; number < NSIG; number++)
        if (signals & signal_bit(number))
            signal(number, handler);
}

void process_prepare(bool is_remote)
{
    /* If a standard stream is closed, a new descriptor would take its number, so it is opened on
     * /dev/null. */
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            require(open("/dev/null", O_RDWR) == stream, "open /dev/null");
    sigset_t quiet;
    sigemptyset(&quiet);
    sigaddset(&quiet, SIGPIPE);
    sigaddset(&quiet, SIGXFSZ);
    sigaddset(&quiet, SIGTTIN);
    sigprocmask(SIG_BLOCK, &quiet, &original_mask);
    signal(SIGCHLD, SIG_DFL);
    /* A shell starts background jobs with SIGINT ignored, but scripts still use it to interrupt mpiexec. */
    signal(SIGINT, SIG_DFL);
    if (is_remote)
        set_group_signal_handlers(SIG_DFL);
    getrlimit(RLIMIT_NOFILE, &original_limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){original_limit.rlim_max, original_limit.rlim_max});
}

int process_descriptor_limit(void)
{
    return original_limit.rlim_max < INT32_MAX ? (int)original_limit.rlim_max : INT32_MAX;
}

int process_input_of(const char *line)
{
    int ends[2];
    require(pipe2(ends, O_CLOEXEC) == 0 && dprintf(ends[1], "%s\n", line) > 0, "make a pipe");
    close(ends[1]);
    return ends[0];
}

static bool move_descriptor(int descriptor, int number)
{
    return descriptor == number ? fcntl(number, F_SETFD, 0) == 0 : dup2(descriptor, number) == number;
}

static bool move_descriptors(const struct process_spec *spec)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (!move_descriptor(spec->streams[stream], stream))
            return false;
    int pmi = spec->pmi == CONTROL_DESCRIPTOR ? fcntl(spec->pmi, F_DUPFD_CLOEXEC, 0) : spec->pmi;
    return (spec->control < 0 || move_descriptor(spec->control, CONTROL_DESCRIPTOR)) &&
           (spec->pmi < 0 || move_descriptor(pmi, CONTROL_PMI_DESCRIPTOR));
}

/* Runs after vfork, in the parent's memory, so it may only make system calls. Returns only on failure. */
static void exec_child(const struct process_spec *spec, pid_t parent)
{
    if (spec->has_own_group)
        setpgid(0, 0);
    else
        set_group_signal_handlers(SIG_IGN);
    if (spec->dies_with_parent && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        return;
    if (!move_descriptors(spec) || (spec->folder && chdir(spec->folder) != 0))
        return;
    if (spec->cpus && sched_setaffinity(0, sizeof *spec->cpus, spec->cpus->sets) != 0)
        return;
    setrlimit(RLIMIT_NOFILE, &original_limit);
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
    execvpe(spec->program, spec->words, spec->environment);
}

pid_t process_start(const struct process_spec *spec)
{
    static volatile int cause;
    cause = 0;
    pid_t parent = getpid();
    /* NOLINTBEGIN(clang-analyzer-*fork): posix_spawn can set neither a death signal, a limit nor CPUs. */
    pid_t pid = vfork();
    if (pid == 0) {
        exec_child(spec, parent);
        cause = errno;
        _exit(STATUS_SIGNAL - 1);
    }
    /* NOLINTEND(clang-analyzer-*fork) */
    if (pid < 0 || !cause)
        return pid;
    waitpid(pid, NULL, 0);
    errno = cause;
    return -1;
}

char *process_describe_end(int wait_status, int *status)
{
    if (WIFEXITED(wait_status)) {
        *status = WEXITSTATUS(wait_status);
        return format_text("exited with status %d", *status);
    }
    int number = WTERMSIG(wait_status);
    *status = STATUS_SIGNAL + number;
    return format_text("was killed by signal %d (%s)", number, strsignal(number));
}

static int kill_if_child(pid_t pid, bool (*is_spared)(pid_t pid))
{
    siginfo_t details;
    bool is_child = waitid(P_PID, pid, &details, WEXITED | WNOHANG | WNOWAIT) == 0;
    return is_child && !is_spared(pid) && kill(pid, SIGKILL) == 0;
}

/* Not every kernel lists a process's children in /proc, so this tries waitid on every process. */
static int kill_children(bool (*is_spared)(pid_t pid))
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return 0;
    int killed = 0;
    int pid;
    for (const struct dirent *entry; (entry = readdir(processes));)
        if (parse_integer(entry->d_name, 1, INT32_MAX, &pid))
            killed += kill_if_child(pid, is_spared);
    closedir(processes);
    return killed;
}

void process_kill_descendants(bool (*is_spared)(pid_t pid))
{
    for (;;) {
        pid_t reaped = waitpid(-1, NULL, WNOHANG);
        int killed = reaped == 0 ? kill_children(is_spared) : 0;
        if (reaped <= 0 && killed == 0)
            return;
        while (killed-- > 0)
            wait(NULL);
    }
}
