#include "fuse/fuse.h"

#include "graph/loop.h"
#include "passes/quantized_matrix.h"

static const int32_t *count_uses(const pb_graph *graph, const pb_graph_entry_point *entry,
                                 const bool *live) {
    int32_t *counts = PB_NEW(graph->arena, int32_t, graph->nodes.count);
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        int32_t carried = node->kind == PB_NODE_LOOP ? pb_control_result_count(node) : 0;
        for (int32_t i = 0; live[value] && i < node->input_count; i++) {
            bool only_declares = i > carried && i <= 2 * carried; /* a loop's parameters */
            counts[node->inputs[i]] += !only_declares;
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

/* By value. This adds the nodes of their codes and scales, which no later step looks at. */
static const pb_dequantization **find_dequantizations(pb_graph *graph,
                                                      const pb_fusion_input *input) {
    int32_t count = input->value_count;
    const pb_dequantization **found = PB_NEW(graph->arena, const pb_dequantization *, count);
    for (pb_value value = 1; value < count && !input->target->is_preparing; value++) {
        const pb_node *node = pb_node_at(graph, value);
        pb_dequantization dequantization;
        graph->origin = node->origin;
        bool is_product = node->kind == PB_NODE_CONTRACT;
        if (input->live[value] && (is_product || node->kind == PB_NODE_GATHER) &&
            input->layout.compute_times[node->inputs[is_product]] == PB_RUN_TIME &&
            pb_find_dequantization(graph, node, &dequantization)) {
            found[value] = pb_duplicate(graph->arena, &dequantization, 1, sizeof dequantization);
        }
    }
    return found;
}

static pb_fusion_input gather_input(pb_graph *graph, const pb_graph_entry_point *entry,
                                    const pb_layout_plan *layout, const pb_target *target) {
    const bool *live = pb_graph_live(graph, entry);
    pb_fusion_input input = {
        graph->arena, graph->indices,     graph, entry,
        target,       graph->nodes.count, live,  count_uses(graph, entry, live),
        *layout};
    input.loops = pb_loops_by_block(graph, live, input.value_count);
    input.dequantizations = find_dequantizations(graph, &input);
    return input;
}

static pb_schedule *start_schedule(pb_graph *graph, const pb_target *target) {
    pb_schedule *schedule = PB_NEW(graph->arena, pb_schedule, 1);
    *schedule = (pb_schedule){graph->arena, graph, graph->indices, target, {graph->indices}};
    pb_storage_add(schedule, (pb_storage_info){0});
    pb_storage_info status = {PB_REGION_STATUS, 0, PB_I32, pb_index_constant(graph->indices, 1)};
    schedule->status = pb_storage_add(schedule, status);
    return schedule;
}

pb_fusion pb_fuse(pb_graph *graph, const pb_graph_entry_point *entry, const pb_layout_plan *layout,
                  const pb_target *target) {
    pb_schedule *schedule = start_schedule(graph, target);
    const pb_fusion_input input = gather_input(graph, entry, layout, target);

    /* What each kernel computes. */
    const pb_attention_matches attention = pb_match_attention(&input);
    const pb_rounding *roundings = pb_find_roundings(&input, attention);
    const pb_grouping grouping = pb_form_groups(&input, attention);

    /* What is stored, and where. */
    const pb_bindings bindings = pb_bind_storages(schedule, &input, &grouping);
    const pb_materialization stored = pb_materialize(schedule, &input, &grouping, &bindings);

    /* The kernel plans, in order. */
    const pb_group_vector order = pb_order_groups(graph, stored.groups);
    const pb_plan *const *plans =
        pb_build_plans(schedule, &input, roundings, &bindings, &stored, order);
    plans = pb_join_neighbours(schedule, &stored, order, plans);
    const pb_action_vector actions = pb_list_actions(schedule, &bindings, order, plans);
    schedule->actions = pb_update_in_place(schedule, actions);
    return (pb_fusion){schedule, input, stored, order, plans};
}
