/* Each format is known by a few bytes near its start. */
#include "base/file_kind.h"

#include <string.h>

#include "base/text.h"

#define EXPORT_ADVICE "; pb reads ONNX models and safetensors weights, so export it to those"
#define GGUF_SIGNATURE "GGUF"
#define GIT_LFS_SIGNATURE "version https://git-lfs"
#define SAFETENSORS_SIGNATURE "\0\0\0\0{" /* the high half of a length, and the header's start */
#define SIGNATURE(text) text, sizeof(text) - 1

static const struct {
    size_t offset;
    const char *signature;
    size_t size;
    const char *kind;
} formats[] = {
    {0, SIGNATURE(PB_MAGIC), "a compiled artifact, for pb_load or `pb run`"},
    {0, SIGNATURE(GIT_LFS_SIGNATURE), "a Git LFS pointer; fetch the real file with `git lfs pull`"},
    {0, SIGNATURE("!<arch>\n"), "a static library, for a linker"},
    {0, SIGNATURE("pb graph"), "a model in pb's text form, for pb_import or `pb compile`"},
    {4, SIGNATURE(SAFETENSORS_SIGNATURE), "a safetensors file, which holds weights and no model"},
    {0, SIGNATURE("\x93NUMPY"), "one NumPy array"},
    {0, SIGNATURE("\x1f\x8b"), "compressed with gzip; unpack it first"},
    {0, SIGNATURE("\x28\xb5\x2f\xfd"), "compressed with zstd; unpack it first"},
    {1, SIGNATURE("7zXZ\0"), "compressed with xz; unpack it first"},
    {0, SIGNATURE("BZh"), "compressed with bzip2; unpack it first"},
    {0, SIGNATURE("PK\3\4"),
     "a zip archive, such as a PyTorch checkpoint from torch.save" EXPORT_ADVICE},
    {0, SIGNATURE("\x80\2"), "a Python pickle" EXPORT_ADVICE},
    {0, SIGNATURE("\x80\4"), "a Python pickle" EXPORT_ADVICE},
    {0, SIGNATURE("\x80\5"), "a Python pickle" EXPORT_ADVICE},
    {0, SIGNATURE(GGUF_SIGNATURE), "a GGUF file, for pb_import or `pb compile`"},
    {0, SIGNATURE("\x89HDF"), "an HDF5 file, as Keras writes" EXPORT_ADVICE},
    {4, SIGNATURE("TFL3"), "a TensorFlow Lite model" EXPORT_ADVICE},
    {4, SIGNATURE("ORTM"), "in ONNX Runtime's own format; give the ONNX model that it came from"},
    {0, SIGNATURE("ir_version:"), "ONNX as text; save it in binary, with onnx.save"},
    {0, SIGNATURE("<\n   ir_version"), "ONNX as text; save it in binary, with onnx.save"},
    {0, SIGNATURE("<!DOCTYPE"), "a web page; download the raw file instead"},
    {0, SIGNATURE("<!doctype"), "a web page; download the raw file instead"},
    {0, SIGNATURE("<html"), "a web page; download the raw file instead"},
    {0, SIGNATURE("\xff\xfe"), "text in UTF-16; pb reads text in UTF-8"},
};

static bool has_at(pb_bytes start, size_t offset, const char *signature, size_t size) {
    return offset + size <= start.size &&
           memcmp((const char *)start.data + offset, signature, size) == 0;
}

bool pb_starts_as_artifact(pb_bytes start) {
    return has_at(start, 0, SIGNATURE(PB_MAGIC));
}

bool pb_starts_as_gguf(pb_bytes start) {
    return has_at(start, 0, SIGNATURE(GGUF_SIGNATURE));
}

bool pb_starts_as_git_lfs_pointer(pb_bytes start) {
    return has_at(start, 0, SIGNATURE(GIT_LFS_SIGNATURE));
}

/* An object, up to its first key. */
bool pb_starts_as_json(pb_bytes start) {
    const char *expected = "{\"";
    for (size_t i = pb_byte_order_mark_size(start); i < start.size && *expected; i++) {
        char letter = ((const char *)start.data)[i];
        if (letter == *expected) {
            expected++;
        } else if (!letter || !strchr(" \t\r\n", letter)) {
            break;
        }
    }
    return !*expected;
}

/* A protocol buffer whose first field is a version. */
bool pb_starts_as_onnx(pb_bytes start) {
    return has_at(start, 0, SIGNATURE("\x08")) &&
           !has_at(start, 4, SIGNATURE(SAFETENSORS_SIGNATURE));
}

const char *pb_file_kind(pb_bytes start) {
    if (pb_starts_as_onnx(start)) {
        return "probably an ONNX model; compile it first, with `pb compile`";
    }
    for (int32_t i = 0; i < PB_COUNT(formats); i++) {
        if (has_at(start, formats[i].offset, formats[i].signature, formats[i].size)) {
            return formats[i].kind;
        }
    }
    return pb_starts_as_json(start) ? "JSON, such as a model's configuration" EXPORT_ADVICE : NULL;
}
