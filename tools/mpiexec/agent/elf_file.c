#include "mpiexec/agent/elf_file.h"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CACHE_FILE "/etc/ld.so.cache"
#define CACHE_MAGIC "glibc-ld.so.cache1.1"

extern const ElfW(Ehdr) own_header __asm__("__ehdr_start");

struct cache_header {
    char magic[sizeof CACHE_MAGIC - 1];
    uint32_t count;
    uint32_t unused[6];
};

struct cache_entry {
    uint32_t flags;
    uint32_t name; /* this and the path are offsets from the header */
    uint32_t path;
    uint32_t unused[3];
};

/* Empty on failure. */
static struct reader map_file(const char *path)
{
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return (struct reader){0};
    bool is_regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
    void *bytes = is_regular ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    close(file);
    return bytes == MAP_FAILED ? (struct reader){0} : reader_of(bytes, status.st_size);
}

static void unmap_file(struct reader file)
{
    if (file.next)
        munmap((void *)file.next, file.left);
}

/* The range is cut off at the end of `whole`. */
static struct reader part_of(struct reader whole, uint64_t offset, uint64_t length)
{
    if (offset >= whole.left)
        return (struct reader){0};
    return reader_of(whole.next + offset, length < whole.left - offset ? length : whole.left - offset);
}

static bool take(struct reader *reader, void *record, size_t size)
{
    get_raw(reader, record, size);
    return !reader->failed;
}

static const char *string_at(struct reader strings, uint64_t offset)
{
    struct reader rest = part_of(strings, offset, UINT64_MAX);
    return rest.left && memchr(rest.next, '\0', rest.left) ? (const char *)rest.next : "";
}

/* Empty if the file is not for this machine. */
static struct reader find_segments(struct reader file)
{
    ElfW(Ehdr) header;
    struct reader start = file;
    if (!take(&start, &header, sizeof header) || memcmp(&header, &own_header, EI_VERSION) != 0 ||
        header.e_machine != own_header.e_machine)
        return (struct reader){0};
    return part_of(file, header.e_phoff, header.e_phnum * sizeof(ElfW(Phdr)));
}

static struct reader find_tags(struct reader file)
{
    struct reader segments = find_segments(file);
    for (ElfW(Phdr) segment; take(&segments, &segment, sizeof segment);)
        if (segment.p_type == PT_DYNAMIC)
            return part_of(file, segment.p_offset, segment.p_filesz);
    return (struct reader){0};
}

static uint64_t tag_value(struct reader tags, int wanted)
{
    for (ElfW(Dyn) tag; take(&tags, &tag, sizeof tag) && tag.d_tag != DT_NULL;)
        if (tag.d_tag == wanted)
            return tag.d_un.d_val;
    return UINT64_MAX;
}

static struct reader find_strings(struct reader file, struct reader tags)
{
    uint64_t address = tag_value(tags, DT_STRTAB);
    struct reader segments = find_segments(file);
    for (ElfW(Phdr) segment; take(&segments, &segment, sizeof segment);)
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
            return part_of(file, segment.p_offset + (address - segment.p_vaddr), tag_value(tags, DT_STRSZ));
    return (struct reader){0};
}

/* gfortran's names for what is in a module start with two underscores. Intel's and NVIDIA's compilers write
 * mpi_f08_types_..., and flang _QMmpi_f08_types... */
static bool is_of_other_compilers_f08(const char *symbol)
{
    return starts_with(symbol, "mpi_f08_") || starts_with(symbol, "_QMmpi_f08");
}

/* The string table includes the names of all imported symbols. */
static const char *find_unsupported(struct reader strings)
{
    for (size_t offset = 0; offset < strings.left; offset += strlen(string_at(strings, offset)) + 1) {
        if (is_of_other_compilers_f08(string_at(strings, offset)))
            return "the mpi_f08 module of a compiler other than gfortran, which Dunlin cannot stand in for; "
                   "compile it with Dunlin's mpifort";
        if (strcmp(string_at(strings, offset), "_ZN3MPI10COMM_WORLDE") == 0)
            return "the C++ bindings (MPI::COMM_WORLD), which MPI 3.0 removed and Dunlin lacks; use the C "
                   "interface";
    }
    return NULL;
}

static void read_dependencies(struct reader tags, struct reader strings, struct elf_file *elf)
{
    elf->runpath = copy_unless_empty(string_at(strings, tag_value(tags, DT_RUNPATH)));
    if (!elf->runpath)
        elf->rpath = copy_unless_empty(string_at(strings, tag_value(tags, DT_RPATH)));
    bool needs_other_mpi = false;
    for (ElfW(Dyn) tag; take(&tags, &tag, sizeof tag) && tag.d_tag != DT_NULL;) {
        const char *name = tag.d_tag == DT_NEEDED ? string_at(strings, tag.d_un.d_val) : "";
        if (*name)
            words_add(&elf->needed, name);
        needs_other_mpi |= starts_with(basename(name), "libmpi") && !strstr(name, "_abi.");
    }
    elf->unsupported = needs_other_mpi ? find_unsupported(strings) : NULL;
}

bool elf_file_read(const char *path, struct elf_file *elf)
{
    *elf = (struct elf_file){0};
    struct reader file = map_file(path);
    struct reader tags = find_tags(file);
    read_dependencies(tags, find_strings(file, tags), elf);
    unmap_file(file);
    return tags.left > 0;
}

void elf_file_free(struct elf_file *elf)
{
    words_free(&elf->needed);
    free(elf->rpath);
    free(elf->runpath);
}

static bool is_for_this_machine(const char *path)
{
    struct reader file = map_file(path);
    bool fits = find_segments(file).left > 0;
    unmap_file(file);
    return fits;
}

bool elf_file_is_for_other_machine(const char *path)
{
    struct reader file = map_file(path);
    bool is_other =
        file.left >= SELFMAG && memcmp(file.next, ELFMAG, SELFMAG) == 0 && !find_segments(file).left;
    unmap_file(file);
    return is_other;
}

/* Before glibc 2.32 a table of an older format comes first. */
char *elf_file_find_in_cache(const char *name)
{
    struct reader file = map_file(CACHE_FILE);
    const uint8_t *start = file.left ? memmem(file.next, file.left, CACHE_MAGIC, strlen(CACHE_MAGIC)) : NULL;
    struct reader cache = part_of(file, start ? (size_t)(start - file.next) : file.left, UINT64_MAX);
    struct reader entries = cache;
    struct cache_header header;
    struct cache_entry entry;
    char *path = NULL;
    take(&entries, &header, sizeof header);
    for (; !path && header.count > 0 && take(&entries, &entry, sizeof entry); header.count--)
        if (strcmp(string_at(cache, entry.name), name) == 0 &&
            is_for_this_machine(string_at(cache, entry.path)))
            path = copy_unless_empty(string_at(cache, entry.path));
    unmap_file(file);
    return path;
}
