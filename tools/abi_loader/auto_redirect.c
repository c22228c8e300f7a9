/* The auditor for a command in which mpiexec sees no MPI: a wrapper, a script or an interpreter. It follows
 * the command through every exec, and loads Dunlin wherever Open MPI is asked for, since that cannot join a
 * job.
 *
 * Nobody asked for it, so it must do no harm, and glibc makes any auditor cost something:
 *
 * - Static thread-local storage is sized before the program's libraries are known. If they need more than is
 *   spare, the program is restarted with more.
 * - Before glibc 2.35, each lazily bound call goes through a slow trampoline. There, a program that computes
 * is restarted without the auditor, unless nothing else can keep Open MPI out. Shells and tools such as env
 * keep it.
 *
 * A restart comes before the first instruction of the program or of its libraries' constructors. Only symbols
 * that every glibc has are used, since a program may bring a glibc of its own.
 */
#include <errno.h>
#include <gnu/libc-version.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "abi_loader/auditor.h"
#include "abi_loader/containers.h"
#include "abi_loader/restart.h"

/* Of the 1,664 bytes that every glibc keeps spare, the rest is for libraries that dlopen loads. */
enum { SPARE_TLS = 1024 };

static const char *self;
static bool is_starting = true;
static bool has_slow_calls;
static bool computes;       /* it loads libm or an MPI */
static bool has_fixed_path; /* a DT_RPATH or a full path, which win over LD_LIBRARY_PATH */
static bool was_redirected;
static size_t tls_bytes;

/* These use the inside of Open MPI's library, or start a job of its own. */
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
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

/* Only the search can tell which MPI a plain "libmpi.so" is. A library that is replaced during the search
 * keeps the other's path, and Dunlin finds its files by its own. So the replacement is a stub that merely
 * needs Dunlin. */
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

/* A library is mapped from its first byte on, at l_addr unless it was prelinked. */
static size_t measure_tls(const struct link_map *map)
{
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)map->l_addr;
    unsigned char is_resident;
    if (mincore((void *)header, 1, &is_resident) != 0 || memcmp(header, ELFMAG, SELFMAG) != 0)
        return 0;
    const ElfW(Phdr) *segments = (const ElfW(Phdr) *)(map->l_addr + header->e_phoff);
    for (int index = 0; index < header->e_phnum; index++)
        if (segments[index].p_type == PT_TLS)
            return segments[index].p_memsz + segments[index].p_align;
    return 0;
}

EXPORT unsigned la_objopen(struct link_map *map, Lmid_t namespace, uintptr_t *cookie)
{
    (void)cookie;
    if (!is_starting || namespace != LM_ID_BASE)
        return 0;
    has_fixed_path |= has_rpath(map);
    computes |= is_mpi_library(map->l_name) || strcmp(basename(map->l_name), "libm.so.6") == 0;
    tls_bytes += *map->l_name ? measure_tls(map) : 0;
    if (tls_bytes > SPARE_TLS && has_slow_calls && !has_fixed_path)
        restart_without_auditor(); /* this glibc may not know the tunable */
    else if (tls_bytes > SPARE_TLS)
        restart_for_tls(tls_bytes - SPARE_TLS);
    return 0;
}

/* As in an environment of conda or pip, whose interpreter loads it by its full path. */
static bool has_open_mpi_beside(const char *program)
{
    static char path[PATH_MAX];
    int folder = (int)(basename(program) - program);
    return snprintf(path, sizeof path, "%.*s../lib/" OPEN_MPI_SONAME, folder, program) < PATH_MAX &&
           is_open_mpi(path);
}

static bool is_indispensable(void)
{
    const char *program = (const char *)getauxval(AT_EXECFN);
    return (was_redirected && has_fixed_path) || has_open_mpi_beside(program_invocation_name) ||
           (program && has_open_mpi_beside(program));
}

/* Each loader in a container would complain that the auditor is missing, and Valgrind confuses its libc with
 * the program's. */
static bool runs_programs_that_mind(const char *command)
{
    return is_container_runtime(command) || strncmp(basename(command), "valgrind", strlen("valgrind")) == 0;
}

EXPORT void la_activity(uintptr_t *cookie, unsigned activity)
{
    (void)cookie;
    if (!is_starting || activity != LA_ACT_CONSISTENT)
        return;
    is_starting = false;
    if (runs_programs_that_mind(program_invocation_name))
        restart_hide_auditor();
    else if (has_slow_calls && computes && !is_indispensable())
        restart_without_auditor();
}
/* NOLINTEND(readability-non-const-parameter,readability-inconsistent-*) */
