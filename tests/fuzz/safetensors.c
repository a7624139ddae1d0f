#include "serialize/safetensors.h"

#include "fuzzing.h"

typedef struct reading {
    pb_arena arena;
    const char *path;
} reading;

/* What is listed must lie within the file. */
static void read_all(void *data) {
    reading *work = data;
    pb_stored_tensor_vector tensors = pb_safetensors_open(&work->arena, work->path).tensors;
    PB_EACH (tensor, tensors) {
        size_t size = tensor->type ? pb_type_size(tensor->type) : 0;
        for (int32_t axis = 0; axis < tensor->rank; axis++) {
            size *= (size_t)tensor->shape[axis];
        }
        PB_ASSERT(&work->arena, tensor->offset + size <= tensor->source->size);
        pb_raise_if(&work->arena, pb_source_read(tensor->source, tensor->offset,
                                                 pb_allocate_tensor(&work->arena, size), size));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    reading work = {.path = as_file(data, size)};
    survives(pb_try(&work.arena, read_all, &work));
    pb_arena_release(&work.arena);
    return 0;
}
