/* Copies and memsets. They return as early, or as late, as "API synchronization behavior" in NVIDIA's manual
 * of the driver allows. */
#include "regions.h"
#include "work.h"

struct copy {
    struct work work;
    cuda_address to;
    cuda_address from; /* zero for a memset */
    size_t bytes;
    uint32_t pattern;
    char staged[]; /* the source, if the caller may change it before the copy runs */
};

/* A range lies in one allocation, or in mappings that adjoin in one reserved range. */
static bool is_valid(cuda_address address, size_t bytes)
{
    const struct region *first = region_at(address);
    for (size_t size; (size = span_at(address, NULL).size) < bytes; address += size, bytes -= size) {
        const struct region *next = region_at(address + size);
        if (size == 0 || !first || !first->reservation || !next || next->reservation != first->reservation)
            return false;
    }
    return true;
}

static void fill(char *to, uint32_t pattern, size_t bytes)
{
    size_t done = minimum(bytes, sizeof pattern);
    memcpy(to, &pattern, done);
    for (; done < bytes; done *= 2)
        memcpy(to + done, to, minimum(done, bytes - done));
}

static bool run_copy(struct work *work, cuda_context context)
{
    const struct copy *copy = (struct copy *)work;
    for (size_t done = 0, bytes; done < copy->bytes; done += bytes) {
        struct span to = span_at(copy->to + done, NULL);
        struct span from = copy->from ? span_at(copy->from + done, NULL) : (struct span){.size = to.size};
        bytes = minimum(copy->bytes - done, minimum(to.size, from.size));
        if (bytes == 0) {
            context_fault(context, CUDA_ERROR_ILLEGAL_ADDRESS, "a copy",
                          (to.size ? copy->from : copy->to) + done);
            break;
        }
        if (copy->from)
            memcpy(to.contents, from.contents, bytes);
        else
            fill(to.contents, copy->pattern, bytes);
        counters[STAND_IN_IPC_BYTES] += to.is_imported || from.is_imported ? bytes : 0;
    }
    return true;
}

static cuda_result add(cuda_stream stream, struct copy model, bool is_staged, bool waits)
{
    struct copy *copy = allocate_zeroed(sizeof *copy + (is_staged ? model.bytes : 0));
    *copy = model;
    copy->work.run = run_copy;
    if (is_staged)
        copy->from = (uintptr_t)memcpy(copy->staged, (void *)(uintptr_t)model.from, model.bytes);
    struct mark end = work_add(stream, &copy->work);
    if (waits)
        work_finish(end);
    return stream->context->fault;
}

/* What the name of a call says about one of its ends. */
enum side { ANYWHERE, HOST, DEVICE };

static bool is_on(enum side side, cuda_address address)
{
    const struct region *region = region_at(address);
    return side == ANYWHERE || (side == DEVICE ? region != NULL : !region || region->kind >= REGION_MANAGED);
}

/* The result of a copy between ranges that overlap is undefined. */
static cuda_result check_copy(cuda_address to, enum side to_side, cuda_address from, enum side from_side,
                              size_t bytes)
{
    REQUIRE(is_valid(to, bytes) && is_valid(from, bytes) && is_on(to_side, to) && is_on(from_side, from),
            CUDA_ERROR_INVALID_VALUE);
    REQUIRE(to - from >= bytes && from - to >= bytes, CUDA_ERROR_INVALID_VALUE);
    counters[STAND_IN_COPIED_BYTES] += bytes;
    counters[STAND_IN_HOST_BYTES] += is_on_host(region_at(to)) || is_on_host(region_at(from)) ? bytes : 0;
    return CUDA_OK;
}

/* With pageable memory it "might be synchronous", so the caller can rely on neither. */
static cuda_result copy_async(cuda_address to, enum side to_side, cuda_address from, enum side from_side,
                              size_t bytes, cuda_stream stream)
{
    TRY(stream_resolve(&stream));
    if (bytes == 0)
        return CUDA_OK;
    TRY(check_copy(to, to_side, from, from_side, bytes));
    bool waits = (is_on_host(region_at(to)) && is_on_host(region_at(from))) ||
                 ((!region_at(to) || !region_at(from)) && seeded_below(2));
    return add(stream, (struct copy){.to = to, .from = from, .bytes = bytes}, false, waits);
}

