/* Decides where each value comes from, in one pass from outputs to inputs.
 *
 * By the time a value is visited, every kernel that reads it is known, and how often. A member of a
 * group is stored if another kernel reads it. Any other value is recomputed by its readers, unless
 * the cost model finds it cheaper to give it a kernel of its own. Demands for a value (an output, a
 * slice of a concatenation) travel through invertible views to the kernel that computes it. */
#include "fuse/fusion.h"

#include <math.h>

#include "base/integer.h"

enum {
    MOST_COMPARED_READS = 128, /* past this, repeats are kept: the value is stored anyway */
    /* A kernel's stores, beyond its members' own. Nested concatenations multiply them. */
    MOST_WRITES = 48,
    MOST_PASSED_DEMANDS = 16,
};

/* ---- Reads ---- */

static uint64_t hash_of(const pb_tuple *point) {
    return pb_hash(point->at, (size_t)point->rank * sizeof *point->at);
}

static void enter_branch(pb_read *read, pb_value chooser) {
    uint64_t key[] = {read->branches, (uint64_t)chooser, hash_of(&read->point)};
    read->branches = pb_hash(key, sizeof key);
    read->depth++;
}

/* Unless both are in just the same branches, this takes them to share none. */
static void join_branches(pb_read *known, const pb_read *other) {
    if (known->branches != other->branches) {
        known->branches += other->branches;
        known->depth = (int32_t)pb_larger(known->depth, other->depth);
        known->repeats += other->repeats + 1;
    }
}

static void add_read(pb_fusion *fusion, pb_value value, pb_read read) {
    pb_value_facts *facts = &fusion->facts[value];
    if (fusion->compute_times[value] != PB_RUN_TIME || facts->group == read.group) {
        facts->is_read_in_group |= facts->group == read.group;
        return;
    }
    for (int32_t i = 0; i < facts->reads.count && i < MOST_COMPARED_READS; i++) {
        pb_read *known = &facts->reads.items[i];
        if (known->group == read.group && pb_tuple_equal(&known->point, &read.point)) {
            join_branches(known, &read);
            return;
        }
    }
    PB_PUSH(fusion->arena, facts->reads, read);
}

/* The kernel reads the whole value, in a way of its own. */
static pb_read whole_read(const pb_fusion *fusion, pb_group *group, pb_value value) {
    const pb_tuple *shape = &pb_node_at(fusion->graph, value)->shape;
    return (pb_read){group, pb_shape_coordinates(fusion->indices, shape),
                     pb_value_size(fusion->graph, value)};
}

/* A gather's data is read where its indices say: each stands here as a variable of its own.
 * No two gathers share one, as each checks its indices in its own name. */
static pb_tuple gathered_point(const pb_fusion *fusion, pb_value value, const pb_tuple *point) {
    pb_index_pool *indices = fusion->indices;
    const pb_node *gather = pb_node_at(fusion->graph, value);
    const pb_tuple *shape = &pb_node_at(fusion->graph, gather->inputs[0])->shape;
    int32_t index_rank = pb_node_at(fusion->graph, gather->inputs[1])->shape.rank;
    pb_tuple subscripts = {0};
    for (int32_t i = 1; i < gather->input_count; i++) {
        uint64_t key[] = {(uint64_t)value, (uint64_t)i, hash_of(point)};
        int32_t number =
            PB_FIRST_SUBSCRIPT_VARIABLE + (int32_t)(pb_hash(key, sizeof key) % (1U << 30));
        pb_tuple_append(indices, &subscripts, pb_index_variable(indices, number, shape->at[i - 1]));
    }
    pb_tuple rest = pb_tuple_slice(point, index_rank, point->rank - index_rank);
    return pb_tuple_join(indices, &subscripts, &rest);
}

