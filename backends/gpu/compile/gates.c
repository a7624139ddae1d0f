/* Plans of gates. One that is too thin for tiles is a reduction for each gate. Any other is a
 * contraction in which each unit's gates are neighbouring columns, so that one thread finishes them
 * all. */
#include "gpu/compile/selectors.h"
#include "layout/dequantize.h"
#include "passes/quantized_matrix.h"
#include "select/select.h"

static int64_t gate_count(pb_index_pool *indices, const pb_plan *plan) {
    return pb_axes_typical(indices, &plan->depth);
}

/* The weights as a constant [batch, ...]. `order` has the other three axes: 0 for the sum, 1 for
 * the gates and 2 for the units. Gates past the plan's own are zeros. */
static pb_storage rearrange_weights(pb_schedule *schedule, const pb_plan *plan,
                                    const int32_t order[3], int64_t gates) {
    pb_index_pool *indices = schedule->indices;
    const pb_operand *weights = &plan->operands[1];
    pb_rearrangement view = {
        {4,
         {pb_axes_size(indices, &plan->batch), pb_axes_size(indices, &plan->inner),
          plan->depth.extents.at[0], plan->columns.extents.at[0]}},
        {4},
        {4}};
    for (int32_t place = 0; place < view.shape.rank; place++) {
        int32_t axis = place == 0 ? 0 : 1 + order[place - 1];
        view.shape.at[place] =
            axis == 2 ? pb_index_constant(indices, gates) : view.source_shape.at[axis];
        view.subscripts.at[axis] = pb_index_variable(indices, place, view.shape.at[place]);
    }
    view.guard = pb_guard_require_within(indices, view.guard, view.subscripts.at[2],
                                         view.source_shape.at[2]);
    return pb_storage_rearranged(schedule, weights->constant,
                                 pb_term_type(&schedule->terms, weights->term), &view);
}

/* An element of a row-major storage that has the batch's axes and then these two groups. */
static pb_term load_at(pb_schedule *schedule, const pb_plan *plan, pb_storage storage,
                       const pb_axes *outer, const pb_axes *inner) {
    pb_axes axes = pb_axes_join(schedule->indices, &plan->batch, outer);
    axes = pb_axes_join(schedule->indices, &axes, inner);
    return pb_term_load(&schedule->terms, schedule->storages.items[storage].type, storage,
                        pb_axes_position(schedule->indices, &axes));
}

static pb_plan as_reduction(pb_schedule *schedule, const pb_plan *plan) {
    pb_index_pool *indices = schedule->indices;
    pb_term_pool *terms = &schedule->terms;
    pb_term right = plan->operands[1].term;
    if (plan->operands[1].constant != PB_NONE) {
        pb_storage along_sum =
            rearrange_weights(schedule, plan, (int32_t[]){2, 1, 0}, gate_count(indices, plan));
        pb_axes columns = pb_axes_join(indices, &plan->columns, &plan->depth);
        right = load_at(schedule, plan, along_sum, &columns, &plan->inner);
    }
    pb_axes points = pb_axes_join(indices, &plan->rows, &plan->columns);
    pb_plan sums = {PB_PLAN_REDUCE, plan->label,
                    .rows = pb_axes_join(indices, &plan->batch, &points), .inner = plan->inner,
                    .row_stores = plan->stores};
    pb_term left = pb_term_cast(terms, plan->operands[0].term, plan->accumulator);
    for (int64_t gate = 0; gate < gate_count(indices, plan); gate++) {
        pb_index number = pb_index_constant(indices, gate);
        pb_term weight = pb_term_substitute(terms, right, plan->depth.variables.at, &number, 1);
        weight = pb_term_cast(terms, weight, plan->accumulator);
        PB_PUSH(schedule->arena, sums.reductions,
                {PB_ADD, pb_term_op(terms, PB_MUL, left, weight, PB_NO_TERM)});
    }
    pb_plan_normalize(terms, &sums);
    return sums;
}

/* The gates are padded to a power of two, which divides a tile's columns. It leaves the right
 * operand as the plan has it. */
static pb_plan with_gates_innermost(pb_index_pool *indices, const pb_plan *plan) {
    pb_tuple padded = {
        1, {pb_index_constant(indices, gate_count(indices, plan) > 2 ? PB_MOST_GATES : 2)}};
    pb_axes gates = pb_plan_fresh_axes(indices, plan, &padded, 0);
    pb_plan product = *plan;
    product.kind = PB_PLAN_CONTRACT;
    product.has_gates = true;
    product.columns = pb_axes_join(indices, &plan->columns, &gates);
    product.depth = (pb_axes){0};
    return product;
}

static pb_operand interleave_weights(pb_schedule *schedule, const pb_plan *plan,
                                     const pb_plan *product) {
    pb_index_pool *indices = schedule->indices;
    pb_axes gates = pb_axes_slice(&product->columns, 1, 1);
    const pb_operand *weights = &plan->operands[1];
    if (weights->dequantization.format) { /* there are two gates, and so no padding */
        const pb_dequantization *codes = pb_interleave_quantized(
            schedule->graph, &weights->dequantization, gate_count(indices, plan));
        return (pb_operand){pb_dequantized_operand(schedule, codes,
                                                   pb_term_type(&schedule->terms, weights->term),
                                                   pb_axes_position(indices, &plan->inner),
                                                   pb_axes_position(indices, &product->columns)),
                            .dequantization = *codes};
    }
    if (plan->operands[1].constant == PB_NONE) {
        /* The padding repeats the last gate, whose sums nothing then uses. */
        pb_index gate = pb_index_min(indices, gates.variables.at[0],
                                     pb_index_plus(indices, plan->depth.extents.at[0], -1));
        return (pb_operand){pb_term_substitute(&schedule->terms, plan->operands[1].term,
                                               plan->depth.variables.at, &gate, 1)};
    }
    pb_storage interleaved =
        rearrange_weights(schedule, plan, (int32_t[]){0, 2, 1}, pb_axes_typical(indices, &gates));
    return (pb_operand){load_at(schedule, plan, interleaved, &plan->inner, &product->columns),
                        pb_storage_node(schedule, interleaved)};
}

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    (void)settings;
    pb_schedule *schedule = selection->schedule;
    pb_plan product = with_gates_innermost(schedule->indices, plan);
    if (pb_gpu_is_thin(schedule, &product)) {
        pb_plan sums = as_reduction(schedule, plan);
        pb_select(selection, pb_plan_copy(schedule->arena, &sums));
        return;
    }
    product.operands[1] = interleave_weights(schedule, plan, &product);
    pb_select(selection, pb_plan_copy(schedule->arena, &product));
}

static const pb_method method = {"gates", .expand = expand};

bool pb_gpu_propose_gates(pb_candidates *list, const pb_plan *plan) {
    return pb_offer(list, &method, plan, NULL, 0);
}
