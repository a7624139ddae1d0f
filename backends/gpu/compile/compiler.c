#include "gpu/compile/compiler.h"

#include <stdio.h>
#include <stdlib.h>

#include "platform/file.h"

/* `data` is NULL if it cannot be had. */
static pb_buffer fetch(void *program, pb_gpu_result wanted) {
    pb_buffer result = {0};
    if (wanted.get_size(program, &result.size) == 0) {
        result.data = calloc(result.size + 1, 1);
    }
    if (result.data && result.size > 0 && wanted.get(program, result.data) != 0) {
        free(result.data);
        result.data = NULL;
    }
    return result;
}

pb_error *pb_gpu_compile(const pb_gpu_compiler *compiler, void *program, const char *const *options,
                         int option_count, pb_buffer *code, char **report) {
    int status = compiler->compile(program, option_count, options);
    char *log = fetch(program, compiler->log).data;
    *code = status == 0 && log ? fetch(program, compiler->code) : (pb_buffer){0};
    compiler->destroy(&program);

    pb_error *error = code->data ? NULL : pb_out_of_memory();
    if (status != 0 && status != PB_GPU_COMPILER_OUT_OF_MEMORY && log) {
        error = pb_error_new(status == PB_GPU_COMPILER_BAD_SOURCE ? PB_INTERNAL : PB_UNAVAILABLE,
                             "%s failed with status %d:\n%s", compiler->name, status, log);
    }
    if (report && !error) {
        *report = log;
    } else {
        free(log);
    }
    return error;
}

pb_gpu_stamp pb_gpu_stamp_of(const char *path) {
    pb_file_status file = pb_file_status_of(path);
    pb_gpu_stamp stamp;
    snprintf(stamp.text, sizeof stamp.text, "size %lld time %lld", (long long)file.size,
             (long long)file.modified);
    return stamp;
}
