/* Every way of building CPU kernels, each made to run on this machine if it can be. */
#ifndef PB_TESTS_CPU_VARIANTS_H
#define PB_TESTS_CPU_VARIANTS_H

#include "runtime/program.h"
#include "support/test.h"

typedef struct variant {
    const char *name;
    const char *architecture; /* NULL for this machine's */
    const char *compiler;     /* NULL for the usual one */

    /* If set, the compiler is told to use only this architecture's instructions, so that wide
     * vectors and their tiles are tested on a processor without them. */
    const char *narrowed_to;

    bool only_adds_dots; /* to another variant, which tests the rest */
} variant;

enum {
    VARIANT_COUNT = 12
};
extern const variant variants[VARIANT_COUNT];

/* NULL is this machine's own. */
bool runs_natively(const char *architecture);

/* The program lasts as long as the arena. */
pb_program *compile_variant(pb_arena *arena, const variant *kind, const pb_graph *graph);

typedef struct tensors {
    const int64_t *symbols; /* by number */
    PB_VECTOR(pb_bytes) inputs;
    PB_VECTOR(pb_buffer) outputs;
} tensors;

/* Runs the first entry point: natively, or by `emulate` if it is for another processor. */
void run_variant(pb_arena *arena, const pb_program *program, const tensors *run, int32_t threads);

/* Runs an AArch64 program without control flow under qemu-user. */
void emulate(pb_arena *arena, const pb_program *program, const tensors *run);

/* Runs a CMocka test for each variant, skipping those that this machine cannot build or run. */
int test_each_variant(void (*check)(pb_arena *arena, const variant *kind));

#endif
