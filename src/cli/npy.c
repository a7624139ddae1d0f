/* A .npy file is a magic string, two bytes of version, the header's length, the header, and the
 * elements. The header is a Python dictionary, such as
 *
 *     {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
 *
 * Versions differ in the size of the length (2 bytes, then 4) and in the header's encoding, which
 * matters only to the names of fields. */
#include "npy.h"

#include <inttypes.h>
#include <string.h>

#include "base/file_kind.h"
#include "files.h"

static const char magic[] = "\x93NUMPY";

enum {
    MAGIC_SIZE = sizeof magic - 1,
    LENGTH_OFFSET = MAGIC_SIZE + 2,
    NEWEST_VERSION = 3,
    DATA_ALIGNMENT = 64
};

/* NumPy has no bfloat16; it saves that of ml_dtypes as two raw bytes. */
static const struct {
    const char *code, *name;
} numpy_types[] = {
    [PB_F32] = {"f4", "numpy.float32"},       [PB_F16] = {"f2", "numpy.float16"},
    [PB_BF16] = {"V2", "ml_dtypes.bfloat16"}, [PB_F64] = {"f8", "numpy.float64"},
    [PB_BOOL] = {"b1", "numpy.bool_"},        [PB_I8] = {"i1", "numpy.int8"},
    [PB_I16] = {"i2", "numpy.int16"},         [PB_I32] = {"i4", "numpy.int32"},
    [PB_I64] = {"i8", "numpy.int64"},         [PB_U8] = {"u1", "numpy.uint8"},
    [PB_U16] = {"u2", "numpy.uint16"},        [PB_U32] = {"u4", "numpy.uint32"},
    [PB_U64] = {"u8", "numpy.uint64"},
};

const char *numpy_type_name(pb_type type) {
    return numpy_types[type].name;
}

typedef struct header {
    const char *path;
    const char *cursor;
    tensor value;
    bool is_big_endian, is_fortran_order;
} header;

static _Noreturn void fail_header(const header *h) {
    fail("%s has a damaged .npy header; save the array again with numpy.save", h->path);
}

static bool accept(header *h, const char *token) {
    h->cursor += strspn(h->cursor, " \t\r\n");
    if (strncmp(h->cursor, token, strlen(token)) != 0) {
        return false;
    }
    h->cursor += strlen(token);
    return true;
}

static void expect(header *h, const char *token) {
    if (!accept(h, token)) {
        fail_header(h);
    }
}

static const char *parse_string(header *h) {
    const char *quote = accept(h, "'") ? "'" : accept(h, "\"") ? "\"" : NULL;
    if (!quote) {
        fail_header(h);
    }
    size_t length = strcspn(h->cursor, quote);
    const char *text = format_text("%.*s", (int)length, h->cursor);
    h->cursor += length;
    expect(h, quote);
    return text;
}

static void parse_type(header *h) {
    if (accept(h, "[")) {
        fail("%s holds records; save the one field that is the input", h->path);
    }
    const char *description = parse_string(h);
    const char *code = description + strspn(description, "<>|=");
    h->is_big_endian = description[0] == '>';
    for (pb_type type = PB_F32; type < (pb_type)PB_COUNT(numpy_types); type++) {
        if (strcmp(numpy_types[type].code, code) == 0) {
            h->value.type = type;
            return;
        }
    }
    fail("%s holds NumPy's type '%s', but pb reads only floats, integers and bools; convert it "
         "with array.astype",
         h->path, description);
}

static void parse_sizes(header *h) {
    expect(h, "(");
    for (h->value.rank = 0; !accept(h, ")"); accept(h, ",")) {
        if (!parse_size(&h->cursor, &h->value)) {
            fail_header(h);
        }
        accept(h, "L"); /* Python 2 marked its long integers */
    }
}

static void parse_header(header *h) {
    bool has_order = false;
    bool has_shape = false;
    for (expect(h, "{"); !accept(h, "}"); accept(h, ",")) {
        const char *key = parse_string(h);
        expect(h, ":");
        if (strcmp(key, "descr") == 0) {
            parse_type(h);
        } else if (strcmp(key, "fortran_order") == 0) {
            h->is_fortran_order = accept(h, "True");
            if (!h->is_fortran_order) {
                expect(h, "False");
            }
            has_order = true;
        } else if (strcmp(key, "shape") == 0) {
            parse_sizes(h);
            has_shape = true;
        } else {
            fail_header(h);
        }
    }
    if (!h->value.type || !has_order || !has_shape) {
        fail_header(h);
    }
}

