/* The format's names for pb's types are pb's own, in capitals. A tensor of another type is listed,
 * and is an error only for a caller that wants it. */
#include "serialize/safetensors.h"

#include <string.h>

#include "base/file.h"
#include "serialize/codec.h"

#define METADATA_KEY "__metadata__"

enum {
    MOST_HEADER_BYTES = 100 * 1000 * 1000, /* the limit of the format's own library */
    WIDEST_ELEMENT = 8,
};

typedef struct listing {
    pb_arena *arena;
    const pb_source *source;
    uint64_t data_start;
    pb_stored_tensor_vector tensors;
} listing;

/* toupper would follow the locale, in which "i" may have another capital. */
static const char *in_capitals(pb_arena *arena, const char *name) {
    char *result = pb_duplicate_string(arena, name);
    for (char *letter = result; *letter; letter++) {
        *letter = (char)(*letter >= 'a' && *letter <= 'z' ? *letter - 'a' + 'A' : *letter);
    }
    return result;
}

static void identify_type(pb_arena *arena, pb_stored_tensor *tensor) {
    for (pb_type type = 1; type < PB_TYPE_END; type++) {
        if (strcmp(in_capitals(arena, pb_type_name(type)), tensor->type_name) == 0) {
            tensor->type = type;
            tensor->type_name = pb_type_name(type);
            return;
        }
    }
}

static void check_range(const listing *file, const pb_stored_tensor *tensor, int64_t start,
                        int64_t end) {
    int64_t size = (int64_t)pb_type_size(tensor->type);
    bool is_sound = start >= 0 && end >= start;
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        is_sound &=
            tensor->shape[axis] >= 0 && !__builtin_mul_overflow(size, tensor->shape[axis], &size);
    }
    if (!is_sound || (tensor->type && size != end - start)) {
        pb_fail(file->arena, PB_CORRUPT, "the bytes of '%s' do not fit its shape", tensor->name);
    }
    if ((uint64_t)end > file->source->size - file->data_start) {
        pb_fail(file->arena, PB_CORRUPT, "it is cut short, before the end of '%s'; copy it again",
                tensor->name);
    }
}

static void list_tensor(listing *file, pb_codec *header, const char *name) {
    pb_stored_tensor tensor = {pb_duplicate_string(file->arena, name), .source = file->source};
    PB_VECTOR(int64_t) shape = {0};
    int64_t start;
    int64_t end;
    pb_codec fields = pb_codec_enter(header, NULL, '{');
    pb_codec_string(&fields, "dtype", &tensor.type_name);
    PB_CODEC_VECTOR(&fields, "shape", shape, pb_codec_integer);
    pb_codec range = pb_codec_enter(&fields, "data_offsets", '[');
    pb_codec_integer(&range, NULL, &start);
    pb_codec_integer(&range, NULL, &end);
    pb_codec_leave(&range, ']');

    tensor.rank = shape.count;
    tensor.shape = shape.items;
    tensor.offset = file->data_start + (uint64_t)start;
    identify_type(file->arena, &tensor);
    check_range(file, &tensor, start, end);
    PB_PUSH(file->arena, file->tensors, tensor);
}

static uint64_t read_header_size(const listing *file) {
    char start[32] = "";
    uint64_t file_size = file->source->size;
    pb_raise_if(file->arena, pb_source_read(file->source, 0, start,
                                            file_size < sizeof start ? file_size : sizeof start));
    uint64_t size;
    memcpy(&size, start, sizeof size);
    if (size > MOST_HEADER_BYTES || start[sizeof size] != '{') {
        const char *guess = pb_guess_format((pb_bytes){start, sizeof start});
        pb_fail(file->arena, PB_CORRUPT, "it is %s", guess ? guess : "not a safetensors file");
    }
    if (size > file_size - sizeof size) {
        pb_fail(file->arena, PB_CORRUPT, "it is cut short, within its header; copy it again");
    }
    return size;
}

static void list_tensors(void *data) {
    listing *file = data;
    uint64_t size = read_header_size(file);
    void *text = pb_allocate_tensor(file->arena, size);
    pb_raise_if(file->arena, pb_source_read(file->source, sizeof size, text, size));
    file->data_start = sizeof size + size;

    pb_codec document = pb_codec_parse(file->arena, file->arena, (pb_bytes){text, size});
    pb_codec header = pb_codec_enter(&document, NULL, '{');
    for (const char *name; (name = pb_codec_next_key(&header));) {
        if (strcmp(name, METADATA_KEY) == 0) {
            pb_codec_skip(&header);
        } else {
            list_tensor(file, &header, name);
        }
    }
}

pb_stored_tensor_vector pb_safetensors_open(pb_arena *arena, const char *path) {
    listing file = {arena, pb_source_open(arena, path)};
    pb_raise_if(arena, pb_error_wrap(pb_try(arena, list_tensors, &file),
                                     "cannot read weights from '%s'", path));
    return file.tensors;
}

static void describe_tensor(pb_json *json, const pb_stored_tensor *tensor, int64_t start) {
    pb_json_open(json, tensor->name, '{');
    pb_json_string(json, "dtype", in_capitals(json->text.arena, pb_type_name(tensor->type)));
    pb_json_open(json, "shape", '[');
    for (int32_t axis = 0; axis < tensor->rank; axis++) {
        pb_json_integer(json, NULL, tensor->shape[axis]);
    }
    pb_json_close(json, ']');
    pb_json_open(json, "data_offsets", '[');
    pb_json_integer(json, NULL, start);
    pb_json_integer(json, NULL, start + (int64_t)tensor->source->size);
    pb_json_close(json, ']');
    pb_json_close(json, '}');
}

/* The format allows no gaps, so the widest elements go first: then every tensor is aligned. */
void pb_safetensors_write(pb_arena *arena, const char *path, pb_stored_tensor_vector tensors) {
    pb_bytes *pieces = PB_NEW(arena, pb_bytes, 2 + tensors.count);
    size_t count = 2;
    pb_json json = {{.arena = arena}};
    int64_t start = 0;
    pb_json_open(&json, NULL, '{');
    for (size_t width = WIDEST_ELEMENT; width > 0; width /= 2) {
        PB_EACH (tensor, tensors) {
            if (pb_type_size(tensor->type) == width) {
                describe_tensor(&json, tensor, start);
                pieces[count++] = (pb_bytes){tensor->source->memory, tensor->source->size};
                start += (int64_t)tensor->source->size;
            }
        }
    }
    pb_json_close(&json, '}');
    while (json.text.size % WIDEST_ELEMENT != 0) {
        pb_append(&json.text, " ", 1);
    }
    uint64_t size = json.text.size;
    pieces[0] = (pb_bytes){&size, sizeof size};
    pieces[1] = (pb_bytes){json.text.data, size};
    pb_raise_if(arena, pb_file_replace(path, pieces, count, true));
}
