/* A TensorProto holds its elements in one of three ways: as raw little-endian bytes, as a range
 * of another file, or as a list of numbers in a field that depends on the type. The first two are
 * used where they lie. A sparse tensor, two such tensors of values and positions, is made dense. */
#include "import/onnx/proto/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* The fields of TensorProto. */
enum {
    DIMS = 1,
    DATA_TYPE = 2,
    SEGMENT = 3,
    FLOAT_DATA = 4,
    INT32_DATA = 5,
    STRING_DATA = 6,
    INT64_DATA = 7,
    NAME = 8,
    RAW_DATA = 9,
    DOUBLE_DATA = 10,
    UINT64_DATA = 11,
    EXTERNAL_DATA = 13,
    DATA_LOCATION = 14
};

/* The fields of SparseTensorProto. */
enum {
    SPARSE_VALUES = 1,
    SPARSE_INDICES = 2,
    SPARSE_DIMS = 3
};

/* Far beyond any memory, and small enough that a size in bytes cannot overflow. */
static const int64_t max_elements = INT64_C(1) << 56;

/* A few bytes can declare a sparse tensor of any size, and the dense one must fit in memory. */
static const int64_t max_sparse_elements = INT64_C(1) << 31;

enum {
    UINT4 = 21,
    INT4 = 22
};

/* In the order of ONNX's numbers. */
static const struct {
    const char *name;
    pb_type type;
} element_types[] = {
    {"undefined"},
    {"float", PB_F32},
    {"uint8", PB_U8},
    {"int8", PB_I8},
    {"uint16", PB_U16},
    {"int16", PB_I16},
    {"int32", PB_I32},
    {"int64", PB_I64},
    {"string"},
    {"bool", PB_BOOL},
    {"float16", PB_F16},
    {"double", PB_F64},
    {"uint32", PB_U32},
    {"uint64", PB_U64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", PB_BF16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4"},
    {"int4"},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2"},
    {"int2"},
    {"float6e2m3"},
    {"float6e3m2"},
};

pb_type pb_onnx_type(pb_arena *arena, int64_t number, const char *what) {
    if (number <= 0 || number >= PB_COUNT(element_types)) {
        pb_fail(arena, PB_INVALID, "%s has the unknown element type %" PRId64, what, number);
    }
    if (!element_types[number].type) {
        pb_fail(arena, PB_UNSUPPORTED,
                "%s has the type %s; pb has bool, integers of 8 to 64 bits and floats of 16 to 64",
                what, element_types[number].name);
    }
    return element_types[number].type;
}

pb_onnx_tensor pb_onnx_tensor_wrap(pb_message message, bool sparse) {
    pb_message named = sparse ? pb_message_child(message, SPARSE_VALUES) : message;
    return (pb_onnx_tensor){pb_message_string(named, NAME), message.bytes, sparse};
}

typedef struct decoding {
    pb_model_files *files;
    pb_arena *arena;
    const char *what; /* "tensor 'name'" */
    pb_message message;
    pb_array tensor;
    bool is_nibbles;
} decoding;

static void decode_shape(decoding *decode, uint32_t field_number) {
    pb_array *tensor = &decode->tensor;
    int64_t nonzero_product = 1;
    tensor->count = 1;
    PB_EACH_NUMBER (at, decode->message, field_number, PB_WIRE_VARINT) {
        int64_t size = (int64_t)at.bits;
        if (tensor->rank == PB_MAX_RANK) {
            pb_fail(decode->arena, PB_LIMIT, "%s has more than %d axes", decode->what, PB_MAX_RANK);
        }
        if (size < 0 || size > max_elements / nonzero_product) {
            pb_fail(decode->arena, PB_CORRUPT, "%s has an axis of the impossible size %" PRId64,
                    decode->what, size);
        }
        nonzero_product *= size ? size : 1;
        tensor->count *= size;
        tensor->shape[tensor->rank++] = size;
    }
}

static size_t size_in_bytes(const pb_array *tensor) {
    return (size_t)tensor->count * pb_type_size(tensor->type);
}

static void require_size(const decoding *decode, uint64_t size) {
    if (size != size_in_bytes(&decode->tensor)) {
        pb_fail(decode->arena, PB_CORRUPT,
                "%s has %" PRIu64 " bytes of data, but its shape and type need %zu", decode->what,
                size, size_in_bytes(&decode->tensor));
    }
}

