#include "runtime/injection.h"

#include <cjson/cJSON.h>
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "runtime/process_state.h"
#include "support/emulator.h"

static const char *const kind_names[] = {"allocation", "system call", "driver call"};

static atomic_long counts[DRIVER_CALLS + 1];
static atomic_long failing = -1;
static _Atomic call_kind failing_kind;
static atomic_bool keeps_failing;
static const char *_Atomic first_failure;

static bool should_fail(call_kind kind, const char *name) {
    long number = atomic_fetch_add(&counts[kind], 1);
    bool fails = kind == failing_kind && failing >= 0 &&
                 (keeps_failing ? number >= failing : number == failing);
    if (fails) {
        first_failure = number == failing ? name : first_failure;
        errno = kind == ALLOCATIONS ? ENOMEM : EIO;
    }
    return fails;
}

/* The linker gives these functions their names. */
#define WRAP(kind, result, name, failure, parameters, arguments)                                   \
    result __real_##name parameters;                                                               \
    result __wrap_##name parameters;                                                               \
    result __wrap_##name parameters {                                                              \
        return should_fail(kind, #name) ? failure : __real_##name arguments;                       \
    }
#define ALLOCATION(...) WRAP(ALLOCATIONS, __VA_ARGS__)
#define SYSTEM_CALL(...) WRAP(SYSTEM_CALLS, __VA_ARGS__)

/* clang-format off */
ALLOCATION(void *, malloc, NULL, (size_t a), (a))
ALLOCATION(void *, calloc, NULL, (size_t a, size_t b), (a, b))
ALLOCATION(void *, realloc, NULL, (void *a, size_t b), (a, b))
ALLOCATION(void *, aligned_alloc, NULL, (size_t a, size_t b), (a, b))
ALLOCATION(int, posix_memalign, ENOMEM, (void **a, size_t b, size_t c), (a, b, c))

SYSTEM_CALL(int, open, -1, (const char *a, int b, mode_t c), (a, b, c))
SYSTEM_CALL(ssize_t, read, -1, (int a, void *b, size_t c), (a, b, c))
SYSTEM_CALL(ssize_t, pread, -1, (int a, void *b, size_t c, off_t d), (a, b, c, d))
SYSTEM_CALL(ssize_t, write, -1, (int a, const void *b, size_t c), (a, b, c))
SYSTEM_CALL(off_t, lseek, -1, (int a, off_t b, int c), (a, b, c))
SYSTEM_CALL(int, fsync, -1, (int a), (a))
SYSTEM_CALL(int, close, (__real_close(a), -1), (int a), (a))
SYSTEM_CALL(int, stat, -1, (const char *a, struct stat *b), (a, b))
SYSTEM_CALL(int, fstat, -1, (int a, struct stat *b), (a, b))
SYSTEM_CALL(int, rename, -1, (const char *a, const char *b), (a, b))
SYSTEM_CALL(int, mkdir, -1, (const char *a, mode_t b), (a, b))
SYSTEM_CALL(char *, mkdtemp, NULL, (char *a), (a))
SYSTEM_CALL(char *, realpath, NULL, (const char *a, char *b), (a, b))
SYSTEM_CALL(int, memfd_create, -1, (const char *a, unsigned b), (a, b))
SYSTEM_CALL(void *, mmap, MAP_FAILED, (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f))
SYSTEM_CALL(int, pthread_create, EAGAIN, (pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d), (a, b, c, d))
SYSTEM_CALL(int, posix_spawn, EAGAIN, (pid_t *a, const char *b, const void *c, const void *d, char *const *e, char *const *f), (a, b, c, d, e, f))
/* clang-format on */

static bool driver_should_fail(const char *name) {
    return should_fail(DRIVER_CALLS, name);
}

long calls_so_far(call_kind kind) {
    return counts[kind];
}

static bool fits(call_kind kind, pb_code code) {
    return code == PB_OK || code == PB_OUT_OF_MEMORY ||
           (kind != ALLOCATIONS && (code == PB_UNAVAILABLE || code == PB_DEVICE)) ||
           (kind == SYSTEM_CALLS && code == PB_IO);
}

static void try_with_failure(call_kind kind, attempt body, const void *data, long number,
                             bool persistent) {
    int32_t descriptors = count_descriptors();
    counts[kind] = 0;
    keeps_failing = persistent;
    failing_kind = kind;
    failing = number;
    pb_error *error = body(data);
    failing = -1;
    if (!fits(kind, pb_error_code(error)) || count_descriptors() != descriptors) {
        fail_msg("failing %s %ld (%s) left %d descriptors, and gave: %s", kind_names[kind], number,
                 first_failure, count_descriptors() - descriptors,
                 error ? pb_error_message(error) : "no error");
    }
    pb_error_free(error);
}

void fail_each(call_kind kind, attempt body, const void *data, long most_attempts) {
    cJSON_InitHooks(&(cJSON_Hooks){__wrap_malloc, free});
    if (kind == DRIVER_CALLS) {
        *(bool (**)(const char *))emulator_symbol("emulator_should_fail") = driver_should_fail;
    }
    assert_ok(body(data));
    counts[kind] = 0;
    assert_ok(body(data));
    long count = counts[kind];
    assert_true(count > 0);
    long stride = getenv("PB_TEST_ALL") ? 1 : 1 + count / most_attempts;
    print_message("%ld %ss; failing one in every %ld\n", count, kind_names[kind], stride);
    for (long number = 0; number < count; number += stride) {
        try_with_failure(kind, body, data, number, false);
        try_with_failure(kind, body, data, number, true);
    }
    assert_ok(body(data));
}
