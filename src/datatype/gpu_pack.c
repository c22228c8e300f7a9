#include "datatype/gpu_pack.h"

#include <stdlib.h>

#include "datatype/gpu_kernels.h"
#include "datatype/gpu_launch.h"

enum { LARGEST_WORD = 16, RUNS_AT_ONCE = 64 };

/* The layouts that a datatype uses, each once, as the kernel wants them. They are listed through
 * `next_in_image`, since recursion could overflow the stack. */
struct image {
    struct type_layout *first;
    struct type_layout *last;
    int64_t bytes;
};

static void add_to_image(struct image *image, const struct type_layout *shared)
{
    struct type_layout *layout = (struct type_layout *)shared;
    if (!layout || layout->image_offset)
        return;
    layout->image_offset = image->bytes;
    layout->next_in_image = NULL;
    *(image->last ? &image->last->next_in_image : &image->first) = layout;
    image->last = layout;
    size_t item = layout->offsets ? sizeof *layout->offsets : sizeof(struct gpu_piece);
    image->bytes += (int64_t)(sizeof(struct gpu_layout) + layout->count * item);
}

/* An offset of zero stands for no layout, so the first is at FIRST_OFFSET. */
enum { FIRST_OFFSET = sizeof(struct gpu_layout) };

static struct image list_layouts(const struct datatype *datatype)
{
    struct image image = {.bytes = FIRST_OFFSET};
    add_to_image(&image, datatype->stream.layout);
    for (const struct type_layout *layout = image.first; layout; layout = layout->next_in_image)
        for (int64_t i = 0; !layout->offsets && i < layout->count; i++)
            add_to_image(&image, layout->entries[i].piece.layout);
    return image;
}

/* The low bits of the result say what divides all of the piece's numbers. */
static uint64_t bits_of(const struct piece *piece, bool has_stride)
{
    return (uint64_t)(piece->displacement | piece->unit | (has_stride ? piece->stride : 0));
}

/* Returns the same as bits_of. */
static uint64_t write_layout(const struct type_layout *layout, char *image)
{
    struct gpu_layout *header = (struct gpu_layout *)(image + layout->image_offset);
    uint64_t *offsets = (uint64_t *)(header + 1);
    struct gpu_piece *pieces = (struct gpu_piece *)(header + 1);
    uint64_t bits = layout->run_length;
    *header = (struct gpu_layout){layout->count, layout->run_length};
    for (int64_t i = 0; layout->offsets && i < layout->count; i++)
        bits |= offsets[i] = layout->offsets[i];
    for (int64_t i = 0; !layout->offsets && i < layout->count; i++) {
        const struct piece *piece = &layout->entries[i].piece;
        pieces[i] = (struct gpu_piece){layout->entries[i].position, piece->displacement, piece->stride,
                                       piece->unit, piece->layout ? piece->layout->image_offset : 0};
        bits |= bits_of(piece, piece->count > 1);
    }
    return bits;
}

static void unlist_layouts(const struct image *image)
{
    for (struct type_layout *layout = image->first; layout; layout = layout->next_in_image)
        layout->image_offset = 0;
}

static struct gpu_buffer *find_layouts(const struct datatype *datatype, const struct gpu *gpu)
{
    for (struct link *link = datatype->gpu_layouts.first; link; link = link->next)
        if (CONTAINER_OF(link, struct gpu_buffer, link)->gpu == gpu)
            return CONTAINER_OF(link, struct gpu_buffer, link);
    return NULL;
}

/* The layouts are listed twice, since another thread may list them while the buffers are taken. */
int gpu_upload_prepare(struct gpu_upload *upload, const struct payload *payload, cuda_stream stream)
{
    struct datatype *datatype = payload->layout;
    struct gpu *gpu = payload->kind->gpu;
    *upload = (struct gpu_upload){0};
    if (datatype->is_contiguous || !datatype->stream.layout || find_layouts(datatype, gpu))
        return MPI_SUCCESS;
    struct image image = list_layouts(datatype);
    unlist_layouts(&image);
    int error = gpu_buffer_take_for(stream, gpu, BUFFER_PINNED, image.bytes, &upload->pinned);
    if (!error)
        error = gpu_buffer_take_for(stream, gpu, BUFFER_ON_DEVICE, image.bytes, &upload->on_device);
    if (error)
        return error;
    image = list_layouts(datatype);
    for (const struct type_layout *layout = image.first; layout; layout = layout->next_in_image)
        datatype->gpu_layout_bits |= (uint8_t)write_layout(layout, upload->pinned->address);
    unlist_layouts(&image);
    upload->bytes = image.bytes;
    return MPI_SUCCESS;
}

int gpu_upload_start(struct gpu_upload *upload, cuda_stream stream)
{
    if (!upload->on_device)
        return MPI_SUCCESS;
    struct gpu *gpu = upload->on_device->gpu;
    int error =
        GPU_CALL_FOR(stream, gpu, cuMemcpyAsync, (uintptr_t)upload->on_device->address,
                     (uintptr_t)upload->pinned->address, upload->bytes, stream ? stream : gpu->stream);
    if (!stream)
        error = gpu_finish(gpu, error);
    upload->is_started = !error;
    return error;
}

