/* Every way in which a file can hold a tensor, and every way of getting that wrong. */
#include <unistd.h>

#include "platform/file.h"
#include "platform/folder.h"
#include "support/interpreted.h"
#include "support/onnx_writer.h"

enum {
    FLOAT_DATA = 4,
    INT32_DATA = 5,
    INT64_DATA = 7,
    DOUBLE_DATA = 10,
    UINT64_DATA = 11
};

static pb_bytes model_of(int32_t type, const char *dims, pb_bytes elements) {
    return onnx_model(
        13, JOIN(onnx_initializer(onnx_tensor("w", type, dims, elements)), onnx_output("w")));
}

static const pb_array *output_of(pb_arena *arena, const pb_graph *graph) {
    assert_ok(error_of(graph));
    return interpret_entry(arena, graph, NULL, NULL);
}

#define assert_decodes(type, dims, elements, text)                                                 \
    assert_array(output_of(arena, import_model(model_of(type, dims, elements), "")), text)
#define assert_refused(type, dims, elements, code, words)                                          \
    assert_fails(error_of(import_model(model_of(type, dims, elements), "")), code, words)

ONNX_TEST(raw_bytes) {
    assert_decodes(ONNX_FLOAT, "2 1", onnx_raw(RAW(float, 0.5F, -3)), "f32[2, 1] 0.5 -3");
    assert_decodes(ONNX_INT64, "", onnx_raw(RAW(int64_t, -7)), "i64[] -7");
    assert_decodes(ONNX_BOOL, "3", onnx_raw(RAW(uint8_t, 0, 1, 255)), "bool[3] 0 1 1");
    assert_decodes(ONNX_FLOAT, "0 4", NOTHING, "f32[0, 4]");
}

ONNX_TEST(lists_packed_or_not) {
    pb_bytes mixed = JOIN(proto_bytes(FLOAT_DATA, RAW(float, 1, 2)), proto_float(FLOAT_DATA, 3));
    assert_decodes(ONNX_FLOAT, "3", mixed, "f32[3] 1 2 3");
    assert_decodes(ONNX_DOUBLE, "1", proto_bytes(DOUBLE_DATA, RAW(double, 0.1)), "f64[1] 0.1");
    assert_decodes(ONNX_INT8, "2", proto_integers(INT32_DATA, "-128 5"), "i8[2] -128 5");
    assert_decodes(ONNX_FLOAT16, "1", proto_integer(INT32_DATA, 0xc100), "f16[1] -2.5");
    assert_decodes(ONNX_UINT32, "1", proto_integer(UINT64_DATA, UINT32_MAX), "u32[1] 4294967295");
    pb_bytes packed = JOIN(proto_varint(300), proto_varint((uint64_t)-1));
    assert_decodes(ONNX_INT64, "2", proto_bytes(INT64_DATA, packed), "i64[2] 300 -1");
}

ONNX_TEST(data_that_does_not_fit) {
    assert_refused(ONNX_FLOAT, "3", onnx_raw(RAW(float, 1, 2)), PB_CORRUPT, "'w' has 8 bytes");
    assert_refused(ONNX_FLOAT, "1000000000000", proto_float(FLOAT_DATA, 1), PB_CORRUPT, "4 bytes");
    assert_refused(ONNX_FLOAT, "4294967296 4294967296", NOTHING, PB_CORRUPT, "impossible size");
    assert_refused(ONNX_FLOAT, "-1", NOTHING, PB_CORRUPT, "impossible size -1");
    assert_refused(ONNX_FLOAT, "0 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1", NOTHING, PB_LIMIT, "16 axes");
    assert_refused(ONNX_STRING, "0", NOTHING, PB_UNSUPPORTED, "has the type string");
    assert_refused(ONNX_FLOAT8, "0", NOTHING, PB_UNSUPPORTED, "has the type float8e4m3fn");
    assert_refused(99, "0", NOTHING, PB_INVALID, "unknown element type 99");
}

static pb_graph *import_sparse(const char *index_dims, const char *indices) {
    pb_bytes sparse =
        JOIN(proto_bytes(1, onnx_tensor("w", ONNX_FLOAT, "2", onnx_raw(RAW(float, 5, 7)))),
             proto_bytes(
                 2, onnx_tensor("", ONNX_INT64, index_dims, proto_integers(INT64_DATA, indices))),
             proto_integers(3, "2 3"));
    return import_model(onnx_model(13, JOIN(proto_bytes(15, sparse), onnx_output("w"))), "");
}

ONNX_TEST(sparse_tensors) {
    assert_array(output_of(arena, import_sparse("2", "1 5")), "f32[2, 3] 0 5 0 0 0 7");
    assert_array(output_of(arena, import_sparse("2 2", "0 2 1 0")), "f32[2, 3] 0 0 5 7 0 0");
    assert_fails(error_of(import_sparse("2", "1 6")), PB_CORRUPT, "index 6");
    assert_fails(error_of(import_sparse("2 2", "0 3 1 0")), PB_CORRUPT, "index 3");
    assert_fails(error_of(import_sparse("1", "1")), PB_CORRUPT, "do not match");
}

