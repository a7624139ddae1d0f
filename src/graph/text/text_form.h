/* The graph as text, one node a line. docs/text-form.md has the grammar. */
#ifndef PB_GRAPH_TEXT_TEXT_FORM_H
#define PB_GRAPH_TEXT_TEXT_FORM_H

#include "graph/graph.h"

/* Without `with_data`, large tensors are abbreviated, and the text does not parse back. `notes`
 * is NULL, or has for each value NULL or a comment for its line. */
void pb_graph_print(pb_text *text, const pb_graph *graph, bool with_data, const char *const *notes);

/* Whether these bytes start as the text form does. */
bool pb_is_text_form(pb_bytes contents);

/* Adds the text's dimensions, nodes and entry points. Errors give `path` and the line. */
void pb_graph_parse(pb_graph *graph, const char *path, pb_bytes contents);

#endif
