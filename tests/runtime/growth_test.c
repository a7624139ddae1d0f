/* Sizes with no bound that a run reads from data, on the CPU and on an emulated GPU. */
#include "support/test.h"

#include "runtime/context.h"
#include "support/emulator.h"
#include "support/graph_text.h"

#define NO_LIMIT "1099511627776"

/* Through an artifact, which must keep what growing needs. */
static pb_context *open_text(pb_arena *arena, const char *target, const char *text) {
    pb_options *options = pb_options_create();
    pb_options_set(options, "target", target);
    pb_program *program;
    assert_ok(pb_compile(graph_from_text(arena, text), options, &program));
    pb_options_free(options);
    pb_buffer artifact;
    assert_ok(pb_save_memory(program, &artifact));
    pb_program_free(program);
    assert_ok(pb_load_memory(artifact.data, artifact.size, NULL, &program));
    pb_buffer_free(artifact);
    pb_adopt_program(arena, program);
    pb_context *context;
    assert_ok(pb_context_create(program, NULL, &context));
    pb_adopt_context(arena, context);
    return context;
}

static pb_error *run_with(pb_context *context, int64_t count, int64_t *output, int64_t room) {
    return pb_run(context, 0, &(pb_bytes){&count, sizeof count}, 1,
                  &(pb_buffer){output, (size_t)room * sizeof *output}, 1);
}

static int64_t length_of(pb_context *context, pb_role role, int32_t tensor) {
    int64_t shape[2];
    size_t rank = pb_tensor_rank(context->program, 0, role, tensor);
    assert_ok(pb_get_shape(context, 0, role, tensor, shape, rank));
    return shape[rank - 1];
}

static size_t workspace_of(pb_context *context) {
    size_t size;
    assert_ok(pb_workspace_size(context, 0, &size));
    return size;
}

/* y[i] is the sum of the numbers below n - i, plus 3 times the runs so far, which is stored before
 * n is read. */
static const char reversed_sums[] =
    "capacity room = 1:4:" NO_LIMIT "; size n = 0:4:" NO_LIMIT " <= room;"
    "count = input i64[]; runs = variable i64[]; one = literal i64[] {1};"
    "next = add runs, one; assign runs = next;"
    "thrice = broadcast runs as [3]; offsets = scan add thrice along 0;"
    "read n from count; steps = index min(i0, 1) as [n]; numbers = scan add steps along 0;"
    "sums = scan add numbers along 0;"
    "backwards = view sums[n - 1 - i0] as [n]; offset = view offsets[2] as [n];"
    "y = add backwards, offset; output y";

static void assert_reversed_sums(pb_context *context, int64_t count, int64_t *y, int64_t runs) {
    assert_ok(run_with(context, count, y, count));
    assert_int_equal(length_of(context, PB_OUTPUT, 0), count);
    for (int64_t i = 0; i < count; i++) {
        assert_int_equal(y[i], (count - i) * (count - i - 1) / 2 + 3 * runs);
    }
}

static void assert_workspace_grows(pb_arena *arena, const char *target) {
    enum {
        LONG = 5000
    };
    pb_context *context = open_text(arena, target, reversed_sums);
    int64_t *y = PB_NEW(arena, int64_t, LONG);
    assert_int_equal(length_of(context, PB_OUTPUT, 0), 4096);
    assert_reversed_sums(context, 3, y, 0);
    assert_true(workspace_of(context) < 4096);

    assert_fails(run_with(context, LONG, y, 4096), PB_TOO_SMALL,
                 "the output 'y' has 32768 bytes, but i64 [5000] needs 40000");
    assert_int_equal(length_of(context, PB_OUTPUT, 0), LONG);
    assert_reversed_sums(context, LONG, y, 1);
    assert_in_range(workspace_of(context), LONG * sizeof *y, 4 * sizeof *y * LONG);

    assert_fails(run_with(context, -1, y, 0), PB_INVALID, "is -1, which is negative");
    assert_fails(run_with(context, PB_UNBOUNDED, y, 0), PB_OUT_OF_MEMORY, "is " NO_LIMIT);
    assert_fails(run_with(context, INT64_MAX, y, 0), PB_OUT_OF_MEMORY, "out of memory");
    assert_reversed_sums(context, 0, y, 2);
    assert_reversed_sums(context, 7, y, 3);
}

ARENA_TEST(the_workspace_grows_during_a_run) {
    assert_workspace_grows(arena, "cpu");
    assert_workspace_grows(arena, "cuda");
}

ARENA_TEST(a_run_outgrows_the_callers_workspace) {
    _Alignas(PB_ALIGNMENT) static char memory[2048];
    pb_context *context = open_text(arena, "cpu", reversed_sums);
    assert_ok(pb_set_workspace(context, memory, sizeof memory));
    int64_t y[1000];
    assert_reversed_sums(context, 5, y, 0);
    assert_null(context->workspace.memory);
    assert_reversed_sums(context, PB_COUNT(y), y, 1);
    assert_reversed_sums(context, 5, y, 2);
}

