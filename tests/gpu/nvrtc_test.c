/* With the real NVRTC, every path of the portable skeletons compiles, and spills no register. A
 * sample of the cases and architectures is compiled, or with PB_TEST_ALL=1 all. The cases are also
 * shown to take the paths that they are named for. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "cuda/compile/nvrtc.h"
#include "gpu/cases.h"
#include "platform/file.h"
#include "support/postfix.h"
#include "support/test.h"

static const char *const architectures[] = {"sm_75", "sm_80", "sm_89", "sm_90", "sm_100", "sm_120"};

typedef PB_VECTOR(const char *) source_vector;

static int32_t stop_at_machine_code(void *user, const char *stage, int64_t done, int64_t total) {
    (void)user, (void)done, (void)total;
    return strcmp(stage, "compiling kernels") == 0;
}

/* Removes the files that match, and gives the text of those that are kernels. */
static source_vector take_files(pb_arena *arena, const char *pattern) {
    source_vector sources = {0};
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (strstr(found.gl_pathv[i], ".cu")) {
            pb_buffer contents;
            pb_raise_if(arena, pb_file_read(found.gl_pathv[i], &contents));
            PB_PUSH(arena, sources, pb_adopt(arena, contents.data));
        }
        assert_int_equal(remove(found.gl_pathv[i]), 0);
    }
    globfree(&found);
    return sources;
}

static source_vector generate(pb_arena *arena, const gpu_case *chosen, const char *architecture) {
    char *folder = pb_duplicate_string(arena, PB_BINARY_DIR "/gpu-sources-XXXXXX");
    assert_non_null(mkdtemp(folder));
    pb_options *options = pb_options_create();
    pb_options_set(options, "target", pb_format(arena, "cuda:%s", architecture));
    pb_options_set(options, "dump", folder);
    pb_options_set(options, "cache", "off");
    pb_options_set_progress(options, stop_at_machine_code, NULL);
    pb_program *program;
    pb_error *error = pb_compile(build_postfix(arena, chosen->graph).graph, options, &program);
    pb_options_free(options);
    assert_fails(error, PB_CANCELLED, "");

    source_vector sources = take_files(arena, pb_format(arena, "%s/*/*", folder));
    take_files(arena, pb_format(arena, "%s/*", folder));
    assert_int_equal(rmdir(folder), 0);
    return sources;
}

static void need_nvrtc(void) {
    pb_nvrtc_identity identity;
    pb_error *error = pb_nvrtc_identify("sm_80", &identity);
    if (error) {
        print_message("skipped: %s\n", pb_error_message(error));
        pb_error_free(error);
        skip();
    }
}

static void compile_without_spills(pb_arena *arena, const gpu_case *chosen,
                                   const char *architecture) {
    source_vector sources = generate(arena, chosen, architecture);
    PB_EACH (source, sources) {
        pb_buffer code;
        char *report = NULL;
        const char *machine = strcmp(architecture, "sm_90") == 0 ? "sm_90a" : architecture;
        pb_raise_if(arena, pb_nvrtc_compile(*source, machine, &code, &report));
        pb_adopt(arena, code.data);
        if (!strstr(pb_adopt(arena, report), " 0 bytes spill stores")) {
            pb_fail(arena, PB_INTERNAL, "'%s' spills on %s: %s", chosen->name, architecture,
                    strstr(report, "ptxas"));
        }
    }
}

/* The sample has half of the cases on one architecture each, and attention, which is the tightest,
 * on the first too. */
static void no_case_spills_body(pb_arena *arena) {
    for (int32_t i = 0; i < PB_COUNT(gpu_cases); i++) {
        for (int32_t k = 0; k < PB_COUNT(architectures); k++) {
            if (getenv("PB_TEST_ALL") || k == i % (2 * PB_COUNT(architectures)) ||
                (k == 0 && strstr(gpu_cases[i].name, "attention"))) {
                compile_without_spills(arena, &gpu_cases[i], architectures[k]);
            }
        }
    }
}

static void each_case_takes_its_path_body(pb_arena *arena) {
    pb_text strays = {.arena = arena};
    for (int32_t i = 0; i < PB_COUNT(gpu_cases); i++) {
        bool found = false;
        source_vector sources = generate(arena, &gpu_cases[i], "sm_80");
        PB_EACH (source, sources) {
            found |= strstr(*source, gpu_cases[i].sign) != NULL;
        }
        if (!found) {
            pb_print(&strays, "'%s' lacks '%s'\n", gpu_cases[i].name, gpu_cases[i].sign);
        }
    }
    assert_string_equal(pb_text_string(&strays), "");
}

static void no_case_spills(void **state) {
    (void)state;
    need_nvrtc();
    assert_ok(run_in_arena(no_case_spills_body));
}

static void each_case_takes_its_path(void **state) {
    (void)state;
    need_nvrtc();
    assert_ok(run_in_arena(each_case_takes_its_path_body));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_case_takes_its_path),
        cmocka_unit_test(no_case_spills),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
