#include "io/name_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/filesystem.h"

enum { LINK_LIMIT = 40 }; /* as in the kernel */

/* Paths are too long for a small stack. */
struct walk {
    char path[PATH_MAX];
    char target[PATH_MAX];
    size_t start; /* of the component that is next; all before it are fresh, and none is a link */
};

/* Fetching a folder's attributes invalidates its cached entries if its time has changed. A server's clock may
 * be too coarse to show that, so the entry is also looked up as the new name of a link, which bypasses the
 * cache. The link cannot succeed, since "/" is a folder. */
static void refresh_entry(const char *folder, const char *entry)
{
    if (!filesystem_goes_stale(filesystem_of_path(folder)))
        return;
    struct statx status;
    statx(AT_FDCWD, folder, AT_STATX_FORCE_SYNC, STATX_MTIME, &status);
    (void)!link("/", entry);
}

/* Replaces the component that ends at `end` with the first `length` bytes of the target. */
static bool follow_link(struct walk *walk, size_t end, size_t length)
{
    size_t start = walk->target[0] == '/' ? 0 : walk->start;
    size_t rest = strlen(walk->path + end) + 1;
    if (start + length + rest > PATH_MAX)
        return false;
    memmove(walk->path + start + length, walk->path + end, rest);
    memcpy(walk->path + start, walk->target, length);
    walk->start = start;
    return true;
}

static void refresh_components(struct walk *walk)
{
    char *path = walk->path;
    for (int links = 0; links < LINK_LIMIT;) {
        walk->start += strspn(path + walk->start, "/");
        size_t end = walk->start + strcspn(path + walk->start, "/");
        if (end == walk->start)
            return;
        char separator = path[end];
        path[end] = '\0';
        memcpy(walk->target, path, walk->start);
        walk->target[walk->start] = '\0';
        refresh_entry(walk->start ? walk->target : ".", path);
        ssize_t length = readlink(path, walk->target, PATH_MAX);
        path[end] = separator;
        if (length < 0 && errno == EINVAL)
            walk->start = end;
        else if (length > 0 && follow_link(walk, end, length))
            links++;
        else
            return;
    }
}

int name_cache_refresh(const char *path)
{
    size_t bytes = strlen(path) + 1;
    if (bytes > PATH_MAX || !filesystem_goes_stale(filesystem_of_path(path)))
        return 0;
    struct walk *walk = malloc(sizeof *walk);
    if (!walk)
        return -1;
    memcpy(walk->path, path, bytes);
    walk->start = 0;
    refresh_components(walk);
    free(walk);
    return 0;
}

/* Only an attempt to create the file bypasses a cached "no such file". If the attempt succeeds, the folder is
 * not the one that the other host sees. */
bool name_cache_force_lookup(const char *path)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    if (descriptor < 0)
        return errno == EEXIST;
    close(descriptor);
    unlink(path);
    return false;
}
