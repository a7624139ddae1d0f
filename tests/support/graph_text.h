/* Graphs written in the text form, and their results in the interpreter. */
#ifndef PB_TESTS_SUPPORT_GRAPH_TEXT_H
#define PB_TESTS_SUPPORT_GRAPH_TEXT_H

#include "graph/interpret.h"

pb_graph *empty_graph(pb_arena *arena);

/* `text` lacks the first line, so its own first is line 2. A semicolon also ends a line. */
pb_graph *graph_from_text(pb_arena *arena, const char *text);

/* The failure of parsing and verifying such a text, or NULL. */
pb_error *text_failure(const char *text);

const char *text_of(const pb_graph *graph);

/* The value of the first entry point's output with this number. */
pb_value output_of(const pb_graph *graph, int32_t number);

/* Interprets an entry point at typical sizes, on inputs that depend only on their names. */
pb_interpretation interpret_typically(const pb_graph *graph, int32_t entry);

/* Asserts that two graphs give the same results. Floats may differ by `tolerance`, relative to the
 * larger of 1 and themselves. */
void assert_same_results(const pb_graph *a, const pb_graph *b, double tolerance);

#endif
