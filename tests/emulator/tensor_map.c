/* Tensor maps, with the limits that cuda.h documents, and the boxes that they describe. */
#include "emulator/tensor_map.h"

#include <string.h>

#include "emulator/cluster.h"

static int encode(void *result, tensor_map *map, int type, const uint64_t *extents,
                  const uint64_t *strides, const uint32_t *steps, int swizzle) {
    REQUIRE((uintptr_t)result % 64 == 0, INVALID_VALUE, "a tensor map must be aligned to 64");
    REQUIRE((uintptr_t)map->address % 16 == 0, INVALID_VALUE, "a tensor must be aligned to 16");
    REQUIRE(type <= PB_CU_TENSOR_MAP_DATA_TYPE_UINT32, INVALID_VALUE, "a type is not emulated");
    map->magic = TENSOR_MAP_MAGIC;
    map->swizzle_span = swizzle ? (uint8_t)(16 << swizzle) : 0;
    for (int axis = 0; axis < map->rank; axis++) {
        map->strides[axis] = axis ? strides[axis - 1] : 1u << type;
        REQUIRE(extents[axis] >= 1 && extents[axis] <= UINT32_MAX, INVALID_VALUE,
                "a tensor's extent is out of range");
        REQUIRE(axis == 0 || (map->strides[axis] % 16 == 0 && map->strides[axis] >> 40 == 0),
                INVALID_VALUE, "a tensor's stride must be a multiple of 16, below 2^40");
        REQUIRE(steps[axis] >= 1 && steps[axis] <= 8, INVALID_VALUE, "a step is out of range");
        map->extents[axis] = (uint32_t)extents[axis];
        map->steps[axis] = (uint8_t)steps[axis];
    }
    size_t line = map->box[0] * map->strides[0];
    REQUIRE(line % 16 == 0 && (!swizzle || line <= map->swizzle_span), INVALID_VALUE,
            "a box's lines cannot have %zu bytes", line);
    REQUIRE(!swizzle || line == map->swizzle_span, INVALID_VALUE,
            "lines shorter than their swizzle are not emulated");
    memcpy(result, map, sizeof *map);
    return 0;
}

int cuTensorMapEncodeTiled(void *result, int type, uint32_t rank, void *address,
                           const uint64_t *extents, const uint64_t *strides, const uint32_t *box,
                           const uint32_t *steps, int interleave, int swizzle, int promotion,
                           int fill) {
    IN_CONTEXT;
    (void)promotion;
    REQUIRE(!interleave && !fill, INVALID_VALUE, "interleaving and NaN fills are not emulated");
    REQUIRE(rank >= 1 && rank <= MOST_AXES, INVALID_VALUE, "a tensor cannot have rank %u", rank);
    tensor_map map = {.address = address, .rank = (uint8_t)rank};
    for (uint32_t axis = 0; axis < rank; axis++) {
        REQUIRE(box[axis] >= 1 && box[axis] <= 256, INVALID_VALUE, "a box is out of range");
        REQUIRE(steps[axis] == 1, INVALID_VALUE, "steps in tiled maps are not emulated");
        map.box[axis] = (uint16_t)box[axis];
    }
    return encode(result, &map, type, extents, strides, steps, swizzle);
}

/* Corners and offsets have this many bits: all the positions' share 16. */
static int corner_bits(int rank) {
    return 16 / (rank - 2);
}