ONNX_TEST(external_data) {
    assert_ok(pb_folder_make("parts", 0700));
    write_file("parts/my weights.bin", JOIN(RAW(char, 'x'), RAW(float, 1, 2, 3)));
    const char *file = "parts/my weights.bin";
    assert_decodes(ONNX_FLOAT, "2", onnx_external(file, "5", "8"), "f32[2] 2 3");
    assert_decodes(ONNX_FLOAT, "2", onnx_external(file, "1", NULL), "f32[2] 1 2");
    assert_refused(ONNX_FLOAT, "2", onnx_external(file, "6", "8"), PB_CORRUPT, "is cut");
    assert_refused(ONNX_FLOAT, "2", onnx_external(file, "9223372036854775807", "8"), PB_CORRUPT,
                   "is cut");
    assert_refused(ONNX_FLOAT, "2", onnx_external(file, "-1", "8"), PB_CORRUPT,
                   "'-1' as the offset");
    assert_refused(ONNX_FLOAT, "2", onnx_external(file, "1", "12"), PB_CORRUPT, "has 12 bytes");
    assert_refused(ONNX_FLOAT, "2", onnx_external(NULL, "1", "8"), PB_CORRUPT, "names no file");
    assert_refused(ONNX_FLOAT, "2", onnx_external("model.onnx.data", NULL, NULL), PB_IO,
                   "must stay beside the model, but cannot open 'model.onnx.data'");
}

static pb_graph *import_external(const char *path, const char *location) {
    write_file(path, model_of(ONNX_FLOAT, "1", onnx_external(location, NULL, NULL)));
    pb_graph *graph = new_graph();
    pb_import(graph, path, NULL);
    return graph;
}

ONNX_TEST(external_data_stays_in_the_folder) {
    char *here = pb_adopt(arena, getcwd(NULL, 0));
    assert_ok(pb_folder_make("model", 0700));
    assert_ok(pb_folder_make("model-next-door", 0700));
    write_file("model-next-door/w", RAW(float, 1));
    assert_int_equal(symlink("../model-next-door/w", "model/link"), 0);
    assert_int_equal(symlink("../model-next-door", "model/door"), 0);
    const char *locations[] = {"../model-next-door/w",
                               pb_format(arena, "%s/model-next-door/w", here), "link", "door/w"};
    for (int32_t i = 0; i < PB_COUNT(locations); i++) {
        assert_fails(error_of(import_external("model/m.onnx", locations[i])), PB_INVALID,
                     "outside the model's folder");
    }
}

ONNX_TEST(a_snapshot_of_links_into_blobs) {
    assert_ok(pb_folder_make("blobs", 0700));
    assert_ok(pb_folder_make("snapshots/main", 0700));
    write_file("blobs/a", model_of(ONNX_FLOAT, "1", onnx_external("m.onnx_data", NULL, NULL)));
    write_file("blobs/b", RAW(float, 4));
    assert_int_equal(symlink("../../blobs/a", "snapshots/main/m.onnx"), 0);
    assert_int_equal(symlink("../../blobs/b", "snapshots/main/m.onnx_data"), 0);
    pb_graph *graph = new_graph();
    pb_import(graph, "snapshots/main/m.onnx", NULL);
    assert_array(output_of(arena, graph), "f32[1] 4");
}

ONNX_TEST(git_lfs_pointers) {
    static const char pointer[] =
        "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 4\n";
    write_file("w", (pb_bytes){pointer, sizeof pointer - 1});
    assert_fails(error_of(import_external("m.onnx", "w")), PB_CORRUPT, "'w' is a Git LFS pointer");
    assert_fails(error_of(import_model((pb_bytes){pointer, sizeof pointer - 1}, "")), PB_CORRUPT,
                 "model.onnx: this is a Git LFS pointer");
}

ONNX_TEST(tensor_files) {
    write_file("x.pb", onnx_tensor("x", ONNX_INT64, "1 2", proto_integers(INT64_DATA, "4 -5")));
    pb_array array = {.count = 2};
    size_t rank = PB_MAX_RANK;
    pb_buffer elements;
    assert_ok(pb_onnx_tensor_read("x.pb", &array.type, array.shape, &rank, &elements));
    array.rank = (int32_t)rank;
    array.data = elements.data;
    assert_array(&array, "i64[1, 2] 4 -5");
    assert_int_equal(elements.size, 16);
    pb_buffer_free(elements);

    rank = 1;
    assert_fails(pb_onnx_tensor_read("x.pb", &array.type, array.shape, &rank, &elements), PB_LIMIT,
                 "x.pb: the tensor has 2 axes");
    assert_null(elements.data);
    assert_fails(pb_onnx_tensor_read("y.pb", &array.type, array.shape, &rank, &elements), PB_IO,
                 "y.pb");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(raw_bytes),
        cmocka_unit_test(lists_packed_or_not),
        cmocka_unit_test(data_that_does_not_fit),
        cmocka_unit_test(sparse_tensors),
        cmocka_unit_test(external_data),
        cmocka_unit_test(external_data_stays_in_the_folder),
        cmocka_unit_test(a_snapshot_of_links_into_blobs),
        cmocka_unit_test(git_lfs_pointers),
        cmocka_unit_test(tensor_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
