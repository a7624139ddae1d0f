#include "fuse/reads.h"

#include <math.h>

#include "base/integer.h"

enum {
    COST_OF_A_TERM = 3,      /* in source, a dear operation is as long as several cheap ones */
    MOST_DECODING_STEPS = 6, /* from a matrix's codes or scales to its weights */
    /* A gather's indices get numbers by a hash. Out of this many, two rarely get the same. */
    SUBSCRIPT_NUMBERS = 1 << 30,

    /* Of an attention that reads each key about once: these fit one tile of any skeleton. */
    FEW_QUERIES = 32,
};

bool pb_appends_to_cache(const pb_graph *graph, const pb_node *node) {
    return node->kind == PB_NODE_CONCAT && node->input_count == 2 &&
           pb_node_at(graph, pb_under_views(graph, node->inputs[0]))->kind == PB_NODE_VARIABLE;
}

/* An attention that reads each element about once does its own gathering. Any attention reads a
 * cache where it lies, since most of its runs have one query. */
static bool is_read_in_passing(const pb_graph *graph, const pb_group *group, pb_value operand) {
    const pb_node *node = pb_node_at(graph, operand);
    const pb_node *uncast =
        pb_node_is_map(node, PB_CAST) ? pb_node_at(graph, node->inputs[0]) : node;
    return group && group->attention &&
           (pb_appends_to_cache(graph, node) ||
            (uncast->kind == PB_NODE_GATHER &&
             pb_axes_typical(graph->indices, &group->space.rows) <= FEW_QUERIES));
}

/* Whether it is made, element by element, from whole matrices that a gather picks: experts'
 * weights. A copy of those would take longer than their product. */
static bool picks_matrices(const pb_graph *graph, pb_value value, int32_t steps) {
    const pb_node *node = pb_node_at(graph, pb_under_views(graph, value));
    if (node->kind == PB_NODE_GATHER) {
        return node->shape.rank >= pb_node_at(graph, node->inputs[1])->shape.rank + 2;
    }
    bool picks = false;
    for (int32_t i = 0; node->kind == PB_NODE_MAP && steps > 0 && i < node->input_count; i++) {
        picks = picks || picks_matrices(graph, node->inputs[i], steps - 1);
    }
    return picks;
}

static int64_t run_of_gather(const pb_fusion_input *input, const pb_node *gather) {
    const pb_graph *graph = input->graph;
    int32_t index_rank = pb_node_at(graph, gather->inputs[1])->shape.rank;
    uint32_t by_data = 0;
    for (int32_t i = 1; i < gather->input_count; i++) {
        if (input->layout.compute_times[gather->inputs[i]] != PB_GENERATED) {
            by_data |= pb_varying_axes(graph, gather->inputs[i]);
        }
    }
    int64_t longest = 0;
    for (int32_t axis = 0; index_rank == gather->shape.rank && axis < index_rank - 1; axis++) {
        if (!(by_data >> axis & 1)) {
            longest = pb_larger(longest, pb_index_at(input->indices, gather->shape.at[axis])->low);
        }
    }
    return pb_smaller(longest, input->target->longest_gather_run);
}

pb_read_tally pb_start_tally(const pb_fusion_input *input, const pb_grouping *grouping) {
    const pb_graph *graph = input->graph;
    pb_read_tally tally = {input, grouping,
                           PB_NEW(input->arena, pb_value_reads, input->value_count)};
    for (pb_value value = 1; value < input->value_count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (node->kind == PB_NODE_CONTRACT && input->live[value]) {
            for (int32_t side = 0; side < (input->dequantizations[value] ? 1 : 2); side++) {
                pb_value operand = pb_under_views(graph, node->inputs[side]);
                bool is_picked = side == 1 && node->contraction.batch > 0 &&
                                 node->contraction.sums == 1 &&
                                 !grouping->of[value].group->attention &&
                                 picks_matrices(graph, operand, MOST_DECODING_STEPS);
                tally.of[operand].needs_memory |=
                    !is_picked && !is_read_in_passing(graph, grouping->of[value].group, operand);
            }
        }
        if (node->kind == PB_NODE_DESCEND && input->live[value]) {
            tally.of[pb_under_views(graph, node->inputs[0])].needs_memory = true;
        }
        tally.of[value].needs_memory |= pb_node_is_map(node, PB_COPY);
        int64_t *run = &tally.of[value].run;
        *run = node->kind == PB_NODE_GATHER ? run_of_gather(input, node) : 0;
        for (int32_t i = 0; pb_can_be_recomputed(node) && i < node->input_count; i++) {
            *run = pb_larger(*run, tally.of[node->inputs[i]].run);
        }
    }
    return tally;
}

bool pb_is_first_read(const pb_value_reads *value, const pb_read *read) {
    const pb_read *earlier = read;
    while (earlier > value->reads.items && earlier[-1].group != read->group) {
        earlier--;
    }
    return earlier == value->reads.items;
}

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

static void add_read(pb_read_tally *tally, pb_value value, pb_read read) {
    pb_value_reads *known = &tally->of[value];
    bool is_in_group = tally->grouping->of[value].group == read.group;
    known->is_read_in_group |= is_in_group;
    if (is_in_group || tally->input->layout.compute_times[value] != PB_RUN_TIME) {
        return;
    }
    for (int32_t i = 0; i < known->reads.count && i < PB_MOST_COMPARED_READS; i++) {
        pb_read *earlier = &known->reads.items[i];
        if (earlier->group == read.group && pb_tuple_equal(&earlier->point, &read.point)) {
            join_branches(earlier, &read);
            return;
        }
    }
    PB_PUSH(tally->input->arena, known->reads, read);
}

