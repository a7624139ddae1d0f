/* Reads a file that holds one ONNX tensor, as ONNX's test data sets do. */
#include <stdlib.h>
#include <string.h>

#include "import/onnx/proto/tensor.h"

typedef struct reading {
    pb_model_files files;
    pb_bytes contents;
    size_t room; /* for sizes */
    pb_array tensor;
} reading;

static void read_file(void *data) {
    reading *read = data;
    read->contents = pb_model_files_open_model(&read->files);
}

static void decode(void *data) {
    reading *read = data;
    pb_arena *arena = read->files.arena;
    pb_refuse_stand_in(arena, read->contents);
    pb_onnx_tensor tensor = pb_onnx_tensor_wrap((pb_message){arena, read->contents}, false);
    read->tensor = pb_onnx_tensor_decode(&read->files, &tensor);
    if ((size_t)read->tensor.rank > read->room) {
        pb_fail(arena, PB_LIMIT, "the tensor has %d axes, but there is room for %zu",
                read->tensor.rank, read->room);
    }
}

static pb_error *read_tensor(reading *read, pb_buffer *elements) {
    pb_arena *arena = read->files.arena;
    PB_RETURN_IF_ERROR(pb_try(arena, read_file, read));
    PB_RETURN_IF_ERROR(pb_error_wrap(pb_try(arena, decode, read), "%s", read->files.path));
    size_t size = (size_t)read->tensor.count * pb_type_size(read->tensor.type);
    void *copy = malloc(size ? size : 1);
    if (!copy) {
        return pb_out_of_memory();
    }
    *elements = (pb_buffer){memcpy(copy, read->tensor.data, size), size};
    return NULL;
}

pb_error *pb_onnx_tensor_read(const char *path, pb_type *type, int64_t *shape, size_t *rank,
                              pb_buffer *elements) {
    if (!path || !type || !shape || !rank || !elements) {
        return pb_error_new(PB_INVALID, "pb_onnx_tensor_read: an argument is NULL");
    }
    *elements = (pb_buffer){0};
    pb_arena arena = {0};
    reading read = {.files = {.arena = &arena, .path = path}, .room = *rank};
    pb_error *error = read_tensor(&read, elements);
    pb_arena_release(&arena);
    if (!error) {
        *type = read.tensor.type;
        *rank = (size_t)read.tensor.rank;
        memcpy(shape, read.tensor.shape, *rank * sizeof *shape);
    }
    return error;
}
