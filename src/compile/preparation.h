/* What recipes.c gathers from every target, and preparer.c then compiles and runs. */
#ifndef PB_COMPILE_PREPARATION_H
#define PB_COMPILE_PREPARATION_H

#include "compile/compilation.h"

/* A weight, or a table of literals that a recipe uses. */
typedef struct pb_prepared_weight {
    const pb_node *leaf;
    pb_bytes elements;
    int32_t constant; /* that holds it as it stands, or -1 */
} pb_prepared_weight;

typedef struct pb_preparation {
    pb_graph *graph; /* the preparer's; its own entry point is only a place to build in */
    PB_VECTOR(pb_graph_entry_point) entries;
    PB_VECTOR(pb_prepared_weight) weights;
    PB_VECTOR(pb_recipe) recipes;
    pb_map entry_numbers, weight_numbers, recipe_numbers;
} pb_preparation;

#endif
