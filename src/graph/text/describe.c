/* pb_graph_describe: the text form, a JSON summary, or a drawing for Graphviz. It works on a copy
 * of the graph's header with an arena and a pool of its own, so the graph is only read. */
#include <string.h>

#include "base/json.h"
#include "graph/text/text_form.h"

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

static void write_port(pb_json json, const pb_graph *graph, const char *name, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    pb_json fields = pb_json_object(json, NULL);
    pb_json_string(fields, "name", name ? name : node->name);
    pb_json_string(fields, "type", pb_type_name(node->type));
    pb_json shape = pb_json_list(fields, "shape");
    for (int32_t axis = 0; axis < node->shape.rank; axis++) {
        int64_t extent;
        if (pb_index_is_constant(graph->indices, node->shape.at[axis], &extent)) {
            pb_json_integer(shape, NULL, extent);
        } else {
            pb_json_string(shape, NULL, pb_index_format(graph->indices, node->shape.at[axis]));
        }
    }
}

static void write_leaves(pb_json json, const pb_graph *graph, const char *key,
                         pb_value_vector leaves) {
    pb_json list = pb_json_list(json, key);
    PB_EACH (leaf, leaves) {
        write_port(list, graph, NULL, *leaf);
    }
}

static void write_dimensions(pb_json json, const pb_index_pool *pool) {
    pb_json list = pb_json_list(json, "dimensions");
    PB_EACH (symbol, pool->symbols) {
        if (pb_is_public_dimension(pool, (int32_t)(symbol - pool->symbols.items))) {
            pb_json_dimension(list, symbol->name, symbol->minimum, symbol->typical,
                              symbol->maximum);
        }
    }
}

static void write_counts(pb_json json, const pb_graph *graph) {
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
                (int64_t)pb_value_size(graph, value) * (int64_t)pb_type_size(node->type);
        }
    }
    pb_json_integer(json, "weight_bytes", weight_bytes);
    pb_json_integer(json, "nodes", total);
    pb_json kinds = pb_json_object(json, "node_counts");
    for (int32_t kind = 0; kind < PB_COUNT(counts); kind++) {
        if (counts[kind] > 0) {
            pb_json_integer(kinds, pb_node_kind_name((pb_node_kind)kind), counts[kind]);
        }
    }
}

static void write_summary(pb_json json, const pb_graph *graph) {
    pb_json summary = pb_json_object(json, NULL);
    write_dimensions(summary, graph->indices);
    pb_json entries = pb_json_list(summary, "entries");
    PB_EACH (entry, graph->entries) {
        pb_json fields = pb_json_object(entries, NULL);
        pb_json_string(fields, "name", entry->name);
        write_leaves(fields, graph, "inputs", entry->inputs);
        pb_json outputs = pb_json_list(fields, "outputs");
        PB_EACH (output, entry->outputs) {
            write_port(outputs, graph, output->name, output->value);
        }
    }
    write_leaves(summary, graph, "variables", graph->variables);
    pb_metadata_describe(&summary, graph->metadata);
    write_counts(summary, graph);
}

/* ---- Graphviz ---- */

static void print_string(pb_text *text, const char *string) {
    pb_append(text, "\"", 1);
    for (; *string; string++) {
        pb_append(text, "\\", strchr("\"\\\n", *string) != NULL);
        pb_append(text, *string == '\n' ? "n" : string, 1);
    }
    pb_append(text, "\"", 1);
}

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

static char *describe(const pb_graph *graph, const char *format) {
    pb_text text = {.arena = graph->arena};
    if (strcmp(format, "text") == 0) {
        pb_graph_verify(graph);
        pb_graph_print(&text, graph, true, NULL);
    } else if (strcmp(format, "json") == 0) {
        pb_json document = pb_json_document(graph->arena);
        write_summary(document, graph);
        pb_print(&text, "%s", pb_json_print(document));
    } else if (strcmp(format, "dot") == 0) {
        print_dot(&text, graph);
    } else {
        pb_fail(graph->arena, PB_INVALID, "a graph is described as text, json or dot, not as '%s'",
                format);
    }
    return pb_text_export(&text);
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
    pb_arena arena __attribute__((cleanup(pb_arena_release))) = {0};
    PB_CATCH(&arena, error) {
        return error;
    }
    pb_index_pool pool = pb_index_pool_clone(&arena, graph->indices);
    pb_graph copy = *graph;
    copy.arena = &arena;
    copy.indices = &pool;
    *text = describe(&copy, format);
    return NULL;
}
