/* Adds a copy where a contraction would read an operand badly.
 *
 * A contraction reads each element many times, and wants runs along its sums. A copy is stored in
 * row-major order, so a view under it and the inverse view over it choose a layout. When a kernel
 * computes the source, the copy joins that kernel's epilogue and costs nothing.
 *
 * Values that are prepared also move to the top level here, where back ends can add to them. */
#include "layout/layout.h"
#include "passes/rewrite.h"

enum {
    /* Reading each element this often pays for one pass that narrows it. */
    REUSE_THAT_PAYS = 32,
    /* With fewer channels, a window needs its neighbouring columns in the same run, and so a
     * stored border in place of a guard. So does any padding but zeros. */
    FEW_CHANNELS = 16,
};

typedef struct copier {
    const pb_target *target;
    const pb_compute_time *compute_times;
    const pb_layout *layouts;
    bool *is_fixed; /* it is prepared, or is elementwise work on such values: quantised weights */
} copier;

/* One operand, in the old graph. */
typedef struct operand {
    const pb_graph *graph;
    const pb_node *node;
    uint32_t sums, frees; /* its summed axes, and its rows or columns: a bit for each */
    double reuse;
    pb_type type;   /* that it is multiplied in */
    bool is_planar; /* it is a window that the target reads in any layout */
} operand;

static pb_value copy_of(pb_graph *graph, pb_value value) {
    return pb_node_map(graph, PB_COPY, value, PB_NONE, PB_NONE);
}

/* The last summed axis that is longer than 1, or -1. */
static int32_t last_long_sum(const operand *side) {
    int32_t axis = side->node->shape.rank - 1;
    while (axis >= 0 && (!(side->sums >> axis & 1) ||
                         pb_index_equals(side->graph->indices, side->node->shape.at[axis], 1))) {
        axis--;
    }
    return axis;
}

/* The source's axis that the innermost sum walks and no window slides along, or -1. */
static int32_t channel_axis(const operand *side, int32_t last_sum) {
    const pb_node *view = side->node;
    int32_t channel = -1;
    bool slides = false;
    for (int32_t i = 0; i < view->subscripts.rank; i++) {
        uint32_t used =
            pb_axes_used(side->graph->indices, &view->shape, &view->subscripts.at[i], 1);
        if (used & side->frees) {
            slides |= (used & side->sums) != 0;
        } else if (used >> last_sum & 1) {
            channel = i;
        }
    }
    return slides ? channel : -1;
}

/* Whether the guard only keeps each subscript inside the source. */
static bool guard_is_border(const operand *side, const pb_tuple *source_shape) {
    pb_index_pool *indices = side->graph->indices;
    pb_guard border = {0};
    for (int32_t i = 0; i < source_shape->rank; i++) {
        border = pb_guard_require_within(indices, border, side->node->subscripts.at[i],
                                         source_shape->at[i]);
    }
    int32_t count = border.count;
    for (int32_t i = 0; i < side->node->guard.count; i++) {
        border = pb_guard_require(indices, border, side->node->guard.conditions[i]);
    }
    return count > 0 && border.count == count && side->node->guard.count == count;
}

/* The window, over a copy of its source that has `channel` innermost and perhaps a border. */
static pb_value copy_under_window(pb_graph *graph, const pb_node *window, pb_value source,
                                  int32_t channel, bool with_border) {
    pb_index_pool *indices = graph->indices;
    const pb_tuple *source_shape = &pb_node_at(graph, source)->shape;
    int32_t rank = source_shape->rank;
    pb_tuple shape = {rank};
    pb_tuple into_source = {rank};
    pb_tuple into_copy = {rank};
    pb_guard inside = {0};
    for (int32_t place = 0; place < rank; place++) {
        int32_t axis = place == rank - 1 ? channel : place + (place >= channel);
        pb_index subscript = window->subscripts.at[axis];
        int64_t low = with_border ? pb_index_at(indices, subscript)->low : 0;
        into_copy.at[place] = pb_index_plus(indices, subscript, -low);
        shape.at[place] =
            with_border
                ? pb_index_plus(indices, pb_index_data_bound(indices, into_copy.at[place]), 1)
                : source_shape->at[axis];
        into_source.at[axis] =
            pb_index_plus(indices, pb_index_variable(indices, place, shape.at[place]), low);
        inside =
            pb_guard_require_within(indices, inside, into_source.at[axis], source_shape->at[axis]);
    }
    pb_value copy = copy_of(
        graph, pb_node_guarded_view(graph, source, &shape, &into_source, inside, window->fill));
    return pb_node_guarded_view(graph, copy, &window->shape, &into_copy,
                                with_border ? (pb_guard){0} : window->guard, window->fill);
}

