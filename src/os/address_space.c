#include "os/address_space.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct address_range range_in_pages(struct address_range range)
{
    uintptr_t page = (uintptr_t)getpagesize();
    return (struct address_range){range.start & -page, (range.end + page - 1) & -page};
}

static char *skip_field(char *text)
{
    text += strcspn(text, " \n");
    return text + strspn(text, " ");
}

/* A line is "START-END rw-p OFFSET DEVICE INODE NAME". Anonymous huge pages have a file that no process can
 * open. */
static struct mapping parse_mapping(char *line)
{
    struct mapping mapping;
    mapping.range.start = strtoul(line, &line, 16);
    mapping.range.end = strtoul(line + (*line == '-'), &line, 16);
    line = skip_field(line);
    mapping.is_private_and_writable = strncmp(line, "rw-p", 4) == 0 || strncmp(line, "rwxp", 4) == 0;
    char *inode = skip_field(skip_field(skip_field(line)));
    mapping.is_anonymous =
        strncmp(inode, "0 ", 2) == 0 || strcmp(skip_field(inode), "/anon_hugepage (deleted)\n") == 0;
    return mapping;
}

bool mapping_find(uintptr_t address, struct mapping *found)
{
    /* With the name "self", the list is empty once the main thread has ended. */
    FILE *file = fopen("/proc/thread-self/maps", "re");
    if (!file)
        return false;
    char line[256];
    *found = (struct mapping){0};
    for (bool starts_line = true; found->range.end <= address && fgets(line, sizeof line, file);
         starts_line = strchr(line, '\n'))
        if (starts_line)
            *found = parse_mapping(line);
    fclose(file);
    return found->range.start <= address && address < found->range.end;
}

/* The main program comes first. */
static int find_boundary(struct dl_phdr_info *object, size_t size, void *boundary)
{
    (void)size;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
         segment++)
        if (segment->p_type == PT_LOAD && segment->p_memsz > segment->p_filesz)
            *(uintptr_t *)boundary = object->dlpi_addr + segment->p_vaddr + segment->p_filesz;
    return true;
}

struct address_range program_data_boundary(void)
{
    uintptr_t boundary = 0;
    dl_iterate_phdr(find_boundary, &boundary);
    return range_in_pages((struct address_range){boundary, boundary});
}
