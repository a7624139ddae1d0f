/* The cost model of fusion: storing a value against computing it wherever it is read. Costs are in
 * simple scalar instructions, at the typical sizes; the target prices bytes and launches. */
#include "fuse/fusion.h"

#include <math.h>

#include "base/integer.h"

enum {
    MOST_RECOMPUTATIONS = 64, /* copies of one node in all kernels' source */
    MOST_NESTED_GUARDS = 2,   /* around a computed value; each has code for borders of its own */
    MOST_SELECTED_PIECES = 4, /* of a concatenation that is read through guards */
    MOST_DEFERRED_COST = 4,   /* of an operation that may move from a producer to its reader */
    MOST_COUNTED_NODES = 64,  /* behind a value; with more, it is dear enough to store anyway */
};

/* A tensor up to this size stays in a cache between kernels, where bytes cost a part as much. */
static const double cached_bytes = 8 << 20;
static const double cached_share = 0.25;

/* Of a stencil's reads in one column, a tile (stencil.c) leaves about this part to do again. */
static const double tiled_share = 0.25;

/* An attention's score is computed between two products, by few threads, which wait for it. */
static const double score_weight = 16;

/* For one element. */
typedef struct effort {
    double instructions;
    double bytes;
} effort;

static double element_bytes(const pb_fusion *fusion, pb_value value) {
    return (double)pb_type_size(fusion->storage_types[value]);
}

bool pb_can_be_recomputed(const pb_node *node) {
    return node->kind == PB_NODE_MAP || node->kind == PB_NODE_VIEW ||
           node->kind == PB_NODE_CONCAT || node->kind == PB_NODE_GATHER;
}

bool pb_is_first_read(const pb_value_facts *facts, const pb_read *read) {
    const pb_read *earlier = read;
    while (earlier > facts->reads.items && earlier[-1].group != read->group) {
        earlier--;
    }
    return earlier == facts->reads.items;
}

static bool is_loaded(const pb_fusion *fusion, pb_value value) {
    const pb_value_facts *facts = &fusion->facts[value];
    return !pb_can_be_recomputed(pb_node_at(fusion->graph, value)) || facts->group ||
           facts->must_be_stored || fusion->compute_times[value] == PB_PREPARED;
}

/* Of a value and all that is behind it, back to what is loaded for certain. Each node counts once:
 * one that is needed at several points is weighed again when its own turn comes. */
static effort effort_of(const pb_fusion *fusion, pb_value value) {
    pb_value found[MOST_COUNTED_NODES] = {value};
    int32_t count = 1;
    effort total = {0};
    for (int32_t next = 0; next < count; next++) {
        const pb_node *node = pb_node_at(fusion->graph, found[next]);
        if (next > 0 && is_loaded(fusion, found[next])) {
            double share = pb_value_size(fusion->graph, found[next]) /
                           fmax(1, pb_value_size(fusion->graph, value));
            total.instructions++;
            total.bytes += fmin(1, share) * element_bytes(fusion, found[next]);
            continue;
        }
        total.instructions += node->kind == PB_NODE_MAP ? pb_scalar_infos[node->op].cost : 1;
        for (int32_t i = 0; i < node->input_count && count < MOST_COUNTED_NODES; i++) {
            pb_value source = pb_under_views(fusion->graph, node->inputs[i]);
            bool is_new = fusion->compute_times[source] != PB_GENERATED;
            for (int32_t k = 0; k < count; k++) {
                is_new &= found[k] != source;
            }
            found[count] = source;
            count += is_new;
        }
    }
    return total;
}

static bool shares_a_column(const pb_value_facts *facts, const pb_read *read) {
    int32_t last = read->point.rank - 1;
    for (const pb_read *earlier = facts->reads.items; last > 0 && earlier < read; earlier++) {
        if (earlier->group == read->group && earlier->point.at[last] == read->point.at[last]) {
            return read->group->kind == PB_GROUP_MAP;
        }
    }
    return false;
}

