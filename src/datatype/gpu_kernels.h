/* The arguments of the GPU kernels (gpu_kernels.cu). Each takes one struct, and any grid of one dimension. */
#pragma once

#include <stdint.h>

/* A struct piece of layout.h. Displacements and strides wrap around. */
struct gpu_piece {
    uint64_t position; /* in the packed form of the list that it is in */
    uint64_t displacement;
    uint64_t stride;
    uint64_t unit;
    uint64_t layout; /* where its struct gpu_layout is among the datatype's, in bytes; zero for none */
};

/* A struct type_layout. Its pieces follow it, or the offsets of a table. */
struct gpu_layout {
    uint64_t count;
    uint64_t run_length; /* of a table; zero in a list */
};

#define GPU_PACK_KERNEL "dunlin_pack"

struct gpu_pack {
    struct gpu_piece stream;
    uint64_t layouts; /* the address of the datatype's layouts */
    uint64_t memory;
    uint64_t packed;
    uint64_t position;
    uint64_t bytes;
    uint64_t limit; /* if not zero, the address of a length that replaces `bytes` and is no greater */
    uint32_t word;  /* 1, 2, 4, 8 or 16 bytes, which divide every address and length but that one */
    uint32_t is_gather;
};

enum gpu_op {
    GPU_SUM,
    GPU_PROD,
    GPU_MIN,
    GPU_MAX,
    GPU_BAND,
    GPU_BOR,
    GPU_BXOR,
    GPU_LAND,
    GPU_LOR,
    GPU_LXOR,
    GPU_COMPLEX_PROD,
    GPU_MINLOC,
    GPU_MAXLOC,
};

#define GPU_REDUCE_KERNEL "dunlin_reduce"

/* The operands are in packed form, and aligned for one value. `result` may be either of the others. */
struct gpu_reduce {
    uint64_t left;
    uint64_t right;
    uint64_t result;
    uint64_t bytes;
    uint32_t op;
    uint32_t format;
    uint32_t index_format; /* of a pair */
    uint32_t size;         /* of one value, one pair, or one factor of GPU_COMPLEX_PROD */
};
