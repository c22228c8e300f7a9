#include "os/ancestors.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/kernel_file.h"

/* -1 if the text lacks the label. */
static int number_after(const char *label, const char *text)
{
    const char *field = strstr(text, label);
    return field ? (int)strtol(field + strlen(label), NULL, 0) : -1;
}

/* Not positive if it has none that can be seen. */
static pid_t parent_of(pid_t process)
{
    char status[KIB];
    kernel_file_read(status, sizeof status, "/proc/%d/status", process);
    return number_after("\nPPid:", status);
}

static bool find_mapping(pid_t process, const char *part, char path[PATH_MAX])
{
    char line[PATH_MAX];
    snprintf(line, sizeof line, "/proc/%d/maps", process);
    FILE *mappings = fopen(line, "re");
    if (!mappings)
        return false;
    bool is_found = false;
    while (!is_found && fgets(line, sizeof line, mappings))
        is_found = strstr(line, part);
    fclose(mappings);
    if (is_found) {
        line[strcspn(line, "\n")] = '\0';
        strcpy(path, line + strcspn(line, "/"));
    }
    return is_found;
}

bool ancestors_find_mapping(const char *part, char path[PATH_MAX])
{
    for (pid_t process = getppid(); process > 0; process = parent_of(process))
        if (find_mapping(process, part, path))
            return true;
    return false;
}

/* Who may not read the link may not read the flags either. */
static bool has_socket(pid_t process, int descriptor, ino_t inode)
{
    static const char kind[] = "socket:[";
    char path[64];
    char target[64] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", process, descriptor);
    return readlink(path, target, sizeof target - 1) > 0 && strncmp(target, kind, strlen(kind)) == 0 &&
           (!inode || strtoull(target + strlen(kind), NULL, 10) == inode);
}

bool ancestors_find_socket(int descriptor, ino_t inode, pid_t *owner, int *flags)
{
    for (*owner = getppid(); *owner > 1; *owner = parent_of(*owner)) {
        if (!has_socket(*owner, descriptor, inode))
            continue;
        char facts[KIB];
        kernel_file_read(facts, sizeof facts, "/proc/%d/fdinfo/%d", *owner, descriptor);
        *flags = number_after("\nflags:", facts);
        if (*flags >= 0)
            return true;
    }
    return false;
}

bool ancestors_session_is_led_by(const char *name)
{
    char text[32];
    kernel_file_read(text, sizeof text, "/proc/%d/comm", getsid(0));
    text[strcspn(text, "\n")] = '\0';
    return strcmp(text, name) == 0;
}
