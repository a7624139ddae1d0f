/* Ops that users define, in the language of docs/custom-ops.md.
 *
 * A definition is kept as text, and read each time that it is applied, when its sizes are known. */
#ifndef PB_CUSTOM_DEFINITIONS_H
#define PB_CUSTOM_DEFINITIONS_H

#include "ops/ops.h"

typedef struct pb_definition {
    const char *name;
    const char *text; /* from after the name, up to the next definition */
    int32_t line;
} pb_definition;

/* Notes each definition in the text. Giving the same one again is no error. */
pb_error *pb_definitions_add(pb_graph *graph, pb_bytes text);

/* NULL if the graph has none of that name. */
const pb_definition *pb_definition_find(const pb_graph *graph, const char *name);

/* As pb_op_apply. */
void pb_definition_apply(pb_graph *graph, const pb_definition *definition, const pb_value *inputs,
                         int32_t input_count, pb_attribute_vector attributes, pb_value *results,
                         int32_t result_count);

/* ---- Private to src/custom ---- */

/* The start of the first line at or after `text` that is just the word "end", or NULL. */
const char *pb_find_kernel_end(const char *text);

#endif
