/* It compiles a kernel's source with the host's C++ compiler, after language.cuh, into a shared
 * object that the emulated driver runs. The source must define the macro KERNEL as its kernel's
 * name. A misaligned access or a subscript past an array traps. */
#include "emulator/compiler.h"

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

#include "emulator/interface.h"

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

static bool run_compiler(char *const definitions[2], char *source, char *object, const char *log) {
    char *language = PB_EMULATOR_SOURCE_DIR "/language.cuh";
    /* clang-format off */
    char *command[] = {
        PB_EMULATOR_COMPILER, "-std=c++17", "-Og", "-w", "-pipe", "-fPIC", "-shared", "-nostdlib",
        "-nostdinc", "-fvisibility=hidden", "-fno-strict-aliasing", "-fno-exceptions",
        "-fno-math-errno", "-fno-asynchronous-unwind-tables", "-fsanitize=alignment,bounds",
        "-fsanitize-undefined-trap-on-error", "-include", language, source, "-o",
        object, "-lm", definitions[0], definitions[1], NULL};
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

int compile_for_host(void *program, const char *architecture, char *const definitions[2]) {
    compilation *job = program;
    const char *temporary = getenv("TMPDIR");
    char folder[PATH_MAX / 2], source[PATH_MAX], object[PATH_MAX], log[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/pb-emulator-XXXXXX", temporary ? temporary : "/tmp");
    if (!mkdtemp(folder)) {
        return COMPILATION_FAILED;
    }
    snprintf(source, sizeof source, "%s/kernel.cpp", folder);
    snprintf(object, sizeof object, "%s/kernel.so", folder);
    snprintf(log, sizeof log, "%s/log", folder);
    bool compiled =
        write_source(source, job->source) && run_compiler(definitions, source, object, log);
    job->log = take_file(log, 0);
    job->module = take_file(object, sizeof(emulated_module));
    unlink(source);
    rmdir(folder);

    if (!job->log.data || !job->module.data) {
        return COMPILER_OUT_OF_MEMORY;
    }
    emulated_module header = {EMULATED_MODULE_MAGIC, .compiler_version = job->compiler_version,
                              .size = (unsigned)(job->module.size - sizeof header)};
    snprintf(header.architecture, sizeof header.architecture, "%s", architecture);
    memcpy(job->module.data, &header, sizeof header);
    return compiled ? 0 : COMPILATION_FAILED;
}

int create_compilation(void **program, const char *source, const char *header_name) {
    compilation *job = calloc(1, sizeof *job);
    if (!job || !(job->source = strdup(source))) {
        free(job);
        return COMPILER_OUT_OF_MEMORY;
    }
    snprintf(job->header_name, sizeof job->header_name, "%s", header_name);
    *program = job;
    return 0;
}

int fail_compilation(compilation *job, const char *log) {
    job->log = (contents){strdup(log), strlen(log)};
    return job->log.data ? COMPILATION_FAILED : COMPILER_OUT_OF_MEMORY;
}

int destroy_compilation(void **program) {
    compilation *job = *program;
    free(job->source);
    free(job->log.data);
    free(job->module.data);
    free(job);
    return 0;
}
