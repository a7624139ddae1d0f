/* Makes the calls that pb relies on fail, one at a time. The linker sends its allocations and
 * system calls here (--wrap), and the emulator counts the driver's. */
#ifndef PB_TESTS_RUNTIME_INJECTION_H
#define PB_TESTS_RUNTIME_INJECTION_H

#include "support/test.h"

typedef enum call_kind {
    ALLOCATIONS,
    SYSTEM_CALLS,
    DRIVER_CALLS,
} call_kind;

typedef pb_error *(*attempt)(const void *data);

/* Runs `body` with each call of the kind failing in turn: once alone, and once with all later ones.
 * It must succeed or give a fitting error, and leave no descriptor behind. A quick run
 * takes about `most_attempts` of the calls. */
void fail_each(call_kind kind, attempt body, const void *data, long most_attempts);

long calls_so_far(call_kind kind);

#endif