/* Records what computing `value`, in the way of `read`, reads in turn. */
static void read_inputs(pb_fusion *fusion, pb_value value, pb_read read) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    read.group->term_count += node->kind == PB_NODE_VIEW ? 0 : 1 + read.repeats;
    for (int32_t i = 0; i < node->input_count; i++) {
        const pb_tuple *shape = &pb_node_at(fusion->graph, node->inputs[i])->shape;
        pb_read next = read;
        if (node->guard.count > 0 || node->kind == PB_NODE_CONCAT ||
            (node->kind == PB_NODE_GATHER && i == 0)) { /* whose data may be empty */
            enter_branch(&next, value);
        }
        if (node->kind == PB_NODE_VIEW) {
            next.point = pb_source_point(fusion, node, &read.point);
        } else if (node->kind == PB_NODE_GATHER) {
            next.point = i == 0 ? gathered_point(fusion, value, &read.point)
                                : pb_tuple_slice(&read.point, 0, shape->rank);
        } else if (node->kind == PB_NODE_CONCAT) {
            next.count *= pb_value_size(fusion->graph, node->inputs[i]) /
                          fmax(1, pb_value_size(fusion->graph, value));
            read.point.at[node->axis] =
                pb_index_sub(fusion->indices, read.point.at[node->axis], shape->at[node->axis]);
        }
        add_read(fusion, node->inputs[i], next);
    }
}

/* Records what the value's own group reads to compute it. */
static void read_for_group(pb_fusion *fusion, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    const pb_value_facts *facts = &fusion->facts[value];
    pb_group *group = facts->group;
    group->input_count += node->input_count;
    if (pb_can_be_recomputed(node)) {
        read_inputs(fusion, value,
                    (pb_read){group, facts->point, pb_value_size(fusion->graph, value)});
        return;
    }
    bool reads_tensors = (node->kind >= PB_NODE_SCATTER && node->kind <= PB_NODE_CONTRACT) ||
                         node->kind == PB_NODE_CHECK;
    /* A scatter's data is already in place. */
    int32_t end = facts->dequantization ? 1 : node->input_count;
    for (int32_t i = node->kind == PB_NODE_SCATTER; reads_tensors && i < end; i++) {
        pb_read read = whole_read(fusion, group, node->inputs[i]);
        read.point = group->kind == PB_GROUP_REDUCE ? group->input_point : read.point;
        add_read(fusion, node->inputs[i], read);
    }
}

/* ---- Writes ---- */

/* Gives `value` a kernel that is not part of any contraction or reduction. */
static pb_group *start_kernel(pb_fusion *fusion, pb_group_kind kind, pb_value value,
                              int32_t position) {
    pb_group *group = pb_group_new(fusion, kind, value);
    group->position = position;
    group->shares_position = true;
    return group;
}

/* Whether a map kernel that already exists can compute and store `value` too, in time for all. */
static bool can_share(const pb_fusion *fusion, const pb_group *group, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    const pb_value_facts *facts = &fusion->facts[value];
    bool fits = group->kind == PB_GROUP_MAP && group->block == node->block &&
                group->position >= facts->position &&
                group->writes.count + facts->demands.count < MOST_WRITES &&
                group->input_count < PB_MOST_FUSED_INPUTS / 2 &&
                group->term_count < PB_MOST_FUSED_TERMS / 2 &&
                pb_tuple_equal(&node->shape, &pb_node_at(fusion->graph, group->root)->shape) &&
                group->writes.items[0].offset ==
                    pb_layout_offset(fusion->graph, &node->shape, &fusion->layouts[value]);
    PB_EACH (read, facts->reads) {
        fits =
            fits && read->group->block == group->block &&
            (read->group == group ? pb_tuple_equal(&read->point, &fusion->facts[group->root].point)
                                  : pb_group_compare(group, read->group) < 0);
    }
    PB_EACH (demand, facts->demands) {
        fits = fits && demand->earliest_position <= facts->position &&
               (demand->is_next_value ||
                fusion->schedule->storages.items[demand->storage].region == PB_REGION_OUTPUT);
    }
    return fits;
}

/* Puts a value in a map kernel: one that reads it, one that reads its inputs, or a new one. */
static void give_map_kernel(pb_fusion *fusion, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    pb_value_facts *facts = &fusion->facts[value];
    facts->point = pb_shape_coordinates(fusion->indices, &node->shape);
    for (int32_t i = -1; i < node->input_count; i++) {
        const pb_value_facts *near = i < 0 ? facts : &fusion->facts[node->inputs[i]];
        for (int32_t k = near->reads.count - 1;
             k >= 0 && k >= near->reads.count - MOST_COMPARED_READS; k--) {
            if (can_share(fusion, near->reads.items[k].group, value)) {
                facts->group = near->reads.items[k].group;
                return;
            }
        }
    }
    facts->group = start_kernel(fusion, PB_GROUP_MAP, value, facts->position);
}

