/* Files, other programs, options and formulas. */

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/options.h"
#include "base/text.h"
#include "platform/file.h"
#include "platform/folder.h"
#include "platform/process.h"
#include "runtime/process_state.h"
#include "runtime/sample.h"

ARENA_TEST(replacing_keeps_links_and_permissions) {
    const char *folder = make_test_folder(arena);
    const char *file = pb_format(arena, "%s/d\xc3\xa9j\xc3\xa0 vu", folder);
    const char *link = pb_format(arena, "%s/link", folder);
    assert_int_equal(symlink("d\xc3\xa9j\xc3\xa0 vu", link), 0);
    write_test_file(link, "old", 3);
    assert_int_equal(chmod(file, 0640), 0);
    assert_ok(pb_file_replace(link, (pb_bytes[]){{"ne", 2}, {NULL, 0}, {"w", 1}}, 3, true));

    struct stat status;
    assert_string_equal(read_test_file(arena, file).data, "new");
    assert_true(stat(file, &status) == 0 && (status.st_mode & 0777) == 0640);
    assert_true(lstat(link, &status) == 0 && S_ISLNK(status.st_mode));
    assert_int_equal(count_files(folder), 2);
}

ARENA_TEST(file_errors_name_the_path_and_the_cause) {
    const char *folder = make_test_folder(arena);
    const char *deep = pb_format(arena, "%s/a/b", folder);
    pb_buffer contents;
    assert_fails(pb_file_read(deep, &contents), PB_IO, "/a/b': No such file");
    assert_fails(pb_file_read(folder, &contents), PB_IO, "directory");
    assert_fails(pb_file_replace(deep, NULL, 0, false), PB_IO, "/a/b': No such file");
    assert_fails(pb_file_replace(folder, NULL, 0, false), PB_IO, "it is a folder");
    assert_ok(pb_folder_make(pb_format(arena, "%s/a//", folder), 0700));
    write_test_file(deep, "", 0);
    assert_int_equal(pb_file_map(arena, deep, NULL).size, 0);
    assert_fails(pb_folder_make(deep, 0700), PB_IO, "Not a directory");
}

ARENA_TEST(a_pipe_is_read_to_its_end) {
    enum {
        SIZE = 10000
    };
    int ends[2];
    char *text = memset(PB_NEW(arena, char, SIZE), 'x', SIZE);
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], text, SIZE), SIZE);
    close(ends[1]);
    pb_bytes contents = pb_file_map(arena, pb_format(arena, "/proc/self/fd/%d", ends[0]), NULL);
    close(ends[0]);
    assert_int_equal(contents.size, SIZE);
    assert_memory_equal(contents.data, text, SIZE);
}

typedef struct trial {
    pb_arena arena;
    pb_command command;
    pb_outcome outcome;
} trial;

static void run_trial(void *data) {
    trial *run = data;
    run->outcome = pb_process_run(&run->arena, &run->command);
}

/* Whether a script ends as expected and prints `output`. */
static bool script_gives(const char *script, const char *product, bool succeeds,
                         const char *output) {
    const char *arguments[] = {"/bin/sh", "-c", script, "sh", "$HOME; 'a b'", NULL};
    trial run = {.command = {arguments, {"in", 2}, product}};
    pb_error *error = pb_try(&run.arena, run_trial, &run);
    bool matches =
        !error && run.outcome.succeeded == succeeds && strcmp(run.outcome.output, output) == 0;
    pb_error_free(error);
    pb_arena_release(&run.arena);
    return matches;
}

static void a_program_gets_its_arguments_as_text(void **state) {
    (void)state;
    int32_t descriptors = count_descriptors();
    assert_true(script_gives("cat; echo \"$1\" >&2", NULL, true, "in$HOME; 'a b'\n"));
    assert_true(script_gives("echo no; exit 3", NULL, false, "no\n"));
    assert_true(script_gives("kill -9 $$", NULL, false, ""));
    trial absent = {.command = {(const char *[]){"/no/such", NULL}}};
    assert_fails(pb_try(&absent.arena, run_trial, &absent), PB_UNAVAILABLE,
                 "cannot start '/no/such'");
    pb_arena_release(&absent.arena);
    assert_int_equal(count_descriptors(), descriptors);
}

static bool run_as_a_daemon(void *product) {
    signal(SIGCHLD, SIG_IGN);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    char script[4200];
    snprintf(script, sizeof script, "cat && : > '%s'", (char *)product);
    return script_gives("exit 1", product, false, "") && script_gives(script, product, true, "in");
}

ARENA_TEST(a_host_may_ignore_children_and_close_its_streams) {
    assert_in_child(run_as_a_daemon, (char *)pb_format(arena, "%s/made", make_test_folder(arena)));
}

ARENA_TEST(programs_are_found_on_the_path) {
    const char *folder = make_test_folder(arena);
    const char *tool = pb_format(arena, "%s/tool", folder);
    const char *original = pb_duplicate_string(arena, getenv("PATH"));
    const char *found[3];
    write_test_file(tool, "", 0);
    setenv("PATH", pb_format(arena, "/no/such::%s", folder), 1);
    found[0] = pb_process_find(arena, "tool");
    chmod(tool, 0700);
    found[1] = pb_process_find(arena, "tool");
    found[2] = pb_process_find(arena, tool);
    setenv("PATH", original, 1);
    assert_null(found[0]);
    assert_string_equal(found[1], tool);
    assert_string_equal(found[2], tool);
}

