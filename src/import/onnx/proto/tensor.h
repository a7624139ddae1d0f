/* Decodes ONNX tensors, in every encoding. */
#ifndef PB_IMPORT_ONNX_PROTO_TENSOR_H
#define PB_IMPORT_ONNX_PROTO_TENSOR_H

#include "graph/interpret.h"
#include "import/model_files.h"
#include "import/onnx/proto/model.h"
#include "import/onnx/proto/protobuf.h"

/* pb's type for one of ONNX's numbers. If there is none, it fails with "<what> has the type...". */
pb_type pb_onnx_type(pb_arena *arena, int64_t number, const char *what);

/* Reads no more than the name. */
pb_onnx_tensor pb_onnx_tensor_wrap(pb_message message, bool sparse);

/* Raw and external data are not copied, so they may be unaligned, and inside a mapped file. */
pb_array pb_onnx_tensor_decode(pb_model_files *files, const pb_onnx_tensor *tensor);

/* Whether it is a vector of strings, which *words then gets. */
bool pb_onnx_strings_decode(pb_arena *arena, const pb_onnx_tensor *tensor, pb_name_vector *words);

/* Whether it has four-bit integers. If so, *codes gets their shape, the eight-bit type of their
 * sign, and the count and data of the bytes that hold them, two in each. */
bool pb_onnx_nibbles_decode(pb_model_files *files, const pb_onnx_tensor *tensor, pb_array *codes);

#endif