/* The replacement for a viewed operand that lies badly, or PB_NONE. */
static pb_value rearrange_view(pb_rewrite *rewrite, const operand *side, pb_value value) {
    const copier *state = rewrite->state;
    const pb_node *view = side->node;
    const pb_node *source = pb_node_at(side->graph, view->inputs[0]);
    int32_t last_sum = last_long_sum(side);
    if (last_sum < 0) {
        return PB_NONE;
    }
    bool starts_a_run = pb_view_distance(side->graph, state->layouts, view, last_sum, 1) == 1;
    int32_t channel = channel_axis(side, last_sum);
    if (channel >= 0 && side->is_planar) {
        return PB_NONE;
    }
    if (channel >= 0) {
        bool with_border =
            (pb_index_at(side->graph->indices, source->shape.at[channel])->high < FEW_CHANNELS ||
             view->fill != 0) &&
            guard_is_border(side, &source->shape);
        return starts_a_run && !with_border
                   ? PB_NONE
                   : copy_under_window(rewrite->to, view, rewrite->moved[view->inputs[0]], channel,
                                       with_border);
    }
    /* A run that breaks off, such as the heads of an attention put side by side. */
    pb_tuple inverse;
    bool mends_for_free = starts_a_run && state->layouts[value].strides[last_sum] != 1 &&
                          source->input_count > 0 && rewrite->use_counts[view->inputs[0]] == 1 &&
                          pb_invert_view(side->graph, view, &inverse);
    return mends_for_free ? copy_of(rewrite->to, rewrite->moved[value]) : PB_NONE;
}

/* Whether the value's storage has its own type, whatever the precision. */
static bool keeps_its_type(const pb_node *node) {
    return node->kind == PB_NODE_INPUT || node->kind == PB_NODE_VARIABLE ||
           node->kind == PB_NODE_PARAMETER || node->kind == PB_NODE_RESULT ||
           node->kind == PB_NODE_SCATTER || node->kind == PB_NODE_CUSTOM;
}

static pb_value copy_if_needed(pb_rewrite *rewrite, const operand *side, pb_value value) {
    const copier *state = rewrite->state;
    bool is_view = side->node->kind == PB_NODE_VIEW;
    if (state->is_fixed[pb_under_views(side->graph, value)]) {
        return rewrite->moved[value];
    }
    pb_value rearranged = is_view ? rearrange_view(rewrite, side, value) : PB_NONE;
    if (rearranged != PB_NONE) {
        return rearranged;
    }
    pb_value source = is_view ? side->node->inputs[0] : value;
    bool narrows = side->type != side->node->type;
    if (!narrows || side->reuse < REUSE_THAT_PAYS ||
        !keeps_its_type(pb_node_at(side->graph, source))) {
        return rewrite->moved[value];
    }
    pb_value copy = copy_of(rewrite->to, rewrite->moved[source]);
    return is_view
               ? pb_node_guarded_view(rewrite->to, copy, &side->node->shape,
                                      &side->node->subscripts, side->node->guard, side->node->fill)
               : copy;
}

static operand operand_of(const pb_graph *graph, const pb_target *target,
                          const pb_node *contraction, int32_t side) {
    pb_contraction axes = contraction->contraction;
    uint32_t sums = ((1U << axes.sums) - 1) << (axes.batch + (side == 0 ? axes.rows : 0));
    pb_tuple others =
        side == 0 ? pb_tuple_slice(&contraction->shape, axes.batch + axes.rows, axes.columns)
                  : pb_tuple_slice(&contraction->shape, axes.batch, axes.rows);
    pb_type type = pb_operand_type(graph, target, contraction, side);
    pb_tuple groups = pb_tuple_slice(&contraction->shape, 0, axes.batch);
    bool is_planar =
        side == 0 && pb_type_widened(type) == PB_F32 && !axes.format &&
        pb_shape_is_static(graph->indices, &others) &&
        pb_suits_planar(target, pb_typical_size(graph, &groups), pb_typical_size(graph, &others));
    return (operand){graph,
                     pb_node_at(graph, contraction->inputs[side]),
                     sums,
                     ~0U << axes.batch & ~sums,
                     pb_typical_size(graph, &others),
                     type,
                     is_planar};
}

static pb_value rewrite_node(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    const copier *state = rewrite->state;
    const pb_graph *graph = rewrite->from;
    if (state->is_fixed[original]) {
        bool may_move = !pb_node_has_symbols(graph, node);
        for (int32_t i = 0; i < node->input_count; i++) {
            may_move &= pb_node_at(rewrite->to, node->inputs[i])->block == 0;
        }
        rewrite->to->block = may_move ? 0 : node->block;
        return pb_node_add(rewrite->to, node);
    }
    if (node->kind != PB_NODE_CONTRACT) {
        return PB_NONE;
    }
    pb_value operands[2];
    for (int32_t i = 0; i < 2; i++) {
        operand side = operand_of(graph, state->target, pb_node_at(graph, original), i);
        operands[i] = copy_if_needed(rewrite, &side, pb_node_at(graph, original)->inputs[i]);
    }
    return pb_node_contract(rewrite->to, operands[0], operands[1], node->contraction, node->type);
}

pb_graph *pb_copy_operands(const pb_graph *graph, const pb_target *target) {
    copier state = {target, pb_find_compute_times(graph, target), pb_choose_layouts(graph)};
    state.is_fixed = PB_NEW(graph->arena, bool, graph->nodes.count);
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        bool is_fixed = (node->kind == PB_NODE_MAP || node->kind == PB_NODE_VIEW ||
                         node->kind == PB_NODE_CONCAT) &&
                        !pb_node_has_symbols(graph, node);
        for (int32_t i = 0; i < node->input_count; i++) {
            is_fixed &= state.is_fixed[node->inputs[i]];
        }
        state.is_fixed[value] = is_fixed || state.compute_times[value] != PB_RUN_TIME;
    }
    return pb_rewrite_graph(graph->arena, graph->indices, graph, rewrite_node, &state);
}