/* Meets a demand with a kernel that reads the value like any other consumer. */
static void copy_out(pb_fusion *fusion, pb_value value, pb_demand demand) {
    int32_t position = fusion->facts[value].position;
    pb_group *group =
        start_kernel(fusion, PB_GROUP_COPY, value,
                     position > demand.earliest_position ? position : demand.earliest_position);
    group->block = demand.block;
    PB_PUSH(fusion->arena, group->writes, {value, demand.storage, demand.offset});
    add_read(fusion, value, whole_read(fusion, group, value));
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
    if (pb_index_at(fusion->indices, demand.offset)->complexity > PB_MOST_COMPOSED_COMPLEXITY) {
        return false;
    }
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
    bool is_computed = fusion->compute_times[value] == PB_RUN_TIME;
    bool is_timely = node->block == demand.block && facts->position >= demand.earliest_position;
    if (is_computed && node->kind == PB_NODE_CONCAT) {
        if (facts->demands.count <= MOST_PASSED_DEMANDS) {
            pass_to_pieces(fusion, node, demand);
            return;
        }
        facts->must_be_stored = true;
    }
    if (is_computed && node->kind == PB_NODE_VIEW && pass_through_view(fusion, node, demand)) {
        return;
    }
    if (is_computed && is_timely && !facts->group &&
        (node->kind == PB_NODE_MAP || node->kind == PB_NODE_GATHER)) {
        give_map_kernel(fusion, value);
    }
    if (is_timely && facts->group && facts->group->kind != PB_GROUP_ALONE &&
        facts->group->writes.count < MOST_WRITES) {
        PB_PUSH(fusion->arena, facts->group->writes, {value, demand.storage, demand.offset});
    } else {
        copy_out(fusion, value, demand);
    }
}

/* Whether a kernel other than the value's own reads it. */
static bool is_read_elsewhere(const pb_value_facts *facts) {
    bool found = false;
    PB_EACH (read, facts->reads) {
        found |= read->group != facts->group;
    }
    return found;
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
        fusion->schedule->storages.items[facts->home.storage].is_assembled = true;
        pass_to_pieces(fusion, node,
                       (pb_demand){facts->home.storage, offset, node->block, facts->floor});
        return;
    }
    if (!facts->group) {
        give_map_kernel(fusion, value);
    }
    if (is_read_elsewhere(facts)) {
        PB_PUSH(fusion->arena, facts->group->writes, facts->home);
    }
}

static void place(pb_fusion *fusion, pb_value value) {
    pb_value_facts *facts = &fusion->facts[value];
    if (facts->group && pb_is_better_deferred(fusion, value)) {
        facts->group = NULL;
    }
    PB_EACH (demand, facts->demands) {
        meet_demand(fusion, value, *demand);
    }
    if (fusion->compute_times[value] != PB_RUN_TIME) {
        return;
    }
    if (is_read_elsewhere(facts) && facts->home.storage == PB_NO_STORAGE &&
        (facts->group || pb_should_be_stored(fusion, value))) {
        store(fusion, value);
    }
    if (facts->group) {
        read_for_group(fusion, value);
    } else if (facts->home.storage == PB_NO_STORAGE) {
        PB_EACH (read, facts->reads) {
            if (pb_is_first_read(facts, read)) {
                read->group->input_count += pb_node_at(fusion->graph, value)->input_count;
            }
            read_inputs(fusion, value, *read);
        }
    }
}

void pb_place_values(pb_fusion *fusion) {
    const pb_graph *graph = fusion->graph;
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (node->kind == PB_NODE_CONTRACT && fusion->live[value]) {
            fusion->facts[pb_under_views(graph, node->inputs[0])].must_be_stored = true;
            fusion->facts[pb_under_views(graph, node->inputs[1])].must_be_stored |=
                !fusion->facts[value].dequantization;
        }
        fusion->facts[value].must_be_stored |= node->kind == PB_NODE_MAP && node->op == PB_COPY;
    }
    for (pb_value value = graph->nodes.count - 1; value > PB_NONE; value--) {
        if (fusion->live[value]) {
            place(fusion, value);
        }
    }
}
