/* Tensors in host memory: read from files, or random. */
#ifndef PB_CLI_TENSOR_H
#define PB_CLI_TENSOR_H

#include "base/type.h"
#include "support.h"

enum {
    MAX_RANK = 64 /* NumPy's limit, which is above pb's */
};

typedef struct tensor {
    pb_type type;
    size_t rank;
    int64_t shape[MAX_RANK];
    void *data; /* row-major, in this machine's byte order */
} tensor;

/* In bytes; SIZE_MAX if that overflows. */
size_t tensor_size(const tensor *value);

/* Such as "1x3x224x224", or "scalar". */
const char *shape_text(const tensor *value);

/* Adds an axis with the size at *cursor, and moves past that. False if it cannot. */
bool parse_size(const char **cursor, tensor *value);

/* Sets the rank and the shape from such text, and says whether it could. */
bool parse_shape(const char *text, tensor *value);

/* A .npy file, or an ONNX tensor if the name ends in .pb. */
tensor read_tensor(const char *path);

/* Whether a flag gives numbers in place of a file: "16000", "-0.5,1e3" or "true". */
bool is_written_out(const char *value);

/* Reads the file for the input `name`, and fails unless it holds that type. In place of the path,
 * one element may be written out. */
tensor read_input(const char *name, pb_type type, size_t rank, const char *path);

/* Gives the tensor data that depends only on its type, its shape and the seed. Floats are uniform
 * in [-1, 1). Integers are 0 or 1, since they often index a table that may have only two rows. */
void fill_at_random(tensor *value, uint64_t seed);

#endif
