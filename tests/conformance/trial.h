/* A trial compiles one graph for one target, runs it, and compares it with the interpreter. */
#ifndef PB_TESTS_CONFORMANCE_TRIAL_H
#define PB_TESTS_CONFORMANCE_TRIAL_H

#include "graph/graph.h"

enum {
    MAX_FIXED_INPUTS = 3
};

/* An input is random: a float in [-1, 1), or any value of another type. If its name ends in "<N" it
 * is a whole number in [0, N), and with "~N" one in [-N, N). */
typedef struct trial {
    pb_graph *graph;
    const char *target; /* as pb_compile takes it */
    const char *device;

    /* Of the first inputs, in place of random data. Each result must then be accurate by itself,
     * not just beside the others. */
    const void *fixed_inputs[MAX_FIXED_INPUTS];

    bool must_fault;   /* the interpreter and the run must both fail */
    double least_size; /* errors are measured against results at least this large */

    /* Optional. Sees the program before it runs. */
    void (*inspect)(const pb_program *program);
} trial;

/* Runs every entry point, at typical, least and odd sizes. A difference is a failure in `arena`. */
void run_trial(pb_arena *arena, const trial *test);

#endif