void gpu_upload_finish(const struct gpu_upload *upload, struct datatype *datatype)
{
    gpu_buffer_give_back(upload->pinned);
    if (upload->is_started && !find_layouts(datatype, upload->on_device->gpu))
        list_append(&datatype->gpu_layouts, &upload->on_device->link);
    else
        gpu_buffer_give_back(upload->on_device);
}

/* The layouts go to each GPU once. */
static int locate_layouts(const struct gpu_copy *copy, uint64_t *address)
{
    struct datatype *datatype = copy->payload->layout;
    const struct gpu_buffer *layouts =
        copy->layouts ? copy->layouts : find_layouts(datatype, copy->payload->kind->gpu);
    if (!layouts) {
        struct gpu_upload upload;
        int error = gpu_upload_prepare(&upload, copy->payload, NULL);
        if (!error)
            error = gpu_upload_start(&upload, NULL);
        gpu_upload_finish(&upload, datatype);
        if (error)
            return error;
        layouts = upload.on_device;
    }
    *address = (uintptr_t)layouts->address;
    return MPI_SUCCESS;
}

void gpu_forget_layouts(struct datatype *datatype)
{
    for (struct link *link; (link = datatype->gpu_layouts.first);) {
        list_remove(&datatype->gpu_layouts, link);
        gpu_buffer_give_back(CONTAINER_OF(link, struct gpu_buffer, link));
    }
}

static int launch_pack(const struct gpu_copy *copy)
{
    struct datatype *datatype = copy->payload->layout;
    struct gpu *gpu = copy->payload->kind->gpu;
    const struct piece run = {.displacement = datatype->true_lower_bound, .unit = copy->payload->bytes};
    const struct piece *stream = datatype->is_contiguous ? &run : &datatype->stream;
    struct gpu_pack job = {
        .stream = {0, stream->displacement, stream->stride, stream->unit, stream->layout ? FIRST_OFFSET : 0},
        .memory = (uintptr_t)copy->payload->address,
        .packed = (uintptr_t)copy->packed,
        .position = copy->position,
        .bytes = copy->bytes,
        .limit = (uintptr_t)copy->limit,
        .is_gather = copy->is_gather,
    };
    int error = stream->layout ? locate_layouts(copy, &job.layouts) : MPI_SUCCESS;
    uint64_t bits = datatype->gpu_layout_bits | bits_of(stream, true) | job.memory | job.packed |
                    job.position | job.bytes | LARGEST_WORD;
    job.word = (uint32_t)(bits & -bits);
    return error ? error : gpu_launch(gpu, copy->stream, GPU_PACK_KERNEL, &job, copy->bytes / job.word);
}

static int copy_runs_one_by_one(const struct gpu_copy *copy)
{
    const struct payload *payload = copy->payload;
    struct gpu *gpu = payload->kind->gpu;
    uintptr_t packed = (uintptr_t)copy->packed;
    int error = MPI_SUCCESS;
    for (int64_t position = copy->position; position < copy->position + copy->bytes && !error;) {
        struct run runs[RUNS_AT_ONCE];
        int count =
            datatype_runs(payload->layout, &position, copy->position + copy->bytes, runs, RUNS_AT_ONCE);
        for (int i = 0; i < count && !error; packed += runs[i++].length) {
            uintptr_t memory = (uintptr_t)address_add(payload->address, runs[i].offset);
            error = GPU_CALL_FOR(copy->stream, gpu, cuMemcpyAsync, copy->is_gather ? packed : memory,
                                 copy->is_gather ? memory : packed, runs[i].length,
                                 copy->stream ? copy->stream : gpu->stream);
        }
    }
    return error;
}

int gpu_start_copy(const struct gpu_copy *copy)
{
    if (copy->bytes <= 0)
        return MPI_SUCCESS;
    bool needs_no_kernel = copy->payload->layout->is_contiguous || copy->payload->kind->is_mixed;
    return needs_no_kernel && !copy->limit ? copy_runs_one_by_one(copy) : launch_pack(copy);
}

static int start_with_buffer(const struct gpu_copy *copy, struct gpu_buffer *buffer)
{
    int error = gpu_start_copy(copy);
    return error ? gpu_finish(buffer->gpu, error) : gpu_buffer_mark_busy(buffer);
}

int gpu_start_gather(const struct payload *payload, int64_t position, struct gpu_buffer *to, int64_t bytes)
{
    return start_with_buffer(&(struct gpu_copy){payload, position, to->address, bytes, .is_gather = true},
                             to);
}

int gpu_start_scatter(const struct payload *payload, int64_t position, struct gpu_buffer *from, int64_t bytes)
{
    return start_with_buffer(&(struct gpu_copy){payload, position, from->address, bytes, .is_gather = false},
                             from);
}
