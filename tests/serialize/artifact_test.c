/* Saving and loading, of whole files and of damaged ones. */
#include <ctype.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zlib.h>

#include "base/text.h"
#include "runtime/process_state.h"
#include "runtime/sample.h"
#include "serialize/format.h"

static void free_program(void *program) {
    pb_program_free(program);
}

static pb_program *kept(pb_arena *arena, pb_program *program) {
    pb_defer(arena, free_program, program);
    return program;
}

static const char *save(pb_arena *arena, const pb_program *program) {
    const char *path = pb_format(arena, "%s/a model.pbart", make_test_folder(arena));
    assert_ok(pb_save(program, path));
    return path;
}

static pb_buffer saved_bytes(pb_arena *arena, const pb_program *program) {
    return read_test_file(arena, save(arena, program));
}

static pb_buffer sample_bytes(pb_arena *arena) {
    return saved_bytes(arena, kept(arena, sample_program()));
}

static pb_program *load(pb_arena *arena, const char *path, const char *key, const char *value) {
    pb_options *options = options_with(key, value);
    pb_program *program;
    assert_ok(pb_load(path, options, &program));
    pb_options_free(options);
    return kept(arena, program);
}

/* From a copy of exactly that size, so that a sanitizer sees any read past its end. */
static pb_error *try_loading(pb_buffer file) {
    void *copy = memcpy(malloc(file.size ? file.size : 1), file.data, file.size);
    pb_program *program;
    pb_error *error = pb_load_memory(copy, file.size, NULL, &program);
    free(copy);
    assert_true(!error != !program);
    if (program) {
        char *json;
        assert_ok(pb_program_describe(program, &json));
        pb_string_free(json);
    }
    pb_program_free(program);
    return error;
}

static void assert_runs(const pb_program *program) {
    pb_context *context;
    int64_t total;
    assert_ok(pb_context_create(program, NULL, &context));
    assert_ok(sample_add(context, 50));
    assert_ok(sample_control(context, true, 5, &total));
    assert_int_equal(total, 110);
    pb_context_free(context);
}

static pb_bytes add_weights(pb_program *program, size_t size) {
    uint8_t *weights = pb_program_allocate_constant(program, size);
    for (size_t i = 0; i < size; i++) {
        weights[i] = (uint8_t)(i * 2654435761U >> 13);
    }
    PB_PUSH(&program->arena, program->constants, (pb_bytes){weights, size});
    return (pb_bytes){weights, size};
}

ARENA_TEST(a_loaded_program_runs_and_saves_to_the_same_bytes) {
    pb_program *original = kept(arena, sample_program());
    const char *path = save(arena, original);
    pb_buffer first = read_test_file(arena, path);
    const char *maps[] = {"off", "on"};
    for (int32_t i = 0; i < PB_COUNT(maps); i++) {
        pb_program *loaded = load(arena, path, "map", maps[i]);
        assert_runs(loaded);
        assert_true(loaded->symbols.items[2].maximum == INT64_MAX - 1);
        assert_string_equal(pb_tensor_name(loaded, SAMPLE_MASK, PB_OUTPUT, 0),
                            pb_tensor_name(original, SAMPLE_MASK, PB_OUTPUT, 0));
        PB_EACH (constant, loaded->constants) {
            assert_int_equal((uintptr_t)constant->data % PB_ALIGNMENT, 0);
        }
        pb_buffer second = saved_bytes(arena, loaded);
        assert_int_equal(second.size, first.size);
        assert_memory_equal(second.data, first.data, first.size);
    }
}

ARENA_TEST(what_only_a_gpu_uses_is_kept_too) {
    pb_program *program = kept(arena, sample_program());
    pb_program_target *target = sample_add_target(program, "cuda", "sm_90");
    target->minimum_driver = 13000;
    target->counter_bytes = 256;
    target->kernels.items[1].traits = (pb_kernel_traits){384, 2, 200000, true};
    pb_argument *argument = target->routines.items[0].steps.items[0].launch.arguments.items;
    *argument =
        (pb_argument){PB_ARGUMENT_TENSOR_MAP, {PB_REGION_INPUT, 1, 2}, {(pb_slot[]){3, 4}, 2}};

    target = &load(arena, save(arena, program), "map", "off")->targets.items[1];
    pb_kernel_traits traits = target->kernels.items[1].traits;
    const pb_step *steps = target->routines.items[0].steps.items;
    argument = steps[0].launch.arguments.items;
    assert_true(target->minimum_driver == 13000 && target->counter_bytes == 256);
    assert_true(traits.threads == 384 && traits.cluster == 2 && traits.scratch_bytes == 200000);
    assert_true(traits.starts_early && steps[1].after.count == 1);
    assert_true(argument->kind == PB_ARGUMENT_TENSOR_MAP && argument->place.offset == 2);
    assert_true(argument->slots.count == 2 && argument->slots.items[1] == 4);
}

