/* Libraries are searched for as the dynamic loader does: breadth first, and in the same folders. For a
 * program that links the standard ABI directly, or only libc, no other file is read. */
#include "mpiexec/agent/elf_dependencies.h"

#include <sys/stat.h>
#include <unistd.h>

#include "abi_loader/abi_loader.h"
#include "abi_loader/containers.h"
#include "abi_loader/soname.h"
#include "mpiexec/agent/elf_file.h"

#define DEFAULT_FOLDERS "/lib64:/usr/lib64:/lib:/usr/lib"

/* Only this many arguments are examined. A wrapper names its program early, and the rest may be thousands of
 * files. */
enum { WRAPPER_WORDS = 32 };

struct loaded {
    char *path;
    int loader; /* the index of the file that first needed it, or -1 */
    struct elf_file elf;
};

struct search {
    const char *library_path;
    struct loaded *files;
    int count;
    struct words names; /* that have been looked for */
    const char *abi;
    bool is_for_other_machine;
    bool is_native;      /* it loads this installation with no variable set */
    bool has_fixed_path; /* to another MPI library, which overrides LD_LIBRARY_PATH */
};

static char *expand_origin(const char *folder, const char *holder)
{
    size_t length = starts_with(folder, "$ORIGIN") ? 7 : starts_with(folder, "${ORIGIN}") ? 9 : 0;
    int origin = length ? (int)(basename(holder) - holder) : 0;
    return format_text("%.*s%s", origin, holder, *folder ? folder + length : ".");
}

/* `folders` is a search path of the file `holder`, and may be NULL. */
static char *find_in_folders(const char *folders, const char *holder, const char *name)
{
    char *copy = copy_unless_empty(folders);
    char *path = NULL;
    for (char *rest = copy; rest && !path;) {
        char *folder = expand_origin(strsep(&rest, ":"), holder);
        struct stat status;
        path = format_text("%s/%s", folder, name);
        free(folder);
        if (stat(path, &status) != 0) {
            free(path);
            path = NULL;
        }
    }
    free(copy);
    return path;
}

/* Searches what takes precedence over LD_LIBRARY_PATH: a full path, and DT_RPATH. */
static char *find_fixed_path(const struct search *search, int index, const char *name)
{
    if (strchr(name, '/'))
        return expand_origin(name, search->files[index].path);
    if (search->files[index].elf.runpath)
        return NULL;
    char *path = NULL;
    for (; index >= 0 && !path; index = search->files[index].loader)
        path = find_in_folders(search->files[index].elf.rpath, search->files[index].path, name);
    return path;
}

static char *find_library(const struct search *search, int index, const char *name)
{
    char *path = find_fixed_path(search, index, name);
    if (!path)
        path = find_in_folders(search->library_path, search->files[0].path, name);
    if (!path)
        path = find_in_folders(search->files[index].elf.runpath, search->files[index].path, name);
    if (!path)
        path = elf_file_find_in_cache(name);
    return path ? path : find_in_folders(DEFAULT_FOLDERS, "", name);
}

