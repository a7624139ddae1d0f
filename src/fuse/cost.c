/* Costs are in simple scalar instructions, at the typical sizes. The target prices bytes and
 * launches. */
#include "fuse/reads.h"

#include <math.h>

#include "base/integer.h"

enum {
    MOST_RECOMPUTATIONS = 64, /* copies of one node in all kernels' source, which slow compiling */
    MOST_NESTED_GUARDS = 2,   /* around a computed value; each has code for borders of its own */
    MOST_SELECTED_PIECES = 4, /* of a concatenation read through guards, which nest */
    MOST_DEFERRED_COST = 4,   /* of an operation that moves to its reader, which may repeat it */
    MOST_COUNTED_NODES = 64,  /* behind a value; with more, it is dear enough to store anyway */
};

/* What a byte costs in a cache, as a part of its cost in main memory. */
static const double cached_share = 0.25;

/* Of a stencil's reads in one column, a tile (stencil.c) leaves about this part to do again. */
static const double tiled_share = 0.25;

/* An attention's score is computed between two products, by few threads, which wait for it. */
static const double score_weight = 16;

/* Of writing and reading a value, the part that is left where it is written anyway. */
static const double reading_share = 0.5;

/* For one element. */
typedef struct effort {
    double instructions;
    double bytes;
} effort;

static double element_bytes(const pb_fusion_input *input, pb_value value) {
    return (double)pb_type_size(input->layout.storage_types[value]);
}

static bool is_loaded(const pb_read_tally *tally, pb_value value) {
    const pb_fusion_input *input = tally->input;
    return !pb_can_be_recomputed(pb_node_at(input->graph, value)) ||
           tally->grouping->of[value].group || tally->of[value].needs_memory ||
           input->layout.compute_times[value] == PB_PREPARED;
}

/* Of a value and all that is behind it, back to what is loaded for certain. Each node counts once:
 * one that is needed at several points is weighed again when it is visited itself. */
static effort effort_of(const pb_read_tally *tally, pb_value value) {
    const pb_fusion_input *input = tally->input;
    pb_value found[MOST_COUNTED_NODES] = {value};
    int32_t count = 1;
    effort total = {0};
    for (int32_t next = 0; next < count; next++) {
        const pb_node *node = pb_node_at(input->graph, found[next]);
        if (next > 0 && is_loaded(tally, found[next])) {
            double share = pb_value_size(input->graph, found[next]) /
                           fmax(1, pb_value_size(input->graph, value));
            total.instructions++;
            total.bytes += fmin(1, share) * element_bytes(input, found[next]);
            continue;
        }
        total.instructions += node->kind == PB_NODE_MAP ? pb_scalar_infos[node->op].cost : 1;
        for (int32_t i = 0; i < node->input_count && count < MOST_COUNTED_NODES; i++) {
            pb_value source = pb_under_views(input->graph, node->inputs[i]);
            bool is_new = input->layout.compute_times[source] != PB_GENERATED;
            for (int32_t k = 0; k < count; k++) {
                is_new &= found[k] != source;
            }
            found[count] = source;
            count += is_new;
        }
    }
    return total;
}

static bool shares_a_column(const pb_value_reads *known, const pb_read *read) {
    int32_t last = read->point.rank - 1;
    for (const pb_read *earlier = known->reads.items; last > 0 && earlier < read; earlier++) {
        if (earlier->group == read->group && earlier->point.at[last] == read->point.at[last]) {
            return read->group->kind == PB_GROUP_MAP;
        }
    }
    return false;
}

/* How many different elements a read takes, at most. */
static double distinct_count(pb_index_pool *indices, const pb_read *read) {
    pb_index_vector variables = {0};
    for (int32_t axis = 0; axis < read->point.rank; axis++) {
        pb_index_collect(indices, read->point.at[axis], PB_INDEX_VARIABLE, &variables);
    }
    double count = 1;
    PB_EACH (variable, variables) {
        count *= (double)pb_index_typical(indices, pb_index_at(indices, *variable)->extent);
    }
    return count;
}

/* How many elements the reader would compute. What a run of gathers shares is computed once a run.
 * Beside those gathers a cheap step of it is as good as free, and storing each such step that a
 * chain forks at would take many launches. */
static double computed_count(const pb_read_tally *tally, pb_value value, const pb_read *read) {
    const pb_node *node = pb_node_at(tally->input->graph, value);
    double run = read->group->kind == PB_GROUP_MAP ? (double)tally->of[read->group->root].run : 0;
    double distinct = run > 1 ? distinct_count(tally->input->indices, read) : 0;
    if (run > 1 && read->count >= run * distinct) {
        bool is_cheap =
            node->kind == PB_NODE_MAP && pb_scalar_infos[node->op].cost <= MOST_DEFERRED_COST;
        return is_cheap ? distinct : read->count / run;
    }
    return read->count * (shares_a_column(&tally->of[value], read) ? tiled_share : 1);
}

