/* Recognising the files that people give in place of a model, an artifact, weights or a tensor. */
#ifndef PB_BASE_FILE_KIND_H
#define PB_BASE_FILE_KIND_H

#include <stdbool.h>

#include "pb.h"

/* How an artifact starts. A transfer as text, or one that keeps only 7 bits, changes these. */
#define PB_MAGIC "\x89PBART\r\n"

enum {
    PB_TELLING_BYTES = 64 /* of a file's start, which are enough for these calls */
};

/* What a file that starts so is, and the way out, to follow "it is"; or NULL. */
const char *pb_file_kind(pb_bytes start);

bool pb_starts_as_artifact(pb_bytes start);
bool pb_starts_as_gguf(pb_bytes start);
bool pb_starts_as_git_lfs_pointer(pb_bytes start);
bool pb_starts_as_json(pb_bytes start);
bool pb_starts_as_onnx(pb_bytes start);

#endif
