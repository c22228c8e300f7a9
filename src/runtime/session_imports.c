#include "runtime/session_imports.h"

#include <link.h>
#include <string.h>

static const ElfW(Dyn) * dynamic_section(const struct dl_phdr_info *object)
{
    for (int index = 0; index < object->dlpi_phnum; index++)
        if (object->dlpi_phdr[index].p_type == PT_DYNAMIC)
            return (const ElfW(Dyn) *)(object->dlpi_addr + object->dlpi_phdr[index].p_vaddr);
    return NULL;
}

static uintptr_t dynamic_value(const ElfW(Dyn) * entry, int64_t tag)
{
    while (entry && entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry && entry->d_tag == tag ? entry->d_un.d_val : 0;
}

static bool holds(const char *names, size_t length, const char *name)
{
    return memmem(names, length, name, strlen(name));
}

/* The loader relocates the address of the string table in place, unless the section is read-only. An object
 * that has PMPI_Pcontrol is MPI's own library or a tool that wraps every function. */
static int imports_session_init(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    const ElfW(Dyn) *section = dynamic_section(object);
    uintptr_t table = dynamic_value(section, DT_STRTAB);
    size_t length = dynamic_value(section, DT_STRSZ);
    const char *names = (const char *)(table < object->dlpi_addr ? table + object->dlpi_addr : table);
    if (!table || holds(names, length, "PMPI_Pcontrol") || holds(names, length, "pmpi_pcontrol"))
        return false;
    return holds(names, length, "MPI_Session_init") || holds(names, length, "mpi_session_init");
}

bool program_imports_session_init(void)
{
    return dl_iterate_phdr(imports_session_init, NULL);
}
