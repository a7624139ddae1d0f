/* Fails each allocation in turn. Every attempt must end in an out-of-memory error or a right
 * result, and leave no memory or descriptor behind. The linker sends pb's allocations here
 * (--wrap). */
#include <cjson/cJSON.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/text.h"
#include "runtime/process_state.h"
#include "runtime/sample.h"

static atomic_long allocations; /* since the attempt began */
static atomic_long failing = -1;
static atomic_bool keeps_failing;

static bool should_fail(void) {
    long number = atomic_fetch_add(&allocations, 1);
    bool fails = failing >= 0 && (keeps_failing ? number >= failing : number == failing);
    if (fails) {
        errno = ENOMEM;
    }
    return fails;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names */
#define WRAP(result, name, failure, parameters, arguments)                                         \
    result __real_##name parameters;                                                               \
    result __wrap_##name parameters;                                                               \
    result __wrap_##name parameters {                                                              \
        return should_fail() ? failure : __real_##name arguments;                                  \
    }

WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, NULL, (void *memory, size_t size), (memory, size))
WRAP(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
WRAP(int, posix_memalign, ENOMEM, (void **memory, size_t alignment, size_t size),
     (memory, alignment, size))
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

typedef pb_error *(*attempt)(const void *data);

static void try_with_failure(attempt body, const void *data, long number, bool persistent) {
    int32_t descriptors = count_descriptors();
    allocations = 0;
    keeps_failing = persistent;
    failing = number;
    pb_error *error = body(data);
    failing = -1;
    if (error && pb_error_code(error) != PB_OUT_OF_MEMORY) {
        fail_msg("failing allocation %ld gave: %s", number, pb_error_message(error));
    }
    pb_error_free(error);
    assert_int_equal(count_descriptors(), descriptors);
}

/* Once with only that allocation failing, and once with all later ones too. */
static void fail_each_allocation(attempt body, const void *data, long most_attempts) {
    assert_ok(body(data));
    allocations = 0;
    assert_ok(body(data));
    long count = allocations;
    assert_true(count > 0);
    long stride = getenv("PB_TEST_ALL") ? 1 : 1 + count / most_attempts;
    print_message("%ld allocations; failing one in every %ld\n", count, stride);
    for (long number = 0; number < count; number += stride) {
        try_with_failure(body, data, number, false);
        try_with_failure(body, data, number, true);
    }
}

static pb_error *describe(const pb_program *program) {
    char *json;
    PB_RETURN_IF_ERROR(pb_program_describe(program, &json));
    pb_string_free(json);
    return NULL;
}

static pb_error *use_context(pb_context *context) {
    char misaligned[4 * sizeof(float) + 1] = {0};
    float results[2][4];
    char *json;
    PB_RETURN_IF_ERROR(pb_profile(context, SAMPLE_ADD,
                                  (pb_bytes[]){{misaligned, 16}, {misaligned + 1, 16}}, 2,
                                  (pb_buffer[]){{results[0], 16}, {results[1], 16}}, 2, &json));
    pb_string_free(json);
    pb_error_free(sample_add(context, 100)); /* a failed run must not spoil the next */
    return sample_add(context, 101);
}

static pb_error *load_run_and_save(const void *path) {
    pb_options *options = options_with("threads", "2");
    pb_program *program;
    pb_context *context = NULL;
    pb_error *error = pb_load(path, options, &program);
    error = error ? error : pb_context_create(program, options, &context);
    error = error ? error : use_context(context);
    error = error ? error : describe(program);
    error = error ? error : pb_save(program, path);
    pb_context_free(context);
    pb_program_free(program);
    pb_options_free(options);
    return error;
}

ARENA_TEST(loading_running_and_saving) {
    const char *folder = make_test_folder(arena);
    const char *path = pb_format(arena, "%s/sample.pbart", folder);
    pb_program *program = sample_program();
    assert_ok(pb_save(program, path));
    pb_program_free(program);
    fail_each_allocation(load_run_and_save, path, 2000);
    assert_int_equal(count_files(folder), 1);
}

static void a_steady_run_allocates_nothing(void **state) {
    (void)state;
    pb_context *context = sample_context("2");
    float memory[3][64] = {0};
    long before = 0;
    for (int64_t n = 64; n > 0; n--) {
        size_t size = (size_t)n * sizeof(float);
        int64_t total;
        assert_ok(pb_set_shape(context, SAMPLE_ADD, 0, &n, 1));
        assert_ok(pb_run(context, SAMPLE_ADD, (pb_bytes[]){{memory[0], size}, {memory[1], size}}, 2,
                         (pb_buffer[]){{memory[0], size}, {memory[2], size}}, 2));
        assert_ok(sample_control(context, true, n, &total));
        before = before ? before : allocations;
    }
    assert_int_equal(allocations, before);
    pb_context_free(context);
}

int main(void) {
    cJSON_InitHooks(&(cJSON_Hooks){__wrap_malloc, free});
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loading_running_and_saving),
        cmocka_unit_test(a_steady_run_allocates_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
