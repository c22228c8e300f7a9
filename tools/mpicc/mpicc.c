/* mpicc, mpicxx and mpifort: run the compiler with the header and library that lie beside this program.
 *
 * The build defines PROGRAM, LANGUAGE, the default COMPILER, and the VARIABLE that ends the names of the
 * environment variables which override it. Queries are spelt as MPICH and Open MPI spell them, since build
 * systems know those two.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/compiler.h"

#ifdef IS_FORTRAN
enum { COMPILES_FORTRAN = true };
static const char *const override_endings[] = {VARIABLE, "F90", "F77"};
#else
enum { COMPILES_FORTRAN = false };
static const char *const override_endings[] = {VARIABLE};
#endif

#define ABI_VARIABLE "DUNLIN_BUILD_ABI"
#define MISMATCH_OPTION "-fallow-argument-mismatch"

static const struct abi {
    const char *name;
    const char *subfolder; /* of include and of lib; empty for the standard ABI, which is the default */
    const char *c_library;
    const char *fortran_library;
} abis[] = {
    {"standard", "", "mpi_abi", "mpifort_abi"},
    {"mpich", "/dunlin/mpich", "mpi", "mpifort"},
    {"openmpi", "/dunlin/openmpi", "mpi", "mpi_mpifh"},
};

enum part {
    PART_COMPILER = 1 << 0,
    PART_COMPILE = 1 << 1,
    PART_ARGUMENTS = 1 << 2,
    PART_LINK = 1 << 3,
    PART_INCLUDE_FOLDER = 1 << 4,
    PART_LIBRARY_FOLDER = 1 << 5,
    PART_LIBRARY_NAME = 1 << 6,
    PART_VERSION = 1 << 7,
    WHOLE_COMMAND = PART_COMPILER | PART_COMPILE | PART_ARGUMENTS | PART_LINK,
};

static const struct query {
    const char *name;
    unsigned parts;
} queries[] = {
    {"-show", WHOLE_COMMAND},
    {"-showme", WHOLE_COMMAND},
    {"-compile-info", WHOLE_COMMAND & ~PART_LINK},
    {"-compile_info", WHOLE_COMMAND & ~PART_LINK},
    {"-link-info", WHOLE_COMMAND},
    {"-link_info", WHOLE_COMMAND},
    {"-show-compile-info", PART_COMPILE},
    {"-show-link-info", PART_LINK},
    {"-showme:command", PART_COMPILER},
    {"-showme:compile", PART_COMPILE},
    {"-showme:link", PART_LINK},
    {"-showme:incdirs", PART_INCLUDE_FOLDER},
    {"-showme:libdirs", PART_LIBRARY_FOLDER},
    {"-showme:libs", PART_LIBRARY_NAME},
    {"-showme:version", PART_VERSION},
};

/* Ends with NULL once it has a word. */
struct words {
    char **each;
    int count;
};

struct request {
    const struct query *query; /* NULL to run the compiler */
    const char *compiler;
    const struct abi *abi;
    struct words arguments;
    bool has_input;
    bool stops_before_linking;
};

static _Noreturn void fail(const char *action, const char *subject)
{
    fprintf(stderr, PROGRAM ": cannot %s %s: %s\n", action, subject, strerror(errno));
    exit(errno == ENOENT ? 127 : 1);
}

static void add_joined(struct words *words, const char *start, const char *end)
{
    words->each = reallocarray(words->each, words->count + 2, sizeof *words->each);
    if (!words->each || asprintf(&words->each[words->count], "%s%s", start, end) < 0)
        fail("build", "the command");
    words->each[++words->count] = NULL;
}

static void add(struct words *words, const char *word)
{
    add_joined(words, word, "");
}

static void free_words(struct words *words)
{
    for (int index = 0; index < words->count; index++)
        free(words->each[index]);
    free(words->each);
}

/* A compiler may be named with a launcher or options, as in "ccache gcc -m64". */
static void add_compiler(struct words *words, const char *compiler)
{
    while (*(compiler += strspn(compiler, " \t"))) {
        size_t length = strcspn(compiler, " \t");
        add(words, compiler);
        words->each[words->count - 1][length] = '\0';
        compiler += length;
    }
}

static bool is_blank(const char *text)
{
    return !text || !text[strspn(text, " \t")];
}

