/* The graph's lists: nodes, blocks and entry points. A node is interned under a key that spells out
 * its fields, so that equal nodes are found in one look-up. */
#include "graph/graph.h"

#include <string.h>

#include "base/text.h"
#include "graph/type_check.h"

enum {
    /* Literals up to this size are equal if their bytes are; larger ones if their addresses are. */
    LARGEST_COMPARED_LITERAL = 1024,
    /* Blocks are walked recursively, so their nesting is bounded. */
    DEEPEST_BLOCK = 64,
    USUAL_KEY_SIZE = 512,
};

pb_graph *pb_graph_new(pb_arena *arena, pb_index_pool *indices) {
    pb_graph *graph = PB_NEW(arena, pb_graph, 1);
    *graph = (pb_graph){.arena = arena, .indices = indices, .origin = ""};
    PB_PUSH(arena, graph->nodes, PB_NEW(arena, pb_node, 1));
    PB_PUSH(arena, graph->block_parents, 0);
    PB_PUSH(arena, graph->entries, (pb_graph_entry_point){.name = "main"});
    return graph;
}

void pb_graph_fail(const pb_graph *graph, pb_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pb_error *error = pb_error_new_list(code, format, arguments);
    va_end(arguments);
    bool has_origin = graph->origin && *graph->origin;
    pb_raise(graph->arena, has_origin ? pb_error_wrap(error, "%s", graph->origin) : error);
}

const char *pb_value_format(const pb_graph *graph, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    if (node->type == 0) {
        return value == PB_NONE ? "nothing" : pb_node_kind_name(node->kind);
    }
    return pb_format(graph->arena, "%s%s", pb_type_name(node->type),
                     pb_tuple_format(graph->indices, &node->shape));
}

const char *pb_node_describe(const pb_graph *graph, pb_value value) {
    const pb_node *node = pb_node_at(graph, value);
    pb_text text = {.arena = graph->arena};
    if (node->kind != PB_NODE_MAP && node->type) {
        pb_print(&text, "%s ", pb_node_kind_name(node->kind));
    }
    if (node->kind == PB_NODE_MAP || node->op != PB_COPY) {
        pb_print(&text, "%s ", pb_scalar_infos[node->op].name);
    }
    pb_print(&text, "%s", pb_value_format(graph, value));
    return pb_text_string(&text);
}

double pb_typical_size(const pb_graph *graph, const pb_tuple *shape) {
    double size = 1;
    for (int32_t i = 0; i < shape->rank; i++) {
        size *= (double)pb_index_typical(graph->indices, shape->at[i]);
    }
    return size;
}

double pb_value_size(const pb_graph *graph, pb_value value) {
    return pb_typical_size(graph, &pb_node_at(graph, value)->shape);
}

static bool any_has_symbols(const pb_graph *graph, const pb_index *indices, int32_t count) {
    bool found = false;
    for (int32_t i = 0; i < count; i++) {
        found |= pb_index_at(graph->indices, indices[i])->has_symbols;
    }
    return found;
}

bool pb_node_has_symbols(const pb_graph *graph, const pb_node *node) {
    return any_has_symbols(graph, node->shape.at, node->shape.rank) ||
           any_has_symbols(graph, node->subscripts.at, node->subscripts.rank) ||
           any_has_symbols(graph, node->guard.conditions, node->guard.count) ||
           any_has_symbols(graph, &node->expression, node->expression != PB_NO_INDEX);
}

/* ---- Entry points ---- */

static const pb_node *require_top_level(const pb_graph *graph, pb_value value, const char *role) {
    const pb_node *node = pb_tensor_node(graph, value);
    PB_REQUIRE(graph, node->block == 0,
               "%s cannot be a value from inside a branch or loop body; make it a result "
               "of that body",
               role);
    return node;
}

void pb_add_entry(pb_graph *graph, const char *name) {
    const pb_graph_entry_point *last = pb_current_entry(graph);
    PB_REQUIRE(graph, graph->block == 0, "an entry point cannot start in a branch or loop body");
    if (graph->entries.count == 1 && strcmp(last->name, "main") == 0 &&
        last->inputs.count + last->outputs.count + last->assignments.count + last->effects.count ==
            0) {
        graph->entries.count = 0;
    }
    PB_EACH (entry, graph->entries) {
        PB_REQUIRE(graph, strcmp(entry->name, name) != 0,
                   "there is already an entry point named '%s'", name);
    }
    PB_PUSH(graph->arena, graph->entries,
            (pb_graph_entry_point){.name = pb_duplicate_string(graph->arena, name)});
}