/* Takes ownership of the path, which may be NULL. */
static void add_file(struct search *search, char *path, int loader)
{
    struct elf_file elf;
    if (!path || !elf_file_read(path, &elf)) {
        free(path);
        return;
    }
    search->files = grow(search->files, search->count, sizeof *search->files);
    search->files[search->count++] = (struct loaded){path, loader, elf};
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat first;
    struct stat second;
    return one && stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Returns false if Dunlin has no library of this name. */
static bool record_mpi_library(struct search *search, int index, const char *name)
{
    char ours[PATH_MAX];
    int abi = starts_with(basename(name), "libmpi") ? 0 : ABI_LOADER_ABIS;
    while (abi < ABI_LOADER_ABIS && !abi_loader_find(abi_loader_abis[abi], basename(name), ours))
        abi++;
    if (abi == ABI_LOADER_ABIS)
        return false;
    char *fixed = find_fixed_path(search, index, name);
    search->has_fixed_path |= fixed != NULL;
    free(fixed);
    if (!search->abi) {
        char *found = abi == 0 ? find_library(search, index, name) : NULL;
        search->abi = abi_loader_abis[abi];
        search->is_native = is_same_file(found, ours);
        free(found);
    }
    return true;
}

static bool is_worth_reading(const struct search *search, const char *name)
{
    static const char *const system_libraries[] = {"libc.so.",  "libm.so.",       "libdl.so.",
                                                   "librt.so.", "libpthread.so.", "ld-linux"};
    for (size_t i = 0; i < LENGTH_OF(system_libraries); i++)
        if (starts_with(name, system_libraries[i]))
            return false;
    for (int i = 0; i < search->names.count; i++)
        if (strcmp(name, search->names.items[i]) == 0)
            return false;
    return true;
}

static void follow_dependencies(struct search *search, int index)
{
    const struct words needed = search->files[index].elf.needed;
    int first_new = search->names.count;
    for (int i = 0; i < needed.count; i++)
        if (is_worth_reading(search, needed.items[i]) && !record_mpi_library(search, index, needed.items[i]))
            words_add(&search->names, needed.items[i]);
    for (int i = first_new; !search->is_native && i < search->names.count; i++)
        add_file(search, find_library(search, index, search->names.items[i]), index);
}

static void free_search(struct search *search)
{
    for (int i = 0; i < search->count; i++) {
        elf_file_free(&search->files[i].elf);
        free(search->files[i].path);
    }
    free(search->files);
    words_free(&search->names);
}

/* The entry is not added twice: a job that a rank starts has inherited it. */
static void prepend(struct words *environment, const struct abi_loader_variable *variable)
{
    const char *list = words_value(environment, variable->name);
    size_t length = strlen(variable->entry);
    if (list && starts_with(list, variable->entry) && (!list[length] || list[length] == ':'))
        return;
    char *value = format_text("%s%s%s", variable->entry, list && *list ? ":" : "", list ? list : "");
    words_set(environment, variable->name, value);
    free(value);
}

static char *select_abi(const char *abi, int variable_count, struct words *environment)
{
    struct abi_loader_variable variables[ABI_LOADER_VARIABLES];
    const char *problem = abi_loader_variables(abi, variables);
    if (problem)
        return format_text("the %s ABI is needed, but %s", abi, problem);
    for (int i = 0; i < variable_count; i++)
        prepend(environment, &variables[i]);
    return NULL;
}

static char *select_needed_abi(const struct search *search, struct words *environment)
{
    for (const struct loaded *file = search->files; file < search->files + search->count; file++)
        if (file->elf.unsupported)
            return format_text("%s uses %s", file->path, file->elf.unsupported);
    return select_abi(search->abi, search->has_fixed_path ? ABI_LOADER_VARIABLES : ABI_LOADER_PLAIN_VARIABLES,
                      environment);
}

static struct search search_dependencies(const char *program, const struct words *environment)
{
    struct search search = {.library_path = words_value(environment, "LD_LIBRARY_PATH")};
    add_file(&search, realpath(program, NULL), -1);
    search.is_for_other_machine = search.count == 0 && elf_file_is_for_other_machine(program);
    for (int index = 0; index < search.count && !search.is_native; index++)
        follow_dependencies(&search, index);
    return search;
}

/* Empty unless the word names a program. */
static struct search search_argument(const char *word, const char *folder, const struct words *environment)
{
    char *path = word[0] == '/'      ? copy_unless_empty(word)
                 : strchr(word, '/') ? format_text("%s/%s", folder, word)
                                     : find_in_folders(words_value(environment, "PATH"), "", word);
    struct search search =
        path && access(path, X_OK) == 0 ? search_dependencies(path, environment) : (struct search){0};
    free(path);
    return search;
}

enum wrapped { WRAPPED_UNKNOWN, WRAPPED_OTHER_SYSTEM, WRAPPED_DUNLIN, WRAPPED_FIXED_OPEN_MPI };

/* Classifies the program that a wrapper command runs, as in `taskset -c 0 ./program`. */
static enum wrapped find_wrapped(const struct invocation *invocation, const struct words *environment)
{
    enum wrapped wrapped = WRAPPED_UNKNOWN;
    for (int i = 0; wrapped == WRAPPED_UNKNOWN && i < minimum(invocation->words->count, WRAPPER_WORDS); i++) {
        const char *word = invocation->words->items[i];
        if (is_container_or_emulator(word))
            return WRAPPED_OTHER_SYSTEM;
        if (i == 0 || word[0] == '-')
            continue;
        struct search search = search_argument(word, invocation->folder, environment);
        if (search.is_for_other_machine)
            wrapped = WRAPPED_OTHER_SYSTEM;
        else if (search.is_native)
            wrapped = WRAPPED_DUNLIN;
        else if (search.has_fixed_path && strcmp(search.abi, "openmpi") == 0)
            wrapped = WRAPPED_FIXED_OPEN_MPI;
        free_search(&search);
    }
    return wrapped;
}

/* Whether Open MPI is what dlopen("libmpi.so") finds, as mpi4py's wheels call it. */
static bool is_open_mpi_the_default(const char *library_path)
{
    struct loaded caller = {.path = "", .loader = -1};
    char *path =
        find_library(&(struct search){.library_path = library_path, .files = &caller}, 0, "libmpi.so");
    bool is_default = path && is_open_mpi(path);
    free(path);
    return is_default;
}

/* Sets up the automatic auditor. If it is not installed, the command runs without it, and Open MPI fails at
 * CONTROL_GUARD. A wrapped program with a fixed path to Open MPI also gets that ABI's auditor, because the
 * automatic one removes itself under Valgrind. */
static void select_automatically(const struct invocation *invocation, struct words *environment)
{
    struct abi_loader_variable variables[ABI_LOADER_VARIABLES];
    enum wrapped wrapped = find_wrapped(invocation, environment);
    if (wrapped == WRAPPED_OTHER_SYSTEM || wrapped == WRAPPED_DUNLIN ||
        abi_loader_variables(ABI_LOADER_AUTO, variables))
        return;
    if (is_open_mpi_the_default(words_value(environment, "LD_LIBRARY_PATH")))
        abi_loader_find("openmpi", "", variables[0].entry);
    for (int i = 0; i < ABI_LOADER_VARIABLES; i++)
        prepend(environment, &variables[i]);
    if (wrapped == WRAPPED_FIXED_OPEN_MPI)
        free(select_abi("openmpi", ABI_LOADER_VARIABLES, environment));
}

char *load_dunlin_for(const struct invocation *invocation, struct words *environment, bool *loads_dunlin)
{
    *loads_dunlin = false;
    if (strcmp(invocation->abi, NO_ABI) == 0)
        return NULL;
    struct search search = search_dependencies(invocation->program, environment);
    if (search.is_for_other_machine)
        return NULL;
    char *problem = NULL;
    if (search.abi && !search.is_native)
        problem = select_needed_abi(&search, environment);
    else if (!search.abi && *invocation->abi)
        problem = select_abi(invocation->abi, ABI_LOADER_VARIABLES, environment);
    else if (!search.abi)
        select_automatically(invocation, environment);
    *loads_dunlin = search.abi != NULL;
    free_search(&search);
    return problem;
}
