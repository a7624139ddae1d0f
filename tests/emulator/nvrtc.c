/* A double of NVRTC. It compiles a kernel's source with the host's C++ compiler, after
 * language.cuh, into a shared object that the emulated driver runs. The source must define the
 * macro KERNEL as its kernel's name. A misaligned access or a subscript past an array traps. */
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda/compile/nvrtc_symbols.h"
#include "emulator/interface.h"

#define EXPORT(name, ...) __attribute__((visibility("default"))) int name(__VA_ARGS__);
PB_NVRTC_FUNCTIONS(EXPORT)

typedef struct contents {
    char *data;
    size_t size;
} contents;

typedef struct compilation {
    char *source;
    contents log, module;
} compilation;

typedef struct target {
    int capability;
    bool is_ptx;
    bool is_specific; /* "sm_90a" */
} target;

static bool parse_target(int count, const char *const *options, target *parsed) {
    static const int known[] = {75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121};
    for (int i = 0; i < count; i++) {
        const char *value = strstr(options[i], "--gpu-architecture=") ? strchr(options[i], '_') : 0;
        if (value) {
            char *end;
            parsed->capability = (int)strtol(value + 1, &end, 10);
            parsed->is_ptx = strstr(options[i], "compute_");
            parsed->is_specific = *end == 'a';
        }
    }
    for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
        if (parsed->capability == known[i]) {
            return true;
        }
    }
    return false;
}

/* Reads and removes a file. It lands `offset` bytes into the result, with a terminator after it. */
static contents take_file(const char *path, size_t offset) {
    struct stat status = {0};
    FILE *file = stat(path, &status) == 0 ? fopen(path, "rbe") : NULL;
    contents result = {calloc(offset + (size_t)status.st_size + 1, 1), offset};
    if (file) {
        result.size +=
            result.data ? fread(result.data + offset, 1, (size_t)status.st_size, file) : 0;
        fclose(file);
    }
    unlink(path);
    return result;
}

static bool write_source(const char *path, const char *source) {
    FILE *file = fopen(path, "we");
    if (!file) {
        return false;
    }
    fprintf(file, "%s\nEMULATED_ENTRY(KERNEL)\n", source);
    return fclose(file) == 0;
}

static bool run_compiler(target gpu, char *source, char *object, const char *log) {
    char architecture[32];
    snprintf(architecture, sizeof architecture, "-D__CUDA_ARCH__=%d0", gpu.capability);
    char *specific = gpu.is_specific && gpu.capability == 90 ? "-D__CUDA_ARCH_FEAT_SM90_ALL" : NULL;
    char *language = PB_EMULATOR_SOURCE_DIR "/language.cuh";
    /* clang-format off */
    char *command[] = {
        PB_EMULATOR_COMPILER, "-std=c++17", "-Og", "-w", "-pipe", "-fPIC", "-shared", "-nostdlib",
        "-nostdinc", "-fvisibility=hidden", "-fno-strict-aliasing", "-fno-exceptions",
        "-fno-math-errno", "-fno-asynchronous-unwind-tables", "-fsanitize=alignment,bounds",
        "-fsanitize-undefined-trap-on-error", "-include", language, architecture, source, "-o",
        object, "-lm", specific, NULL};
    /* clang-format on */

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log, O_WRONLY | O_CREAT, 0600);
    pid_t child;
    int status = 0;
    bool ran = posix_spawnp(&child, command[0], &actions, NULL, command, environ) == 0 &&
               waitpid(child, &status, 0) == child;
    posix_spawn_file_actions_destroy(&actions);
    return ran && status == 0;
}

int nvrtcCompileProgram(void *program, int option_count, const char *const *options) {
    compilation *job = program;
    target gpu = {0};
    if (!parse_target(option_count, options, &gpu)) {
        return PB_NVRTC_ERROR_INVALID_OPTION;
    }
    const char *temporary = getenv("TMPDIR");
    char folder[PATH_MAX / 2], source[PATH_MAX], object[PATH_MAX], log[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/pb-emulator-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(folder)) {
        return PB_NVRTC_ERROR_COMPILATION;
    }
    snprintf(source, sizeof source, "%s/kernel.cpp", folder);
    snprintf(object, sizeof object, "%s/kernel.so", folder);
    snprintf(log, sizeof log, "%s/log", folder);
    bool compiled = write_source(source, job->source) && run_compiler(gpu, source, object, log);
    job->log = take_file(log, 0);
    job->module = take_file(object, sizeof(emulated_module));
    unlink(source);
    rmdir(folder);

    if (!job->log.data || !job->module.data) {
        return PB_NVRTC_ERROR_OUT_OF_MEMORY;
    }
    emulated_module header = {EMULATED_MODULE_MAGIC, gpu.capability, gpu.is_ptx,
                              (unsigned)(job->module.size - sizeof header)};
    memcpy(job->module.data, &header, sizeof header);
    return compiled ? 0 : PB_NVRTC_ERROR_COMPILATION;
}

int nvrtcVersion(int *major, int *minor) {
    *major = 13;
    *minor = 0;
    return 0;
}

int nvrtcCreateProgram(void **program, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names) {
    (void)name, (void)header_count, (void)headers, (void)header_names;
    compilation *job = calloc(1, sizeof *job);
    if (!job || !(job->source = strdup(source))) {
        free(job);
        return PB_NVRTC_ERROR_OUT_OF_MEMORY;
    }
    *program = job;
    return 0;
}

int nvrtcDestroyProgram(void **program) {
    compilation *job = *program;
    free(job->source);
    free(job->log.data);
    free(job->module.data);
    free(job);
    return 0;
}

#define RESULT(name, field)                                                                        \
    int nvrtcGet##name##Size(void *program, size_t *size) {                                        \
        *size = ((compilation *)program)->field.size;                                              \
        return 0;                                                                                  \
    }                                                                                              \
    int nvrtcGet##name(void *program, char *bytes) {                                               \
        contents result = ((compilation *)program)->field;                                         \
        memcpy(bytes, result.data ? result.data : "", result.size);                                \
        return 0;                                                                                  \
    }
RESULT(ProgramLog, log)
RESULT(CUBIN, module)
RESULT(PTX, module)
