/* What the emulator keeps in a tensor map's opaque bytes. Axes are innermost first. */
#ifndef PB_EMULATOR_TENSOR_MAP_H
#define PB_EMULATOR_TENSOR_MAP_H

#include <stddef.h>
#include <stdint.h>

#define TENSOR_MAP_MAGIC UINT64_C(0x70616d726f736e65)

enum {
    MOST_AXES = 5
};

typedef struct tensor_map {
    uint64_t magic;
    const unsigned char *address;
    uint64_t strides[MOST_AXES];
    uint32_t extents[MOST_AXES];
    uint16_t box[MOST_AXES];
    int16_t lower[MOST_AXES], upper[MOST_AXES];
    uint16_t pixels; /* 0 unless it is an im2col map */
    uint8_t steps[MOST_AXES];
    uint8_t rank, swizzle_span;
} tensor_map;

_Static_assert(sizeof(tensor_map) <= 128, "a tensor map has 128 bytes");

size_t box_bytes(const tensor_map *map);

/* Reads a box, dense and not swizzled, into `bytes`. `offsets` is NULL for a tiled map. */
void read_box(const tensor_map *map, const int *corner, const int *offsets, unsigned char *bytes);

#endif
