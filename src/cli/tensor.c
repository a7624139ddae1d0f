/* Sizes and shapes of tensors, the choice of a reader for a file, and random data. */
#include "tensor.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "files.h"
#include "npy.h"

size_t tensor_size(const tensor *value) {
    size_t size = pb_type_size(value->type);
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

bool parse_size(const char **cursor, tensor *value) {
    return value->rank < MAX_RANK && isdigit((unsigned char)**cursor) &&
           pb_parse_integer(cursor, &value->shape[value->rank++]);
}

bool parse_shape(const char *text, tensor *value) {
    for (value->rank = 0; parse_size(&text, value); text++) {
        if (*text != 'x') {
            return !*text;
        }
    }
    return false;
}

static tensor read_onnx_tensor(const char *path) {
    tensor value = {.rank = MAX_RANK};
    pb_buffer elements;
    require(pb_onnx_tensor_read(path, &value.type, value.shape, &value.rank, &elements));
    value.data = keep(elements.data);
    return value;
}

tensor read_tensor(const char *path) {
    declare_input(path, "the file of an input");
    return has_suffix(path, ".pb") ? read_onnx_tensor(path) : read_npy(path);
}

bool is_written_out(const char *value) {
    bool is_word = strcmp(value, "true") == 0 || strcmp(value, "false") == 0;
    return (is_word || !value[strspn(value, "0123456789+-.,eE ")]) && !file_exists(value);
}

/* False unless the text is one element that the type can hold. */
static bool parse_element(const char *text, pb_type type, pb_bits *bits) {
    if (type == PB_BOOL) {
        *bits = strcmp(text, "true") == 0;
        return *bits || strcmp(text, "false") == 0;
    }
    text += strspn(text, " ");
    if (pb_type_is(type, PB_FLOAT)) {
        double number = 0;
        bool is_number = pb_parse_real(&command_arena, &text, &number) && !*text;
        *bits = pb_bits_from_real(type, number);
        return is_number && isfinite(pb_bits_to_real(type, *bits));
    }
    int64_t number = 0;
    bool is_number = pb_parse_integer(&text, &number) && !*text;
    *bits = pb_bits_from_integer(type, number);
    return is_number && pb_bits_to_integer(type, *bits) == number &&
           (number >= 0 || pb_type_is(type, PB_SIGNED));
}

static tensor one_element(const char *name, pb_type type, size_t rank, const char *text) {
    pb_bits bits;
    if (!parse_element(text, type, &bits)) {
        fail("the input \"%s\" is %s, and \"%s\" is neither one such value nor a file", name,
             pb_type_name(type), text);
    }
    tensor value = {type, rank, .data = allocate(1, pb_type_size(type))};
    for (size_t axis = 0; axis < rank; axis++) {
        value.shape[axis] = 1;
    }
    pb_bits_store(type, value.data, 0, bits);
    return value;
}

tensor read_input(const char *name, pb_type type, size_t rank, const char *path) {
    if (is_written_out(path)) {
        return one_element(name, type, rank, path);
    }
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

static pb_bits random_element(pb_type type, uint64_t *state) {
    if (!pb_type_is(type, PB_FLOAT)) {
        return next_random(state) >> 63;
    }
    pb_bits bits;
    do { /* a narrow type may round up to 1 */
        bits = pb_bits_from_real(type, (double)(next_random(state) >> 40) * 0x1p-23 - 1);
    } while (pb_bits_to_real(type, bits) >= 1);
    return bits;
}

void fill_at_random(tensor *value, uint64_t seed) {
    size_t size = tensor_size(value);
    int64_t count = (int64_t)(size / pb_type_size(value->type));
    value->data = allocate(size, 1);
    for (int64_t i = 0; i < count; i++) {
        pb_bits_store(value->type, value->data, i, random_element(value->type, &seed));
    }
}
