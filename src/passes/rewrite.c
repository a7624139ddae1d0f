/* Copies one entry point at a time, in the order of the nodes. Interning in the new graph joins
 * what entry points share, and what a rule has made equal. Nothing is allocated in the old graph's
 * arena, so any number of threads may rewrite it at once. */
#include "passes/rewrite.h"

typedef struct copier {
    pb_rewrite rewrite;
    pb_rule *rule;
    pb_value *moved;
    int32_t *blocks; /* for each old block, its new one; 0 until it is needed */
} copier;

static int32_t moved_block(copier *copy, int32_t block) {
    if (block != 0 && copy->blocks[block] == 0) {
        pb_graph *to = copy->rewrite.to;
        to->block = moved_block(copy, copy->rewrite.from->block_parents.items[block]);
        copy->blocks[block] = pb_block_begin(to);
    }
    return copy->blocks[block];
}

static void move_node(copier *copy, pb_value value) {
    pb_graph *to = copy->rewrite.to;
    pb_node node = *pb_node_at(copy->rewrite.from, value);
    pb_value *inputs = PB_NEW(to->arena, pb_value, node.input_count);
    for (int32_t i = 0; i < node.input_count; i++) {
        inputs[i] = copy->moved[node.inputs[i]];
    }
    node.inputs = inputs;
    node.blocks[0] = moved_block(copy, node.blocks[0]);
    node.blocks[1] = moved_block(copy, node.blocks[1]);
    node.block = moved_block(copy, node.block);
    to->block = node.block;
    to->origin = node.origin;
    pb_value replacement = copy->rule ? copy->rule(&copy->rewrite, value, &node) : PB_NONE;
    copy->moved[value] = replacement ? replacement : pb_node_rebuild(to, &node);
    to->block = 0;
}

static int32_t *count_uses(const pb_graph *graph, const pb_graph_entry_point *entry,
                           const bool *live) {
    int32_t *counts = PB_NEW(graph->arena, int32_t, graph->nodes.count);
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        for (int32_t i = 0; live[value] && i < node->input_count; i++) {
            counts[node->inputs[i]]++;
        }
    }
    PB_EACH (output, entry->outputs) {
        counts[output->value]++;
    }
    PB_EACH (assignment, entry->assignments) {
        counts[assignment->value]++;
    }
    return counts;
}

static bool *find_constants(pb_arena *arena, const pb_graph *graph) {
    bool *is_constant = PB_NEW(arena, bool, graph->nodes.count);
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        is_constant[value] =
            node->kind == PB_NODE_LITERAL || node->kind == PB_NODE_WEIGHT ||
            (pb_node_computes(node) && node->block == 0 && !pb_node_has_symbols(graph, node));
        for (int32_t i = 0; i < node->input_count; i++) {
            is_constant[value] &= is_constant[node->inputs[i]];
        }
    }
    return is_constant;
}

static void move_entry(copier *copy, const pb_graph_entry_point *entry) {
    pb_graph *to = copy->rewrite.to;
    pb_graph from = *copy->rewrite.from;
    from.arena = to->arena;
    const bool *live = pb_graph_live(&from, entry);
    copy->moved = PB_NEW(to->arena, pb_value, from.nodes.count);
    copy->blocks = PB_NEW(to->arena, int32_t, from.block_parents.count);
    copy->rewrite.entry = entry;
    copy->rewrite.entry_state = NULL;
    copy->rewrite.live = live;
    copy->rewrite.moved = copy->moved;
    copy->rewrite.use_counts = count_uses(&from, entry, live);

    PB_PUSH(to->arena, to->entries, (pb_graph_entry_point){.name = entry->name});
    PB_EACH (variable, from.variables) {
        move_node(copy, *variable);
    }
    PB_EACH (input, entry->inputs) {
        move_node(copy, *input);
    }
    for (pb_value value = 1; value < from.nodes.count; value++) {
        if (live[value] && copy->rewrite.is_constant[value]) {
            move_node(copy, value);
        }
    }
    for (pb_value value = 1; value < from.nodes.count; value++) {
        const pb_node *node = pb_node_at(&from, value);
        if (!live[value] || copy->moved[value]) {
            continue;
        }
        if (node->kind == PB_NODE_INPUT) {
            pb_fail(to->arena, PB_INVALID,
                    "entry point '%s' uses input '%s' of another; declare it in both", entry->name,
                    node->name);
        }
        move_node(copy, value);
    }
    to->origin = "";
    PB_EACH (output, entry->outputs) {
        pb_add_output(to, output->name, copy->moved[output->value]);
        pb_current_entry(to)->outputs.items[output - entry->outputs.items].updated =
            copy->moved[output->updated];
    }
    PB_EACH (assignment, entry->assignments) {
        pb_add_assignment(to, copy->moved[assignment->variable], copy->moved[assignment->value]);
    }
}

pb_graph *pb_rewrite_graph(pb_arena *arena, pb_index_pool *indices, const pb_graph *graph,
                           pb_rule *rule, void *state) {
    pb_graph *to = pb_graph_new(arena, indices);
    to->entries.count = 0;
    to->kept = graph->kept;
    to->mappings = graph->mappings;
    to->folded = graph->folded;
    to->folded.capacity = to->folded.count; /* so that adding one makes a copy */
    copier copy = {.rewrite = {.from = graph, .to = to, .state = state}, .rule = rule};
    copy.rewrite.is_constant = find_constants(arena, graph);
    PB_EACH (entry, graph->entries) {
        move_entry(&copy, entry);
    }
    return to;
}
