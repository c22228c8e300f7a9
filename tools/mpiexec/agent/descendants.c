#include "mpiexec/agent/descendants.h"

#include <dirent.h>

struct words descendants_read(pid_t process, const char *file, char separator)
{
    struct words parts = {0};
    char *path = format_text("/proc/%d/%s", process, file);
    FILE *stream = fopen(path, "re");
    free(path);
    if (!stream)
        return parts;
    char *part = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getdelim(&part, &capacity, separator, stream)) > 0;)
        words_take(&parts, format_text("%.*s", (int)length - (part[length - 1] == separator), part));
    free(part);
    fclose(stream);
    return parts;
}

/* Appends the children's ids, which /proc lists for each thread. Returns the number of threads. */
static int find_children(pid_t process, struct words *children)
{
    char *path = format_text("/proc/%d/task", process);
    DIR *tasks = opendir(path);
    free(path);
    if (!tasks)
        return 0;
    int threads = 0;
    for (const struct dirent *task; (task = readdir(tasks));) {
        if (task->d_name[0] == '.')
            continue;
        char *file = format_text("task/%s/children", task->d_name);
        struct words own = descendants_read(process, file, ' ');
        for (int i = 0; i < own.count; i++)
            words_add(children, own.items[i]);
        words_free(&own);
        free(file);
        threads++;
    }
    closedir(tasks);
    return threads;
}

void descendants_for_each(pid_t process, void (*callback)(pid_t process, int threads, void *context),
                          void *context)
{
    struct words found = {0};
    words_take(&found, format_text("%d", process));
    for (int i = 0; i < found.count; i++)
        if (parse_integer(found.items[i], 1, INT32_MAX, &process))
            callback(process, find_children(process, &found), context);
    words_free(&found);
}
