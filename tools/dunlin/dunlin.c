/* The `dunlin` command. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/setting_table.h"
#include "base/spelling.h"
#include "dunlin/commands.h"

static int show_info(void);
static int show_version(void);
static int show_help(char **arguments);

static const struct command {
    const char *name;
    int (*run)(void);
    int (*run_with)(char **arguments); /* instead, for one that takes arguments */
    const char *description;
    const char *arguments;
    const char *details;
} commands[] = {
    {"info", show_info, NULL, "list the version, the transports and every setting", "",
     "Lists the version, the transports, and every DUNLIN_* setting with its value and meaning.\n"},
    {"ps", show_jobs, NULL, "list your jobs whose mpiexec runs on this host", "",
     "Lists your jobs whose mpiexec runs on this host. `dunlin status` takes a job's number.\n"},
    {"status", NULL, show_status, "show what each rank of a job is doing", " JOB [--json]",
     "Shows what each rank of a job is doing, and for how long. `dunlin ps` gives the job's number.\n\n"
     "  --json            Print it as JSON.\n"},
    {"env", NULL, show_environment, "print the settings that supply an ABI without mpiexec",
     " mpich|openmpi|standard",
     "Prints shell commands after which programs that were built for another MPI load Dunlin. They\n"
     "are for launchers other than mpiexec, as in: eval \"$(dunlin env openmpi)\"; srun ./program\n"},
    {"doctor", NULL, run_doctor, "try this machine, or the hosts given, and say what works and what is slow",
     " [--hosts HOST,...] [--all] [MPIEXEC_OPTION...]",
     "Runs a trial job on this machine, on the hosts given or on those of a scheduler's allocation, and\n"
     "says what works, what is slow and why.\n\n"
     "  --hosts HOST,...  Check these hosts, and the links between them.\n"
     "  -f FILE           Read the hosts from a file.\n"
     "  --all             Print each host and each link, however many there are.\n"},
    {"version", show_version, NULL, "print the version", "", "Prints the version.\n"},
    {"help", NULL, show_help, "print this list, or describe a command", " [COMMAND]",
     "Lists the commands, or describes one.\n"},
};

/* Reports a name that is not a command's, and returns NULL. */
static const struct command *find_command(const char *name)
{
    struct nearest nearest = {.typed = name};
    for (size_t index = 0; index < LENGTH_OF(commands); index++) {
        if (strcmp(name, commands[index].name) == 0)
            return &commands[index];
        nearest_offer(&nearest, commands[index].name);
    }
    if (nearest_is_close(&nearest))
        error_print("\"%s\" is not a command; did you mean %s?", name, nearest.word);
    else
        error_print("\"%s\" is not a command; `dunlin help` lists them", name);
    return NULL;
}

static int show_usage(const struct command *command)
{
    printf("usage: dunlin %s%s\n\n%s", command->name, command->arguments, command->details);
    return 0;
}

static int show_version(void)
{
    printf("Dunlin " DUNLIN_VERSION "\n");
    return 0;
}

static int show_help(char **arguments)
{
    if (arguments[0]) {
        const struct command *command = find_command(arguments[0]);
        return command ? show_usage(command) : EXIT_USAGE;
    }
    printf("usage: dunlin COMMAND [--help]\n\n");
    for (size_t index = 0; index < LENGTH_OF(commands); index++)
        printf("  %-9s %s\n", commands[index].name, commands[index].description);
    return 0;
}

static void show_transports(void)
{
    char names[] = TRANSPORT_NAMES;
    printf("transports:");
    for (char *rest = names; rest;) {
        const char *name = strsep(&rest, "|");
        printf(" %s%s%s", name, settings_allow_transport(name) ? "" : " (turned off)", rest ? "," : "\n");
    }
}

static void show_setting(const struct setting *setting, const char *initial)
{
    char value[SETTING_TEXT_LIMIT];
    setting_format(setting, value);
    printf("\n%s=%s", setting->name, value);
    if (strcmp(value, initial) != 0)
        printf("  (default: %s)", initial[0] ? initial : "unset");
    if (setting->choices)
        printf("  [%s]", setting->choices);
    printf("\n    %s\n", setting->description);
}

static void show_other_names(void)
{
    for (char **variable = environ; *variable; variable++) {
        size_t length = strcspn(*variable, "=");
        if (strncmp(*variable, SETTING_PREFIX, strlen(SETTING_PREFIX)) == 0 &&
            !setting_find(*variable, length))
            printf("\n%.*s is set, but is not a setting.\n", (int)length, *variable);
    }
}

static int show_info(void)
{
    char initial[SETTING_COUNT][SETTING_TEXT_LIMIT];
    for (int index = 0; index < SETTING_COUNT; index++)
        setting_format(&setting_table[index], initial[index]);
    char explanation[MPI_MAX_ERROR_STRING];
    if (error_explanation(settings_load(), explanation)) {
        error_print("%s", explanation);
        return 1;
    }
    show_version();
    printf("standard: MPI %d.%d, with the standard ABI %d.%d (libmpi_abi.so.%d)\n", MPI_VERSION,
           MPI_SUBVERSION, MPI_ABI_VERSION, MPI_ABI_SUBVERSION, MPI_ABI_VERSION);
    show_transports();
    for (int index = 0; index < SETTING_COUNT; index++)
        show_setting(&setting_table[index], initial[index]);
    show_other_names();
    return 0;
}

static int run_command(const struct command *command, char **arguments)
{
    for (char **word = arguments; *word; word++)
        if (strcmp(*word, "--help") == 0 || strcmp(*word, "-help") == 0 || strcmp(*word, "-h") == 0)
            return show_usage(command);
    if (command->run_with)
        return command->run_with(arguments);
    if (!arguments[0])
        return command->run();
    error_print("%s takes no arguments", command->name);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        error_print("give a command; `dunlin help` lists them");
        return EXIT_USAGE;
    }
    const struct command *command =
        find_command(strcmp(argv[1], "-h") == 0 ? "help" : argv[1] + strspn(argv[1], "-"));
    int status = command ? run_command(command, argv + 2) : EXIT_USAGE;
    if (fflush(stdout) || ferror(stdout))
        error_fatal("cannot write the answer: %s", strerror(errno));
    return status;
}
