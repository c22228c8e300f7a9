#include "io/strided_write.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "io/posix.h"
#include "os/other_process.h"

/* A batch takes five system calls and a page fault or two, which fewer runs than this would not repay. */
enum { FEWEST_RUNS = 32, SPAN_LIMIT = 4 * MIB };

struct batch {
    struct view_cursor before;
    int count;
    int64_t bytes;
    struct run span; /* starts at a page */
    struct run runs[IOV_MAX];
    struct iovec targets[IOV_MAX];
};

/* A mapping needs a descriptor that can read, which the file's permissions may not allow. */
static bool reopen_for_reading_too(struct file *file)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file->descriptor);
    int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    close(file->descriptor);
    file->descriptor = descriptor;
    return true;
}

void strided_write_prepare(struct file *file)
{
    file->is_mappable = file_is_writable(file) && file->filesystem.is_mappable &&
                        (file->mode & MPI_MODE_RDWR || reopen_for_reading_too(file));
}

static void collect(struct batch *batch, struct view_cursor *cursor, int64_t bytes)
{
    int64_t page = sysconf(_SC_PAGESIZE);
    batch->count = 0;
    batch->bytes = 0;
    while (batch->count < IOV_MAX && batch->bytes < bytes) {
        const struct run *next = cursor_peek(cursor);
        if (!next)
            break;
        if (batch->count == 0)
            batch->span.offset = next->offset / page * page;
        int64_t room = batch->span.offset + SPAN_LIMIT - next->offset;
        if (room <= 0)
            break;
        struct run run = cursor_take(cursor, minimum(bytes - batch->bytes, room));
        batch->runs[batch->count++] = run;
        batch->bytes += run.length;
        batch->span.length = run.offset + run.length - batch->span.offset;
    }
}

/* A mapping cannot lengthen a file, and ftruncate could shorten one that another rank has just lengthened. So
 * the last byte is written first. */
static int64_t write_batch(struct file *file, struct batch *batch, char *memory)
{
    int cause;
    struct run span = batch->span;
    if (disk_move(file, true, (struct run){span.offset + span.length - 1, 1}, memory + batch->bytes - 1,
                  &cause) < 1)
        return 0;
    char *mapping = mmap(NULL, span.length, PROT_WRITE, MAP_SHARED, file->descriptor, span.offset);
    if (mapping == MAP_FAILED)
        return 0;
    for (int index = 0; index < batch->count; index++) {
        struct run run = batch->runs[index];
        batch->targets[index] = (struct iovec){mapping + (run.offset - span.offset), run.length};
    }
    int64_t copied =
        process_copy(getpid(), false, batch->targets, batch->count, (struct iovec){memory, batch->bytes});
    munmap(mapping, span.length);
    disk_mark_dirty(file);
    return maximum(copied, 0);
}

int64_t strided_write(struct file *file, struct view_cursor *cursor, char *memory, int64_t bytes)
{
    struct batch *batch = bytes / file->view.run_bytes >= FEWEST_RUNS ? malloc(sizeof *batch) : NULL;
    int64_t done = 0;
    while (batch && done < bytes) {
        batch->before = *cursor;
        collect(batch, cursor, bytes - done);
        int64_t written = batch->count >= FEWEST_RUNS ? write_batch(file, batch, memory + done) : 0;
        if (written == 0 || written < batch->bytes) {
            *cursor = batch->before;
            break;
        }
        done += written;
    }
    free(batch);
    return done;
}
