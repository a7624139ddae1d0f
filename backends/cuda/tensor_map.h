/* The recipe of a tensor map: how the compile side tells the run side which boxes of a tensor a
 * kernel's bulk copies move. It is a list of integers, stored in artifacts: the header's fields,
 * then each axis's, innermost first. Elements outside the tensor read as zeros. */
#ifndef PB_CUDA_TENSOR_MAP_H
#define PB_CUDA_TENSOR_MAP_H

enum {
    PB_TENSOR_MAP_MAX_RANK = 5
};

enum {
    /* 0 for a tiled map, whose box is a block of the tensor. Otherwise it is an im2col map, whose
     * axes are channels, positions and images, and whose box is this many successive pixels. */
    PB_TENSOR_MAP_PIXELS,
    PB_TENSOR_MAP_ELEMENT_BYTES, /* 1, 2 or 4 */
    PB_TENSOR_MAP_SWIZZLE_BYTES, /* 0, 32, 64 or 128 */
    PB_TENSOR_MAP_HEADER_FIELDS,
};

enum {
    PB_TENSOR_AXIS_EXTENT,
    PB_TENSOR_AXIS_STRIDE, /* in bytes, a multiple of 16; the innermost axis is dense */
    PB_TENSOR_AXIS_BOX,    /* im2col: only the channels have one */
    /* Along the positions of an im2col map, windows start at every `step` from `lower` to below
     * extent + `upper`. Elsewhere these are 1, 0 and 0. */
    PB_TENSOR_AXIS_STEP,
    PB_TENSOR_AXIS_LOWER,
    PB_TENSOR_AXIS_UPPER,
    PB_TENSOR_AXIS_FIELDS,
};

#endif