ARENA_TEST(large_weights_are_stored_once_and_checked_in_pieces) {
    const size_t size = (9 << 20) + 5;
    pb_program *program = kept(arena, sample_program());
    add_weights(program, size);
    pb_bytes weights = add_weights(program, size);
    const char *path = save(arena, program);
    pb_buffer file = read_test_file(arena, path);
    assert_in_range(file.size, size, size + size / 2);
    pb_program *loaded = load(arena, path, "threads", "3");
    pb_bytes found = loaded->constants.items[loaded->constants.count - 1];
    assert_true(found.size == size && memcmp(found.data, weights.data, size) == 0);

    ((char *)file.data)[file.size - size / 2] ^= 1;
    write_test_file(path, file.data, file.size);
    assert_fails(pb_load(path, NULL, &loaded), PB_CORRUPT, "the weights at byte");
    assert_runs(load(arena, path, "check_weights", "off"));
}

ARENA_TEST(different_weights_with_one_crc_stay_different) {
    /* The second is the CRC's own polynomial, so it leaves the same remainder as zeros. */
    static const uint8_t weights[2][5] = {{0}, {0x41, 0x06, 0x71, 0xdb, 0x01}};
    assert_int_equal(crc32(0, weights[0], 5), crc32(0, weights[1], 5));
    pb_program *program = kept(arena, sample_program());
    PB_PUSH(&program->arena, program->constants, (pb_bytes){weights[0], 5});
    PB_PUSH(&program->arena, program->constants, (pb_bytes){weights[1], 5});
    program = load(arena, save(arena, program), "map", "off");
    assert_memory_equal(program->constants.items[program->constants.count - 1].data, weights[1], 5);
}

ARENA_TEST(a_program_outlives_its_file) {
    const char *path = save(arena, kept(arena, sample_program()));
    pb_program *copied = load(arena, path, "map", "off");
    pb_program *mapped = load(arena, path, "map", "on");
    write_test_file(path, "replaced", 8);
    assert_runs(mapped);
    assert_ok(pb_save(copied, path));
    copied = load(arena, path, "map", "off");
    assert_int_equal(truncate(path, 0), 0);
    assert_runs(copied);
}

ARENA_TEST(aligned_memory_can_be_used_in_place) {
    pb_buffer file = sample_bytes(arena);
    char *memory = memcpy(pb_allocate_tensor(arena, file.size + 1), file.data, file.size);
    pb_options *options = options_with("map", "on");
    pb_program *program;
    assert_fails(pb_load_memory(memory + 1, file.size, options, &program), PB_INVALID,
                 "aligned to 64");
    assert_ok(pb_load_memory(memory, file.size, options, &program));
    assert_in_range((const char *)program->constants.items[0].data - memory, 0, file.size);
    assert_runs(program);
    pb_program_free(program);
    pb_options_free(options);
}

ARENA_TEST(every_cut_is_reported_as_one) {
    pb_buffer file = sample_bytes(arena);
    assert_fails(try_loading((pb_buffer){file.data, 0}), PB_CORRUPT, "it is empty");
    for (size_t size = 1; size < file.size; size++) {
        assert_fails(try_loading((pb_buffer){file.data, size}), PB_CORRUPT, "cut short");
    }
    assert_fails(try_loading((pb_buffer){file.data, file.size + 1}), PB_CORRUPT, "follow its end");
}

ARENA_TEST(every_altered_byte_is_noticed) {
    pb_buffer file = sample_bytes(arena);
    uint8_t *bytes = file.data;
    for (size_t i = 0; i < file.size; i++) {
        bytes[i] ^= 1 << i % 8;
        assert_fails(try_loading(file), PB_CORRUPT, i < 8 ? "not a pb artifact" : "damaged");
        bytes[i] ^= 1 << i % 8;
    }
    assert_ok(try_loading(file));
}

static void seal_header(pb_header *header) {
    header->checksum = (uint32_t)crc32(0, (const Bytef *)header, offsetof(pb_header, checksum));
}

