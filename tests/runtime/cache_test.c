/* Parallel compilation and the disk cache, with a back end whose code is its source. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "codegen/build.h"
#include "codegen/cache.h"
#include "runtime/process_state.h"
#include "runtime/sample.h"

enum {
    SOURCE_COUNT = 20
};

static atomic_int compilations;

static pb_error *echo(const pb_target *target, const char *source, pb_buffer *code) {
    compilations++;
    if (strcmp(source, target->cache_key) == 0) {
        return pb_error_new(PB_INTERNAL, "syntax error");
    }
    *code = (pb_buffer){strdup(source), strlen(source)};
    return NULL;
}

typedef struct request {
    pb_arena arena;
    const pb_options *options;
    const char *toolchain; /* a source equal to this fails to compile */
} request;

static void build_and_compare(void *data) {
    static const pb_backend backend = {.compile = echo};
    request *job = data;
    pb_target target = {.backend = &backend, .name = "echo", .cache_key = job->toolchain};
    pb_kernel_source_vector sources = {0};
    for (int32_t i = 0; i < SOURCE_COUNT; i++) {
        PB_PUSH(&job->arena, sources,
                {.text = pb_format(&job->arena, "source %d", i),
                 .label = pb_format(&job->arena, "layer %d", i)});
    }
    pb_bytes *codes = pb_build_kernels(&job->arena, &target, job->options, sources, false);
    for (int32_t i = 0; i < SOURCE_COUNT; i++) {
        PB_ASSERT(&job->arena, codes[i].size == strlen(sources.items[i].text));
        PB_ASSERT(&job->arena, memcmp(codes[i].data, sources.items[i].text, codes[i].size) == 0);
    }
}

/* Takes over the options. */
static pb_error *build(pb_options *options, const char *toolchain) {
    pb_options_set(options, "jobs", "3");
    request job = {.options = options, .toolchain = toolchain};
    compilations = 0;
    pb_error *error = pb_try(&job.arena, build_and_compare, &job);
    pb_arena_release(&job.arena);
    pb_options_free(options);
    return error;
}

static void assert_compiles(const char *cache, const char *toolchain, int32_t count) {
    assert_ok(build(cache ? options_with("cache", cache) : pb_options_create(), toolchain));
    assert_int_equal(compilations, count);
}

static const char *entry_of(pb_arena *arena, const char *folder, const char *source) {
    pb_cache_key key = pb_cache_key_make("cc", source);
    return pb_format(arena, "%s/%s.kernel", folder, key.hex);
}

static void assert_digest(const char *text, const char *expected) {
    char hex[PB_DIGEST_LENGTH + 1];
    pb_digest(text, strlen(text), hex);
    assert_string_equal(hex, expected);
}

