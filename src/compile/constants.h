/* The program's constants: weights, and all that is computed from them alone. recipes.c plans how
 * each is made, target by target, and then preparer.c makes them all. */
#ifndef PB_COMPILE_CONSTANTS_H
#define PB_COMPILE_CONSTANTS_H

#include "compile/compilation.h"

/* The data of a leaf, with its size; for another node of static shape, just the size. */
pb_bytes pb_node_bytes(const pb_graph *graph, const pb_node *node);

/* The number of the program's constant with these bytes, which are copied if they are new. */
int32_t pb_add_constant(pb_compilation *compilation, pb_bytes contents);

/* Plans the making of the pending constants, and points the target's steps at them. */
void pb_prepare_constants(pb_compilation *compilation, pb_target_build *build);

pb_weight_mode pb_weight_mode_from_options(const pb_compilation *compilation);

/* Whether the weights are to be saved or replaced. */
bool pb_weights_go_by_name(const pb_compilation *compilation);

/* If they are, gives the program the digests of the values that it has built in. */
void pb_declare_folded(pb_compilation *compilation, const pb_graph *graph);

/* Makes the constants of all targets. */
void pb_finish_constants(pb_compilation *compilation, pb_target_vector targets);

#endif