/* One from pageable memory returns once the source is staged, and one between devices at once. */
static cuda_result copy_sync(cuda_address to, enum side to_side, cuda_address from, enum side from_side,
                             size_t bytes)
{
    cuda_stream stream = CUDA_LEGACY_STREAM;
    TRY(stream_resolve(&stream));
    if (bytes == 0)
        return CUDA_OK;
    TRY(check_copy(to, to_side, from, from_side, bytes));
    bool ends_on_host = is_on(HOST, to);
    bool is_staged = !ends_on_host && !region_at(from);
    if (is_staged)
        work_check_stream(stream, work_finish);
    return add(stream, (struct copy){.to = to, .from = from, .bytes = bytes}, is_staged,
               ends_on_host || (!is_staged && is_on(HOST, from)));
}

cuda_result cuMemcpy(cuda_address to, cuda_address from, size_t bytes)
{
    ENTER(NEEDS_CONTEXT);
    return copy_sync(to, ANYWHERE, from, ANYWHERE, bytes);
}

cuda_result cuMemcpyHtoD(cuda_address to, const void *from, size_t bytes)
{
    ENTER(NEEDS_CONTEXT);
    return copy_sync(to, DEVICE, (uintptr_t)from, HOST, bytes);
}

cuda_result cuMemcpyDtoH(void *to, cuda_address from, size_t bytes)
{
    ENTER(NEEDS_CONTEXT);
    return copy_sync((uintptr_t)to, HOST, from, DEVICE, bytes);
}

cuda_result cuMemcpyDtoD(cuda_address to, cuda_address from, size_t bytes)
{
    ENTER(NEEDS_CONTEXT);
    return copy_sync(to, DEVICE, from, DEVICE, bytes);
}

cuda_result cuMemcpyAsync(cuda_address to, cuda_address from, size_t bytes, cuda_stream stream)
{
    ENTER(NEEDS_CONTEXT);
    return copy_async(to, ANYWHERE, from, ANYWHERE, bytes, stream);
}

cuda_result cuMemcpyHtoDAsync(cuda_address to, const void *from, size_t bytes, cuda_stream stream)
{
    ENTER(NEEDS_CONTEXT);
    return copy_async(to, DEVICE, (uintptr_t)from, HOST, bytes, stream);
}

cuda_result cuMemcpyDtoHAsync(void *to, cuda_address from, size_t bytes, cuda_stream stream)
{
    ENTER(NEEDS_CONTEXT);
    return copy_async((uintptr_t)to, HOST, from, DEVICE, bytes, stream);
}

cuda_result cuMemcpyDtoDAsync(cuda_address to, cuda_address from, size_t bytes, cuda_stream stream)
{
    ENTER(NEEDS_CONTEXT);
    return copy_async(to, DEVICE, from, DEVICE, bytes, stream);
}

static cuda_result set(cuda_address to, uint32_t value, size_t width, size_t count, cuda_stream stream,
                       bool is_async)
{
    TRY(stream_resolve(&stream));
    if (count == 0)
        return CUDA_OK;
    REQUIRE(to % width == 0 && is_on(DEVICE, to) && is_valid(to, count * width), CUDA_ERROR_INVALID_VALUE);
    struct copy model = {
        .to = to, .bytes = count * width, .pattern = width == 1 ? value * 0x01010101 : value};
    return add(stream, model, false, !is_async && is_on(HOST, to));
}

cuda_result cuMemsetD8(cuda_address to, unsigned char value, size_t count)
{
    ENTER(NEEDS_CONTEXT);
    return set(to, value, sizeof value, count, CUDA_LEGACY_STREAM, false);
}

cuda_result cuMemsetD32(cuda_address to, unsigned value, size_t count)
{
    ENTER(NEEDS_CONTEXT);
    return set(to, value, sizeof value, count, CUDA_LEGACY_STREAM, false);
}

cuda_result cuMemsetD8Async(cuda_address to, unsigned char value, size_t count, cuda_stream stream)
{
    ENTER(NEEDS_CONTEXT);
    return set(to, value, sizeof value, count, stream, true);
}

cuda_result cuMemsetD32Async(cuda_address to, unsigned value, size_t count, cuda_stream stream)
{
    ENTER(NEEDS_CONTEXT);
    return set(to, value, sizeof value, count, stream, true);
}
