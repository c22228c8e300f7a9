#include "storage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* New memory is not zero. Filling longer allocations whole would cost too much. */
enum { GARBAGE = 0xa5, MOST_GARBAGE = 16 * MIB };

static int64_t limit = -1;
static int64_t used[STAND_IN_MOST_DEVICES];

static struct storage_name file = {.descriptor = -1}; /* with the next offset */

void stand_in_limit_memory(int64_t bytes)
{
    pthread_mutex_lock(&driver_lock);
    limit = bytes;
    pthread_mutex_unlock(&driver_lock);
}

static int64_t capacity(void)
{
    return limit >= 0 ? limit : setting("STAND_IN_MEMORY", INT64_C(16384) * MIB);
}

static int64_t room_on(int device)
{
    return maximum(capacity() - used[device], 0);
}

/* The byte after the contents is nonzero until they are freed. */
static size_t length_in_file(uint64_t size)
{
    return round_up(size + 1, sysconf(_SC_PAGESIZE));
}

bool storage_is_live(const struct storage *storage)
{
    return storage->contents[storage->name.size];
}

static struct storage *map(int descriptor, const struct storage_name *name, int device, int flags)
{
    char *contents = mmap(NULL, length_in_file(name->size), PROT_READ | PROT_WRITE, MAP_SHARED | flags,
                          descriptor, (off_t)name->offset);
    if (contents == MAP_FAILED)
        return NULL;
    struct storage *storage = allocate_zeroed(sizeof *storage);
    *storage = (struct storage){.name = *name, .contents = contents, .device = device, .references = 1};
    return storage;
}

static void open_file(void)
{
    struct stat status;
    int descriptor = memfd_create("device memory", MFD_CLOEXEC);
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        give_up("no file for device memory: %s", strerror(errno));
    file = (struct storage_name){.process = getpid(), .descriptor = descriptor, .inode = status.st_ino};
}

struct storage *storage_create(int device, size_t bytes)
{
    if (file.descriptor < 0)
        open_file();
    if (bytes > (size_t)room_on(device) ||
        ftruncate(file.descriptor, file.offset + length_in_file(bytes)) != 0)
        return NULL;
    file.size = bytes;
    struct storage *storage = map(file.descriptor, &file, device, bytes <= MOST_GARBAGE ? MAP_POPULATE : 0);
    if (!storage)
        return NULL;
    file.offset += length_in_file(bytes);
    memset(storage->contents, GARBAGE, bytes <= MOST_GARBAGE ? bytes : KIB);
    storage->contents[bytes] = true;
    used[device] += bytes;
    counters[STAND_IN_DEVICE_BYTES] += bytes;
    return storage;
}

struct storage *storage_import(const struct storage_name *name, int device)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", name->process, name->descriptor);
    /* In another PID namespace, that is some other file. */
    if (stat(path, &status) != 0 || status.st_ino != name->inode)
        return NULL;
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    struct storage *storage = map(descriptor, name, device, 0);
    close(descriptor);
    if (!storage)
        return NULL;
    storage->is_imported = true;
    counters[STAND_IN_IPC_MAPPINGS]++;
    if (storage_is_live(storage))
        return storage;
    storage_release(storage);
    return NULL;
}

void storage_release(struct storage *storage)
{
    if (--storage->references > 0)
        return;
    size_t length = length_in_file(storage->name.size);
    if (storage->is_imported) {
        counters[STAND_IN_IPC_MAPPINGS]--;
    } else {
        if (madvise(storage->contents, length, MADV_REMOVE) != 0)
            give_up("it cannot free device memory: %s", strerror(errno));
        used[storage->device] -= storage->name.size;
        counters[STAND_IN_DEVICE_BYTES] -= storage->name.size;
    }
    munmap(storage->contents, length);
    free(storage);
}

cuda_result cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    ENTER(NEEDS_CONTEXT);
    *free_bytes = room_on(current_context()->device);
    *total_bytes = capacity();
    return CUDA_OK;
}

cuda_result cuDeviceTotalMem(size_t *bytes, int device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    *bytes = capacity();
    return CUDA_OK;
}
