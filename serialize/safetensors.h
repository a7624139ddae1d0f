/* Safetensors files: a length in 8 bytes, a JSON object of that length which gives each tensor's
 * type, shape and range of bytes, and then the elements, little-endian and row-major. */
#ifndef PB_SERIALIZE_SAFETENSORS_H
#define PB_SERIALIZE_SAFETENSORS_H

#include "base/type.h"
#include "serialize/source.h"

typedef struct pb_stored_tensor {
    const char *name;
    pb_type type;          /* 0 for one that pb does not have */
    const char *type_name; /* for messages */
    int32_t rank;
    const int64_t *shape;
    const pb_source *source; /* it holds all the elements, from `offset` */
    uint64_t offset;
} pb_stored_tensor;

typedef PB_VECTOR(pb_stored_tensor) pb_stored_tensor_vector;

/* Lists a file's tensors without reading them. It stays open until the arena is released. */
pb_stored_tensor_vector pb_safetensors_open(pb_arena *arena, const char *path);

/* Replaces `path` atomically. Each tensor must be the whole of a source in memory. */
void pb_safetensors_write(pb_arena *arena, const char *path, pb_stored_tensor_vector tensors);

#endif