/* Counts the listed elements, and stores them unless `elements` is NULL. A list holds the bits of
 * each element, of 16-bit floats too. */
static int64_t read_list(const decoding *decode, void *elements) {
    pb_type type = decode->tensor.type;
    uint32_t field_number = INT32_DATA;
    pb_wire_type wire_type = PB_WIRE_VARINT;
    if (type == PB_F32 || type == PB_F64) {
        field_number = type == PB_F32 ? FLOAT_DATA : DOUBLE_DATA;
        wire_type = type == PB_F32 ? PB_WIRE_FIXED32 : PB_WIRE_FIXED64;
    } else if (type == PB_I64) {
        field_number = INT64_DATA;
    } else if (type == PB_U32 || type == PB_U64) {
        field_number = UINT64_DATA;
    }
    int64_t count = 0;
    PB_EACH_NUMBER (at, decode->message, field_number, wire_type) {
        if (elements) {
            pb_bits_store(type, elements, count, type == PB_BOOL ? at.bits != 0 : at.bits);
        }
        count++;
    }
    return count;
}

static const void *listed_data(const decoding *decode) {
    require_size(decode, (uint64_t)read_list(decode, NULL) * pb_type_size(decode->tensor.type));
    void *elements = pb_allocate(decode->arena, size_in_bytes(&decode->tensor), 1);
    read_list(decode, elements);
    return elements;
}

/* The value of a key among the external data's entries, or NULL. */
static const char *external_entry(const decoding *decode, const char *key) {
    PB_EACH_FIELD (field, decode->message, EXTERNAL_DATA) {
        pb_message entry = pb_field_message(&field);
        if (strcmp(pb_message_string(entry, 1), key) == 0) {
            return pb_message_string(entry, 2);
        }
    }
    return NULL;
}

static uint64_t external_number(const decoding *decode, const char *key, uint64_t fallback) {
    const char *text = external_entry(decode, key);
    if (!text) {
        return fallback;
    }
    const char *cursor = text;
    int64_t number;
    if (!pb_parse_integer(&cursor, &number) || *cursor || number < 0) {
        pb_fail(decode->arena, PB_CORRUPT, "%s has '%s' as the %s of its external data",
                decode->what, text, key);
    }
    return (uint64_t)number;
}

static const void *external_data(const decoding *decode) {
    const char *location = external_entry(decode, "location");
    if (!location || !location[0]) {
        pb_fail(decode->arena, PB_CORRUPT, "%s has external data but names no file", decode->what);
    }
    size_t size = size_in_bytes(&decode->tensor);
    uint64_t offset = external_number(decode, "offset", 0);
    require_size(decode, external_number(decode, "length", size));
    pb_bytes file = pb_model_files_open(decode->files, location);
    if (offset > file.size || size > file.size - offset) {
        pb_fail(decode->arena, PB_CORRUPT,
                "%s needs %zu bytes at offset %" PRIu64 " of '%s', which has only %zu: that file "
                "is cut or belongs to another model",
                decode->what, size, offset, location, file.size);
    }
    return size ? (const char *)file.data + offset : "";
}

/* pb's bools are 0 or 1, whatever the file holds. */
static const void *normalised_bools(const decoding *decode, const uint8_t *bytes) {
    uint8_t *bools = PB_NEW(decode->arena, uint8_t, decode->tensor.count);
    for (int64_t i = 0; i < decode->tensor.count; i++) {
        bools[i] = bytes[i] != 0;
    }
    return bools;
}

static pb_array decode_dense(decoding decode) {
    int64_t type_number = pb_message_integer(decode.message, DATA_TYPE, 0);
    pb_bytes raw = pb_message_child(decode.message, RAW_DATA).bytes;
    if (pb_message_has(decode.message, SEGMENT)) {
        pb_fail(decode.arena, PB_UNSUPPORTED, "%s is stored in segments", decode.what);
    }
    decode_shape(&decode, DIMS);
    if (decode.is_nibbles) {
        decode.tensor.count = (decode.tensor.count + 1) / 2;
    } else {
        decode.tensor.type = pb_onnx_type(decode.arena, type_number, decode.what);
    }
    if (pb_message_integer(decode.message, DATA_LOCATION, 0) != 0) {
        decode.tensor.data = external_data(&decode);
    } else if (raw.size > 0) {
        require_size(&decode, raw.size);
        decode.tensor.data = raw.data;
    } else {
        decode.tensor.data = listed_data(&decode);
    }
    if (decode.tensor.type == PB_BOOL) {
        decode.tensor.data = normalised_bools(&decode, decode.tensor.data);
    }
    return decode.tensor;
}