void pb_add_output(pb_graph *graph, const char *name, pb_value value) {
    require_top_level(graph, value, "an output");
    pb_graph_entry_point *entry = pb_current_entry(graph);
    PB_EACH (output, entry->outputs) {
        PB_REQUIRE(graph, strcmp(output->name, name) != 0, "there is already an output named '%s'",
                   name);
    }
    PB_PUSH(graph->arena, entry->outputs,
            (pb_named_value){pb_duplicate_string(graph->arena, name), value});
}

void pb_add_assignment(pb_graph *graph, pb_value variable, pb_value value) {
    const pb_node *target = pb_tensor_node(graph, variable);
    const pb_node *source = require_top_level(graph, value, "a variable's next value");
    PB_REQUIRE(graph, target->kind == PB_NODE_VARIABLE,
               "only a variable can be assigned, not this %s", pb_node_kind_name(target->kind));
    pb_value fitted = pb_node_conform(graph, value, &target->shape);
    PB_REQUIRE(graph,
               source->type == target->type &&
                   pb_tuple_equal(&pb_node_at(graph, fitted)->shape, &target->shape),
               "variable '%s' is %s, and cannot be assigned %s", target->name,
               pb_value_format(graph, variable), pb_value_format(graph, value));
    pb_graph_entry_point *entry = pb_current_entry(graph);
    PB_EACH (assignment, entry->assignments) {
        PB_REQUIRE(graph, assignment->variable != variable,
                   "entry point '%s' assigns variable '%s' twice", entry->name, target->name);
    }
    PB_PUSH(graph->arena, entry->assignments, (pb_assignment){variable, fitted});
}

bool *pb_graph_live(const pb_graph *graph, const pb_graph_entry_point *entry) {
    bool *live = PB_NEW(graph->arena, bool, graph->nodes.count);
    bool *block_runs = PB_NEW(graph->arena, bool, graph->block_parents.count);
    bool *checks_data = PB_NEW(graph->arena, bool, graph->block_parents.count);
    PB_EACH (input, entry->inputs) {
        live[*input] = true;
    }
    PB_EACH (effect, entry->effects) {
        const pb_node *node = pb_node_at(graph, *effect);
        bool is_of_data = node->kind == PB_NODE_CHECK && node->input_count > 0;
        for (int32_t block = node->block; is_of_data && block != 0;
             block = graph->block_parents.items[block]) {
            checks_data[block] = true;
        }
        live[*effect] = true;
    }
    PB_EACH (output, entry->outputs) {
        live[output->value] = true;
    }
    PB_EACH (assignment, entry->assignments) {
        live[assignment->variable] = live[assignment->value] = true;
    }
    block_runs[0] = true;
    for (pb_value value = graph->nodes.count - 1; value > 0; value--) {
        const pb_node *node = pb_node_at(graph, value);
        live[value] |= checks_data[node->blocks[0]] || checks_data[node->blocks[1]];
        /* An effect goes with its block, whose if or loop comes after it. */
        live[value] = live[value] && block_runs[node->block];
        if (live[value]) {
            block_runs[node->blocks[0]] = block_runs[node->blocks[1]] = true;
            for (int32_t i = 0; i < node->input_count; i++) {
                live[node->inputs[i]] = true;
            }
        }
    }
    return live;
}

bool *pb_graph_sources(const pb_graph *graph, pb_value value) {
    return pb_graph_live(graph,
                         &(pb_graph_entry_point){.outputs = {&(pb_named_value){"", value}, 1}});
}

/* ---- Blocks ---- */

int32_t pb_block_begin(pb_graph *graph) {
    int32_t depth = 0;
    for (int32_t block = graph->block; block != 0; block = graph->block_parents.items[block]) {
        depth++;
    }
    if (depth == DEEPEST_BLOCK) {
        pb_graph_fail(graph, PB_LIMIT, "branches and loops are nested more than %d deep", depth);
    }
    PB_PUSH(graph->arena, graph->block_parents, graph->block);
    graph->block = graph->block_parents.count - 1;
    return graph->block;
}

void pb_block_end(pb_graph *graph) {
    graph->block = graph->block_parents.items[graph->block];
}

bool pb_block_encloses(const pb_graph *graph, int32_t outer, int32_t inner) {
    while (inner > outer) {
        inner = graph->block_parents.items[inner];
    }
    return inner == outer;
}

int32_t pb_control_result_count(const pb_node *control) {
    return (control->input_count - 1) / (control->kind == PB_NODE_LOOP ? 3 : 2);
}

bool pb_is_kept(const pb_graph *graph, const pb_node *node) {
    for (const char *const *pattern = graph->kept; pattern && *pattern; pattern++) {
        if (strcmp(*pattern, node->origin) == 0 || pb_matches_pattern(node->origin, *pattern)) {
            return true;
        }
    }
    return false;
}

/* ---- Interning ---- */

static void append_list(pb_text *key, const int32_t *items, int32_t count) {
    pb_append(key, (const char *)&count, sizeof count);
    pb_append(key, (const char *)items, (size_t)count * sizeof *items);
}

