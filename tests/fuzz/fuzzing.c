#include "fuzzing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const char *as_file(const void *data, size_t size) {
    static int descriptor = -1;
    static char path[32];
    descriptor = descriptor < 0 ? memfd_create("input", MFD_CLOEXEC) : descriptor;
    if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, data, size, 0) != (ssize_t)size) {
        abort();
    }
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return path;
}

bool survives(pb_error *error) {
    if (pb_error_code(error) == PB_INTERNAL) {
        fprintf(stderr, "finding: %s\n", pb_error_message(error));
        abort();
    }
    bool is_fine = !error;
    pb_error_free(error);
    return is_fine;
}

static int32_t stop_before_machine_code(void *user, const char *stage, int64_t done,
                                        int64_t total) {
    (void)user, (void)done, (void)total;
    return strcmp(stage, "compiling kernels") == 0;
}

void digest_graph(pb_graph *graph) {
    static const char *const targets[] = {"cuda:sm_90,precision=f16", "cuda:sm_80",
                                          "cuda:sm_75,precision=bf16", "cpu:x86-64-v3"};
    char *summary = NULL;
    if (survives(pb_graph_describe(graph, "json", &summary))) {
        pb_options *options = pb_options_create();
        pb_options_set(options, "target",
                       targets[strlen(summary) % (sizeof targets / sizeof *targets)]);
        pb_options_set(options, "cache", "off");
        pb_options_set_progress(options, stop_before_machine_code, NULL);
        pb_program *program = NULL;
        survives(pb_compile(graph, options, &program));
        pb_program_free(program);
        pb_options_free(options);
    }
    pb_string_free(summary);
    pb_graph_free(graph);
}