static const char *default_compiler(void)
{
    const char *const families[] = {"DUNLIN", "MPICH", "OMPI"};
    for (size_t family = 0; family < LENGTH_OF(families); family++) {
        for (size_t ending = 0; ending < LENGTH_OF(override_endings); ending++) {
            char name[16];
            snprintf(name, sizeof name, "%s_%s", families[family], override_endings[ending]);
            if (!is_blank(getenv(name)))
                return getenv(name);
        }
    }
    return COMPILER;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static const struct query *find_query(const char *argument)
{
    const char *name = starts_with(argument, "--") ? argument + 1 : argument;
    for (size_t index = 0; index < LENGTH_OF(queries); index++)
        if (strcmp(name, queries[index].name) == 0)
            return &queries[index];
    if (!starts_with(name, "-showme:"))
        return NULL;
    fprintf(stderr, PROGRAM ": %s is not a query; the queries are", argument);
    for (size_t index = 0; index < LENGTH_OF(queries); index++)
        fprintf(stderr, " %s", queries[index].name);
    fputc('\n', stderr);
    exit(1);
}

static bool stops_before_linking(const char *argument)
{
    const char *const options[] = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"};
    for (size_t index = 0; index < LENGTH_OF(options); index++)
        if (strcmp(argument, options[index]) == 0)
            return true;
    return false;
}

static bool names_compiler(const char *argument)
{
    const char *const options[] = {"-cc=", "-cxx=", "-fc=", "-f90=", "-f77="};
    for (size_t index = 0; index < LENGTH_OF(options); index++)
        if (starts_with(argument, options[index]))
            return !is_blank(argument + strlen(options[index]));
    return false;
}

static bool is_input(const char *argument)
{
    return argument[0] != '-' || !argument[1] || starts_with(argument, "-l") || starts_with(argument, "-Wl,");
}

static const struct abi *find_abi(const char *name, const char *origin)
{
    for (size_t index = 0; name && index < LENGTH_OF(abis); index++)
        if (strcmp(name, abis[index].name) == 0)
            return &abis[index];
    fprintf(stderr, PROGRAM ": %s must be mpich, openmpi or standard, not \"%s\"\n", origin,
            name ? name : "");
    exit(1);
}

static struct request read_request(char **argument)
{
    struct request request = {.compiler = default_compiler()};
    for (bool is_linker_argument = false; *argument;
         is_linker_argument = strcmp(*argument++, "-Xlinker") == 0) {
        const struct query *query = find_query(*argument);
        if (query) {
            request.query = query;
        } else if (strcmp(*argument, "--abi") == 0) {
            request.abi = find_abi(*++argument, "--abi");
        } else if (starts_with(*argument, "--abi=")) {
            request.abi = find_abi(strchr(*argument, '=') + 1, "--abi");
        } else if (names_compiler(*argument)) {
            request.compiler = strchr(*argument, '=') + 1;
        } else {
            add(&request.arguments, *argument);
            request.has_input |= is_input(*argument);
            request.stops_before_linking |= !is_linker_argument && stops_before_linking(*argument);
        }
    }
    if (!request.abi)
        request.abi = is_blank(getenv(ABI_VARIABLE)) ? abis : find_abi(getenv(ABI_VARIABLE), ABI_VARIABLE);
    return request;
}

/* With no input, as in "mpicc -v", the library would be taken for one and the compiler would try to link. */
static unsigned wanted_parts(const struct request *request)
{
    unsigned parts = request->query ? request->query->parts : WHOLE_COMMAND;
    bool links = !request->stops_before_linking && (request->has_input || request->query);
    return parts == WHOLE_COMMAND && !links ? parts & ~PART_LINK : parts;
}

/* The ABI's part of the folder of this name beside our own. */
static void find_folder(const char *name, const struct abi *abi, char folder[PATH_MAX])
{
    char path[PATH_MAX];
    if (!realpath("/proc/self/exe", path) && !realpath((const char *)getauxval(AT_EXECFN), path))
        fail("find", "its own folder");
    for (int level = 0; level < 2 && path[0]; level++)
        *strrchr(path, '/') = '\0';
    errno = ENAMETOOLONG;
    if (snprintf(folder, PATH_MAX, "%s/%s%s", path, name, abi->subfolder) >= PATH_MAX)
        fail("use", path);
    if (*abi->subfolder && access(folder, F_OK) != 0) {
        fprintf(stderr, PROGRAM ": this Dunlin was built or installed without the %s ABI: %s: %s\n",
                abi->name, folder, strerror(errno));
        exit(1);
    }
}

static void add_libraries(struct words *words, const struct abi *abi, const char *option)
{
    if (COMPILES_FORTRAN)
        add_joined(words, option, abi->fortran_library);
    add_joined(words, option, abi->c_library);
}

/* Adds options for the linker as one word, which build systems keep whole, unless -Wl would split one. */
static void add_for_linker(struct words *words, const struct words *options, bool has_comma)
{
    if (!has_comma)
        add(words, "-Wl");
    for (int index = 0; index < options->count; index++) {
        if (has_comma) {
            add(words, "-Xlinker");
            add(words, options->each[index]);
            continue;
        }
        char *start = words->each[words->count - 1];
        if (asprintf(&words->each[words->count - 1], "%s,%s", start, options->each[index]) < 0)
            fail("build", "the command");
        free(start);
    }
}

static int is_soname(const struct dirent *file)
{
    return fnmatch("libmpi*.so.[0-9]*", file->d_name, 0) == 0;
}

/* A library that was built for the other MPI may need any of that MPI's libraries, and the loader would look
 * for them without the program's run-time path. So the program itself needs them all, and they are loaded
 * first. */
static void add_every_soname(struct words *words, const char *folder)
{
    struct dirent **files;
    int count = scandir(folder, &files, is_soname, alphasort);
    if (count < 0)
        fail("list", folder);
    struct words options = {0};
    add(&options, "--push-state");
    add(&options, "--no-as-needed");
    for (int index = 0; index < count; index++) {
        char file[NAME_MAX + 2];
        snprintf(file, sizeof file, "/%s", files[index]->d_name);
        add_joined(&options, folder, file);
        free(files[index]);
    }
    free(files);
    add(&options, "--pop-state");
    add_for_linker(words, &options, strchr(folder, ','));
    free_words(&options);
}

/* The wheel has no links, and so a drop-in library has only its soname there. */
static bool has_link_name(const char *folder)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/libmpi.so", folder) < PATH_MAX && access(path, F_OK) == 0;
}

