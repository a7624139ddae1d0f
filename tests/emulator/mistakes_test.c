/* The emulator runs right kernels, and exposes each kind of mistake that it claims to. */
#include "base/text.h"
#include "support/emulator.h"
#include "support/rig.h"

enum {
    THREADS = 128,
    BLOCKS = 2,
    WORDS = THREADS * BLOCKS,
};
static const pb_kernel_traits plain = {THREADS, .scratch_bytes = THREADS * sizeof(uint32_t)};

/* Runs a kernel whose input counts from 0. `right` gets how many words came out reversed within
 * their block. */
static pb_error *run(pb_arena *arena, const char *body, pb_kernel_traits traits, int *right) {
    cuda_rig *rig = rig_new(arena);
    const char *whole =
        pb_format(arena, "to += block_id(0) * 128; from += block_id(0) * 128; %s", body);
    rig_launch(rig, rig_kernel(rig, whole, traits), rig_slot(rig, BLOCKS), rig_buffer(rig, 0),
               rig_buffer(rig, 1), 0);
    PB_RETURN_IF_ERROR(rig_open(rig));
    uint32_t words[WORDS];
    for (uint32_t i = 0; i < WORDS; i++) {
        words[i] = i;
    }
    rig->buffers[0] = rig_allocate(rig, NULL, WORDS);
    rig->buffers[1] = rig_allocate(rig, words, WORDS);
    PB_RETURN_IF_ERROR(rig_run(rig));
    for (uint32_t i = 0; right && i < WORDS; i++) {
        *right += rig_read(rig, rig->buffers[0], i) == (i ^ (THREADS - 1));
    }
    return NULL;
}

/* The kernel is right with `needed` in its middle, and wrong without. */
static void assert_needs(pb_arena *arena, pb_kernel_traits traits, const char *before,
                         const char *needed, const char *after) {
    int with = 0;
    int without = 0;
    assert_ok(run(arena, pb_format(arena, "%s %s %s", before, needed, after), traits, &with));
    assert_int_equal(with, WORDS);
    pb_error_free(run(arena, pb_format(arena, "%s %s", before, after), traits, &without));
    assert_true(without < WORDS);
}

#define REVERSE "to[thread] = shared[127 - thread];"

ARENA_TEST(a_missing_barrier_shows) {
    assert_needs(arena, plain, "shared[thread] = from[thread];", "sync_block();", REVERSE);
}

ARENA_TEST(a_missing_wait_for_copies_shows) {
    assert_needs(arena, plain,
                 "copy_async<4>(shared + thread, from + thread, true); commit_copies();",
                 "wait_for_copies<0>();", "sync_block();" REVERSE);
}

ARENA_TEST(a_copy_over_memory_still_being_read_shows) {
    assert_needs(arena, plain, "shared[thread] = from[thread]; sync_block();" REVERSE,
                 "sync_block();", "copy_async<4>(shared + thread, from, true);");
}

ARENA_TEST(leaving_while_another_block_reads_shows) {
    pb_kernel_traits traits = plain;
    traits.cluster = BLOCKS;
    assert_needs(arena, traits,
                 "shared[thread] = from[thread] ^ 128; arrive_cluster(); wait_cluster();"
                 "auto other = cluster_shared(shared, block_id(0) ^ 1);"
                 "sync_block(); to[thread] = other[127 - thread];",
                 "arrive_cluster(); wait_cluster();", "");
}

ARENA_TEST(fresh_memory_is_poisoned) {
    int right = 0;
    assert_ok(run(
        arena, "if (shared[thread] == ~0u && to[thread] == ~0u) to[thread] = from[127 - thread];",
        plain, &right));
    assert_int_equal(right, WORDS);
}

ARENA_TEST(faults_are_errors) {
    static const char *const cases[][2] = {
        {"if (thread < 32) sync_named(1, 64); else sync_block();", "deadlock"},
        {"if (thread % 2) to[0] = shuffle_xor(1, 1); else sync_warp();", "others of its warp"},
        {"to[thread] = from[thread + 1];", "stray access"},
        {"to[thread - 1] = 0;", "stray store"},
        {"shared[thread + 1] = 0;", "outside its 512 bytes of shared memory"},
        {"*(uint4 *)to = *(const uint4 *)(from + number + 1);", "misaligned"},
        {"copy_async<16>(shared + 1, from, true);", "misaligned"},
    };
    for (int32_t i = 0; i < PB_COUNT(cases); i++) {
        assert_fails(run(arena, cases[i][0], plain, NULL), PB_DEVICE, cases[i][1]);
    }
}

ARENA_TEST(an_early_kernel_must_wait) {
    pb_kernel_traits traits = plain;
    traits.starts_early = true;
    assert_ok(run(arena, "unsigned weight = from[0]; wait_for_predecessors(); to[0] = weight;",
                  traits, NULL));
    assert_fails(run(arena, "to[0] = 0; wait_for_predecessors();", traits, NULL), PB_DEVICE,
                 "before waiting");
    assert_fails(run(arena, "", traits, NULL), PB_DEVICE, "never waits");
}

ARENA_TEST(launch_limits_are_checked) {
    assert_fails(run(arena, "", (pb_kernel_traits){1025}, NULL), PB_DEVICE, "1025 threads");
    assert_fails(run(arena, "", (pb_kernel_traits){32, 3}, NULL), PB_DEVICE, "no clusters of 3");
    assert_fails(run(arena, "", (pb_kernel_traits){32, 0, 1 << 18}, NULL), PB_DEVICE,
                 "more than sm_90 has");
}

ARENA_TEST(a_host_pointer_is_refused) {
    cuda_rig *rig = rig_new(arena);
    rig_launch(rig, rig_kernel(rig, "", plain), rig_slot(rig, 1), rig_buffer(rig, 0),
               rig_buffer(rig, 0), 0);
    assert_ok(rig_open(rig));
    rig->buffers[0] = &rig;
    assert_fails(rig_run(rig), PB_DEVICE, "not to device memory");
    rig->buffers[0] = NULL;
}

int main(void) {
    use_emulator("sm_90");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_barrier_shows),
        cmocka_unit_test(a_missing_wait_for_copies_shows),
        cmocka_unit_test(a_copy_over_memory_still_being_read_shows),
        cmocka_unit_test(leaving_while_another_block_reads_shows),
        cmocka_unit_test(fresh_memory_is_poisoned),
        cmocka_unit_test(faults_are_errors),
        cmocka_unit_test(an_early_kernel_must_wait),
        cmocka_unit_test(launch_limits_are_checked),
        cmocka_unit_test(a_host_pointer_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
