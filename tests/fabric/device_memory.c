/* Device memory goes to a provider that takes it. None on a machine without a card does, so a model of one
 * sits in front of the real provider: it keeps a copy on the host of each range that it registers.
 *
 * internals: this program is linked with the library's objects.
 */
#include "../gpu/device.h"

#undef LENGTH_OF
#include "transport/fabric/endpoint.h"

enum { BYTES = 3 * MIB + 8, KEY_LIMIT = KIB, MOST_GETS = 8 };

struct shadow {
    struct fabric_memory memory;
    struct {
        int64_t distance; /* from the registered address to the copy */
        char bytes[KEY_LIMIT];
    } key;
};

struct shadow_key {
    int64_t distance;
    struct remote_key *key;
};

static struct device_get {
    struct fabric_operation operation;
    void *device;
    void *copy;
    size_t length;
} device_gets[MOST_GETS];

static int device_get_count;
static const struct fabric_provider *real;
static int64_t bytes_to_device, device_registrations;

static bool register_shadow(struct fabric_memory *memory)
{
    struct shadow *shadow = memory->handle = test_allocate(sizeof *shadow);
    shadow->memory = *memory;
    if (memory->gpu != NO_GPU) {
        shadow->memory.address = test_allocate(memory->length);
        shadow->memory.gpu = NO_GPU;
        device_copy(shadow->memory.address, memory->address, memory->length);
        device_registrations++;
    }
    CHECK(real->register_memory(&shadow->memory) && shadow->memory.key_length <= KEY_LIMIT);
    shadow->key.distance = (intptr_t)shadow->memory.address - (intptr_t)memory->address;
    memcpy(shadow->key.bytes, shadow->memory.key, shadow->memory.key_length);
    memory->key = &shadow->key;
    memory->key_length = sizeof(int64_t) + shadow->memory.key_length;
    return true;
}

static void deregister_shadow(struct fabric_memory *memory)
{
    struct shadow *shadow = memory->handle;
    real->deregister(&shadow->memory);
    if (memory->gpu != NO_GPU)
        free(shadow->memory.address);
    free(shadow);
}

static struct remote_key *open_shadow_key(struct fabric_handle *handle, const void *bytes, size_t length)
{
    struct shadow_key *key = test_allocate(sizeof *key);
    memcpy(&key->distance, bytes, sizeof key->distance);
    key->key = real->open_key(handle, (const char *)bytes + sizeof(int64_t), length - sizeof(int64_t));
    return (struct remote_key *)key;
}

static void close_shadow_key(struct remote_key *key)
{
    real->close_key(((struct shadow_key *)key)->key);
    free(key);
}

static struct fabric_operation access_shadow(struct fabric_handle *handle, const struct fabric_access *access)
{
    if (access->kind != FABRIC_GET)
        return real->start_access(handle, access);
    const struct shadow_key *key = (struct shadow_key *)access->key;
    const struct shadow *shadow = access->local_memory->handle;
    struct fabric_access get = *access;
    get.key = key->key;
    get.remote += key->distance;
    get.local = address_add(get.local, shadow->key.distance);
    get.local_memory = &shadow->memory;
    struct fabric_operation operation = real->start_access(handle, &get);
    if (access->local_memory->gpu == NO_GPU)
        return operation;
    struct device_get *pending = &device_gets[device_get_count++ % MOST_GETS];
    *pending = (struct device_get){operation, access->local, get.local, get.length};
    return (struct fabric_operation){.request = pending};
}

static bool is_done_on_device(struct fabric_operation *operation)
{
    struct device_get *get = operation->request;
    if ((uintptr_t)get - (uintptr_t)device_gets >= sizeof device_gets)
        return real->is_done(operation);
    if (!real->is_done(&get->operation))
        return false;
    device_copy(get->device, get->copy, get->length);
    bytes_to_device += (int64_t)get->length;
    *operation = get->operation;
    return true;
}

static void install_model(void)
{
    static struct fabric_provider model;
    real = provider;
    model = *real;
    model.register_memory = register_shadow;
    model.deregister = deregister_shadow;
    model.open_key = open_shadow_key;
    model.close_key = close_shadow_key;
    model.start_access = access_shadow;
    model.is_done = is_done_on_device;
    provider = &model;
    fabric_port.takes_gpu_memory = true;
    fabric_port.prefers_streaming = false;
    fabric_port.least_to_register = MIB;
    fabric_accesses_open();
}

static bool is_for_card(enum allocator allocator)
{
    return allocator == FROM_DEVICE;
}

/* Managed memory is staged, at whichever end it is. */
static void test_message(enum allocator sending, enum allocator receiving, int byte)
{
    char *expected = memset(test_allocate(BYTES), byte, BYTES);
    enum allocator own = world_rank == 0 ? sending : receiving;
    void *buffer = device_allocate(own, BYTES);
    device_fill(buffer, world_rank == 0 ? byte : 0, BYTES);
    bytes_to_device = device_registrations = 0;
    if (world_rank == 0)
        MPI_Send(buffer, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    else
        MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    CHECK_DEVICE_EQUAL(buffer, expected, BYTES);
    if (world_rank == 0)
        CHECK_EQUAL(device_registrations, is_for_card(sending));
    else
        CHECK_EQUAL(bytes_to_device, is_for_card(receiving) && sending != FROM_MANAGED ? BYTES : 0);
    MPI_Barrier(MPI_COMM_WORLD);
    device_free(own, buffer);
    free(expected);
}

int main(void)
{
    static const enum allocator allocators[] = {FROM_DEVICE, FROM_HOST, FROM_MANAGED};
    test_start();
    CHECK(world_size == 2 && provider);
    device_start(0);
    install_model();
    MPI_Barrier(MPI_COMM_WORLD);
    for (int turn = 0; turn < 9; turn++)
        test_message(allocators[turn / 3], allocators[turn % 3], 1 + turn);
    return test_end();
}
