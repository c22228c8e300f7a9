#include "mpiexec/report/output_files.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <sys/stat.h>
#include <unistd.h>

/* Leaves the rest for the links to the hosts. */
enum { DESCRIPTORS_PER_OPEN_FILE = 4 };

struct output_file {
    char *path;
    struct sink sink;
    int descriptor; /* or -1 */
    bool exists;
    bool has_failed;
    bool is_holding;
    struct link link;    /* among the open ones, of which the first was used longest ago */
    struct link holding; /* among those whose sink holds output back */
};

static void *files; /* a tree (tsearch) by path */
static struct list open_files;
static int open_count;
static struct list holding_files;
static bool has_any_failed;
static char *problem;

/* Returns NULL, or an error message from malloc. */
static char *make_folders(const char *path)
{
    char *folder = format_text("%s", path);
    char *failure = NULL;
    for (char *slash = folder; !failure && *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(folder, F_OK) != 0 && mkdir(folder, ACCESSPERMS) != 0 && errno != EEXIST)
            failure =
                format_text("cannot make the folder %s for the job's output: %s", folder, strerror(errno));
        *slash = '/';
    }
    free(folder);
    return failure;
}

static char *describe_errno(const char *path)
{
    return format_text("cannot write the job's output to %s: %s", path, strerror(errno));
}

char *output_files_prepare(const char *path)
{
    char *failure = make_folders(path);
    if (failure || access(path, W_OK) == 0)
        return failure;
    const char *slash = strrchr(path, '/');
    char *folder = format_text("%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    bool is_new = access(path, F_OK) != 0;
    failure = access(is_new ? folder : path, W_OK) == 0 ? NULL : describe_errno(path);
    free(folder);
    return failure;
}

/* Takes ownership of the message. */
static void fail_file(struct output_file *file, char *message)
{
    file->has_failed = true;
    if (has_any_failed)
        free(message);
    else
        problem = message;
    has_any_failed = true;
}

/* NFS reports a full disk only here. */
static void close_file(struct output_file *file)
{
    if (file->descriptor < 0)
        return;
    if (close(file->descriptor) != 0)
        fail_file(file, describe_errno(file->path));
    file->descriptor = -1;
    list_remove(&open_files, &file->link);
    open_count--;
}

static bool open_file(struct output_file *file)
{
    if (file->descriptor >= 0) {
        list_remove(&open_files, &file->link);
        list_append(&open_files, &file->link);
        return true;
    }
    if (open_count > sysconf(_SC_OPEN_MAX) / DESCRIPTORS_PER_OPEN_FILE)
        close_file(LIST_ELEMENT(struct output_file, open_files.first));
    char *failure = file->exists ? NULL : make_folders(file->path);
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | (file->exists ? 0 : O_TRUNC);
    file->descriptor = failure ? -1 : open(file->path, flags, DEFFILEMODE);
    if (file->descriptor < 0) {
        fail_file(file, failure ? failure : describe_errno(file->path));
        return false;
    }
    file->exists = true;
    list_append(&open_files, &file->link);
    open_count++;
    return true;
}

/* The queue is freed, since thousands of idle ones would add up. */
static void flush(struct output_file *file)
{
    struct reader rest = queue_contents(&file->sink.queue);
    while (rest.left > 0 && !file->has_failed && open_file(file)) {
        ssize_t written = write(file->descriptor, rest.next, rest.left);
        if (written < 0)
            fail_file(file, describe_errno(file->path));
        get_part(&rest, maximum(written, 0));
    }
    queue_free(&file->sink.queue);
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct output_file *)left)->path, ((const struct output_file *)right)->path);
}

static struct output_file *find_file(const char *path)
{
    struct output_file **node = tfind(&(struct output_file){.path = (char *)path}, &files, compare_paths);
    if (node)
        return *node;
    struct output_file *file = allocate(1, sizeof *file);
    *file =
        (struct output_file){.path = format_text("%s", path), .sink.break_time = FOREVER, .descriptor = -1};
    require(tsearch(file, &files, compare_paths), "get memory");
    return file;
}

bool output_files_add(const char *path, const struct piece *piece, bool makes_empty_file)
{
    struct output_file *file = find_file(path);
    sink_add(&file->sink, piece);
    flush(file);
    if (makes_empty_file && !file->exists && !file->has_failed)
        open_file(file);
    if (piece->bytes.left == 0)
        close_file(file);
    if (file->sink.bytes_held > 0 && !file->is_holding) {
        file->is_holding = true;
        list_append(&holding_files, &file->holding);
    }
    return !file->has_failed;
}

int64_t output_files_progress(int64_t now)
{
    int64_t deadline = FOREVER;
    for (struct link *link = holding_files.first, *next; link; link = next) {
        struct output_file *file = CONTAINER_OF(link, struct output_file, holding);
        next = link->next;
        deadline = earlier(deadline, sink_progress(&file->sink, now));
        flush(file);
        file->is_holding = file->sink.bytes_held > 0;
        if (!file->is_holding)
            list_remove(&holding_files, link);
    }
    return deadline;
}

static void finish_file(void *node)
{
    struct output_file *file = node;
    sink_finish(&file->sink);
    flush(file);
    close_file(file);
    free(file->path);
    free(file);
}

void output_files_close(void)
{
    tdestroy(files, finish_file);
    files = NULL;
    holding_files = (struct list){0};
}

char *output_files_take_problem(void)
{
    char *taken = problem;
    problem = NULL;
    return taken;
}
