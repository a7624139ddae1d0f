/* Decides where each value comes from, in one pass from outputs to inputs.
 *
 * By the time a value is visited, every kernel that reads it is known, and how often. A member of a
 * group is stored if another kernel reads it. Any other value is recomputed by its readers, unless
 * the cost model finds it cheaper to give it a kernel of its own. Demands for a value (an output, a
 * slice of a concatenation) travel through invertible views to the kernel that computes it. */
#include "schedule/fusion.h"

#include <math.h>

enum {
    MOST_RECOMPUTATIONS = 32, /* copies of one node in all kernels' source */
    MOST_SELECTED_PIECES = 4, /* of a concatenation that is read through guards */
    MOST_DEFERRED_COST = 4,   /* of an operation that may move from a producer to its reader */
};

/* For one element, with everything recomputed back to what is stored for certain. */
typedef struct effort {
    double instructions;
    double bytes;
} effort;

typedef struct placer {
    pb_fusion *fusion;
    effort *efforts;
} placer;

static double size_of(const pb_fusion *fusion, pb_value value) {
    return pb_typical_size(fusion->graph, &pb_node_at(fusion->graph, value)->shape);
}

static double element_bytes(const pb_fusion *fusion, pb_value value) {
    return (double)pb_type_size(fusion->storage_types[value]);
}

static bool can_be_recomputed(const pb_node *node) {
    return node->kind == PB_NODE_MAP || node->kind == PB_NODE_VIEW ||
           node->kind == PB_NODE_CONCAT || node->kind == PB_NODE_GATHER;
}

/* ---- The cost model ---- */

static effort effort_of(const placer *state, pb_value value) {
    const pb_fusion *fusion = state->fusion;
    const pb_node *node = pb_node_at(fusion->graph, value);
    effort total = {node->kind == PB_NODE_MAP ? pb_scalar_infos[node->op].cost : 0, 0};
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value input = node->inputs[i];
        const pb_value_facts *facts = &fusion->facts[input];
        if (fusion->dependences[input] == PB_GENERATED || (i > 0 && input == node->inputs[i - 1])) {
            continue;
        }
        const pb_node *source = pb_node_at(fusion->graph, input);
        bool is_loaded =
            !can_be_recomputed(source) || facts->group || facts->must_be_stored ||
            (fusion->dependences[input] == PB_PREPARED && source->kind != PB_NODE_VIEW);
        effort part = is_loaded ? (effort){1, element_bytes(fusion, input)} : state->efforts[input];
        /* A broadcast reads few elements, and a piece fills only part of a concatenation. */
        double share = fmin(1, size_of(fusion, input) / fmax(1, size_of(fusion, value)));
        total.instructions += part.instructions * (node->kind == PB_NODE_CONCAT ? share : 1);
        total.bytes += part.bytes * share;
    }
    return total;
}

static bool is_cheaper_stored(const placer *state, pb_value value) {
    const pb_fusion *fusion = state->fusion;
    const pb_target *target = fusion->schedule->target;
    const pb_value_facts *facts = &fusion->facts[value];
    double size = size_of(fusion, value);
    double reads = 0;
    double kernels = 0; /* each brings the inputs from memory once */
    PB_EACH (read, facts->reads) {
        const pb_read *first = facts->reads.items;
        while (first->group != read->group) {
            first++;
        }
        reads += read->count;
        kernels += first == read;
    }
    effort each = state->efforts[value];
    double recomputed = reads * each.instructions + kernels * size * each.bytes * target->byte_cost;
    double traffic = each.bytes + (1 + kernels) * element_bytes(fusion, value);
    double stored =
        target->launch_cost + size * (each.instructions + traffic * target->byte_cost) + reads;
    return stored < recomputed;
}

static bool should_be_stored(const placer *state, pb_value value) {
    const pb_node *node = pb_node_at(state->fusion->graph, value);
    const pb_value_facts *facts = &state->fusion->facts[value];
    if (facts->must_be_stored || facts->reads.count > MOST_RECOMPUTATIONS ||
        (node->kind == PB_NODE_CONCAT && node->input_count > MOST_SELECTED_PIECES)) {
        return true;
    }
    PB_EACH (read, facts->reads) {
        if (read->group->node_count + node->input_count > PB_MOST_FUSED_NODES ||
            (read->group->block != node->block && node->kind != PB_NODE_VIEW)) {
            return true;
        }
    }
    return node->kind != PB_NODE_VIEW && is_cheaper_stored(state, value);
}

/* ---- Reads ---- */