static bool is_cheaper_stored(const pb_fusion *fusion, pb_value value) {
    const pb_target *target = fusion->schedule->target;
    const pb_value_facts *facts = &fusion->facts[value];
    double size = pb_value_size(fusion->graph, value);
    double reads = 0;
    double scores = 0;
    double kernels = 0; /* each brings the inputs from memory once */
    PB_EACH (read, facts->reads) {
        reads += read->count * (shares_a_column(facts, read) ? tiled_share : 1);
        scores += read->group->kind == PB_GROUP_ATTENTION ? read->count : 0;
        kernels += pb_is_first_read(facts, read);
    }
    if (kernels == 1 && reads <= size) {
        return false;
    }
    effort each = effort_of(fusion, value);
    bool is_cached = size * element_bytes(fusion, value) <= cached_bytes;
    double byte_cost = target->byte_cost * (is_cached ? cached_share : 1);
    double recomputed = (reads + (score_weight - 1) * scores) * each.instructions +
                        fmin(reads, kernels * size) * each.bytes * byte_cost;
    double traffic = each.bytes + (1 + kernels) * element_bytes(fusion, value);
    double stored = target->launch_cost + size * (each.instructions + traffic * byte_cost) + reads;
    return stored < recomputed;
}

/* Whether the kernel's source would grow too long with that many copies of the node in it. */
static bool overfills(const pb_fusion *fusion, const pb_read *read, const pb_node *node,
                      int64_t copies) {
    return read->group->input_count + node->input_count > PB_MOST_FUSED_INPUTS ||
           read->group->term_count + copies > PB_MOST_FUSED_TERMS ||
           read->depth > MOST_NESTED_GUARDS ||
           pb_tuple_complexity(fusion->indices, &read->point) > PB_MOST_COMPOSED_COMPLEXITY;
}

bool pb_should_be_stored(pb_fusion *fusion, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    const pb_value_facts *facts = &fusion->facts[value];
    bool is_view = node->kind == PB_NODE_VIEW;
    if (is_view && pb_node_at(fusion->graph, node->inputs[0])->kind != PB_NODE_VIEW) {
        return false; /* it is only an address; and it may be far larger than its source */
    }
    if (facts->must_be_stored || facts->reads.count > MOST_RECOMPUTATIONS ||
        (node->kind == PB_NODE_CONCAT && node->input_count > MOST_SELECTED_PIECES)) {
        return true;
    }
    int64_t copies = 0;
    PB_EACH (read, facts->reads) {
        copies += 1 + read->repeats;
    }
    PB_EACH (read, facts->reads) {
        if (overfills(fusion, read, node, copies) ||
            (read->group->block != node->block && !is_view)) {
            return true;
        }
    }
    return !is_view && is_cheaper_stored(fusion, value);
}

/* The part of an operand's bytes that moving its user to another kernel adds to the traffic, where
 * writing and reading it once counts as all. */
static double added_share(const pb_fusion *fusion, const pb_value_facts *user, pb_value operand) {
    pb_value source = pb_under_views(fusion->graph, operand);
    const pb_value_facts *facts = &fusion->facts[source];
    PB_EACH (read, facts->reads) {
        if (read->group == user->reads.items[0].group) {
            return 0;
        }
    }
    if (fusion->compute_times[source] == PB_GENERATED) {
        return 0;
    }
    if (facts->group && facts->group != user->group) { /* it is loaded on either side */
        return 0;
    }
    bool is_written = facts->group && facts->reads.count + fusion->facts[operand].reads.count > 0;
    return is_written ? 0.5 : 1.0 / (double)pb_larger(facts->use_count, 1);
}

/* It is cheap, and storing it costs more than bringing its reader what it is made from: that is
 * smaller (it is a widening cast), is read there anyway (it is the square in a norm), or is stored
 * for others too. */
bool pb_is_better_deferred(const pb_fusion *fusion, pb_value value) {
    const pb_node *node = pb_node_at(fusion->graph, value);
    const pb_value_facts *facts = &fusion->facts[value];
    if (node->kind != PB_NODE_MAP || pb_scalar_infos[node->op].cost > MOST_DEFERRED_COST ||
        facts->is_read_in_group || facts->must_be_stored || facts->demands.count > 0 ||
        facts->reads.count != 1 ||
        facts->reads.items[0].count > pb_value_size(fusion->graph, value)) {
        return false;
    }
    double bytes = 0;
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_value source = pb_under_views(fusion->graph, node->inputs[i]);
        if (i == 0 || node->inputs[i] != node->inputs[0]) {
            bytes += pb_value_size(fusion->graph, source) * element_bytes(fusion, source) *
                     added_share(fusion, facts, node->inputs[i]);
        }
    }
    return bytes < pb_value_size(fusion->graph, value) * element_bytes(fusion, value);
}