int cuTensorMapEncodeIm2col(void *result, int type, uint32_t rank, void *address,
                            const uint64_t *extents, const uint64_t *strides, const int *lower,
                            const int *upper, uint32_t channels, uint32_t pixels,
                            const uint32_t *steps, int interleave, int swizzle, int promotion,
                            int fill) {
    IN_CONTEXT;
    (void)promotion;
    REQUIRE(!interleave && !fill, INVALID_VALUE, "interleaving and NaN fills are not emulated");
    REQUIRE(rank >= 3 && rank <= MOST_AXES, INVALID_VALUE, "images cannot have rank %u", rank);
    REQUIRE(channels >= 1 && channels <= 256 && pixels >= 1 && pixels <= 1024, INVALID_VALUE,
            "a box of pixels is out of range");
    tensor_map map = {.address = address, .rank = (uint8_t)rank, .pixels = (uint16_t)pixels};
    map.box[0] = (uint16_t)channels;
    int limit = 1 << (corner_bits(map.rank) - 1);
    for (uint32_t axis = 1; axis + 1 < rank; axis++) {
        int low = lower[axis - 1];
        int high = upper[axis - 1];
        REQUIRE(low >= -limit && low < limit && high >= -limit && high < limit, INVALID_VALUE,
                "a corner is out of range");
        REQUIRE((int64_t)extents[axis] + high > low, INVALID_VALUE, "the corners enclose nothing");
        map.lower[axis] = (int16_t)low;
        map.upper[axis] = (int16_t)high;
    }
    return encode(result, &map, type, extents, strides, steps, swizzle);
}

size_t box_bytes(const tensor_map *map) {
    size_t lines = map->pixels ? map->pixels : 1;
    for (int axis = 1; !map->pixels && axis < map->rank; axis++) {
        lines *= map->box[axis];
    }
    return lines * map->box[0] * map->strides[0];
}

static void read_line(const tensor_map *map, const int64_t *position, unsigned char *bytes) {
    int64_t element = (int64_t)map->strides[0];
    int64_t first = position[0] < 0 ? 0 : position[0];
    int64_t end = position[0] + map->box[0];
    end = end < map->extents[0] ? end : map->extents[0];
    const unsigned char *line = map->address;
    for (int axis = 1; axis < map->rank; axis++) {
        bool inside = position[axis] >= 0 && position[axis] < map->extents[axis];
        end = inside ? end : first;
        line += inside ? (uint64_t)position[axis] * map->strides[axis] : 0;
    }
    memset(bytes, 0, (size_t)(map->box[0] * element));
    if (first < end) {
        size_t size = (size_t)((end - first) * element);
        if (!is_device_memory(line + first * element, size)) {
            fail_launch("a bulk copy reads outside device memory");
        }
        memcpy(bytes + (first - position[0]) * element, line + first * element, size);
    }
}

/* A tiled box is a block of the tensor. Pixels instead run through the box between the corners,
 * row by row and on into the next image. */
static void advance(const tensor_map *map, const int *corner, int64_t *position) {
    for (int axis = 1; axis < map->rank; axis++) {
        position[axis] += map->steps[axis];
        int64_t end = map->pixels ? (int64_t)map->extents[axis] + map->upper[axis]
                                  : (int64_t)corner[axis] + map->box[axis];
        if (position[axis] < end || axis == map->rank - 1) {
            return;
        }
        position[axis] = map->pixels ? map->lower[axis] : corner[axis];
    }
}

void read_box(const tensor_map *map, const int *corner, const int *offsets, unsigned char *bytes) {
    if ((int64_t)corner[0] * (int64_t)map->strides[0] % 16 != 0) {
        fail_launch("a box must start at a multiple of 16 bytes");
    }
    int64_t position[MOST_AXES] = {0};
    int shift[MOST_AXES] = {0};
    for (int axis = 0; axis < map->rank; axis++) {
        position[axis] = corner[axis];
        if (offsets && axis > 0 && axis < map->rank - 1) {
            shift[axis] = offsets[axis - 1];
            if (shift[axis] < 0 || shift[axis] >> corner_bits(map->rank) != 0 ||
                corner[axis] < map->lower[axis] ||
                corner[axis] >= (int64_t)map->extents[axis] + map->upper[axis]) {
                fail_launch("a box of pixels starts outside its corners, or too far from them");
            }
        }
    }
    size_t line_bytes = map->box[0] * map->strides[0];
    for (size_t done = 0; done < box_bytes(map); done += line_bytes) {
        int64_t shifted[MOST_AXES];
        for (int axis = 0; axis < MOST_AXES; axis++) {
            shifted[axis] = position[axis] + shift[axis];
        }
        read_line(map, shifted, bytes + done);
        advance(map, corner, position);
    }
}
