#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include "mpiexec/cli/parameters.h"
#include "mpiexec/common/signals.h"

/* 0, or one of the words, stands for the default. */
static int take_count_or_default(struct parser *parser, const char *words)
{
    const char *value = take_value(parser);
    if (strcmp(value, "0") == 0 || is_among(value, words))
        return 0;
    parser->attached = value;
    return take_count(parser);
}

/* A job may always spawn more than the size says, so there is no limit to lift for INFINITE. */
static void set_universe_size(struct parser *parser)
{
    parser->options->universe_size = take_count_or_default(parser, "SYSTEM INFINITE");
}

static void set_timeout(struct parser *parser)
{
    parser->options->timeout = take_count_or_default(parser, "");
}

static void set_tolerance(struct parser *parser)
{
    const char *word = take_value(parser);
    parser->options->tolerates_faults = strcmp(word, "ulfm") == 0 || strcmp(word, "mpi") == 0;
    if (!parser->options->tolerates_faults && strcmp(word, "no") != 0)
        quit(STATUS_USAGE, "%s needs ulfm or no, not \"%s\"", parser->typed, word);
}

static void check(struct parser *parser)
{
    parser->options->checks = true;
    words_set(&parser->options->environment, "DUNLIN_CHECK", "on");
}

static void profile(struct parser *parser)
{
    parser->options->profiles = true;
    if (!parser->options->trace_path)
        words_set(&parser->options->environment, "DUNLIN_PROFILE", "on");
}

/* Some file systems call every file executable, so the first bytes decide. */
static bool is_program_file(const char *path)
{
    char start[SELFMAG + 1] = "";
    int file = access(path, X_OK) == 0 ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0)
        return false;
    bool is_read = pread(file, start, SELFMAG, 0) > 0;
    close(file);
    return is_read && (starts_with(start, ELFMAG) || starts_with(start, "#!"));
}

/* Intel MPI's -trace takes no file, so its scripts have an option or the program next. */
static void set_trace_path(struct parser *parser)
{
    const char *path = take_value(parser);
    if (path[0] == '-' || is_program_file(path))
        quit(STATUS_USAGE, "%s needs a file to write the timeline to, not \"%s\"", parser->typed, path);
    free(parser->options->trace_path);
    parser->options->trace_path = format_text("%s", path);
    words_set(&parser->options->environment, "DUNLIN_PROFILE", "timeline");
}

/* Zero stands for the default, so no time at all is stored as the least that there is. */
static void set_grace_period(struct parser *parser)
{
    const char *value = take_value(parser);
    int seconds;
    if (!parse_integer(value, 0, INT32_MAX, &seconds))
        quit(STATUS_USAGE, "%s needs a number of seconds, not \"%s\"", parser->typed, value);
    parser->options->signals.grace_period = maximum(seconds * SECOND, 1);
}

static void keep_detached(struct parser *parser)
{
    parser->options->signals.keeps_detached = true;
}

static int parse_signal(const struct parser *parser, const char *word)
{
    static const struct {
        const char *name;
        int number;
    } names[] = {{"HUP", SIGHUP},   {"INT", SIGINT},     {"QUIT", SIGQUIT}, {"TRAP", SIGTRAP},
                 {"ABRT", SIGABRT}, {"KILL", SIGKILL},   {"USR1", SIGUSR1}, {"USR2", SIGUSR2},
                 {"ALRM", SIGALRM}, {"TERM", SIGTERM},   {"CONT", SIGCONT}, {"TSTP", SIGTSTP},
                 {"URG", SIGURG},   {"XCPU", SIGXCPU},   {"XFSZ", SIGXFSZ}, {"VTALRM", SIGVTALRM},
                 {"PROF", SIGPROF}, {"WINCH", SIGWINCH}, {"IO", SIGIO},     {"PWR", SIGPWR},
                 {"SYS", SIGSYS}};
    const char *name = strncasecmp(word, "SIG", strlen("SIG")) == 0 ? word + strlen("SIG") : word;
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        if (strcasecmp(name, names[i].name) == 0)
            return names[i].number;
    int number;
    if (!parse_integer(word, 1, NSIG - 1, &number))
        quit(STATUS_USAGE, "%s needs a signal, such as SIGUSR1 or 10, not \"%s\"", parser->typed, word);
    return number;
}

static void forward_signals(struct parser *parser)
{
    struct signal_options *signals = &parser->options->signals;
    char *list = format_text("%s", take_value(parser));
    for (char *rest = list, *word; (word = strsep(&rest, ","));) {
        if (strcasecmp(word, "none") == 0) {
            signals->withheld = signals_that_notify();
            continue;
        }
        int number = parse_signal(parser, word);
        if (number == SIGKILL || number == SIGSTOP || number == SIGCHLD || number == SIGPIPE)
            quit(STATUS_USAGE, "%s cannot pass on signal %d (%s)", parser->typed, number, strsignal(number));
        signals->added |= signal_bit(number);
    }
    signals->withheld &= ~signals->added;
    free(list);
}

static void read_variables(struct parser *parser)
{
    struct signal_options *signals = &parser->options->signals;
    if (!signals->grace_period &&
        (find_variable(parser, "MPIEXEC_GRACE_PERIOD") || find_mca(parser, "odls_base_sigkill_timeout")))
        set_grace_period(parser);
    if (!signals->added && !signals->withheld && find_mca(parser, "ess_base_forward_signals"))
        forward_signals(parser);
    if (find_variable(parser, "I_MPI_JOB_ABORT_SIGNAL"))
        signals->at_failure = parse_signal(parser, take_value(parser));
    if (find_variable(parser, "I_MPI_JOB_TIMEOUT_SIGNAL MPIEXEC_TIMEOUT_SIGNAL"))
        signals->at_timeout = parse_signal(parser, take_value(parser));
}

static const struct known_option known[] = {
    {"--universe-size -usize", "N", set_universe_size, "Set MPI_UNIVERSE_SIZE.", NULL},
    {"--timeout", "SECONDS", set_timeout, "End the job after this time, with status 124.", NULL},
    {"--grace-period", "SECONDS", set_grace_period,
     "Give ranks that handle SIGTERM this long; by default 30.", NULL},
    {"--forward-signals", "SIGNAL,...|none", forward_signals, "Pass on these signals too, or none.", NULL},
    {"--keep-detached", "", keep_detached, "Spare what the ranks start with setsid or nohup.", NULL},
    {"--with-ft", "ulfm|no", set_tolerance, "Let the other ranks go on when one dies.", NULL},
    {"--check -check_mpi", "", check, "Check types, send buffers, reliance on buffering and leaks.", NULL},
    {"--profile", "", profile, "Print where the time went, and who waited for whom.", NULL},
    {"--trace", "FILE", set_trace_path, "Write a timeline of all calls, in Chrome's trace format.", NULL},
};

const struct option_group job_options = {"The whole job", known, LENGTH_OF(known), read_variables};
