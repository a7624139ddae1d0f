/* pb_graph_describe: the text form, a JSON summary, or a drawing for Graphviz. It works on a copy
 * of the graph's header with an arena and a pool of its own, so the graph is only read. */
#include <inttypes.h>
#include <string.h>

#include "graph/text_form.h"

/* Quoted as JSON wants, which Graphviz reads too, apart from control characters. */
static void print_string(pb_text *text, const char *string) {
    pb_append(text, "\"", 1);
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        pb_print(text,
                 *c == '\n'                ? "\\n"
                 : *c < ' '                ? "\\u%04x"
                 : *c == '"' || *c == '\\' ? "\\%c"
                                           : "%c",
                 *c);
    }
    pb_append(text, "\"", 1);
}

static bool *live_in_any_entry(const pb_graph *graph) {
    bool *any = PB_NEW(graph->arena, bool, graph->nodes.count);
    PB_EACH (entry, graph->entries) {
        const bool *live = pb_graph_live(graph, entry);
        for (pb_value value = 1; value < graph->nodes.count; value++) {
            any[value] |= live[value];
        }
    }
    return any;
}

/* ---- JSON ---- */

/* Starts an object in a list, with its name. */
static void open_named(pb_text *text, const char *name) {
    pb_print(text, "%s{\"name\":", text->data[text->size - 1] == '[' ? "" : ",");
    print_string(text, name);
}

static void print_port(pb_text *text, const pb_graph *graph, const char *name, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    open_named(text, name ? name : node->name);
    pb_print(text, ",\"type\":\"%s\",\"shape\":[", pb_type_name(node->type));
    for (int32_t axis = 0; axis < node->shape.rank; axis++) {
        const char *extent = pb_index_format(graph->indices, node->shape.at[axis]);
        pb_print(text, "%s", axis ? "," : "");
        if (pb_index_is_constant(graph->indices, node->shape.at[axis], NULL)) {
            pb_print(text, "%s", extent);
        } else {
            print_string(text, extent);
        }
    }
    pb_print(text, "]}");
}

static void print_counts(pb_text *text, const pb_graph *graph) {
    const bool *live = live_in_any_entry(graph);
    int32_t counts[PB_NODE_CHECK + 1] = {0};
    int32_t total = 0;
    int64_t weight_bytes = 0;
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        counts[node->kind] += live[value];
        total += live[value];
        if (live[value] && node->kind == PB_NODE_WEIGHT) {
            weight_bytes +=
                pb_index_typical(graph->indices, pb_shape_size(graph->indices, &node->shape)) *
                (int64_t)pb_type_size(node->type);
        }
    }
    pb_print(text, "\"weight_bytes\":%" PRId64 ",\"nodes\":%d,\"node_counts\":{", weight_bytes,
             total);
    for (int32_t kind = 0, written = 0; kind < PB_COUNT(counts); kind++) {
        if (counts[kind] > 0) {
            pb_print(text, "%s\"%s\":%d", written++ ? "," : "",
                     pb_node_kind_name((pb_node_kind)kind), counts[kind]);
        }
    }
    pb_print(text, "}");
}

static void print_json(pb_text *text, const pb_graph *graph) {
    pb_print(text, "{\"dimensions\":[");
    PB_EACH (symbol, graph->indices->symbols) {
        if (symbol->kind == PB_SYMBOL_DIMENSION) {
            open_named(text, symbol->name);
            pb_print(text,
                     ",\"minimum\":%" PRId64 ",\"typical\":%" PRId64 ",\"maximum\":%" PRId64 "}",
                     symbol->minimum, symbol->typical, symbol->maximum);
        }
    }
    pb_print(text, "],\"entries\":[");
    PB_EACH (entry, graph->entries) {
        open_named(text, entry->name);
        pb_print(text, ",\"inputs\":[");
        PB_EACH (input, entry->inputs) {
            print_port(text, graph, NULL, *input);
        }
        pb_print(text, "],\"outputs\":[");
        PB_EACH (output, entry->outputs) {
            print_port(text, graph, output->name, output->value);
        }
        pb_print(text, "]}");
    }
    pb_print(text, "],\"variables\":[");
    PB_EACH (variable, graph->variables) {
        print_port(text, graph, NULL, *variable);
    }
    pb_print(text, "],");
    print_counts(text, graph);
    pb_print(text, "}\n");
}

/* ---- Graphviz ---- */

static void print_dot(pb_text *text, const pb_graph *graph) {
    const bool *live = live_in_any_entry(graph);
    pb_print(text, "digraph pb {\n    node [shape=box];\n");
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (!live[value]) {
            continue;
        }
        pb_print(text, "    v%d [label=", value);
        print_string(text, pb_format(graph->arena, "%s\n%s", pb_node_describe(graph, value),
                                     node->name ? node->name : node->origin));
        pb_print(text, "];\n");
        for (int32_t i = 0; i < node->input_count; i++) {
            pb_print(text, "    v%d -> v%d;\n", node->inputs[i], value);
        }
    }
    int32_t number = 0;
    PB_EACH (entry, graph->entries) {
        PB_EACH (output, entry->outputs) {
            pb_print(text, "    output%d [shape=ellipse, label=", ++number);
            print_string(text, output->name);
            pb_print(text, "];\n    v%d -> output%d;\n", output->value, number);
        }
        PB_EACH (assignment, entry->assignments) {
            pb_print(text, "    v%d -> v%d [style=dashed, constraint=false];\n", assignment->value,
                     assignment->variable);
        }
    }
    pb_print(text, "}\n");
}

typedef struct description {
    pb_graph graph;
    const char *format;
    char **result;
} description;

static void describe(void *data) {
    description *call = data;
    pb_graph *graph = &call->graph;
    pb_index_pool pool = pb_index_pool_clone(graph->arena, graph->indices);
    graph->indices = &pool;
    pb_text text = {.arena = graph->arena};
    if (strcmp(call->format, "text") == 0) {
        pb_graph_verify(graph);
        pb_graph_print(&text, graph, true);
    } else if (strcmp(call->format, "json") == 0) {
        print_json(&text, graph);
    } else if (strcmp(call->format, "dot") == 0) {
        print_dot(&text, graph);
    } else {
        pb_fail(graph->arena, PB_INVALID, "a graph is described as text, json or dot, not as '%s'",
                call->format);
    }
    *call->result = pb_text_export(&text);
}

pb_error *pb_graph_describe(const pb_graph *graph, const char *format, char **text) {
    if (text) {
        *text = NULL;
    }
    if (!text || !format) {
        return pb_error_new(PB_INVALID, "pb_graph_describe: `%s` is NULL",
                            text ? "format" : "text");
    }
    if (!graph) {
        return pb_out_of_memory();
    }
    PB_RETURN_IF_ERROR(pb_error_copy(graph->error));
    pb_arena arena = {0};
    description call = {*graph, format, text};
    call.graph.arena = &arena;
    pb_error *error = pb_try(&arena, describe, &call);
    pb_arena_release(&arena);
    return error;
}
