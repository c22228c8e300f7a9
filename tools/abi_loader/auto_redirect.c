/* The auditor for a command in which mpiexec sees no MPI: a wrapper, a script or an interpreter. It follows
 * the command through every exec, and loads Dunlin wherever Open MPI is asked for, since that cannot join a
 * job.
 *
 * The user did not ask for it, so it must break no program. With any auditor, glibc's loader has these
 * defects, and a program that would meet one is restarted:
 *
 * - Static thread-local storage (TLS) is laid out before the program's libraries are known. Libraries that
 *   need more than is spare get more through a tunable. Without that tunable, or for a larger alignment, the
 *   auditor goes.
 * - The TLS generation is advanced only if a library has TLS, as libc has. A program with TLS that does not
 *   load libc fails an assertion in _dl_allocate_tls_init, so the auditor goes.
 * - Before glibc 2.35, each lazily bound call goes through a slow trampoline. The auditor goes from a program
 *   that computes, unless nothing else can keep Open MPI out. Shells and tools such as env keep it.
 * - On AArch64 that trampoline also loses x8, the address for a returned struct, so the auditor always goes.
 *
 * A restart comes before the first instruction of the program or of its libraries' constructors. Only symbols
 * that every glibc has are used, since a program may bring a glibc of its own.
 */
#include <errno.h>
#include <gnu/lib-names.h>
#include <gnu/libc-version.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "abi_loader/abi_loader.h"
#include "abi_loader/auditor.h"
#include "abi_loader/containers.h"
#include "abi_loader/restart.h"

/* Of the 1,664 bytes that every glibc keeps spare, the rest is for libraries that dlopen loads. */
enum { SPARE_TLS = 1024 };

/* Static TLS is sure to have the alignment of the thread control block. */
#ifdef __x86_64__
enum { STATIC_TLS_ALIGNMENT = 64 };
#else
enum { STATIC_TLS_ALIGNMENT = 16 };
#endif

typedef ElfW(Phdr) program_header;

static const char *self;
static const struct link_map *loader;
static bool is_starting = true;
static bool has_slow_calls;
static bool has_broken_calls;
static bool is_compute_program; /* it loads libm or an MPI */
static bool has_fixed_path;     /* a DT_RPATH or a full path, which win over LD_LIBRARY_PATH */
static bool was_redirected;
static size_t tls_bytes;

/* These programs use Open MPI's internal symbols, or start an Open MPI job, so they need the real library. */
static bool is_tool_of_open_mpi(void)
{
    static const char *const tools[] = {"ompi_info", "oshmem_info", "orterun", "prte", "prterun"};
    static char program[PATH_MAX];
    bool is_known = readlink("/proc/self/exe", program, sizeof program - 1) > 0;
    for (size_t index = 0; is_known && index < LENGTH_OF(tools); index++)
        if (strcmp(basename(program), tools[index]) == 0)
            return true;
    return false;
}

EXPORT unsigned la_version(unsigned version)
{
    self = restart_find_auditor();
    if (!self)
        return 0;
    restart_env_with_job_variables();
    if (is_tool_of_open_mpi())
        restart_with_open_mpi();
    has_slow_calls = strverscmp(gnu_get_libc_version(), "2.35") < 0;
#ifdef __aarch64__
    has_broken_calls = version < 2; /* the fix came with version 2, in backports too */
#endif
    return agree_on_version(version);
}

/* The name "libmpi.so" may be any MPI's, so each path that the loader tries is checked. A library that is
 * replaced at that step keeps the tried path as its name, but Dunlin finds its files through its own path. So
 * the replacement is a stub that depends on Dunlin. */
static char *replace_candidate(const char *path)
{
    bool is_replaced = strcmp(basename(path), "libmpi.so") == 0 && is_open_mpi(path);
    return is_replaced ? find_beside(self, "libmpi_cxx.so.40") : NULL;
}

/* NOLINTBEGIN(readability-non-const-parameter,readability-inconsistent-*): link.h declares these. */
EXPORT char *la_objsearch(const char *name, uintptr_t *cookie, unsigned step)
{
    (void)cookie;
    if (!is_mpi_library(name))
        return (char *)name;
    char *path = step == LA_SER_ORIG ? find_replacement(self, name) : replace_candidate(name);
    was_redirected |= path != NULL;
    has_fixed_path |= path && step == LA_SER_ORIG && strchr(name, '/');
    return path ? path : (char *)name;
}

static bool has_rpath(const struct link_map *map)
{
    bool is_found = false;
    for (const ElfW(Dyn) *tag = map->l_ld; tag && tag->d_tag != DT_NULL; tag++) {
        if (tag->d_tag == DT_RUNPATH)
            return false;
        is_found |= tag->d_tag == DT_RPATH;
    }
    return is_found;
}