static void add_read(pb_fusion *fusion, pb_value value, pb_read read) {
    pb_value_facts *facts = &fusion->facts[value];
    if (fusion->dependences[value] != PB_RUN_TIME || facts->group == read.group) {
        facts->is_read_in_group |= facts->group == read.group;
        return;
    }
    /* Past the limit the value is stored, unless it is a view, so repeats no longer matter. */
    for (int32_t i = 0; i < facts->reads.count && i <= MOST_RECOMPUTATIONS; i++) {
        if (facts->reads.items[i].group == read.group && facts->reads.items[i].path == read.path) {
            return;
        }
    }
    PB_PUSH(fusion->arena, facts->reads, read);
}

/* Records what computing `value`, in the way of `read`, reads in turn. */
static void read_inputs(pb_fusion *fusion, pb_value value, pb_read read) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_read next = read;
        if (node->kind != PB_NODE_MAP) {
            uint64_t key[] = {read.path, (uint64_t)value, (uint64_t)i};
            next.path = pb_hash(key, sizeof key);
        }
        if (node->kind == PB_NODE_CONCAT) {
            next.count *= size_of(fusion, node->inputs[i]) / fmax(1, size_of(fusion, value));
        }
        add_read(fusion, node->inputs[i], next);
    }
}

/* Records what the value's own group reads to compute it. */
static void read_for_group(pb_fusion *fusion, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    pb_group *group = fusion->facts[value].group;
    if (can_be_recomputed(node)) {
        read_inputs(fusion, value, (pb_read){group, 0, size_of(fusion, value)});
        return;
    }
    bool reads_tensors = node->kind >= PB_NODE_SCATTER && node->kind <= PB_NODE_CONTRACT;
    /* A scatter's data is already in place. */
    for (int32_t i = node->kind == PB_NODE_SCATTER; reads_tensors && i < node->input_count; i++) {
        add_read(fusion, node->inputs[i], (pb_read){group, 0, size_of(fusion, node->inputs[i])});
    }
}

/* ---- Writes ---- */

/* Gives `value` a kernel that is not part of any contraction or reduction. */
static pb_group *start_kernel(pb_fusion *fusion, pb_group_kind kind, pb_value value, int32_t turn) {
    pb_group *group = pb_group_new(fusion, kind, value);
    group->turn = turn;
    group->follows_its_turn = true;
    return group;
}

/* Meets a demand with a kernel that reads the value like any other consumer. */
static void copy_out(pb_fusion *fusion, pb_value value, pb_demand demand) {
    int32_t turn = fusion->facts[value].turn;
    pb_group *group = start_kernel(fusion, PB_GROUP_COPY, value,
                                   turn > demand.earliest_turn ? turn : demand.earliest_turn);
    group->block = demand.block;
    PB_PUSH(fusion->arena, group->writes, {value, demand.storage, demand.offset});
    add_read(fusion, value, (pb_read){group, 0, size_of(fusion, value)});
}

/* Passes a demand to the source of a view that only rearranges it. */
static bool pass_through_view(pb_fusion *fusion, const pb_node *view, pb_demand demand) {
    const pb_node *source = pb_node_at(fusion->graph, view->inputs[0]);
    pb_tuple inverse;
    if (view->guard.count > 0 ||
        !pb_invert(fusion->indices, &view->subscripts, &view->shape, &source->shape, &inverse)) {
        return false;
    }
    pb_tuple own = pb_shape_coordinates(fusion->indices, &view->shape);
    demand.offset =
        pb_index_substitute(fusion->indices, demand.offset, own.at, inverse.at, own.rank);
    PB_PUSH(fusion->arena, fusion->facts[view->inputs[0]].demands, demand);
    return true;
}

/* Has each piece of a concatenation written straight into its slice. */
static void pass_to_pieces(pb_fusion *fusion, const pb_node *concat, pb_demand whole) {
    pb_index_pool *indices = fusion->indices;
    pb_tuple own = pb_shape_coordinates(indices, &concat->shape);
    pb_index start = pb_index_constant(indices, 0);
    for (int32_t i = 0; i < concat->input_count; i++) {
        const pb_tuple *shape = &pb_node_at(fusion->graph, concat->inputs[i])->shape;
        pb_tuple point = pb_shape_coordinates(indices, shape);
        point.at[concat->axis] = pb_index_add(indices, point.at[concat->axis], start);
        start = pb_index_add(indices, start, shape->at[concat->axis]);
        pb_demand piece = whole;
        piece.offset = pb_index_substitute(indices, whole.offset, own.at, point.at, own.rank);
        PB_PUSH(fusion->arena, fusion->facts[concat->inputs[i]].demands, piece);
    }
}

