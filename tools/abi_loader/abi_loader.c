#include "abi_loader/abi_loader.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

const char *const abi_loader_abis[ABI_LOADER_ABIS] = {"standard", "mpich", "openmpi"};

bool abi_loader_knows(const char *abi)
{
    for (int index = 0; index < ABI_LOADER_ABIS; index++)
        if (strcmp(abi, abi_loader_abis[index]) == 0)
            return true;
    return false;
}

/* The installation prefix: the parent of this program's folder. */
static const char *find_prefix(void)
{
    static char prefix[PATH_MAX];
    static bool is_known;
    if (!is_known && readlink("/proc/self/exe", prefix, sizeof prefix - 1) > 0)
        for (int level = 0; level < 2 && prefix[0]; level++)
            *strrchr(prefix, '/') = '\0';
    is_known = true;
    return prefix;
}

bool abi_loader_find_installed(const char *file, char path[PATH_MAX])
{
    return snprintf(path, PATH_MAX, "%s/%s", find_prefix(), file) < PATH_MAX && access(path, R_OK) == 0;
}

bool abi_loader_find(const char *abi, const char *file, char path[PATH_MAX])
{
    int length = snprintf(path, PATH_MAX, "%s/lib/dunlin/%s%s%s", find_prefix(), abi, *file ? "/" : "", file);
    return length < PATH_MAX && access(path, R_OK) == 0;
}

const char *abi_loader_variables(const char *abi, struct abi_loader_variable variables[ABI_LOADER_VARIABLES])
{
    variables[0].name = "LD_LIBRARY_PATH";
    variables[1].name = "LD_AUDIT";
    /* With an auditor, glibc sizes static thread-local storage before it has seen the program's libraries,
     * and allocators such as jemalloc need more than its spare room. */
    variables[2] = (struct abi_loader_variable){"GLIBC_TUNABLES", ABI_LOADER_TLS_TUNABLE "4096"};
    if (!abi_loader_find(abi, "", variables[0].entry) ||
        !abi_loader_find(abi, "redirect.so", variables[1].entry))
        return "this Dunlin was built or installed without its libraries";
    if (strpbrk(variables[0].entry, ":;"))
        return "the loader cannot take Dunlin's folder, whose path has a colon or a semicolon";
    return NULL;
}