static pb_array decode_part(decoding decode, uint32_t field_number) {
    decode.message = pb_message_child(decode.message, field_number);
    if (!decode.message.bytes.data) {
        pb_fail(decode.arena, PB_CORRUPT, "the sparse %s lacks its values or indices", decode.what);
    }
    return decode_dense(decode);
}

/* The row-major position of value number `entry`. Indices are positions already, [count], or
 * points, [count, rank]. */
static int64_t sparse_position(const decoding *decode, const pb_array *indices, int64_t entry) {
    int32_t width = indices->rank == 1 ? 1 : decode->tensor.rank;
    int64_t position = 0;
    for (int32_t axis = 0; axis < width; axis++) {
        int64_t extent = indices->rank == 1 ? decode->tensor.count : decode->tensor.shape[axis];
        int64_t index = pb_bits_to_integer(
            indices->type, pb_bits_load(indices->type, indices->data, entry * width + axis));
        if (index < 0 || index >= extent) {
            pb_fail(decode->arena, PB_CORRUPT,
                    "the sparse %s has the index %" PRId64 ", which is out of range", decode->what,
                    index);
        }
        position = position * extent + index;
    }
    return position;
}

static pb_array decode_sparse(decoding decode) {
    pb_array values = decode_part(decode, SPARSE_VALUES);
    pb_array indices = decode_part(decode, SPARSE_INDICES);
    decode.tensor.type = values.type;
    decode_shape(&decode, SPARSE_DIMS);
    bool has_points = indices.rank == 2 && indices.shape[1] == decode.tensor.rank;
    if (!pb_type_is(indices.type, PB_INTEGER) || (indices.rank != 1 && !has_points) ||
        indices.shape[0] != values.count) {
        pb_fail(decode.arena, PB_CORRUPT, "the indices of the sparse %s do not match its values",
                decode.what);
    }
    if (decode.tensor.count > max_sparse_elements) {
        pb_fail(decode.arena, PB_LIMIT, "the sparse %s has more than %" PRId64 " elements",
                decode.what, max_sparse_elements);
    }
    void *elements = pb_allocate(decode.arena, size_in_bytes(&decode.tensor), 1);
    for (int64_t entry = 0; entry < values.count; entry++) {
        pb_bits_store(values.type, elements, sparse_position(&decode, &indices, entry),
                      pb_bits_load(values.type, values.data, entry));
    }
    decode.tensor.data = elements;
    return decode.tensor;
}

static decoding begin_decoding(pb_model_files *files, const pb_onnx_tensor *tensor) {
    return (decoding){.files = files,
                      .arena = files->arena,
                      .what = pb_format(files->arena, "tensor '%s'", tensor->name),
                      .message = {files->arena, tensor->message}};
}

pb_array pb_onnx_tensor_decode(pb_model_files *files, const pb_onnx_tensor *tensor) {
    decoding decode = begin_decoding(files, tensor);
    return tensor->sparse ? decode_sparse(decode) : decode_dense(decode);
}

bool pb_onnx_nibbles_decode(pb_model_files *files, const pb_onnx_tensor *tensor, pb_array *codes) {
    decoding decode = begin_decoding(files, tensor);
    int64_t number = tensor->sparse ? 0 : pb_message_integer(decode.message, DATA_TYPE, 0);
    decode.is_nibbles = number == UINT4 || number == INT4;
    decode.tensor.type = number == INT4 ? PB_I8 : PB_U8;
    if (decode.is_nibbles) {
        *codes = decode_dense(decode);
    }
    return decode.is_nibbles;
}

bool pb_onnx_strings_decode(pb_arena *arena, const pb_onnx_tensor *tensor, pb_name_vector *words) {
    pb_message message = {arena, tensor->message};
    int32_t rank = 0;
    if (tensor->sparse || !pb_message_has(message, STRING_DATA)) {
        return false;
    }
    PB_EACH_NUMBER (at, message, DIMS, PB_WIRE_VARINT) {
        rank++;
    }
    *words = (pb_name_vector){0};
    PB_EACH_FIELD (word, message, STRING_DATA) {
        PB_PUSH(arena, *words, pb_field_string(&word));
    }
    return rank == 1;
}
