/* Safetensors files: a length in 8 bytes, a JSON object of that length which gives each tensor's
 * type, shape and range of bytes, and then the elements, little-endian and row-major. */
#ifndef PB_SERIALIZE_SAFETENSORS_H
#define PB_SERIALIZE_SAFETENSORS_H

#include "base/type.h"
#include "platform/file_set.h"
#include "platform/source.h"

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

/* Enough of a tensor to tell whether it has changed. */
typedef struct pb_tensor_digest {
    const char *name;
    const char *text; /* its type, shape and CRC-32: "f32[2, 3] 5f3a09c1" */
} pb_tensor_digest;

typedef PB_VECTOR(pb_tensor_digest) pb_digest_vector;

typedef struct pb_checkpoint {
    pb_stored_tensor_vector tensors;

    /* From save_weights: it has all of a model's weights, but for those that were folded. */
    bool is_complete;
    pb_digest_vector folded;

    pb_file_set files; /* that it was read from */
} pb_checkpoint;

/* "f32[2, 3]" */
const char *pb_stored_tensor_format(pb_arena *arena, const pb_stored_tensor *tensor);

pb_tensor_digest pb_digest_of(pb_arena *arena, const pb_stored_tensor *tensor);

/* Lists the tensors of a file, or of the shards that an index names, without reading them. The
 * files stay open until the arena is released. */
pb_checkpoint pb_safetensors_open(pb_arena *arena, const char *path);

/* The same for one file that is in memory, which messages call `name`. */
pb_stored_tensor_vector pb_safetensors_list(pb_arena *arena, const char *name, pb_bytes contents);

/* Replaces `path` atomically. Each tensor must be the whole of a source in memory. */
void pb_safetensors_write(pb_arena *arena, const char *path, const pb_checkpoint *contents);

#endif
