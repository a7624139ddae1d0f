/* Loading CPU code in hosts that are short of descriptors, limited, half ended or being debugged.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "platform/loader.h"
#include "platform/process.h"
#include "platform/threads.h"
#include "runtime/process_state.h"
#include "runtime/sample.h"

static const char *own_path;

static pb_bytes sample_code(pb_arena *arena) {
    pb_program *program = sample_program();
    pb_bytes code = program->targets.items[0].modules.items[0];
    code.data = pb_duplicate(arena, code.data, code.size, 1);
    pb_program_free(program);
    return code;
}

ARENA_TEST(each_load_gives_its_own_code_and_keeps_no_descriptor) {
    enum {
        LOADS = 200
    };
    pb_bytes code = sample_code(arena);
    int32_t descriptors = count_descriptors();
    void *kernels[LOADS];
    for (int32_t i = 0; i < LOADS; i++) {
        kernels[i] = dlsym(pb_loader_open_memory(arena, code), "add");
        assert_non_null(kernels[i]);
        for (int32_t earlier = 0; earlier < i; earlier++) {
            assert_ptr_not_equal(kernels[i], kernels[earlier]);
        }
    }
    assert_int_equal(count_descriptors(), descriptors);
}

static void bad_code_is_not_taken_for_earlier_code(void **state) {
    (void)state;
    pb_context *earlier = sample_context("1");
    int32_t descriptors = count_descriptors();
    pb_program *program = sample_program();
    program->targets.items[0].modules.items[0] = (pb_bytes){"not a library", 13};
    pb_context *context;
    assert_fails(pb_context_create(program, NULL, &context), PB_UNAVAILABLE, "cannot load");
    assert_int_equal(count_descriptors(), descriptors);
    pb_program_free(program);
    pb_context_free(earlier);
}

/* A debugger that attaches opens each library by its name, and would wait for ever on a pipe. */
ARENA_TEST(a_librarys_name_leads_to_none_of_the_hosts_files) {
    Dl_info library;
    assert_true(dladdr(dlsym(pb_loader_open_memory(arena, sample_code(arena)), "add"), &library));
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    int found = access(library.dli_fname, F_OK);
    close(ends[0]);
    close(ends[1]);
    assert_int_equal(found, -1);
}

static bool loads_and_runs(void) {
    pb_context *context = sample_context("1");
    bool works = !sample_add(context, 10);
    pb_context_free(context);
    return works;
}

ARENA_TEST(a_debugger_follows_a_load) {
    const char *gdb = pb_process_find(arena, "gdb");
    if (!gdb) {
        print_message("gdb is not installed\n");
        skip();
    }
    const char *arguments[] = {"/usr/bin/env",
                               "timeout",
                               "--signal=KILL",
                               "60",
                               gdb,
                               "--nx",
                               "--batch",
                               "--readnever",
                               "--eval-command=run",
                               "--args",
                               own_path,
                               "load",
                               NULL};
    pb_outcome outcome = pb_process_run(arena, &(pb_command){arguments});
    const char *output = outcome.output;
    if (strstr(output, "ptrace: Operation not permitted")) {
        print_message("this system allows no debugging\n");
        skip();
    }
    if (!strstr(output, "exited normally")) {
        fail_msg("gdb %s:\n%s", outcome.ending, output);
    }
}

static void *outlive_the_main_thread(void *data) {
    (void)data;
    while (count_descriptors() > 0) { /* those listed are the main thread's */
        usleep(1000);
    }
    _exit(!loads_and_runs());
}

static bool end_the_main_thread(void *data) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, outlive_the_main_thread, data) == 0) {
        pthread_exit(NULL);
    }
    return false;
}

static void loading_works_after_the_main_thread_has_exited(void **state) {
    (void)state;
#ifdef __SANITIZE_THREAD__
    print_message("ThreadSanitizer cannot start threads after a fork\n");
    skip();
#endif
    assert_in_child(end_the_main_thread, NULL);
}

static bool load_with_no_room_for_files(void *program) {
    pb_context *context;
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0});
    pb_error *error = pb_context_create(program, NULL, &context);
    return error && strstr(pb_error_message(error), "ulimit -f");
}

static void a_limit_on_the_size_of_files_is_an_error(void **state) {
    (void)state;
    pb_program *program = sample_program();
    assert_in_child(load_with_no_room_for_files, program);
    pb_program_free(program);
}

int main(int count, char **arguments) {
    if (count > 1) {
        _exit(!loads_and_runs()); /* LeakSanitizer's check at exit fails under a debugger */
    }
    own_path = arguments[0];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_load_gives_its_own_code_and_keeps_no_descriptor),
        cmocka_unit_test(bad_code_is_not_taken_for_earlier_code),
        cmocka_unit_test(a_librarys_name_leads_to_none_of_the_hosts_files),
        cmocka_unit_test(a_debugger_follows_a_load),
        cmocka_unit_test(loading_works_after_the_main_thread_has_exited),
        cmocka_unit_test(a_limit_on_the_size_of_files_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
