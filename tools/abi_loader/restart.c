/* An auditor has a libc of its own. Its `environ` starts out as the program's array, and is a copy after
 * setenv. */
#include "abi_loader/restart.h"

#include <argz.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "abi_loader/abi_loader.h"
#include "wire/control_protocol.h"

static char **arguments;
static int argument_count;
static char auditor[PATH_MAX];

__attribute__((constructor)) static void save_arguments(int count, char **words)
{
    argument_count = count;
    arguments = words;
}

const char *restart_find_auditor(void)
{
    const char ending[] = "/" ABI_LOADER_AUTO "/redirect.so";
    const char *list = getenv("LD_AUDIT");
    const char *end = list ? strstr(list, ending) : NULL;
    if (!end || argument_count < 1)
        return NULL;
    const char *colon = memrchr(list, ':', end - list);
    const char *start = colon ? colon + 1 : list;
    int length = snprintf(auditor, sizeof auditor, "%.*s%s", (int)(end - start), start, ending);
    return length < PATH_MAX ? auditor : NULL;
}

/* The array cannot shrink, since Go's runtime looks for the auxiliary vector behind it. An empty LD_AUDIT
 * would still make an old loader prepare for auditors, so the variable gets another name. */
void restart_hide_auditor(void)
{
    char *list = getenv("LD_AUDIT");
    char *start = list ? strstr(list, auditor) : NULL;
    if (!start)
        return;
    const char *rest = start + strlen(auditor);
    rest += *rest == ':';
    memmove(start, rest, strlen(rest) + 1);
    if (!*list)
        memcpy(list - strlen("LD_AUDIT="), "NO", strlen("NO"));
}

/* The words that the kernel was given, or NULL. */
static char **read_command_line(void)
{
    static char *text;
    size_t length = 0;
    FILE *file = fopen("/proc/self/cmdline", "re");
    FILE *copy = file ? open_memstream(&text, &length) : NULL;
    for (int byte; copy && (byte = getc(file)) != EOF;)
        putc(byte, copy);
    char **words = copy && fclose(copy) == 0 ? calloc(argz_count(text, length) + 1, sizeof *words) : NULL;
    if (words)
        argz_extract(text, length, words);
    if (file)
        fclose(file);
    return words;
}

/* The process is named after the path that exec is given, so the original path is used unless it is a
 * script's. AT_BASE is zero if the loader was run as a command, and has removed its own arguments. */
static void restart(char **words)
{
    static char program[PATH_MAX];
    static char real[PATH_MAX];
    const char *path = (const char *)getauxval(AT_EXECFN);
    if (!getauxval(AT_BASE))
        words = words == arguments ? read_command_line() : NULL;
    if (!words)
        return;
    if (!realpath("/proc/self/exe", program))
        path = "/proc/self/exe"; /* the file has been deleted, or is a memfd */
    else if (!path || !realpath(path, real) || strcmp(real, program) != 0)
        path = program;
    execv(path, words);
}

static bool set_joined(const char *name, const char *first, const char *second)
{
    char *value;
    bool has_both = first && *first && second && *second;
    if (asprintf(&value, "%s%s%s", first ? first : "", has_both ? ":" : "", second ? second : "") < 0)
        return false;
    bool is_set = setenv(name, value, true) == 0;
    free(value);
    return is_set;
}

/* LD_AUDIT can be edited in place, because the loader has finished parsing it. */
void restart_without_auditor(void)
{
    static char folder[PATH_MAX];
    memcpy(folder, auditor, strrchr(auditor, '/') - auditor);
    restart_hide_auditor();
    unsetenv("NO_AUDIT");
    if (set_joined("LD_LIBRARY_PATH", folder, getenv("LD_LIBRARY_PATH")))
        restart(arguments);
}

/* Whether it is the folder of one of Dunlin's ABIs. */
static bool is_abi_folder(const char *folder)
{
    return strncmp(folder, auditor, strlen(auditor) - strlen(ABI_LOADER_AUTO "/redirect.so")) == 0;
}

void restart_with_open_mpi(void)
{
    const char *list = getenv("LD_LIBRARY_PATH");
    char *folders = strdup(list ? list : "");
    bool is_ready = folders && unsetenv("LD_LIBRARY_PATH") == 0;
    for (char *rest = folders, *folder; is_ready && (folder = strsep(&rest, ":"));)
        is_ready = is_abi_folder(folder) || set_joined("LD_LIBRARY_PATH", getenv("LD_LIBRARY_PATH"), folder);
    free(folders);
    restart_hide_auditor();
    unsetenv("NO_AUDIT");
    unsetenv(CONTROL_GUARD_VARIABLE);
    if (is_ready)
        restart(arguments);
}

/* glibc uses the last assignment to a tunable. */
void restart_for_tls(size_t bytes)
{
    size_t granted = 0;
    for (const char *rest = getenv("GLIBC_TUNABLES");
         rest && (rest = strstr(rest, ABI_LOADER_TLS_TUNABLE));) {
        rest += strlen(ABI_LOADER_TLS_TUNABLE);
        granted = strtoul(rest, NULL, 0);
    }
    char tunable[sizeof ABI_LOADER_TLS_TUNABLE + 20];
    snprintf(tunable, sizeof tunable, ABI_LOADER_TLS_TUNABLE "%zu", bytes + 4 * KIB);
    if (granted < bytes && set_joined("GLIBC_TUNABLES", getenv("GLIBC_TUNABLES"), tunable))
        restart(arguments);
}

/* The index of env's first operand if its options empty the environment, and otherwise 0. */
static int find_operands_of_emptying_env(void)
{
    bool empties = false;
    int index = 1;
    for (; index < argument_count && arguments[index][0] == '-'; index++) {
        const char *option = arguments[index];
        if (strncmp(option, "-S", 2) == 0 || strncmp(option, "--split", strlen("--split")) == 0)
            return 0;
        empties |= !option[1] || option[1] == 'i' || strcmp(option, "--ignore-environment") == 0;
        bool takes_value = strcmp(option, "--unset") == 0 || strcmp(option, "--chdir") == 0;
        size_t flags = 1 + strspn(option + 1, "iv0");
        index += takes_value || (option[flags] && strchr("uCa", option[flags]) && !option[flags + 1]);
    }
    return empties && index < argument_count ? index : 0;
}

static int add_assignment(char **words, int count, const char *name)
{
    const char *value = getenv(name);
    return count + (value && asprintf(&words[count], "%s=%s", name, value) > 0);
}

/* The added assignments come first, so that the command's own override them. */
void restart_env_with_job_variables(void)
{
    static const char *const names[] = {"LD_AUDIT", "GLIBC_TUNABLES", CONTROL_JOB_VARIABLES};
    int operands = strcmp(basename(arguments[0]), "env") == 0 ? find_operands_of_emptying_env() : 0;
    char **words = operands ? calloc(argument_count + LENGTH_OF(names) + 1, sizeof *words) : NULL;
    if (!words)
        return;
    memcpy(words, arguments, operands * sizeof *words);
    int count = operands;
    for (size_t index = 0; index < LENGTH_OF(names); index++)
        count = add_assignment(words, count, names[index]);
    memcpy(words + count, arguments + operands, (argument_count - operands) * sizeof *words);
    char **inherited = environ;
    char *library_path[2] = {NULL};
    add_assignment(library_path, 0, "LD_LIBRARY_PATH");
    environ = library_path; /* env itself may need it to load, but must not be audited again */
    restart(words);
    environ = inherited;
    free(words);
}
