#include "comm/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "boot/boot.h"
#include "datatype/datatype.h"

enum { LARGEST_LOGICAL = 16 };

/* What the program's Fortran compiler does, as told by a Fortran binding built on this library. */
static struct {
    struct info *info;
    struct booleans {
        bool is_set;
        char true_value[LARGEST_LOGICAL];
        char false_value[LARGEST_LOGICAL];
    } booleans[LARGEST_LOGICAL + 1];
} fortran;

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

int abi_get_version(int *major, int *minor)
{
    *major = MPI_ABI_VERSION;
    *minor = MPI_ABI_SUBVERSION;
    return MPI_SUCCESS;
}

int abi_get_info(struct info **info)
{
    int error = info_create(info);
    if (!error)
        error = info_set_number(*info, "mpi_aint_size", sizeof(MPI_Aint));
    if (!error)
        error = info_set_number(*info, "mpi_count_size", sizeof(MPI_Count));
    if (!error)
        error = info_set_number(*info, "mpi_offset_size", sizeof(MPI_Offset));
    return info_deliver(info, error);
}

int abi_get_fortran_info(struct info **info)
{
    return fortran.info ? info_copy(fortran.info, info) : MPI_SUCCESS;
}

int abi_set_fortran_info(const struct info *info)
{
    static const struct {
        const char *key;
        uint32_t datatype;
    } sizes[] = {{"mpi_logical_size", DATATYPE_LOGICAL},
                 {"mpi_integer_size", DATATYPE_INTEGER},
                 {"mpi_real_size", DATATYPE_REAL},
                 {"mpi_double_precision_size", DATATYPE_DOUBLE_PRECISION}};
    if (fortran.info)
        return fail(MPI_ERR_ABI, "the Fortran info has already been set");
    for (size_t position = 0; position < LENGTH_OF(sizes); position++) {
        const char *key = sizes[position].key;
        int size = (int)datatype_predefined(sizes[position].datatype)->size;
        if (info_number(info, key, size) != size)
            return fail(MPI_ERR_ABI, "%s is %s, but this library's datatype has %d bytes", key,
                        info_find(info, key), size);
    }
    return info_copy(info, &fortran.info);
}

static int find_booleans(int size, struct booleans **booleans)
{
    if (size < 1 || size > LARGEST_LOGICAL || (size & (size - 1)) != 0)
        return fail(MPI_ERR_ARG, "logical_size is %d, but must be 1, 2, 4, 8 or 16", size);
    *booleans = &fortran.booleans[size];
    return MPI_SUCCESS;
}

int abi_get_fortran_booleans(int size, void *true_value, void *false_value, int *is_set)
{
    struct booleans *booleans;
    int error = find_booleans(size, &booleans);
    if (error)
        return error;
    *is_set = booleans->is_set;
    if (booleans->is_set) {
        memcpy(true_value, booleans->true_value, size);
        memcpy(false_value, booleans->false_value, size);
    }
    return MPI_SUCCESS;
}

int abi_set_fortran_booleans(int size, const void *true_value, const void *false_value)
{
    struct booleans *booleans;
    int error = find_booleans(size, &booleans);
    if (error)
        return error;
    if (booleans->is_set)
        return fail(MPI_ERR_ABI, "the booleans of %d bytes have already been set", size);
    memcpy(booleans->true_value, true_value, size);
    memcpy(booleans->false_value, false_value, size);
    booleans->is_set = true;
    return MPI_SUCCESS;
}
