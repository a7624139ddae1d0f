/* What the larger examples that build graphs share. */
#ifndef PB_EXAMPLES_BUILDING_H
#define PB_EXAMPLES_BUILDING_H

#include "common.h"

/* The two arguments that give a shape, and a shape as a value. */
#define SHAPE(...) (pb_dim[]){__VA_ARGS__}, sizeof((pb_dim[]){__VA_ARGS__}) / sizeof(pb_dim)
#define DIMS(graph, ...) pb_dims(graph, SHAPE(__VA_ARGS__))

/* With `target` NULL, it compiles for this machine's CPU. */
static inline void compile_and_save(const pb_graph *graph, const char *target, const char *path) {
    pb_options *options = pb_options_create();
    if (target) {
        pb_options_set(options, "target", target);
    }
    pb_program *program = NULL;
    require(pb_compile(graph, options, &program));
    require(pb_save(program, path));
    pb_program_free(program);
    pb_options_free(options);
}

#endif