/* The key starts with the block. */
static void append_key(pb_text *key, const pb_graph *graph, const pb_node *node) {
    pb_contraction axes = node->contraction;
    const int32_t numbers[] = {node->block,
                               (int32_t)node->kind,
                               node->type,
                               (int32_t)node->op,
                               node->expression,
                               node->axis,
                               (int32_t)node->axes,
                               node->descending,
                               node->gives_keys,
                               axes.batch,
                               axes.rows,
                               axes.columns,
                               axes.sums,
                               node->blocks[0],
                               node->blocks[1],
                               node->position,
                               (int32_t)axes.format,
                               axes.may_round_left + 2 * axes.may_split_left,
                               (int32_t)node->format,
                               (int32_t)node->form,
                               (int32_t)node->factorization};
    pb_append(key, (const char *)numbers, sizeof numbers);
    pb_append(key, (const char *)&node->fill, sizeof node->fill);
    append_list(key, node->shape.at, node->shape.rank);
    append_list(key, node->inputs, node->input_count);
    append_list(key, node->subscripts.at, node->subscripts.rank);
    append_list(key, node->guard.conditions, node->guard.count);
    size_t size = SIZE_MAX;
    if (node->kind == PB_NODE_LITERAL) {
        size =
            (size_t)pb_index_typical(graph->indices, pb_shape_size(graph->indices, &node->shape)) *
            pb_type_size(node->type);
    }
    if (size <= LARGEST_COMPARED_LITERAL) {
        pb_append(key, node->data, size);
    } else {
        pb_append(key, (const char *)&node->data, sizeof node->data);
    }
    pb_append(key, node->name, node->name ? strlen(node->name) : 0);
}

/* An equal node of the same block or of one around it. */
static pb_value find_equal(const pb_graph *graph, pb_text *key, const pb_node *node) {
    for (int32_t block = node->block;; block = graph->block_parents.items[block]) {
        memcpy(key->data, &block, sizeof block);
        pb_value value = (pb_value)pb_map_get(&graph->interned, key->data, key->size, PB_NONE);
        if (value || block == 0 || node->kind == PB_NODE_PARAMETER) {
            memcpy(key->data, &node->block, sizeof block);
            return value;
        }
    }
}

/* Enters a node in its list. An effect or a variable may be added again; a name may not. */
static void enlist(pb_graph *graph, pb_value value, pb_value_vector *list) {
    const pb_node *node = pb_node_at(graph, value);
    bool is_named = node->kind == PB_NODE_INPUT || node->kind == PB_NODE_VARIABLE;
    PB_EACH (other, *list) {
        if (*other == value && node->kind != PB_NODE_INPUT) {
            return;
        }
        if (is_named && strcmp(pb_node_at(graph, *other)->name, node->name) == 0) {
            pb_graph_fail(graph, PB_INVALID, "two %ss are named '%s'",
                          pb_node_kind_name(node->kind), node->name);
        }
    }
    PB_PUSH(graph->arena, *list, value);
}

pb_value pb_node_add(pb_graph *graph, const pb_node *node) {
    pb_arena *arena = graph->arena;
    pb_node made = *node;
    made.block = node->kind <= PB_NODE_VARIABLE ? 0 : graph->block;
    made.origin = graph->origin ? graph->origin : "";
    pb_node_complete(graph, &made);

    char first_bytes[USUAL_KEY_SIZE] = "";
    pb_text key = {arena, first_bytes, 0, sizeof first_bytes};
    append_key(&key, graph, &made);
    pb_value value = find_equal(graph, &key, &made);
    bool is_new = !value;
    if (is_new) {
        made.inputs = pb_duplicate(arena, made.inputs, (size_t)made.input_count, sizeof(pb_value));
        made.guard.conditions =
            pb_duplicate(arena, made.guard.conditions, (size_t)made.guard.count, sizeof(pb_index));
        made.name = made.name ? pb_duplicate_string(arena, made.name) : NULL;
        value = graph->nodes.count;
        PB_PUSH(arena, graph->nodes, pb_duplicate(arena, &made, 1, sizeof made));
        pb_map_set(arena, &graph->interned, key.data, key.size, value);
    }
    if (made.kind == PB_NODE_INPUT) {
        enlist(graph, value, &pb_current_entry(graph)->inputs);
    } else if (made.kind == PB_NODE_VARIABLE) {
        enlist(graph, value, &graph->variables);
    } else if ((made.kind == PB_NODE_SIZE || made.kind == PB_NODE_CHECK) && is_new) {
        PB_PUSH(arena, pb_current_entry(graph)->effects, value);
    } else if (made.kind == PB_NODE_SIZE || made.kind == PB_NODE_CHECK) {
        enlist(graph, value, &pb_current_entry(graph)->effects);
    }
    return value;
}