/* The kernel reads the whole value, in a way of its own. */
static pb_read whole_read(const pb_graph *graph, const pb_group *group, pb_value value) {
    const pb_tuple *shape = &pb_node_at(graph, value)->shape;
    return (pb_read){group, pb_shape_coordinates(graph->indices, shape),
                     pb_value_size(graph, value)};
}

/* A gather's data is read where its indices say: each stands here as a variable of its own.
 * No two gathers share one, as each checks its indices in its own name. */
static pb_tuple gathered_point(const pb_graph *graph, pb_value value, const pb_tuple *point) {
    pb_index_pool *indices = graph->indices;
    const pb_node *gather = pb_node_at(graph, value);
    const pb_tuple *shape = &pb_node_at(graph, gather->inputs[0])->shape;
    int32_t index_rank = pb_node_at(graph, gather->inputs[1])->shape.rank;
    pb_tuple subscripts = {0};
    for (int32_t i = 1; i < gather->input_count; i++) {
        uint64_t key[] = {(uint64_t)value, (uint64_t)i, hash_of(point)};
        int32_t number =
            PB_FIRST_SUBSCRIPT_VARIABLE + (int32_t)(pb_hash(key, sizeof key) % SUBSCRIPT_NUMBERS);
        pb_tuple_append(indices, &subscripts, pb_index_variable(indices, number, shape->at[i - 1]));
    }
    pb_tuple rest = pb_tuple_slice(point, index_rank, point->rank - index_rank);
    return pb_tuple_join(indices, &subscripts, &rest);
}

int32_t pb_source_terms(const pb_node *node) {
    return node->kind == PB_NODE_VIEW  ? 0
           : node->kind == PB_NODE_MAP ? 1 + pb_scalar_infos[node->op].cost / COST_OF_A_TERM
                                       : 1;
}

/* Records what computing `value`, in the way of `read`, reads in turn. */
static void read_inputs(pb_read_tally *tally, pb_value value, pb_read read) {
    const pb_graph *graph = tally->input->graph;
    const pb_node *node = pb_node_at(graph, value);
    tally->sizes.items[read.group->number].term_count += pb_source_terms(node) * (1 + read.repeats);
    for (int32_t i = tally->input->dequantizations[value] ? 1 : 0; i < node->input_count; i++) {
        const pb_tuple *shape = &pb_node_at(graph, node->inputs[i])->shape;
        pb_read next = read;
        if (node->guard.count > 0 || node->kind == PB_NODE_CONCAT ||
            (node->kind == PB_NODE_GATHER && i == 0)) { /* whose data may be empty */
            enter_branch(&next, value);
        }
        if (node->kind == PB_NODE_VIEW) {
            next.point = pb_source_point(graph, node, &read.point);
        } else if (node->kind == PB_NODE_GATHER) {
            next.point = i == 0 ? gathered_point(graph, value, &read.point)
                                : pb_tuple_slice(&read.point, 0, shape->rank);
        } else if (node->kind == PB_NODE_CONCAT) {
            next.count *=
                pb_value_size(graph, node->inputs[i]) / fmax(1, pb_value_size(graph, value));
            read.point.at[node->axis] =
                pb_index_sub(graph->indices, read.point.at[node->axis], shape->at[node->axis]);
        }
        add_read(tally, node->inputs[i], next);
    }
}

/* Of a node that its reader computes. A map of unsigned integers counts just the operands that it
 * adds to the kernel's, so that all the rounds of a random generator fit in one. */
static int32_t inputs_added_by(const pb_fusion_input *input, const pb_node *node) {
    if (node->kind != PB_NODE_MAP || !pb_type_is(node->type, PB_UNSIGNED)) {
        return node->input_count;
    }
    int32_t count = 0;
    for (int32_t i = 0; i < node->input_count; i++) {
        count += input->layout.compute_times[node->inputs[i]] != PB_GENERATED;
    }
    return count > 0 ? count - 1 : 0;
}

void pb_tally_computed(pb_read_tally *tally, pb_value value, const pb_group *group,
                       const pb_tuple *point) {
    const pb_graph *graph = tally->input->graph;
    const pb_node *node = pb_node_at(graph, value);
    tally->sizes.items[group->number].input_count += node->input_count;
    if (pb_can_be_recomputed(node)) {
        read_inputs(tally, value, (pb_read){group, *point, pb_value_size(graph, value)});
        return;
    }
    bool reads_tensors = (node->kind >= PB_NODE_SCATTER && node->kind <= PB_NODE_CONTRACT) ||
                         node->kind == PB_NODE_CHECK;
    /* A scatter's data is already in place. */
    int32_t end = tally->input->dequantizations[value] ? 1 : node->input_count;
    for (int32_t i = node->kind == PB_NODE_SCATTER; reads_tensors && i < end; i++) {
        pb_read read = whole_read(graph, group, node->inputs[i]);
        read.point = group->kind == PB_GROUP_REDUCE ? group->input_point : read.point;
        read.point = node->kind == PB_NODE_SCAN ? *point : read.point;
        if (node->kind == PB_NODE_SOLVE && i == 0) { /* for each right-hand side */
            read.count *= (double)pb_index_typical(graph->indices, node->shape.at[node->axis + 1]);
        }
        add_read(tally, node->inputs[i], read);
    }
}

void pb_tally_copied(pb_read_tally *tally, pb_value value, const pb_group *group) {
    add_read(tally, value, whole_read(tally->input->graph, group, value));
}

void pb_tally_recomputed(pb_read_tally *tally, pb_value value) {
    PB_EACH (read, tally->of[value].reads) {
        if (pb_is_first_read(&tally->of[value], read)) {
            tally->sizes.items[read->group->number].input_count +=
                inputs_added_by(tally->input, pb_node_at(tally->input->graph, value));
        }
        read_inputs(tally, value, *read);
    }
}