static void meet_demand(pb_fusion *fusion, pb_value value, pb_demand demand) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    pb_value_facts *facts = &fusion->facts[value];
    bool is_computed = fusion->dependences[value] == PB_RUN_TIME;
    bool is_timely = node->block == demand.block && facts->turn >= demand.earliest_turn;
    if (is_computed && node->kind == PB_NODE_CONCAT) {
        pass_to_pieces(fusion, node, demand);
        return;
    }
    if (is_computed && node->kind == PB_NODE_VIEW && pass_through_view(fusion, node, demand)) {
        return;
    }
    if (is_computed && is_timely && !facts->group &&
        (node->kind == PB_NODE_MAP || node->kind == PB_NODE_GATHER)) {
        facts->group = start_kernel(fusion, PB_GROUP_MAP, value, facts->turn);
    }
    if (is_timely && facts->group && facts->group->kind != PB_GROUP_ALONE) {
        PB_PUSH(fusion->arena, facts->group->writes, {value, demand.storage, demand.offset});
    } else {
        copy_out(fusion, value, demand);
    }
}

/* Gives a value a storage that other kernels can load it from. */
static void store(pb_fusion *fusion, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    pb_value_facts *facts = &fusion->facts[value];
    pb_type type = fusion->storage_types[value];
    pb_index offset = pb_layout_offset(fusion->graph, &node->shape, &fusion->layouts[value]);
    for (int32_t i = 0; facts->group && i < facts->group->writes.count; i++) {
        pb_placement write = facts->group->writes.items[i];
        const pb_storage_info *storage = &fusion->schedule->storages.items[write.storage];
        if (write.value == value && write.offset == offset && storage->type == type &&
            storage->region == PB_REGION_OUTPUT) {
            facts->home = write;
            return;
        }
    }
    pb_index size = pb_shape_size(fusion->indices, &node->shape);
    facts->home = (pb_placement){value, pb_storage_temporary(fusion->schedule, type, size), offset};
    if (node->kind == PB_NODE_CONCAT) {
        pass_to_pieces(fusion, node,
                       (pb_demand){facts->home.storage, offset, node->block, facts->floor});
        return;
    }
    if (!facts->group) {
        facts->group = start_kernel(fusion, PB_GROUP_MAP, value, facts->turn);
    }
    PB_PUSH(fusion->arena, facts->group->writes, facts->home);
}

/* Whether a member is better left to its readers: it is cheap, and what it is made from is smaller
 * (it is a widening cast) or is stored anyway (it is the square in a norm). */
static bool is_better_deferred(const pb_fusion *fusion, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    const pb_value_facts *facts = &fusion->facts[value];
    if (node->kind != PB_NODE_MAP || pb_scalar_infos[node->op].cost > MOST_DEFERRED_COST ||
        facts->is_read_in_group || facts->must_be_stored || facts->demands.count > 0 ||
        facts->reads.count != 1 || facts->reads.items[0].count > size_of(fusion, value)) {
        return false;
    }
    double bytes = 0;
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value source = pb_under_views(fusion->graph, node->inputs[i]);
        bool is_read_there = false;
        PB_EACH (read, fusion->facts[source].reads) {
            is_read_there |= read->group == facts->reads.items[0].group;
        }
        if (fusion->dependences[source] != PB_GENERATED && !is_read_there) {
            bytes += size_of(fusion, source) * element_bytes(fusion, source);
        }
    }
    return bytes < size_of(fusion, value) * element_bytes(fusion, value);
}

static void place(placer *state, pb_value value) {
    pb_fusion *fusion = state->fusion;
    const pb_node *node = pb_node_at(fusion->graph, value);
    pb_value_facts *facts = &fusion->facts[value];
    if (facts->group && is_better_deferred(fusion, value)) {
        facts->group = NULL;
    }
    PB_EACH (demand, facts->demands) {
        meet_demand(fusion, value, *demand);
    }
    if (fusion->dependences[value] != PB_RUN_TIME) {
        return;
    }
    if (facts->reads.count > 0 && facts->home.storage == PB_NO_STORAGE &&
        (facts->group || should_be_stored(state, value))) {
        store(fusion, value);
    }
    if (facts->group) {
        read_for_group(fusion, value);
    } else if (facts->home.storage == PB_NO_STORAGE) {
        PB_EACH (read, facts->reads) {
            read->group->node_count += node->input_count;
            read_inputs(fusion, value, *read);
        }
    }
}

void pb_place_values(pb_fusion *fusion) {
    const pb_graph *graph = fusion->graph;
    placer state = {fusion, PB_NEW(fusion->arena, effort, graph->nodes.count)};
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (node->kind == PB_NODE_CONTRACT && fusion->live[value]) {
            fusion->facts[pb_under_views(graph, node->inputs[0])].must_be_stored = true;
            fusion->facts[pb_under_views(graph, node->inputs[1])].must_be_stored = true;
        }
        fusion->facts[value].must_be_stored |= node->kind == PB_NODE_MAP && node->op == PB_COPY;
    }
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        if (fusion->live[value] && can_be_recomputed(pb_node_at(graph, value))) {
            state.efforts[value] = effort_of(&state, value);
        }
    }
    for (pb_value value = graph->nodes.count - 1; value > PB_NONE; value--) {
        if (fusion->live[value]) {
            place(&state, value);
        }
    }
}