ARENA_TEST(other_files_are_recognised) {
    const char *folder = make_test_folder(arena);
    const char *path = pb_format(arena, "%s/model", folder);
    const char *files[][2] = {
        {"hello", "/model': it is not a pb artifact"},
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
        {"\x08\x07\x12\x07pytorch", "probably an ONNX model"},
        {"", "it is empty"},
    };
    pb_program *program;
    assert_fails(pb_load(path, NULL, &program), PB_IO, "/model': No such file");
    assert_fails(pb_load(folder, NULL, &program), PB_IO, "directory");
    assert_fails(pb_load(NULL, NULL, &program), PB_INVALID, "NULL");
    for (int32_t i = 0; i < PB_COUNT(files); i++) {
        write_test_file(path, files[i][0], strlen(files[i][0]));
        assert_fails(pb_load(path, NULL, &program), PB_CORRUPT, files[i][1]);
    }
    pb_buffer file = sample_bytes(arena);
    ((pb_header *)file.data)->version++;
    seal_header(file.data);
    assert_fails(try_loading(file), PB_UNSUPPORTED, "format version 2");
}

/* Loads the file with `length` bytes at `start` in its manifest replaced, and its checksums made
 * right again. */
static pb_error *try_edited(pb_buffer file, size_t start, size_t length, const char *replacement) {
    pb_header header = *(pb_header *)file.data;
    const char *text = (char *)file.data + sizeof header;
    const char *sections = text + pb_padded(header.manifest_size);
    size_t sections_size = file.size - (size_t)(sections - (char *)file.data);
    size_t after = header.manifest_size - start - length;
    header.manifest_size = start + strlen(replacement) + after;
    size_t padded = pb_padded(header.manifest_size);
    header.file_size = sizeof header + padded + sections_size;

    char *edited = calloc(header.file_size, 1);
    char *manifest = edited + sizeof header;
    memcpy(stpcpy(mempcpy(manifest, text, start), replacement), text + start + length, after);
    memcpy(manifest + padded, sections, sections_size);
    header.manifest_checksum = (uint32_t)crc32(0, (const Bytef *)manifest, (uInt)padded);
    seal_header(&header);
    memcpy(edited, &header, sizeof header);
    pb_error *error = try_loading((pb_buffer){edited, header.file_size});
    free(edited);
    return error;
}

static pb_error *try_replacing(pb_buffer file, const char *old, const char *replacement) {
    const char *text = (char *)file.data + sizeof(pb_header);
    const char *found = strstr(text, old);
    assert_non_null(found);
    return try_edited(file, (size_t)(found - text), strlen(old), replacement);
}

ARENA_TEST(only_required_novelties_are_refused) {
    pb_buffer file = sample_bytes(arena);
    assert_ok(try_replacing(file, "{", "{\"a later hint\":[1.5],"));
    assert_fails(try_replacing(file, "features\":[]", "features\":[\"int4\"]"), PB_UNSUPPORTED,
                 "needs the feature 'int4'");
    assert_fails(try_replacing(file, "linux", "plan9"), PB_UNSUPPORTED, "compiled for plan9");
}

ARENA_TEST(a_wrong_manifest_is_refused) {
    pb_buffer file = sample_bytes(arena);
    const char *edits[][3] = {
        {"{", "", "is not an object"},
        {":", "", "not JSON"},
        {"\"formulas\"", "\"other\"", "formulas is not a list"},
        {"[\"mul\",8,", "[\"mul\",11,", "a formula's operand is 11"},
        {"\"mul\"", "\"pow\"", "'pow' is unknown"},
        {"\"f32\"", "\"f31\"", "a tensor's type"},
        {"\"rank\":1", "\"rank\":17", "has rank 17"},
        {"\"rank\":1", "\"rank\":0", "too many items"},
        {"\"kernel\":0", "\"kernel\":4", "a launch's kernel is 4"},
        {"\"kernel\":0", "\"kernel\":0.5", "kernel is not an integer"},
        {"\"kernel\":0", "\"kernel\":4294967296", "32-bit"},
        {"[\"input\",1,", "[\"input\",2,", "a place's number is 2"},
        {"\"after\":[0]", "\"after\":[1]", "a step's predecessor"},
        {"\"length\":1", "\"length\":2", "a body's length is 2"},
        {"\"symbol\":1", "\"symbol\":0", "a step sets a dimension"},
        {"\"initial\":1", "\"initial\":0", "the size of a tensor's constant"},
        {"\"modules\":[0]", "\"modules\":[1]", "of the wrong kind"},
        {"\"offset\":0", "\"offset\":64", "place or size"},
    };
    for (int32_t i = 0; i < PB_COUNT(edits); i++) {
        assert_fails(try_replacing(file, edits[i][0], edits[i][1]), PB_CORRUPT, edits[i][2]);
    }
}

