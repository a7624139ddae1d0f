/* What the doubles of NVRTC and hiprtc share. Each function gives a status. */
#ifndef PB_EMULATOR_COMPILER_H
#define PB_EMULATOR_COMPILER_H

#include <string.h>

enum {
    COMPILER_OUT_OF_MEMORY = 1,
    COMPILATION_FAILED = 6,
};

typedef struct contents {
    char *data;
    size_t size;
} contents;

typedef struct compilation {
    char *source;
    char header_name[32]; /* of the first that it was given, or empty */
    int compiler_version;
    contents log, module;
} compilation;

int create_compilation(void **program, const char *source, const char *header_name);
int destroy_compilation(void **program);
int fail_compilation(compilation *job, const char *log);

/* `definitions` are options of the host's compiler; the second may be NULL. */
int compile_for_host(void *program, const char *architecture, char *const definitions[2]);

#define EXPORT(name, ...) __attribute__((visibility("default"))) int name(__VA_ARGS__);

/* Defines a vendor's functions for a program's life, and for one of its results. */
#define PROGRAM_FUNCTIONS(prefix)                                                                  \
    int prefix##CreateProgram(void **program, const char *source, const char *name, int count,     \
                              const char *const *headers, const char *const *names) {              \
        (void)name, (void)headers;                                                                 \
        return create_compilation(program, source, count > 0 ? names[0] : "");                     \
    }                                                                                              \
    int prefix##DestroyProgram(void **program) {                                                   \
        return destroy_compilation(program);                                                       \
    }

#define RESULT_FUNCTIONS(name, field)                                                              \
    int name##Size(void *program, size_t *size) {                                                  \
        *size = ((compilation *)program)->field.size;                                              \
        return 0;                                                                                  \
    }                                                                                              \
    int name(void *program, char *bytes) {                                                         \
        contents result = ((compilation *)program)->field;                                         \
        memcpy(bytes, result.data ? result.data : "", result.size);                                \
        return 0;                                                                                  \
    }

#endif