/* The loader has added l_addr to DT_STRTAB, unless the dynamic section is read-only. */
static bool needs_libc(const struct link_map *map)
{
    uintptr_t strings = 0;
    for (const ElfW(Dyn) *tag = map->l_ld; tag && tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag == DT_STRTAB)
            strings = tag->d_un.d_ptr + (tag->d_un.d_ptr < map->l_addr ? map->l_addr : 0);
    for (const ElfW(Dyn) *tag = map->l_ld; strings && tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag == DT_NEEDED && strcmp((const char *)strings + tag->d_un.d_val, LIBC_SO) == 0)
            return true;
    return false;
}

/* A library's first segment of a type, or the next one after `previous`; or NULL. A library is mapped from
 * its first byte on, at l_addr unless it was prelinked. */
static const program_header *find_segment(const struct link_map *map, unsigned type,
                                          const program_header *previous)
{
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)map->l_addr;
    unsigned char is_resident;
    if (mincore((void *)header, 1, &is_resident) != 0 || memcmp(header, ELFMAG, SELFMAG) != 0)
        return NULL;
    const program_header *first = (const program_header *)(map->l_addr + header->e_phoff);
    for (const program_header *next = previous ? previous + 1 : first; next < first + header->e_phnum; next++)
        if (next->p_type == type)
            return next;
    return NULL;
}

/* The version of glibc does not tell, because distributions have backported the tunable. */
static bool loader_has_tls_tunable(void)
{
    for (const program_header *segment = NULL; loader && (segment = find_segment(loader, PT_LOAD, segment));)
        if (memmem((const void *)(loader->l_addr + segment->p_vaddr), segment->p_filesz,
                   ABI_LOADER_TLS_TUNABLE, strlen(ABI_LOADER_TLS_TUNABLE) - strlen("=")))
            return true;
    return false;
}

static void make_room_for_tls(const program_header *tls)
{
    tls_bytes += tls->p_memsz + tls->p_align;
    if (tls->p_align > STATIC_TLS_ALIGNMENT ||
        (tls_bytes > SPARE_TLS && has_slow_calls && !(has_fixed_path && loader_has_tls_tunable())))
        restart_without_auditor();
    else if (tls_bytes > SPARE_TLS)
        restart_for_tls(tls_bytes - SPARE_TLS);
}

/* The loader reports the program first, then itself, then each library as it is mapped. */
EXPORT unsigned la_objopen(struct link_map *map, Lmid_t namespace, uintptr_t *cookie)
{
    (void)cookie;
    if (!is_starting || namespace != LM_ID_BASE)
        return 0;
    bool is_program = !map->l_prev;
    if (is_program && (has_broken_calls || !needs_libc(map)))
        restart_without_auditor();
    if (!is_program && !loader)
        loader = map;
    has_fixed_path |= has_rpath(map);
    is_compute_program |= is_mpi_library(map->l_name) || strcmp(basename(map->l_name), LIBM_SO) == 0;
    const program_header *tls = is_program ? NULL : find_segment(map, PT_TLS, NULL);
    if (tls)
        make_room_for_tls(tls);
    return 0;
}

/* Whether the program's prefix has an Open MPI. In a conda or pip environment, the interpreter loads that by
 * its full path. */
static bool has_open_mpi_beside(const char *program)
{
    static char path[PATH_MAX];
    int folder = (int)(basename(program) - program);
    return snprintf(path, sizeof path, "%.*s../lib/" OPEN_MPI_SONAME, folder, program) < PATH_MAX &&
           is_open_mpi(path);
}

static bool is_auditor_required(void)
{
    const char *program = (const char *)getauxval(AT_EXECFN);
    return (was_redirected && has_fixed_path) || has_open_mpi_beside(program_invocation_name) ||
           (program && has_open_mpi_beside(program));
}

/* Valgrind confuses the auditor's libc with the program's. */
static bool must_not_pass_auditor_on(const char *command)
{
    return is_container_or_emulator(command) ||
           strncmp(basename(command), "valgrind", strlen("valgrind")) == 0;
}

EXPORT void la_activity(uintptr_t *cookie, unsigned activity)
{
    (void)cookie;
    if (!is_starting || activity != LA_ACT_CONSISTENT)
        return;
    is_starting = false;
    if (must_not_pass_auditor_on(program_invocation_name))
        restart_hide_auditor();
    else if (has_slow_calls && is_compute_program && !is_auditor_required())
        restart_without_auditor();
}
/* NOLINTEND(readability-non-const-parameter,readability-inconsistent-*) */
