/* A trial compiles one graph for one target, runs it, and compares it with the interpreter. */
#ifndef PB_TESTS_CONFORMANCE_TRIAL_H
#define PB_TESTS_CONFORMANCE_TRIAL_H

#include "graph/graph.h"

enum {
    MAX_FIXED_INPUTS = 3
};

/* Inputs come from random_input, so their names give their ranges. */
typedef struct trial {
    pb_graph *graph;
    const char *target; /* as pb_compile takes it */
    const char *device; /* NULL to compile and not run */

    /* Of the first inputs, in place of random data. Each result must then be accurate by itself,
     * not just beside the others. */
    const void *fixed_inputs[MAX_FIXED_INPUTS];

    bool must_fault;   /* the interpreter and the run must both fail */
    double least_size; /* errors are measured against results at least this large */
} trial;

/* Compiles the graph, and gives a context that the arena frees, if there is a device. */
pb_context *open_trial(pb_arena *arena, const trial *test);

/* Runs every entry point, at typical, least and odd sizes. A difference is a failure in `arena`. */
void run_trial(pb_arena *arena, const trial *test);

/* One setting, which the arena frees. */
pb_options *options_with(pb_arena *arena, const char *key, const char *value);

#endif
