/* A driver that behaves as a GPU's does, on top of the CPU's: it has memory of its own, and its
 * copies land only when something waits for them. It records what the runtime asks of it.
 *
 * It has two devices, whose architectures are "old" and "new", and driver version 12. */
#ifndef PB_TESTS_RUNTIME_PRETEND_GPU_H
#define PB_TESTS_RUNTIME_PRETEND_GPU_H

#include "runtime/device.h"

typedef struct pretend_record {
    bool is_missing; /* set by a test: there is no driver */
    bool is_full;    /* set by a test: allocations fail */

    int32_t starts, loads, allocations, copies, waits, sequences;
    int32_t live_allocations;
    uint64_t version; /* of the latest frame */
    void *stream;
} pretend_record;

extern pretend_record pretend;
extern const pb_driver pretend_driver;

/* pb_context_create, on a machine that has this driver and then the CPU's. */
pb_error *pretend_context_create(const pb_program *program, const char *device,
                                 pb_context **context);

#endif
