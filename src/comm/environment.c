#include "comm/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "boot/boot.h"

/* The kernel's record of the arguments after the command, with spaces between. Empty without /proc. */
static void read_arguments(char text[MPI_MAX_INFO_VAL])
{
    char line[2 * MPI_MAX_INFO_VAL];
    int descriptor = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    ssize_t length = read(descriptor, line, sizeof line);
    close(descriptor);
    if (length <= 0)
        return;
    int used = 0;
    for (size_t next = strnlen(line, length) + 1; next + 1 < (size_t)length && used + 1 < MPI_MAX_INFO_VAL;
         next++)
        text[used++] = (char)(line[next] ? line[next] : ' ');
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

static int describe_process(struct info *info, int count, char **arguments)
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
    if (!error && getcwd(text, sizeof text))
        error = info_set(info, "wdir", text);
    struct utsname system;
    if (error || uname(&system) != 0)
        return error;
    error = info_set(info, "host", system.nodename);
    return error ? error : info_set(info, "arch", system.machine);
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