static bool is_cheaper_stored(const pb_read_tally *tally, pb_value value) {
    const pb_fusion_input *input = tally->input;
    const pb_value_reads *known = &tally->of[value];
    double size = pb_value_size(input->graph, value);
    double reads = 0;
    double scores = 0;
    double kernels = 0; /* each brings the inputs from memory once */
    PB_EACH (read, known->reads) {
        reads += computed_count(tally, value, read);
        scores += read->group->kind == PB_GROUP_ATTENTION ? read->count : 0;
        kernels += pb_is_first_read(known, read);
    }
    if (kernels == 1 && reads <= size) {
        return false;
    }
    effort each = effort_of(tally, value);
    bool is_cached = size * element_bytes(input, value) <= (double)input->target->cached_bytes;
    double byte_cost = input->target->byte_cost * (is_cached ? cached_share : 1);
    double recomputed = (reads + (score_weight - 1) * scores) * each.instructions +
                        fmin(reads, kernels * size) * each.bytes * byte_cost;
    double traffic = each.bytes + (1 + kernels) * element_bytes(input, value);
    double stored =
        input->target->launch_cost + size * (each.instructions + traffic * byte_cost) + reads;
    return stored < recomputed;
}

/* Whether the kernel's source would grow too long with that many copies of the node in it. */
static bool overfills(const pb_read_tally *tally, const pb_read *read, const pb_node *node,
                      int64_t copies) {
    const pb_fusion_input *input = tally->input;
    pb_source_size size = tally->sizes.items[read->group->number];
    return size.input_count + node->input_count > PB_MOST_FUSED_INPUTS ||
           size.term_count + copies * pb_larger(pb_source_terms(node), 1) > PB_MOST_FUSED_TERMS ||
           read->depth > MOST_NESTED_GUARDS ||
           pb_tuple_complexity(input->indices, &read->point) > PB_MOST_COMPOSED_COMPLEXITY;
}

bool pb_should_be_stored(const pb_read_tally *tally, pb_value value) {
    const pb_fusion_input *input = tally->input;
    const pb_node *node = pb_node_at(input->graph, value);
    const pb_value_reads *known = &tally->of[value];
    bool is_view = node->kind == PB_NODE_VIEW;
    if (is_view && pb_node_at(input->graph, node->inputs[0])->kind != PB_NODE_VIEW) {
        return false; /* it is only an address; and it may be far larger than its source */
    }
    if (known->needs_memory || known->reads.count > MOST_RECOMPUTATIONS ||
        (node->kind == PB_NODE_CONCAT && node->input_count > MOST_SELECTED_PIECES)) {
        return true;
    }
    int64_t copies = 0;
    PB_EACH (read, known->reads) {
        copies += 1 + read->repeats;
    }
    PB_EACH (read, known->reads) {
        if (overfills(tally, read, node, copies) ||
            (read->group->block != node->block && !is_view)) {
            return true;
        }
    }
    bool only_attends = true;
    PB_EACH (read, known->reads) {
        only_attends &= read->group->kind == PB_GROUP_ATTENTION;
    }
    return !is_view && !(only_attends && pb_appends_to_cache(input->graph, node)) &&
           is_cheaper_stored(tally, value);
}

/* The part of an operand's bytes that moving its user to another kernel adds to the traffic, where
 * writing and reading it once counts as all. */
static double added_share(const pb_read_tally *tally, pb_value user, pb_value operand) {
    const pb_fusion_input *input = tally->input;
    pb_value source = pb_under_views(input->graph, operand);
    const pb_value_reads *known = &tally->of[source];
    PB_EACH (read, known->reads) {
        if (read->group == tally->of[user].reads.items[0].group) {
            return 0;
        }
    }
    if (input->layout.compute_times[source] == PB_GENERATED) {
        return 0;
    }
    const pb_group *group = tally->grouping->of[source].group;
    if (group && group != tally->grouping->of[user].group) { /* it is loaded on either side */
        return 0;
    }
    bool is_written = group && known->reads.count + tally->of[operand].reads.count > 0;
    return is_written ? reading_share : 1.0 / (double)pb_larger(input->use_counts[source], 1);
}

/* It is cheap, and storing it costs more than bringing its reader what it is made from: that is
 * smaller (it is a widening cast), is read there anyway (it is the square in a norm), or is stored
 * for others too. */
bool pb_is_better_deferred(const pb_read_tally *tally, pb_value value) {
    const pb_fusion_input *input = tally->input;
    const pb_node *node = pb_node_at(input->graph, value);
    const pb_value_reads *known = &tally->of[value];
    if (node->kind != PB_NODE_MAP || pb_scalar_infos[node->op].cost > MOST_DEFERRED_COST ||
        known->is_read_in_group || known->needs_memory || known->reads.count != 1 ||
        known->reads.items[0].count > pb_value_size(input->graph, value)) {
        return false;
    }
    double bytes = 0;
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value source = pb_under_views(input->graph, node->inputs[i]);
        if (i == 0 || node->inputs[i] != node->inputs[0]) {
            bytes += pb_value_size(input->graph, source) * element_bytes(input, source) *
                     added_share(tally, value, node->inputs[i]);
        }
    }
    return bytes < pb_value_size(input->graph, value) * element_bytes(input, value);
}
