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
static int show_help(void);

static const struct command {
    const char *name;
    int (*run)(void);
    const char *description;
    int (*run_with)(char **arguments); /* instead, for one that takes arguments */
} commands[] = {
    {"info", show_info, "list the version, the transports and every setting", NULL},
    {"ps", show_jobs, "list your jobs whose mpiexec runs on this host", NULL},
    {"status", NULL, "show what each rank of a job is doing: status JOB [--json]", show_status},
    {"env", NULL, "print the settings that supply an ABI without mpiexec: eval \"$(dunlin env mpich)\"",
     show_environment},
    {"doctor", NULL, "try this machine, or the hosts given, and say what works and what is slow", run_doctor},
    {"version", show_version, "print the version", NULL},
    {"help", show_help, "print this list", NULL},
};

static int show_version(void)
{
    printf("Dunlin " DUNLIN_VERSION "\n");
    return 0;
}

static int show_help(void)
{
    printf("usage: dunlin COMMAND\n\n");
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
    if (command->run_with)
        return command->run_with(arguments);
    if (!arguments[0])
        return command->run();
    error_print("%s takes no arguments", command->name);
    return EXIT_USAGE;
}

static int run(const char *name, char **arguments)
{
    struct nearest nearest = {.typed = name};
    for (size_t index = 0; index < LENGTH_OF(commands); index++) {
        if (strcmp(name, commands[index].name) == 0)
            return run_command(&commands[index], arguments);
        nearest_offer(&nearest, commands[index].name);
    }
    error_print("\"%s\" is not a command; did you mean %s?", name,
                nearest_is_close(&nearest) ? nearest.word : "help");
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        error_print("give a command; `dunlin help` lists them");
        return EXIT_USAGE;
    }
    int status = run(strcmp(argv[1], "-h") == 0 ? "help" : argv[1] + strspn(argv[1], "-"), argv + 2);
    if (fflush(stdout) || ferror(stdout))
        error_fatal("cannot write the answer: %s", strerror(errno));
    return status;
}