ARENA_TEST(a_temporary_folder_is_private_and_goes_with_its_files) {
    struct stat status;
    pb_arena *owner = pb_inner_arena(arena);
    const char *path = pb_duplicate_string(arena, pb_temporary_folder(owner));
    assert_true(stat(path, &status) == 0 && (status.st_mode & 0777) == 0700);
    write_test_file(pb_format(arena, "%s/file", path), "x", 1);
    pb_arena_release(owner);
    assert_int_equal(count_files(path), -1);
}

static pb_error *verify_setting(const char *key, const char *value) {
    pb_options *options = options_with(key, value);
    int64_t number;
    bool flag;
    pb_error *error = pb_options_verify(options, PB_FOR_LOAD);
    error = error ? error : pb_options_get_integer(options, "threads", 0, 9, &number);
    error = error ? error : pb_options_get_flag(options, "map", &flag);
    pb_options_free(options);
    return error;
}

static void wrong_options_are_explained(void **state) {
    (void)state;
    assert_ok(verify_setting("threads", "9"));
    assert_fails(verify_setting("thread", "1"), PB_INVALID, "did you mean 'threads'?");
    assert_fails(verify_setting("zzz", "1"), PB_INVALID, "takes: map, check_weights, threads");
    assert_fails(verify_setting("target", "cpu"), PB_INVALID, "give it to pb_compile");
    assert_fails(verify_setting("threads", "10"), PB_INVALID, "from 0 to 9, not '10'");
    assert_fails(verify_setting("threads", "1x"), PB_INVALID, "not '1x'");
    assert_fails(verify_setting("map", "maybe"), PB_INVALID, "'on' or 'off'");
    assert_fails(verify_setting("map", NULL), PB_INVALID, "NULL");
    assert_fails(verify_setting(NULL, "on"), PB_INVALID, "NULL");
}

static void options_keep_every_value_and_the_first_error(void **state) {
    (void)state;
    pb_options *options = options_with("target", "a");
    pb_options_set(options, "target", "b");
    pb_options_set_constant(options, "x", PB_U8, (int64_t[]){2}, 1, "ab", 2);
    assert_ok(pb_options_verify(options, PB_FOR_COMPILE | PB_FOR_IMPORT));
    assert_fails(pb_options_verify(options, PB_FOR_COMPILE), PB_INVALID, "give it to pb_import");
    assert_string_equal(pb_options_get(options, "target", NULL), "b");
    assert_string_equal(pb_options_get_nth(options, "target", 0), "a");
    assert_null(pb_options_get_nth(options, "target", 2));
    pb_options_set_constant(options, "y", PB_F32, (int64_t[]){2}, 1, "ab", 2);
    pb_options_set(options, NULL, NULL);
    assert_fails(pb_options_verify(options, PB_FOR_IMPORT), PB_INVALID, "'y' has 2 bytes");
    pb_options_free(options);
}

static void formulas_round_down_and_notice_overflow(void **state) {
    (void)state;
    const pb_formula table[] = {
        {PB_FORMULA_SYMBOL, 0}, {PB_FORMULA_SYMBOL, 1}, {PB_FORMULA_DIV, 0, 1},
        {PB_FORMULA_MOD, 0, 1}, {PB_FORMULA_MIN, 0, 1}, {PB_FORMULA_MAX, 0, 1},
        {PB_FORMULA_ADD, 0, 1}, {PB_FORMULA_MUL, 0, 1},
    };
    int64_t values[8];
    assert_true(pb_formulas_evaluate(table, 8, (int64_t[]){-7, 2}, values));
    assert_memory_equal(values, ((int64_t[]){-7, 2, -4, 1, -7, 2, -5, -14}), sizeof values);
    assert_true(pb_formulas_evaluate(table, 8, (int64_t[]){5, 0}, values));
    assert_true(values[2] == 0 && values[3] == 0);
    assert_false(pb_formulas_evaluate(table, 8, (int64_t[]){INT64_MIN, -1}, values));
    assert_false(pb_formulas_evaluate(table, 8, (int64_t[]){INT64_MAX / 2, 3}, values));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replacing_keeps_links_and_permissions),
        cmocka_unit_test(file_errors_name_the_path_and_the_cause),
        cmocka_unit_test(a_pipe_is_read_to_its_end),
        cmocka_unit_test(a_program_gets_its_arguments_as_text),
        cmocka_unit_test(a_host_may_ignore_children_and_close_its_streams),
        cmocka_unit_test(programs_are_found_on_the_path),
        cmocka_unit_test(a_temporary_folder_is_private_and_goes_with_its_files),
        cmocka_unit_test(wrong_options_are_explained),
        cmocka_unit_test(options_keep_every_value_and_the_first_error),
        cmocka_unit_test(formulas_round_down_and_notice_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
