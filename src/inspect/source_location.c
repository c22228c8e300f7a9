#include "inspect/source_location.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "inspect/dwarf.h"

enum { FRAME_LIMIT = 64 };

static const struct link_map *module_of(const void *address)
{
    Dl_info unused;
    void *module;
    return dladdr1(address, &unused, &module, RTLD_DL_LINKMAP) ? module : NULL;
}

bool location_is_in_library(const void *address)
{
    static const char prefix[] = "libmpi";
    const struct link_map *module = module_of(address);
    const struct link_map *own = module_of(prefix);
    return module && (module == own || strncmp(basename(module->l_name), prefix, strlen(prefix)) == 0);
}

/* A sanitizer adds a frame before the first of ours. */
const void *location_of_call(void)
{
    void *frames[FRAME_LIMIT];
    int count = backtrace(frames, FRAME_LIMIT);
    bool has_entered = false;
    for (int frame = 0; frame < count; frame++) {
        bool is_ours = location_is_in_library(frames[frame]);
        if (has_entered && !is_ours)
            return frames[frame];
        has_entered |= is_ours;
    }
    return NULL;
}

static struct reader slice(struct reader file, uint64_t offset, uint64_t length)
{
    get_part(&file, offset);
    return get_part(&file, length);
}

static struct reader section_at(struct reader file, const Elf64_Ehdr *elf, uint64_t index, Elf64_Shdr *header)
{
    struct reader bytes = slice(file, elf->e_shoff + index * sizeof *header, sizeof *header);
    get_raw(&bytes, header, sizeof *header);
    return slice(file, header->sh_offset, header->sh_flags & SHF_COMPRESSED ? 0 : header->sh_size);
}

/* Empty if there is none. */
static struct reader section_named(struct reader file, const char *wanted)
{
    Elf64_Ehdr elf;
    Elf64_Shdr header;
    get_raw(&(struct reader){file.next, file.left, false}, &elf, sizeof elf);
    struct reader names = section_at(file, &elf, elf.e_shstrndx, &header);
    for (int index = 0; index < elf.e_shnum; index++) {
        struct reader section = section_at(file, &elf, index, &header);
        const char *name = string_at(names, header.sh_name);
        if (name && strcmp(name, wanted) == 0)
            return section;
    }
    return (struct reader){0};
}

static const char *function_at(struct reader symbols, struct reader names, uint64_t address)
{
    for (Elf64_Sym symbol; symbols.left >= sizeof symbol;) {
        get_raw(&symbols, &symbol, sizeof symbol);
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && address - symbol.st_value < symbol.st_size)
            return string_at(names, symbol.st_name);
    }
    return NULL;
}

static void describe_in(struct reader file, const char *module, uint64_t address, char text[LOCATION_LIMIT])
{
    struct dwarf dwarf = {section_named(file, ".debug_line"), section_named(file, ".debug_str"),
                          section_named(file, ".debug_line_str")};
    struct source_line line = dwarf_find_line(&dwarf, address);
    const char *function =
        function_at(section_named(file, ".symtab"), section_named(file, ".strtab"), address);
    if (!function)
        function = function_at(section_named(file, ".dynsym"), section_named(file, ".dynstr"), address);
    if (line.file)
        snprintf(text, LOCATION_LIMIT, "%s:%" PRId64, basename(line.file), line.number);
    else
        snprintf(text, LOCATION_LIMIT, "%.120s%s%s", function ? function : "", function ? "() in " : "",
                 module);
}

/* Empty if it cannot be mapped. */
static struct reader map_file(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return (struct reader){0};
    struct stat status;
    void *bytes = fstat(descriptor, &status) == 0
                      ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                      : MAP_FAILED;
    close(descriptor);
    return bytes == MAP_FAILED ? (struct reader){0} : reader_of(bytes, status.st_size);
}

void location_describe(const void *return_address, char text[LOCATION_LIMIT])
{
    const struct link_map *module = return_address ? module_of(return_address) : NULL;
    text[0] = '\0';
    if (!module)
        return;
    bool is_program = !module->l_name[0];
    struct reader file = map_file(is_program ? "/proc/self/exe" : module->l_name);
    /* The return address itself may belong to the next line. */
    describe_in(file, is_program ? program_invocation_short_name : basename(module->l_name),
                (uintptr_t)return_address - 1 - module->l_addr, text);
    if (file.next)
        munmap((void *)file.next, file.left);
}
