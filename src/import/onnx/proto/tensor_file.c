/* Reads a file that holds one ONNX tensor, as ONNX's test data sets do. */
#include <stdlib.h>
#include <string.h>

#include "import/onnx/proto/tensor.h"

static pb_array decode(pb_model_files *files, pb_bytes contents, size_t most_axes) {
    pb_arena *arena = files->arena;
    PB_CATCH(arena, error) {
        pb_raise(arena, pb_error_wrap(error, "%s", files->path));
    }
    pb_refuse_stand_in(arena, contents);
    pb_onnx_tensor encoded = pb_onnx_tensor_wrap((pb_message){arena, contents}, false);
    pb_array tensor = pb_onnx_tensor_decode(files, &encoded);
    if ((size_t)tensor.rank > most_axes) {
        pb_fail(arena, PB_LIMIT, "the tensor has %d axes, but there is room for %zu", tensor.rank,
                most_axes);
    }
    return tensor;
}

pb_error *pb_onnx_tensor_read(const char *path, pb_type *type, int64_t *shape, size_t *rank,
                              pb_buffer *elements) {
    if (!path || !type || !shape || !rank || !elements) {
        return pb_error_new(PB_INVALID, "pb_onnx_tensor_read: an argument is NULL");
    }
    *elements = (pb_buffer){0};
    pb_arena arena __attribute__((cleanup(pb_arena_release))) = {0};
    PB_CATCH(&arena, error) {
        return error;
    }
    pb_model_files files = {&arena, path};
    pb_array tensor = decode(&files, pb_model_files_open_model(&files), *rank);
    size_t size = (size_t)tensor.count * pb_type_size(tensor.type);
    void *copy = malloc(size ? size : 1);
    if (!copy) {
        return pb_out_of_memory();
    }
    *elements = (pb_buffer){memcpy(copy, tensor.data, size), size};
    *type = tensor.type;
    *rank = (size_t)tensor.rank;
    memcpy(shape, tensor.shape, *rank * sizeof *shape);
    return NULL;
}
