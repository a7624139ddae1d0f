/* Private to src/graph: what reading the text form's statements and its nodes share. */
#ifndef PB_GRAPH_TEXT_PARSER_H
#define PB_GRAPH_TEXT_PARSER_H

#include "graph/graph.h"
#include "graph/text/syntax.h"

typedef struct pb_parser {
    pb_scanner in;
    pb_graph *graph;
    pb_map values; /* from labels */
    bool has_entry;
} pb_parser;

/* A label that an earlier line defines, and a list of `least` of those, or perhaps more. */
pb_value pb_parse_value(pb_parser *text);
pb_value_vector pb_parse_values(pb_parser *text, int32_t least, bool takes_more);

/* Any node but an if or a loop. A leaf is named by its label, unless it gives a name. */
pb_value pb_parse_tensor(pb_parser *text, const char *label);

#endif
