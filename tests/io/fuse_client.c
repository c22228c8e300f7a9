/* fuse_client SERVER MOUNT [OPTION...]: mounts the flat folder SERVER, as one host of a network file system
 * would. The kernel caches names, attributes and data for an hour, and locks hold within the mount alone.
 * The daemon goes on in the background.
 *
 *   writeback     the kernel keeps written pages, and sends them back whole
 *   aligned       O_DIRECT is refused unless it is aligned
 *   shared-locks  locks are taken on the server; one process may use the mount
 *   no-locks      locks are refused
 *   full          fsync reports a full disk
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "check.h"

enum { HOUR = 3600, LARGEST_WRITE = 1 << 17, SECTOR = 512 };

static char **options;
static int root; /* any other node's id is a later descriptor, which stays open */

static union {
    struct fuse_init_out init;
    struct fuse_attr_out attributes;
    struct {
        struct fuse_entry_out entry;
        struct fuse_open_out open;
    } created;
    struct fuse_write_out write;
    char data[2 * LARGEST_WRITE];
} reply;

static bool has_option(const char *name)
{
    for (char **option = options; *option; option++)
        if (strcmp(*option, name) == 0)
            return true;
    return false;
}

static struct fuse_attr attributes_of(int node)
{
    struct stat status;
    CHECK_EQUAL(fstat(node, &status), 0);
    return (struct fuse_attr){
        .ino = status.st_ino, .size = status.st_size, .mode = status.st_mode, .nlink = 1};
}

/* The handlers return the length of the reply, or -1 and an errno. */
static ssize_t look_up(const char *name, int flags)
{
    struct fuse_entry_out *entry = &reply.created.entry;
    *entry = (struct fuse_entry_out){.entry_valid = HOUR, .attr_valid = HOUR};
    int descriptor = openat(root, name, O_RDWR | flags, 0666);
    if (descriptor < 0)
        return errno == ENOENT ? (ssize_t)sizeof *entry : -1;
    entry->attr = attributes_of(descriptor);
    entry->nodeid = root + 1;
    while (attributes_of((int)entry->nodeid).ino != entry->attr.ino)
        entry->nodeid++;
    if (entry->nodeid != (uint64_t)descriptor)
        close(descriptor);
    return flags ? sizeof reply.created : sizeof *entry;
}

static ssize_t describe(int node)
{
    reply.attributes = (struct fuse_attr_out){.attr_valid = HOUR, .attr = attributes_of(node)};
    return sizeof reply.attributes;
}

static ssize_t negotiate(void)
{
    bool has_locks = has_option("shared-locks") || has_option("no-locks");
    int flags = (has_option("writeback") ? FUSE_WRITEBACK_CACHE : 0) | (has_locks ? FUSE_POSIX_LOCKS : 0);
    reply.init = (struct fuse_init_out){.major = 7,
                                        .minor = 26,
                                        .max_readahead = LARGEST_WRITE,
                                        .flags = flags | FUSE_BIG_WRITES,
                                        .max_write = LARGEST_WRITE};
    return sizeof reply.init;
}

static bool is_misaligned(uint32_t flags, uint64_t offset, uint32_t size)
{
    errno = EINVAL;
    return has_option("aligned") && (flags & O_DIRECT) && (offset | size) % SECTOR;
}

static ssize_t read_node(int node, const struct fuse_read_in *in)
{
    return is_misaligned(in->flags, in->offset, in->size)
               ? -1
               : pread(node, reply.data, in->size, (off_t)in->offset);
}

static ssize_t write_node(int node, const struct fuse_write_in *in)
{
    if (is_misaligned(in->flags, in->offset, in->size))
        return -1;
    CHECK_EQUAL(pwrite(node, in + 1, in->size, (off_t)in->offset), in->size);
    reply.write.size = in->size;
    return sizeof reply.write;
}

static ssize_t lock_node(int node, int command, const struct fuse_file_lock *wanted)
{
    off_t length = wanted->end == INT64_MAX ? 0 : (off_t)(wanted->end - wanted->start + 1);
    struct flock lock = {.l_type = (short)wanted->type, .l_start = (off_t)wanted->start, .l_len = length};
    errno = ENOLCK;
    return has_option("no-locks") ? -1 : fcntl(node, command, &lock);
}

static ssize_t serve(const struct fuse_in_header *header)
{
    const void *body = header + 1;
    const struct fuse_setattr_in *change = body;
    const struct fuse_create_in *creation = body;
    int node = header->nodeid == FUSE_ROOT_ID ? root : (int)header->nodeid;
    memset(&reply, 0, sizeof reply.created);
    switch (header->opcode) {
    case FUSE_INIT:
        return negotiate();
    case FUSE_STATFS:
        return sizeof(struct fuse_statfs_out);
    case FUSE_LOOKUP:
        return look_up(body, 0);
    case FUSE_CREATE:
        return look_up((const char *)(creation + 1), O_CREAT | (int)(creation->flags & O_EXCL));
    case FUSE_UNLINK:
        return unlinkat(root, body, 0);
    case FUSE_GETATTR:
        return describe(node);
    case FUSE_SETATTR:
        return (change->valid & FATTR_SIZE) && ftruncate(node, (off_t)change->size) ? -1 : describe(node);
    case FUSE_OPEN:
        reply.created.open.open_flags = FOPEN_KEEP_CACHE;
        memmove(&reply, &reply.created.open, sizeof reply.created.open);
        return sizeof reply.created.open;
    case FUSE_READ:
        return read_node(node, body);
    case FUSE_WRITE:
        return write_node(node, body);
    case FUSE_FSYNC:
        errno = ENOSPC;
        return has_option("full") ? -1 : 0;
    case FUSE_SETLK:
    case FUSE_SETLKW:
        return lock_node(node, header->opcode == FUSE_SETLK ? F_OFD_SETLK : F_OFD_SETLKW,
                         &((const struct fuse_lk_in *)body)->lk);
    default:
        errno = ENOSYS;
        return -1;
    }
}

int main(int count, char **words)
{
    static _Alignas(8) char request[2 * LARGEST_WRITE];
    CHECK(count >= 3);
    options = words + 3;
    int device = open("/dev/fuse", O_RDWR);
    root = open(words[1], O_RDONLY | O_DIRECTORY);
    CHECK(device >= 0 && root >= 0);
    snprintf(request, sizeof request, "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
    CHECK_EQUAL(mount("client", words[2], "fuse", 0, request), 0);
    CHECK_EQUAL(daemon(true, true), 0);
    while (read(device, request, sizeof request) > 0) {
        const struct fuse_in_header *in = (const void *)request;
        if (in->opcode == FUSE_FORGET || in->opcode == FUSE_BATCH_FORGET)
            continue;
        ssize_t length = serve(in);
        struct iovec parts[2] = {[1] = {&reply, length < 0 ? 0 : length}};
        struct fuse_out_header out = {sizeof out + parts[1].iov_len, length < 0 ? -errno : 0, in->unique};
        parts[0] = (struct iovec){&out, sizeof out};
        CHECK(writev(device, parts, 2) > 0 || errno == ENOENT);
    }
    return 0;
}
