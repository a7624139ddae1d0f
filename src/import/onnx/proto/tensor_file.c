/* Reads a file that holds one ONNX tensor, as ONNX's test data sets do. */
#include <stdlib.h>
#include <string.h>

#include "import/onnx/proto/tensor.h"

typedef struct reading {
    pb_model_files files;
    pb_bytes contents;
    size_t room; /* for sizes */
    pb_array tensor;
    pb_buffer elements;
} reading;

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

static void read_tensor(void *data) {
    reading *read = data;
    pb_arena *arena = read->files.arena;
    read->contents = pb_model_files_open_model(&read->files);
    pb_raise_if(arena, pb_error_wrap(pb_try(arena, decode, read), "%s", read->files.path));
    size_t size = (size_t)read->tensor.count * pb_type_size(read->tensor.type);
    void *copy = malloc(size ? size : 1);
    if (!copy) {
        pb_raise(arena, pb_out_of_memory());
    }
    read->elements = (pb_buffer){memcpy(copy, read->tensor.data, size), size};
}

pb_error *pb_onnx_tensor_read(const char *path, pb_type *type, int64_t *shape, size_t *rank,
                              pb_buffer *elements) {
    if (!path || !type || !shape || !rank || !elements) {
        return pb_error_new(PB_INVALID, "pb_onnx_tensor_read: an argument is NULL");
    }
    pb_arena arena = {0};
    reading read = {.files = {.arena = &arena, .path = path}, .room = *rank};
    pb_error *error = pb_try(&arena, read_tensor, &read);
    pb_arena_release(&arena);
    *elements = read.elements;
    if (!error) {
        *type = read.tensor.type;
        *rank = (size_t)read.tensor.rank;
        memcpy(shape, read.tensor.shape, *rank * sizeof *shape);
    }
    return error;
}