ARENA_TEST(digests_are_sha_256) {
    assert_digest("", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    assert_digest("abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_digest("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq",
                  "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
    assert_digest(memset(PB_NEW(arena, char, 1000001), 'a', 1000000),
                  "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}

ARENA_TEST(code_is_reused_for_the_same_source_and_toolchain) {
    const char *folder = pb_format(arena, "%s/new/cache", make_test_folder(arena));
    assert_compiles(folder, "cc", SOURCE_COUNT);
    assert_compiles(folder, "cc", 0);
    assert_compiles(folder, "newer cc", SOURCE_COUNT);
    assert_compiles("off", "cc", SOURCE_COUNT);
    assert_compiles("off", "cc", SOURCE_COUNT);
    struct stat status;
    assert_true(stat(folder, &status) == 0 && (status.st_mode & 0777) == 0700);
}

ARENA_TEST(a_damaged_entry_is_rebuilt) {
    const char *folder = make_test_folder(arena);
    assert_compiles(folder, "cc", SOURCE_COUNT);
    pb_buffer entry = read_test_file(arena, entry_of(arena, folder, "source 0"));
    write_test_file(entry_of(arena, folder, "source 1"), entry.data, entry.size);
    assert_int_equal(truncate(entry_of(arena, folder, "source 2"), (off_t)entry.size - 1), 0);
    assert_int_equal(truncate(entry_of(arena, folder, "source 3"), 0), 0);
    *(char *)entry.data ^= 1;
    write_test_file(entry_of(arena, folder, "source 0"), entry.data, entry.size);
    assert_compiles(folder, "cc", 4);
    assert_compiles(folder, "cc", 0);
}

ARENA_TEST(the_environment_chooses_the_folder) {
    const char *folder = make_test_folder(arena);
    const char *names[] = {"HOME", "XDG_CACHE_HOME", "PB_CACHE"};
    const char *places[] = {".cache/pb", "pb", ""};
    unsetenv(names[1]);
    unsetenv(names[2]);
    for (int32_t i = 0; i < PB_COUNT(names); i++) {
        setenv(names[i], pb_format(arena, "%s/%d", folder, i), 1);
        assert_compiles(NULL, "cc", SOURCE_COUNT);
        assert_int_equal(count_files(pb_format(arena, "%s/%d/%s", folder, i, places[i])),
                         SOURCE_COUNT);
    }
}

ARENA_TEST(only_a_chosen_folder_must_be_usable) {
    const char *folder = make_test_folder(arena);
    const char *file = pb_format(arena, "%s/file", folder);
    write_test_file(file, "", 0);
    unsetenv("PB_CACHE");
    setenv("XDG_CACHE_HOME", file, 1);
    assert_compiles(NULL, "cc", SOURCE_COUNT);
    assert_fails(build(options_with("cache", file), "cc"), PB_IO, "or to 'off'");
    assert_int_equal(chmod(folder, 0777), 0);
    assert_fails(build(options_with("cache", folder), "cc"), PB_IO, "other users can write");
}

static int32_t cancel_after_one(void *calls, const char *stage, int64_t done, int64_t total) {
    assert_string_equal(stage, "compiling kernels");
    assert_in_range(done, 0, total);
    return (*(int32_t *)calls)++ > 0;
}

static void failures_and_cancellations_end_a_build(void **state) {
    (void)state;
    assert_fails(build(options_with("cache", "off"), "source 7"), PB_INTERNAL,
                 "compiling layer 7 for echo: syntax error");
    int32_t calls = 0;
    pb_options *options = options_with("cache", "off");
    pb_options_set_progress(options, cancel_after_one, &calls);
    assert_fails(build(options, "cc"), PB_CANCELLED, "cancelled");
    assert_int_equal(calls, 2);
}

ARENA_TEST(trimming_keeps_what_was_used_lately_and_other_files) {
    pb_cache cache = {make_test_folder(arena), 0};
    const char *other = pb_format(arena, "%s/notes.kernel", cache.folder);
    const char *abandoned = pb_format(arena, "%s/.pb-1-2.tmp", cache.folder);
    write_test_file(other, "x", 1);
    write_test_file(abandoned, "x", 1);
    utimensat(AT_FDCWD, abandoned, (struct timespec[]){{1}, {1}}, 0);
    pb_cache_key keys[8];
    for (int32_t i = 0; i < PB_COUNT(keys); i++) {
        const char *source = pb_format(arena, "%d", i);
        keys[i] = pb_cache_key_make("cc", source);
        pb_cache_put(&cache, &keys[i], (pb_bytes){"code", 4});
        utimensat(AT_FDCWD, entry_of(arena, cache.folder, source), (struct timespec[]){{i}, {i}},
                  0);
    }
    pb_buffer code;
    assert_true(pb_cache_get(&cache, &keys[0], &code));
    free(code.data);

    cache.limit = 4 * PB_CACHE_BLOCK; /* three entries stay */
    pb_cache_trim(&cache);
    assert_int_equal(count_files(cache.folder), 4);
    const char *kept[] = {other, entry_of(arena, cache.folder, "0"),
                          entry_of(arena, cache.folder, "7")};
    for (int32_t i = 0; i < PB_COUNT(kept); i++) {
        assert_int_equal(access(kept[i], F_OK), 0);
    }
}

ARENA_TEST(processes_share_a_folder_while_it_is_emptied) {
    enum {
        PROCESSES = 4,
        ROUNDS = 10
    };
    pb_cache cache = {make_test_folder(arena), 0};
    for (int32_t i = 0; i < PROCESSES; i++) {
        if (fork() == 0) {
            pb_error *error = NULL;
            for (int32_t round = 0; round < ROUNDS && !error; round++) {
                error = build(options_with("cache", cache.folder), "cc");
                pb_cache_trim(&cache);
            }
            _exit(error != NULL);
        }
    }
    for (int32_t i = 0; i < PROCESSES; i++) {
        int status = -1;
        wait(&status);
        assert_int_equal(status, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(digests_are_sha_256),
        cmocka_unit_test(code_is_reused_for_the_same_source_and_toolchain),
        cmocka_unit_test(a_damaged_entry_is_rebuilt),
        cmocka_unit_test(the_environment_chooses_the_folder),
        cmocka_unit_test(only_a_chosen_folder_must_be_usable),
        cmocka_unit_test(failures_and_cancellations_end_a_build),
        cmocka_unit_test(trimming_keeps_what_was_used_lately_and_other_files),
        cmocka_unit_test(processes_share_a_folder_while_it_is_emptied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