/* A loop fills a buffer, whose size is the capacity, with the iteration plus the runs so far. */
static const char filled_by_a_loop[] =
    "capacity room = 1:4:" NO_LIMIT "; size n = 0:4:" NO_LIMIT " <= room;"
    "counter t = 0:0:2147483647;"
    "count = input i64[]; runs = variable i64[]; one = literal i64[] {1};"
    "next = add runs, one; assign runs = next; yes = literal bool[] {true};"
    "empty = broadcast one as [room];"
    "_, full = loop count counting t with going = yes, rows = empty {;"
    "place = index min(t, room - 1) as []; step = index t as []; row = add step, runs;"
    "more = scatter copy rows, row, place; yield going, more; };"
    "read n from count; y = view full[i0] as [n]; output y";

static void assert_starts_again(pb_arena *arena, const char *target) {
    pb_context *context = open_text(arena, target, filled_by_a_loop);
    const int64_t counts[] = {3, 9, 2, 40};
    for (int32_t run = 0; run < PB_COUNT(counts); run++) {
        int64_t y[40];
        assert_ok(run_with(context, counts[run], y, PB_COUNT(y)));
        assert_int_equal(length_of(context, PB_OUTPUT, 0), counts[run]);
        for (int64_t i = 0; i < counts[run]; i++) {
            assert_int_equal(y[i], i + run);
        }
    }
}

ARENA_TEST(a_run_that_starts_again_changes_variables_once) {
    assert_starts_again(arena, "cpu");
    assert_starts_again(arena, "cuda");
}

/* The output has the first size, and is written before the second is read. */
static const char written_early[] =
    "capacity room = 1:4:" NO_LIMIT "; size n = 0:4:" NO_LIMIT " <= room;"
    "capacity more = 1:4:" NO_LIMIT "; size m = 0:4:" NO_LIMIT " <= more;"
    "count = input i64[]; read n from count; ones = index 1 as [n]; y = scan add ones along 0;"
    "total = reduce add y along 0; read m from total; output y";

ARENA_TEST(an_output_may_be_written_before_the_last_size_is_read) {
    pb_context *context = open_text(arena, "cpu", written_early);
    assert_true(context->entries[0].bindings[1].is_written_early);
    int64_t y[12] = {0};
    assert_fails(run_with(context, 9, y, 8), PB_TOO_SMALL, "needs 72");
    assert_int_equal(y[8], 0);
    for (int64_t count = 9; count <= 11; count++) {
        assert_ok(run_with(context, count, y, count));
        assert_int_equal(y[count - 1], count);
        assert_int_equal(y[count], 0);
    }
}

/* Each run appends `count` columns to both rows of a state, and gives the second row. */
static const char growing_state[] =
    "capacity room = 1:2:" NO_LIMIT "; capacity most = 1:2:" NO_LIMIT ";"
    "size added = 0:1:" NO_LIMIT " <= most; size n = 0:2:" NO_LIMIT " <= room;"
    "count = input i64[]; length = variable i64[]; state = variable i64[2, room];"
    "total = add length, count; assign length = total; read added from count; read n from total;"
    "places = index n - added + i0 as [added]; columns = index n - added + i0 + 100*i1 as [added, "
    "2];"
    "turned = transpose state to 1, 0; written = scatter copy turned, columns, places;"
    "next = transpose written to 1, 0; assign state = next;"
    "y = view next[1, i0] as [n]; output y";

static void assert_appends(pb_context *context, int64_t count, int64_t total) {
    int64_t y[32];
    assert_ok(run_with(context, count, y, PB_COUNT(y)));
    assert_int_equal(length_of(context, PB_OUTPUT, 0), total);
    for (int64_t i = 0; i < total; i++) {
        assert_int_equal(y[i], 100 + i);
    }
}

static void assert_state_grows(pb_arena *arena, const char *target) {
    pb_context *context = open_text(arena, target, growing_state);
    assert_appends(context, 2, 2);
    assert_appends(context, 1, 3);
    assert_int_equal(length_of(context, PB_VARIABLE, 1), 4);
    assert_fails(run_with(context, PB_UNBOUNDED / 2, NULL, 0), PB_OUT_OF_MEMORY,
                 "the variable 'state'");
    assert_appends(context, 7, 10);

    const char *path = PB_BINARY_DIR "/tests/grown.safetensors";
    assert_ok(pb_variables_save(context, path));
    pb_context *other;
    assert_ok(pb_context_create(context->program, NULL, &other));
    pb_adopt_context(arena, other);
    assert_ok(pb_variables_load(other, path));
    assert_appends(other, 11, 21);

    int64_t state[2 * 10];
    assert_ok(pb_variable_read(context, 1, state, sizeof state));
    assert_ok(pb_variable_write(other, 1, state, sizeof state));
    assert_ok(pb_variable_write(other, 0, &(int64_t){10}, sizeof(int64_t)));
    assert_appends(other, 1, 11);
}

ARENA_TEST(a_state_grows_along_an_inner_axis) {
    assert_state_grows(arena, "cpu");
    assert_state_grows(arena, "cuda");
}

int main(void) {
    use_emulator("sm_80");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_workspace_grows_during_a_run),
        cmocka_unit_test(a_run_outgrows_the_callers_workspace),
        cmocka_unit_test(a_run_that_starts_again_changes_variables_once),
        cmocka_unit_test(an_output_may_be_written_before_the_last_size_is_read),
        cmocka_unit_test(a_state_grows_along_an_inner_axis),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
