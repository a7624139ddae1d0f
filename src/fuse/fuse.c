/* Schedules an entry point: runs the steps of fusion.h, then lists each block's actions. */
#include "fuse/fuse.h"

#include <stdlib.h>

static void count_uses(pb_fusion *fusion) {
    for (pb_value value = 1; value < fusion->graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(fusion->graph, value);
        int32_t carried = node->kind == PB_NODE_LOOP ? (node->input_count - 1) / 3 : 0;
        for (int32_t i = 0; fusion->live[value] && i < node->input_count; i++) {
            bool only_declares = i > carried && i <= 2 * carried; /* a loop's parameters */
            fusion->facts[node->inputs[i]].use_count += !only_declares;
        }
    }
    PB_EACH (output, fusion->entry->outputs) {
        fusion->facts[output->value].use_count++;
    }
    PB_EACH (assignment, fusion->entry->assignments) {
        fusion->facts[assignment->value].use_count++;
    }
}

static int compare_groups(const void *left, const void *right) {
    return pb_group_compare(*(pb_group *const *)left, *(pb_group *const *)right);
}

static int32_t add_block(pb_fusion *fusion, int32_t block);

static void add_action(pb_fusion *fusion, pb_action action) {
    PB_PUSH(fusion->arena, fusion->schedule->actions, action);
}

/* Adds a branch or a loop, and then its blocks. */
static void add_control(pb_fusion *fusion, pb_action action, const pb_node *node,
                        int32_t block_count) {
    int32_t place = fusion->schedule->actions.count;
    add_action(fusion, action);
    for (int32_t i = 0; i < block_count; i++) {
        int32_t length = add_block(fusion, node->blocks[i]);
        fusion->schedule->actions.items[place].lengths[i] = length;
    }
}

/* The most that a data symbol may be. */
static pb_index limit_of(const pb_fusion *fusion, pb_index index) {
    const pb_symbol *symbol =
        &fusion->indices->symbols.items[pb_index_at(fusion->indices, index)->number];
    return symbol->bound != PB_NO_INDEX ? symbol->bound
                                        : pb_index_constant(fusion->indices, symbol->maximum);
}

static void add_launch(pb_fusion *fusion, pb_group *group) {
    const pb_plan *plan = group->plan.custom ? &group->plan : pb_plan_group(fusion, group);
    if (plan) {
        add_action(fusion, (pb_action){PB_STEP_LAUNCH, plan->label, plan});
    }
}

static void add_group(pb_fusion *fusion, pb_group *group) {
    const pb_node *node = pb_node_at(fusion->graph, group->root);
    pb_storage scalar = fusion->facts[group->root].home.storage;
    switch (node->kind) {
    case PB_NODE_CHECK:
        if (node->input_count > 0) {
            add_launch(fusion, group);
            break;
        }
        add_action(fusion, (pb_action){PB_STEP_CHECK,
                                       pb_format(fusion->arena, "%s: %s", node->origin, node->name),
                                       .value = node->expression});
        break;
    case PB_NODE_SIZE:
        add_action(fusion, (pb_action){PB_STEP_READ, node->origin, .from = scalar,
                                       .value = limit_of(fusion, node->expression),
                                       .symbol = node->expression});
        break;
    case PB_NODE_IF:
        add_control(fusion, (pb_action){PB_STEP_BRANCH, node->origin, .from = scalar}, node, 2);
        break;
    case PB_NODE_LOOP: {
        pb_value goes_on = node->inputs[1 + (node->input_count - 1) / 3];
        add_control(fusion,
                    (pb_action){PB_STEP_LOOP, node->origin,
                                .from = fusion->facts[goes_on].home.storage, .to = scalar,
                                .symbol = node->expression},
                    node, 1);
        break;
    }
    default:
        add_launch(fusion, group);
    }
}

/* Returns the number of actions, those of nested blocks included. The graph limits the nesting. */
static int32_t add_block(pb_fusion *fusion, int32_t block) {
    int32_t first = fusion->schedule->actions.count;
    PB_EACH (group, fusion->groups) {
        if ((*group)->block == block) {
            add_group(fusion, *group);
        }
    }
    PB_EACH (copy, fusion->late_copies) {
        if (copy->block == block) {
            add_action(fusion,
                       (pb_action){PB_STEP_COPY, "update", .from = copy->from, .to = copy->to});
        }
    }
    return fusion->schedule->actions.count - first;
}

/* For each value. This adds nodes, so it comes before every other analysis. */
static const pb_dequantization **find_dequantizations(pb_graph *graph, const bool *live,
                                                      const pb_compute_time *compute_times,
                                                      const pb_target *target) {
    int32_t count = graph->nodes.count;
    const pb_dequantization **found = PB_NEW(graph->arena, const pb_dequantization *, count);
    for (pb_value value = 1; value < count && !target->is_preparing; value++) {
        const pb_node *node = pb_node_at(graph, value);
        pb_dequantization dequantization;
        graph->origin = node->origin;
        if (live[value] && node->kind == PB_NODE_CONTRACT &&
            compute_times[node->inputs[1]] == PB_RUN_TIME &&
            pb_find_dequantization(graph, node, &dequantization)) {
            found[value] = pb_duplicate(graph->arena, &dequantization, 1, sizeof dequantization);
        }
    }
    return found;
}

pb_fusion pb_fuse(pb_graph *graph, const pb_graph_entry_point *entry, const pb_layout_plan *layout,
                  const pb_target *target) {
    pb_arena *arena = graph->arena;
    pb_schedule *schedule = PB_NEW(arena, pb_schedule, 1);
    *schedule = (pb_schedule){arena, graph, graph->indices, target, {graph->indices}};
    pb_storage_add(schedule, (pb_storage_info){0});
    schedule->status =
        pb_storage_add(schedule, (pb_storage_info){PB_REGION_STATUS, 0, PB_I32,
                                                   pb_index_constant(graph->indices, 1)});

    pb_fusion fusion = {schedule, arena, graph, graph->indices, entry};
    int32_t old_count = graph->nodes.count;
    const pb_dequantization **dequantizations =
        find_dequantizations(graph, pb_graph_live(graph, entry), layout->compute_times, target);
    fusion.live = pb_graph_live(graph, entry);
    fusion.compute_times = layout->compute_times;
    fusion.layouts = layout->layouts;
    fusion.storage_types = layout->storage_types;
    fusion.facts = PB_NEW(arena, pb_value_facts, graph->nodes.count);
    for (pb_value value = 1; value < old_count; value++) {
        fusion.facts[value].dequantization = dequantizations[value];
    }
    count_uses(&fusion);

    pb_find_attention(&fusion);
    pb_find_roundings(&fusion);
    pb_form_groups(&fusion);
    pb_bind_storages(&fusion);
    pb_place_values(&fusion);
    if (fusion.groups.count > 0) {
        qsort(fusion.groups.items, (size_t)fusion.groups.count, sizeof(pb_group *), compare_groups);
    }
    add_block(&fusion, 0);
    pb_update_in_place(schedule);
    return fusion;
}
