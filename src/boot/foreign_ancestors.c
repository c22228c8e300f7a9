#include "boot/foreign_ancestors.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Copies the first line of a process's file that holds `part`, without its end. */
static bool find_line(int process, const char *name, const char *part, char line[PATH_MAX])
{
    snprintf(line, PATH_MAX, "/proc/%d/%s", process, name);
    FILE *file = fopen(line, "re");
    if (!file)
        return false;
    bool is_found = false;
    while (!is_found && fgets(line, PATH_MAX, file))
        is_found = strstr(line, part);
    fclose(file);
    line[strcspn(line, "\n")] = '\0';
    return is_found;
}

bool ancestors_find_mapping(const char *part, char path[PATH_MAX])
{
    char line[PATH_MAX];
    int process = getppid();
    while (!find_line(process, "maps", part, line))
        if (!find_line(process, "status", "PPid:\t", line) || sscanf(line, "PPid: %d", &process) != 1)
            return false;
    snprintf(path, PATH_MAX, "%s", line + strcspn(line, "/"));
    return true;
}
