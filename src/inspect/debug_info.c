#include "inspect/debug_info.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "inspect/libdw_abi.h"
#include "os/compiler.h"
#include "os/large_stack.h"

struct elf_file {
    struct elf_file *next;
    Dwfl *session;
    Dwfl_Module *module; /* NULL if the file cannot be read */
    char path[];
};

struct query {
    const char *path;
    uint64_t address;
    struct source_line answer;
};

// NOLINTNEXTLINE(bugprone-macro-parentheses): it makes a declaration
#define DECLARE(result, name, parameters) result(*name) parameters;
#define LOAD(result, name, parameters) &&(*(void **)&libdw.name = dlsym(handle, #name))

static struct {
    LIBDW_FUNCTIONS(DECLARE)
} libdw;

static struct elf_file *files;

static bool load_libdw(void)
{
    static bool was_tried;
    static bool is_loaded;
    if (!was_tried) {
        void *handle = dlopen(LIBDW, RTLD_NOW);
        is_loaded = handle LIBDW_FUNCTIONS(LOAD);
    }
    was_tried = true;
    return is_loaded;
}

/* The checksum rejects the debug file of another build, whose lines would be wrong. */
static int open_with_checksum(const char *path, uint32_t checksum)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return -1;
    unsigned char bytes[4 * KIB];
    unsigned long sum = 0;
    for (ssize_t count; (count = read(descriptor, bytes, sizeof bytes)) > 0;)
        sum = libdw.crc32(sum, bytes, count);
    if (sum == checksum)
        return descriptor;
    close(descriptor);
    return -1;
}

/* Looks for the file that .gnu_debuglink names in the folders where gdb does. */
static int open_linked_file(const char *path, const char *link, uint32_t checksum)
{
    static const char *const around_folder[][2] = {{"", ""}, {"", "/.debug"}, {"/usr/lib/debug", ""}};
    char *folder = realpath(path, NULL);
    if (!folder)
        return -1;
    *strrchr(folder, '/') = '\0';
    int descriptor = -1;
    for (size_t index = 0; index < LENGTH_OF(around_folder) && descriptor < 0; index++) {
        char *candidate;
        if (asprintf(&candidate, "%s%s%s/%s", around_folder[index][0], folder, around_folder[index][1],
                     link) < 0)
            break;
        descriptor = open_with_checksum(candidate, checksum);
        free(candidate);
    }
    free(folder);
    return descriptor;
}

/* Replaces dwfl_standard_find_debuginfo, which would have every rank ask the servers of DEBUGINFOD_URLS. A
 * call without a checksum is for the common file of dwz, which libdw finds by itself. */
static int find_separate_file(Dwfl_Module *module, void **data, const char *name, uint64_t base,
                              const char *path, const char *link, uint32_t checksum, char **found_path)
{
    int descriptor =
        libdw.dwfl_build_id_find_debuginfo(module, data, name, base, path, link, checksum, found_path);
    if (descriptor < 0)
        return link && checksum ? open_linked_file(path, link, checksum) : -1;
    (void)fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    return descriptor;
}

/* libdw owns the descriptor once it accepts the file. */
static Dwfl_Module *add_module(Dwfl *session, const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    Dwfl_Module *module = libdw.dwfl_report_elf(session, path, path, descriptor, 0, true);
    if (!module)
        close(descriptor);
    return module;
}

static Dwfl_Module *module_for(const char *path)
{
    static const struct libdw_callbacks callbacks = {.find_debuginfo = find_separate_file};
    for (const struct elf_file *file = files; file; file = file->next)
        if (strcmp(file->path, path) == 0)
            return file->module;
    size_t length = strlen(path) + 1;
    struct elf_file *file = malloc(sizeof *file + length);
    if (!file)
        return NULL;
    memcpy(file->path, path, length);
    file->session = libdw.dwfl_begin(&callbacks);
    file->module = file->session ? add_module(file->session, path) : NULL;
    file->next = files;
    files = file;
    return file->module;
}

/* Before release 0.191, dwfl_module_getsrc needs .debug_aranges, which clang does not write. */
static Dwarf_Line *line_at(Dwfl_Module *module, uint64_t address)
{
    Dwarf_Line *line = NULL;
    uint64_t bias;
    for (libdw_unit *unit = NULL; !line && (unit = libdw.dwfl_module_nextcu(module, unit, &bias));)
        if (libdw.dwarf_haspc(unit, address - bias) > 0)
            line = libdw.dwarf_getsrc_die(unit, address - bias);
    return line;
}

static int look_up(void *argument)
{
    struct query *query = argument;
    Dwfl_Module *module = load_libdw() ? module_for(query->path) : NULL;
    if (!module)
        return 0;
    Dwarf_Line *line = line_at(module, query->address);
    /* Line 0 marks code that the compiler has merged from several lines. */
    if (line && libdw.dwarf_lineno(line, &query->answer.number) == 0 && query->answer.number > 0)
        query->answer.file = libdw.dwarf_linesrc(line, NULL, NULL);
    if (!query->answer.file)
        query->answer.function = libdw.dwfl_module_addrname(module, query->address);
    return 0;
}

struct source_line debug_info_find(const char *path, uint64_t address)
{
    struct query query = {path, address, {0}};
    large_stack_call(look_up, &query);
    return query.answer;
}

static int close_files(void *unused)
{
    (void)unused;
    while (files) {
        struct elf_file *file = files;
        files = file->next;
        libdw.dwfl_end(file->session);
        free(file);
    }
    return 0;
}

void debug_info_close(void)
{
    if (files)
        large_stack_call(close_files, NULL);
}
