#include "object/info_env.h"

#include <errno.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "boot/boot.h"
#include "os/kernel_file.h"

/* The kernel's record of the arguments after the command, with spaces between. Empty without /proc. */
static void read_arguments(char text[MPI_MAX_INFO_VAL])
{
    char words[2 * MPI_MAX_INFO_VAL]; /* each ends with a null character */
    size_t length = kernel_file_read(words, sizeof words, "/proc/self/cmdline");
    size_t used = 0;
    for (size_t next = strlen(words) + 1; next + 1 < length && used + 1 < MPI_MAX_INFO_VAL; next++)
        text[used++] = (char)(words[next] ? words[next] : ' ');
    text[used] = '\0';
}

static int join_arguments(int count, char **arguments, char text[MPI_MAX_INFO_VAL])
{
    for (int position = 0; position < count; position++) {
        if (!arguments[position])
            return fail(MPI_ERR_ARG, "argc is %d, but argv[%d] is a null pointer", count, position);
        size_t used = strlen(text);
        if (position > 0)
            snprintf(text + used, MPI_MAX_INFO_VAL - used, "%s%s", position > 1 ? " " : "",
                     arguments[position]);
    }
    return MPI_SUCCESS;
}

/* Without arguments, it describes those that the process was started with. */
static int describe_command(struct info *info, int count, char **arguments)
{
    char text[MPI_MAX_INFO_VAL] = "";
    int error = MPI_SUCCESS;
    if (count > 0)
        error = join_arguments(count, arguments, text);
    else
        read_arguments(text);
    if (!error)
        error = info_set(info, "command", count > 0 ? arguments[0] : program_invocation_name);
    if (!error && *text)
        error = info_set(info, "argv", text);
    return error;
}

/* Keys that the system cannot supply are left out. */
static int describe_host(struct info *info)
{
    char folder[MPI_MAX_INFO_VAL];
    int error = getcwd(folder, sizeof folder) ? info_set(info, "wdir", folder) : MPI_SUCCESS;
    struct utsname system;
    if (error || uname(&system) != 0)
        return error;
    error = info_set(info, "host", system.nodename);
    return error ? error : info_set(info, "arch", system.machine);
}

static int describe_process(struct info *info, int count, char **arguments)
{
    int error = describe_command(info, count, arguments);
    return error ? error : describe_host(info);
}

int environment_prepare(void)
{
    struct info *info = object_predefine(OBJECT_INFO, sizeof *info, INFO_ENV);
    return info ? describe_process(info, 0, NULL) : fail_no_memory("MPI_INFO_ENV");
}

int environment_add_job(void)
{
    static const char *const keys[] = {"maxprocs",
                                       "soft",
                                       "host",
                                       "arch",
                                       "wdir",
                                       "path",
                                       "file",
                                       "mpi_initial_errhandler",
                                       "mpi_memory_alloc_kinds"};
    struct info *info = object_at(OBJECT_INFO, INFO_ENV);
    int error = info_set_number(info, "maxprocs", boot.job->size);
    for (size_t position = 0; position < LENGTH_OF(keys) && !error; position++) {
        const char *given = boot_info(keys[position]);
        if (!given)
            continue;
        char value[MPI_MAX_INFO_VAL];
        snprintf(value, sizeof value, "%s", given);
        error = info_set(info, keys[position], value);
    }
    return error;
}

int environment_create_info(int count, char **arguments, struct info **info)
{
    int error = info_create(info);
    return error ? error : info_deliver(info, describe_process(*info, arguments ? count : 0, arguments));
}