static void add_link_options(struct words *words, const struct abi *abi, const char *folder)
{
    add_joined(words, "-L", folder);
    if (strchr(folder, ',')) { /* -Wl would split it */
        add(words, "-Xlinker");
        add_joined(words, "-rpath=", folder);
    } else {
        add_joined(words, "-Wl,-rpath,", folder);
    }
    if (*abi->subfolder)
        add_every_soname(words, folder);
    if (!*abi->subfolder || has_link_name(folder))
        add_libraries(words, abi, "-l");
}

/* False also if the command cannot be run. Its output is discarded. */
static bool succeeds_quietly(char **command)
{
    posix_spawn_file_actions_t actions;
    if ((errno = posix_spawn_file_actions_init(&actions)) ||
        (errno = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0)) ||
        (errno = posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO)) ||
        (errno = posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDERR_FILENO)))
        fail("ask", command[0]);
    pid_t child;
    int status;
    bool has_started = posix_spawnp(&child, command[0], &actions, NULL, command, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    return has_started && waitpid(child, &status, 0) == child && status == 0;
}

/* mpif.h declares no procedures, so gfortran compares the calls of one with each other. Since version 10,
 * buffers of different types or ranks are an error without this option. Earlier versions refuse it. */
static bool takes_mismatch_option(const char *compiler)
{
    struct words trial = {0};
    add_compiler(&trial, compiler);
    add_compiler(&trial, MISMATCH_OPTION " -### -c -x f95 /dev/null");
    bool takes_it = succeeds_quietly(trial.each);
    free_words(&trial);
    return takes_it;
}

static struct words compose(const struct request *request, unsigned parts)
{
    char include[PATH_MAX];
    char library[PATH_MAX];
    find_folder("include", request->abi, include);
    find_folder("lib", request->abi, library);
    struct words words = {0};
    if (parts & PART_COMPILER)
        add_compiler(&words, request->compiler);
    if (parts & PART_COMPILE)
        add_joined(&words, "-I", include);
    if (parts & PART_COMPILE && COMPILES_FORTRAN && takes_mismatch_option(request->compiler))
        add(&words, MISMATCH_OPTION);
    for (int index = 0; parts & PART_ARGUMENTS && index < request->arguments.count; index++)
        add(&words, request->arguments.each[index]);
    if (parts & PART_LINK)
        add_link_options(&words, request->abi, library);
    if (parts & (PART_INCLUDE_FOLDER | PART_LIBRARY_FOLDER))
        add(&words, parts & PART_INCLUDE_FOLDER ? include : library);
    if (parts & PART_LIBRARY_NAME)
        add_libraries(&words, request->abi, "");
    return words;
}

/* Quotes for a shell, and in the one way that CMake's FindMPI reads: double quotes, after the option. */
static void print_word(const char *word)
{
    const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_+=/.,:@%";
    if (word[0] && !word[strspn(word, plain)]) {
        fputs(word, stdout);
        return;
    }
    int option = starts_with(word, "-Wl,") ? 4 : starts_with(word, "-I") || starts_with(word, "-L") ? 2 : 0;
    printf("%.*s\"", option, word);
    for (const char *letter = word + option; *letter; letter++)
        printf("%s%c", strchr("\"\\$`", *letter) ? "\\" : "", *letter);
    putchar('"');
}

int main(int argc, char **argv)
{
    struct request request = read_request(argv + (argc > 0));
    unsigned parts = wanted_parts(&request);
    struct words words = compose(&request, parts);
    free_words(&request.arguments);
    if (!request.query) {
        execvp(words.each[0], words.each);
        fail("run the " LANGUAGE " compiler (DUNLIN_" VARIABLE " names another)", words.each[0]);
    }
    if (parts & PART_VERSION)
        fputs(PROGRAM ": Dunlin " DUNLIN_VERSION " (Language: " LANGUAGE ")", stdout);
    for (int index = 0; index < words.count; index++) {
        fputs(index ? " " : "", stdout);
        print_word(words.each[index]);
    }
    free_words(&words);
    if (puts("") == EOF || fflush(stdout))
        fail("write", "the answer");
    return 0;
}
