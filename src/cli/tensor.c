/* Sizes and shapes of tensors, the choice of a reader for a file, and random data. */
#include "tensor.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "npy.h"

size_t element_size(pb_type type) {
    return (size_t)pb_type_bits(type) / 8;
}

size_t tensor_size(const tensor *value) {
    size_t size = element_size(value->type);
    bool overflowed = false;
    for (size_t axis = 0; axis < value->rank; axis++) {
        if (value->shape[axis] == 0) {
            return 0;
        }
        overflowed |= __builtin_mul_overflow(size, value->shape[axis], &size);
    }
    return overflowed ? SIZE_MAX : size;
}

const char *shape_text(const tensor *value) {
    const char *text = value->rank ? "" : "scalar";
    for (size_t axis = 0; axis < value->rank; axis++) {
        text = format_text("%s%s%" PRId64, text, axis ? "x" : "", value->shape[axis]);
    }
    return text;
}

bool parse_shape(const char *text, tensor *value) {
    errno = 0;
    for (value->rank = 0; value->rank < MAX_RANK && isdigit((unsigned char)*text);) {
        char *end = NULL;
        value->shape[value->rank++] = strtoll(text, &end, 10);
        if (*end != 'x') {
            return !*end && errno == 0;
        }
        text = end + 1;
    }
    return false;
}

static void release_elements(void *owner, void *elements) {
    (void)owner;
    pb_buffer_free(*(pb_buffer *)elements);
}

static tensor read_onnx_tensor(const char *path) {
    tensor value = {.rank = MAX_RANK};
    pb_buffer *elements = allocate(1, sizeof *elements);
    require(pb_onnx_tensor_read(path, &value.type, value.shape, &value.rank, elements));
    release_at_end(release_elements, NULL, elements);
    value.data = elements->data;
    return value;
}

tensor read_tensor(const char *path) {
    return has_suffix(path, ".pb") ? read_onnx_tensor(path) : read_npy(path);
}

tensor read_input(const char *name, pb_type type, const char *path) {
    tensor value = read_tensor(path);
    if (value.type != type) {
        fail("the input \"%s\" is %s, but %s holds %s; convert it, as with array.astype(%s)", name,
             pb_type_name(type), path, pb_type_name(value.type), numpy_type_name(type));
    }
    return value;
}

/* SplitMix64. */
static uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

/* An element's bits, in the low end of the result. Narrow floats are cut rather than rounded. */
static uint64_t random_element(pb_type type, uint64_t random) {
    const uint32_t bias_difference = (127 - 15) << 23; /* between f32's exponent and f16's */
    union {
        double number;
        uint64_t bits;
    } wide = {(double)(random >> 40) * 0x1p-23 - 1};
    union {
        float number;
        uint32_t bits;
    } single = {(float)wide.number};
    uint32_t magnitude = single.bits & INT32_MAX;

    switch (type) {
    case PB_F64:
        return wide.bits;
    case PB_F32:
        return single.bits;
    case PB_BF16:
        return single.bits >> 16;
    case PB_F16:
        if (magnitude < bias_difference) {
            return 0;
        }
        return (single.bits >> 31 << 15) | (magnitude - bias_difference) >> 13;
    default:
        return random >> 63;
    }
}

void fill_at_random(tensor *value, uint64_t seed) {
    size_t size = tensor_size(value);
    size_t step = element_size(value->type);
    char *bytes = value->data = allocate(size, 1);
    for (size_t offset = 0; offset < size; offset += step) {
        uint64_t element = random_element(value->type, next_random(&seed));
        memcpy(bytes + offset, &element, step); /* every supported machine is little-endian */
    }
}