ARENA_TEST(wrong_recipes_are_refused) {
    pb_program *program = kept(arena, sample_program());
    program->is_bindable = true;
    program->constants.items[1].data = NULL;
    program->preparer = sample_program();
    pb_adopt_program(&program->arena, program->preparer);
    PB_PUSH(&program->arena, program->weights, {"w", PB_I64, .initial = 1});
    pb_recipe recipe = {5, {(int32_t[]){0}, 1}, {(int32_t[]){2}, 1}};
    PB_PUSH(&program->arena, program->recipes, recipe);
    pb_buffer file = saved_bytes(arena, program);
    assert_ok(try_loading(file));
    const char *edits[][3] = {
        {"\"entry\":5", "\"entry\":6", "a recipe's entry point"},
        {"\"weights\":[0]", "\"weights\":[1]", "a recipe's weight"},
        {"\"constants\":[2]", "\"constants\":[4]", "a recipe's constant"},
        {"\"constants\":[2]", "\"constants\":[]", "count of constants"},
        {"\"preparer\"", "\"other\"", "preparer is not an object"},
        {"\"modules\":[0]", "\"modules\":[2]", "of the wrong kind"},
        {"\"weight_binding\"", "", "of the wrong kind"},
    };
    for (int32_t i = 0; i < PB_COUNT(edits); i++) {
        assert_fails(try_replacing(file, edits[i][0], edits[i][1]), PB_CORRUPT, edits[i][2]);
    }
}

ARENA_TEST(no_number_in_the_manifest_is_trusted) {
    const char *numbers[] = {"-2", "2147483647", "\"9223372036854775807\"",
                             "\"-9223372036854775808\"", "null"};
    pb_buffer file = sample_bytes(arena);
    const char *text = (char *)file.data + sizeof(pb_header);
    int32_t tried = 0;
    int32_t refused = 0;
    for (size_t i = 1; i < ((pb_header *)file.data)->manifest_size; i++) {
        bool starts_number = isdigit((unsigned char)text[i]) && strchr(":,[", text[i - 1]);
        for (int32_t j = 0; starts_number && j < PB_COUNT(numbers); j++) {
            pb_error *error = try_edited(file, i, strspn(text + i, "0123456789"), numbers[j]);
            tried++;
            refused += error != NULL;
            pb_error_free(error);
        }
    }
    assert_in_range(refused, 1 + tried * 3 / 4, tried); /* a constant, say, may be anything */
}

static bool save_to_a_full_disk(void *path) {
    pb_program *program = sample_program();
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000});
    return pb_error_code(pb_save(program, path)) == PB_IO;
}

static void die(int signal_number) {
    _exit(signal_number != SIGXFSZ);
}

static bool die_while_saving(void *path) {
    pb_program *program = sample_program();
    signal(SIGXFSZ, die);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000});
    pb_error_free(pb_save(program, path));
    return false;
}

ARENA_TEST(a_failed_save_leaves_the_old_file_whole) {
    const char *folder = make_test_folder(arena);
    char *path = (char *)pb_format(arena, "%s/model.pbart", folder);
    write_test_file(path, "old", 3);
    assert_in_child(save_to_a_full_disk, path);
    assert_int_equal(count_files(folder), 1);
    assert_in_child(die_while_saving, path);
    assert_string_equal(read_test_file(arena, path).data, "old");
}

ARENA_TEST(cycles_leave_no_descriptor_or_mapping) {
    const char *path = save(arena, kept(arena, sample_program()));
    int32_t descriptors = count_descriptors();
    for (int32_t cycle = 0; cycle < 100; cycle++) {
        pb_arena owner = {.outer = arena};
        assert_runs(load(&owner, path, "map", cycle % 2 ? "on" : "off"));
        pb_arena_release(&owner);
    }
    const char *mappings = read_test_file(arena, "/proc/self/maps").data;
    assert_int_equal(count_descriptors(), descriptors);
    assert_null(strstr(mappings, path));
    assert_null(strstr(mappings, "pb-kernels"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loaded_program_runs_and_saves_to_the_same_bytes),
        cmocka_unit_test(what_only_a_gpu_uses_is_kept_too),
        cmocka_unit_test(large_weights_are_stored_once_and_checked_in_pieces),
        cmocka_unit_test(different_weights_with_one_crc_stay_different),
        cmocka_unit_test(a_program_outlives_its_file),
        cmocka_unit_test(aligned_memory_can_be_used_in_place),
        cmocka_unit_test(every_cut_is_reported_as_one),
        cmocka_unit_test(every_altered_byte_is_noticed),
        cmocka_unit_test(other_files_are_recognised),
        cmocka_unit_test(only_required_novelties_are_refused),
        cmocka_unit_test(a_wrong_manifest_is_refused),
        cmocka_unit_test(wrong_recipes_are_refused),
        cmocka_unit_test(no_number_in_the_manifest_is_trusted),
        cmocka_unit_test(a_failed_save_leaves_the_old_file_whole),
        cmocka_unit_test(cycles_leave_no_descriptor_or_mapping),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