static _Noreturn void fail_format(const char *path, pb_bytes contents) {
    if (strncmp(contents.data, "PK", 2) == 0) {
        fail("%s is an archive, as numpy.savez and torch.save write; save each array to its own "
             "file with numpy.save",
             path);
    }
    if (pb_starts_as_git_lfs_pointer(contents)) {
        fail("%s is %s", path, pb_file_kind(contents));
    }
    fail("%s is not a .npy file; give one that numpy.save wrote, or an ONNX tensor named *.pb",
         path);
}

/* Parses all that comes before the elements, and returns their offset. */
static size_t parse_preamble(header *h, pb_bytes file) {
    const unsigned char *bytes = file.data;
    if (file.size < MAGIC_SIZE || memcmp(bytes, magic, MAGIC_SIZE) != 0) {
        fail_format(h->path, file);
    }
    if (file.size < LENGTH_OFFSET + sizeof(uint32_t)) {
        fail("%s is cut short in its header; save or copy it again", h->path);
    }
    int version = bytes[MAGIC_SIZE];
    if (version < 1 || version > NEWEST_VERSION) {
        fail("%s is a .npy file of version %d, but pb reads versions 1 to %d", h->path, version,
             NEWEST_VERSION);
    }

    size_t start = LENGTH_OFFSET + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    size_t length = 0;
    for (size_t i = start; i-- > LENGTH_OFFSET;) {
        length = length << 8 | bytes[i];
    }
    if (length > file.size - start) {
        fail("%s is cut short in its header; save or copy it again", h->path);
    }
    h->cursor = memcpy(allocate(length + 1, 1), bytes + start, length);
    parse_header(h);
    return start + length;
}

/* Where an element is stored when the first axis changes fastest. */
static size_t fortran_position(const tensor *value, size_t element) {
    size_t position = 0;
    for (size_t axis = value->rank; axis-- > 0;) {
        position = position * value->shape[axis] + element % value->shape[axis];
        element /= value->shape[axis];
    }
    return position;
}

static void copy_rearranged(const header *h, char *to, const char *from, size_t size) {
    size_t step = pb_type_size(h->value.type);
    for (size_t element = 0; element < size / step; element++) {
        size_t stored = h->is_fortran_order ? fortran_position(&h->value, element) : element;
        for (size_t i = 0; i < step; i++) {
            *to++ = from[stored * step + (h->is_big_endian ? step - 1 - i : i)];
        }
    }
}

tensor read_npy(const char *path) {
    pb_bytes file = read_file(path);
    header h = {.path = path};
    size_t offset = parse_preamble(&h, file);
    const char *elements = (const char *)file.data + offset;
    size_t size = tensor_size(&h.value);
    if (size > file.size - offset) {
        fail("%s is cut short: its %zu bytes of data cannot hold %s %s; save or copy it again",
             path, file.size - offset, pb_type_name(h.value.type), shape_text(&h.value));
    }

    char *bytes = h.value.data = allocate(size, 1);
    if (h.is_fortran_order || h.is_big_endian) {
        copy_rearranged(&h, bytes, elements, size);
    } else {
        memcpy(bytes, elements, size);
    }
    for (size_t i = 0; h.value.type == PB_BOOL && i < size; i++) {
        bytes[i] = (char)(bytes[i] != 0);
    }
    return h.value;
}

void write_npy(const char *path, const tensor *value) {
    const char *sizes = "";
    for (size_t axis = 0; axis < value->rank; axis++) {
        sizes = format_text("%s%" PRId64 ",", sizes, value->shape[axis]);
    }
    const char *text = format_text("{'descr': '%c%s', 'fortran_order': False, 'shape': (%s)}",
                                   pb_type_size(value->type) == 1 ? '|' : '<',
                                   numpy_types[value->type].code, sizes);

    size_t used = LENGTH_OFFSET + sizeof(uint16_t) + strlen(text) + strlen("\n");
    text = format_text("%s%*s\n", text, (int)(-used % DATA_ALIGNMENT), "");
    size_t length = strlen(text);
    const unsigned char version_and_length[] = {1, 0, length & 0xff, length >> 8};
    const pb_bytes pieces[] = {{magic, MAGIC_SIZE},
                               {version_and_length, sizeof version_and_length},
                               {text, length},
                               {value->data, tensor_size(value)}};
    replace_file(path, pieces, PB_COUNT(pieces));
}
