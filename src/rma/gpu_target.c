#include "rma/gpu_target.h"

#include <stdlib.h>

#include "datatype/gpu_pack.h"
#include "datatype/gpu_reduce.h"

/* The part of a window's memory that belongs to one GPU. */
struct window_gpu {
    struct gpu *gpu;
    struct regions regions;
};

static struct window_gpu *find_or_add(struct win *win, struct gpu *gpu)
{
    for (int index = 0; index < win->gpu_count; index++)
        if (win->gpus[index].gpu == gpu)
            return &win->gpus[index];
    struct window_gpu *gpus = realloc(win->gpus, (win->gpu_count + 1) * sizeof *gpus);
    if (!gpus)
        return NULL;
    win->gpus = gpus;
    gpus[win->gpu_count] = (struct window_gpu){.gpu = gpu};
    return &gpus[win->gpu_count++];
}

int window_add_gpu_memory(struct win *win, const void *base, int64_t size)
{
    struct gpu *gpu = size > 0 && cuda_may_be_loaded() ? memory_query(base).gpu : NULL;
    if (!gpu)
        return MPI_SUCCESS;
    int error = gpu_await_default_stream(gpu);
    if (error)
        return error;
    struct window_gpu *entry = find_or_add(win, gpu);
    return entry ? regions_add(&entry->regions, (uintptr_t)base, size, NULL) : fail_no_memory("a window");
}

void window_remove_gpu_memory(struct win *win, const void *base)
{
    for (int index = 0; index < win->gpu_count; index++)
        regions_remove(&win->gpus[index].regions, (uintptr_t)base);
}

void window_clear_gpu_memory(struct win *win)
{
    for (int index = 0; index < win->gpu_count; index++)
        regions_clear(&win->gpus[index].regions);
    free(win->gpus);
}

/* The program may have destroyed the context of a GPU whose memory it has all detached. */
int window_await_default_streams(struct win *win)
{
    int error = MPI_SUCCESS;
    for (int index = 0; index < win->gpu_count && !error; index++)
        if (win->gpus[index].regions.root)
            error = gpu_await_default_stream(win->gpus[index].gpu);
    return error;
}

struct payload window_own_payload(const struct win *win, const struct payload *target)
{
    struct datatype *layout = target->layout ? target->layout : datatype_predefined(DATATYPE_BYTE);
    struct payload own = *target;
    own.address = address_add(window_self(win)->memory, (intptr_t)target->address);
    if (win->gpu_count > 0)
        own.kind = buffer_kind(own.address, round_up(own.bytes, layout->size) / layout->size, layout);
    own.layout = own.kind ? layout : target->layout;
    return own;
}

/* For the formats that GPUs lack. */
static int combine_on_host(const struct op *op, const struct datatype *basic, const struct payload *target,
                           const struct payload *operand)
{
    int64_t part = minimum(target->bytes, GPU_STAGING_BYTES - GPU_STAGING_BYTES % basic->size);
    char *values = malloc(2 * part);
    int error = values ? MPI_SUCCESS : fail_no_memory("the host's copy of an accumulate's operands");
    for (int64_t position = 0; position < target->bytes && !error; position += part) {
        int64_t bytes = minimum(part, target->bytes - position);
        error = payload_read(target, position, values, bytes);
        if (!error)
            error = payload_read(operand, position, values + part, bytes);
        if (error)
            break;
        op_apply(op, basic, values, values + part, bytes);
        error = payload_write(target, position, values, bytes);
    }
    free(values);
    return error;
}

static int compare_and_swap(const struct operation *operation)
{
    char old[COMPARED_LIMIT];
    int64_t bytes = operation->target.bytes;
    int error = payload_read(&operation->target, 0, old, bytes);
    if (!error && memcmp(old, operation->compare, bytes) == 0)
        error = payload_copy(&operation->target, &operation->operand);
    return error ? error : payload_write(&operation->result, 0, old, bytes);
}

int gpu_apply_operation(const struct operation *operation)
{
    if (operation->compare)
        return compare_and_swap(operation);
    struct payload target = operation->target;
    int error = operation->result.bytes > 0 ? payload_copy(&operation->result, &target) : MPI_SUCCESS;
    target.bytes = operation->operand.bytes;
    if (error || target.bytes == 0)
        return error;
    if (operation->op == OP_REPLACE)
        return payload_copy(&target, &operation->operand);
    const struct op *op = op_predefined(operation->op);
    return gpu_can_reduce(op, operation->basic)
               ? gpu_reduce(op, operation->basic, &target, &operation->operand, &target)
               : combine_on_host(op, operation->basic, &target, &operation->operand);
}

/* Fills in as much of a datatype as copying one element takes. Its displacements are the runs' offsets. */
static bool describe_runs(const struct slice *slice, struct datatype *datatype)
{
    struct piece_list list;
    if (!piece_list_begin(&list, slice->run_count))
        return false;
    int64_t first = INT64_MAX;
    int64_t end = 0;
    for (const struct run *run = slice->runs; run < slice->runs + slice->run_count; run++) {
        if (run->length == 0)
            continue;
        piece_list_append(&list,
                          (struct piece){.displacement = run->offset, .count = 1, .unit = run->length});
        first = minimum(first, run->offset);
        end = maximum(end, run->offset + run->length);
    }
    if (!piece_list_end(&datatype->layouts, &list, &datatype->element))
        return false;
    datatype->stream = datatype->element;
    datatype->is_run = piece_is_run(&datatype->element);
    datatype->size = slice->bytes;
    datatype->lower_bound = datatype->true_lower_bound = first;
    datatype->extent = datatype->true_extent = end - first;
    return true;
}

static int apply_to_payload(const struct slice *slice, const struct payload *target, char *old)
{
    struct datatype basic = datatype_of_element(slice->element);
    basic.basic = &basic;
    const char *operand = slice_operand(slice);
    return gpu_apply_operation(&(struct operation){
        .target = *target,
        .operand = payload_of_bytes(operand, slice->op == OP_NO_OP ? 0 : slice->bytes),
        .result = payload_of_bytes(old, slice->flags & SLICE_FETCHES ? slice->bytes : 0),
        .compare = slice->flags & SLICE_COMPARES ? operand + slice->bytes : NULL,
        .basic = &basic,
        .op = slice->op,
    });
}

int gpu_apply_slice(const struct slice *slice, char *memory, char *old)
{
    if (slice->bytes == 0)
        return MPI_SUCCESS;
    struct datatype runs = {0};
    int error = describe_runs(slice, &runs) ? MPI_SUCCESS : fail_no_memory("the layout of an operation");
    if (!error) {
        struct payload target = payload_of(&(struct buffer){memory, 1, &runs});
        if (target.kind)
            error = apply_to_payload(slice, &target, old);
        else
            slice_apply(slice, memory, old);
    }
    gpu_forget_layouts(&runs);
    layouts_free(runs.layouts);
    return error;
}
