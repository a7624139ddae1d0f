/* Private to src/custom: the right side of a definition's statement, built as it is read. */
#ifndef PB_CUSTOM_EXPRESSIONS_H
#define PB_CUSTOM_EXPRESSIONS_H

#include <string.h>

#include "graph/text/syntax.h"
#include "ops/ops.h"

#define PB_LEADING_AXES "..." /* the name of the one axis that they are flattened to */

typedef struct pb_expression_reader {
    pb_scanner in; /* its symbols are the sizes, whole attributes and indices in scope */
    pb_graph *graph;
    pb_map tensors; /* values, by name */
    pb_map reals;   /* attributes, as the bits of an f64 */
    pb_type usual_type;
    pb_tuple extents; /* of the indices in scope; index k is the variable numbered k */
    const char *names[PB_MAX_RANK];
    int32_t depth;
} pb_expression_reader;

/* PB_NO_INDEX stands for a name that is not in scope. */
static inline pb_index symbol_named(const pb_expression_reader *reader, const char *name) {
    return (pb_index)pb_map_get(&reader->in.symbols, name, strlen(name), PB_NO_INDEX);
}

static inline void name_symbol(pb_expression_reader *reader, const char *name, pb_index index) {
    pb_map_set(reader->graph->arena, &reader->in.symbols, name, strlen(name), index);
}

/* A name or "...". */
const char *pb_scan_axis_name(pb_scanner *in);

/* Brings an index into scope: `name < extent`, or just `name` if `extent` is given here. */
void pb_read_index_declaration(pb_expression_reader *reader, pb_index extent);

/* Reads an expression, and gives its value at every point of the indices, which go out of scope. */
pb_value pb_read_expression(pb_expression_reader *reader);

#endif
