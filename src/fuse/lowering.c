/* Lowers by asking for one element of a value: a stored value gives a load, and any other is
 * computed from elements of its inputs. Views leave no trace but in addresses. The recursion is as
 * deep as a kernel is large, which materialisation bounds. */
#include "fuse/lowering.h"

#include <string.h>

#include "layout/dequantize.h"

static pb_term_pool *terms_of(const pb_lowering *lowering) {
    return &lowering->schedule->terms;
}

static const pb_node *node_at(const pb_lowering *lowering, pb_value value) {
    return pb_node_at(lowering->input->graph, value);
}

static pb_term widen(pb_term_pool *terms, pb_term term) {
    return pb_term_cast(terms, term, pb_type_widened(pb_term_type(terms, term)));
}

/* ---- Rounding ---- */

/* Whether each element of the result is one of an input's, perhaps but for its sign. */
static bool only_chooses(const pb_node *node) {
    bool chooses = node->op == PB_MIN || node->op == PB_MAX;
    if (node->kind == PB_NODE_MAP) {
        return chooses || node->op == PB_SELECT || node->op == PB_NEG || node->op == PB_ABS ||
               node->op == PB_COPY;
    }
    return node->kind == PB_NODE_REDUCE ? chooses : pb_can_be_recomputed(node);
}

/* An element of a value, rounded if the value's readers need that. */
static pb_term round_as_needed(const pb_lowering *lowering, pb_value value, pb_term term) {
    pb_storage home = lowering->stored->homes[value].storage;
    const pb_node *node = node_at(lowering, value);
    if (lowering->roundings[value].level == PB_ROUND_FREELY) {
        return term;
    }
    pb_type type = only_chooses(node) ? pb_type_widened(node->type) : node->type;
    /* Where `precision` narrows its storage, the kernel that stores it must agree with the rest. */
    if (node->type == PB_F32 && home != PB_NO_STORAGE) {
        type = lowering->schedule->storages.items[home].type;
    }
    pb_term_pool *terms = terms_of(lowering);
    return pb_term_cast(terms, pb_term_cast(terms, term, type), pb_type_widened(type));
}

/* An element of a map that adds or subtracts, from those of its inputs. */
static pb_term add_as_needed(const pb_lowering *lowering, const pb_node *sum, pb_term a,
                             pb_term b) {
    pb_term_pool *terms = terms_of(lowering);
    bool may_fuse = true;
    bool has_product = false;
    for (int32_t i = 0; i < 2; i++) {
        const pb_term_node *term = pb_term_at(terms, i == 0 ? a : b);
        has_product |= term->kind == PB_TERM_OP && term->op == PB_MUL;
        may_fuse &= lowering->roundings[sum->inputs[i]].level != PB_ROUND_ALWAYS ||
                    term->kind == PB_TERM_LOAD || term->kind == PB_TERM_CONSTANT ||
                    term->kind == PB_TERM_GIVEN;
    }
    if (sum->op == PB_SUB) {
        /* A softmax's exponent is a product less a maximum that another program may have found. */
        may_fuse &= has_product && pb_type_is(sum->type, PB_FLOAT) &&
                    !lowering->roundings[sum->inputs[0]].is_exponent;
    }
    /* Back ends fuse a product into a sum, and never into a difference. */
    pb_scalar_op op = may_fuse ? PB_ADD : PB_SUB;
    b = op == sum->op ? b : pb_term_op(terms, PB_NEG, b, PB_NO_TERM, PB_NO_TERM);
    return pb_term_op(terms, op, a, b, PB_NO_TERM);
}

/* ---- Loads ---- */

pb_term pb_lower_load(pb_lowering *lowering, pb_placement placement, const pb_tuple *point) {
    pb_type type = lowering->schedule->storages.items[placement.storage].type;
    return widen(terms_of(lowering),
                 pb_term_load(terms_of(lowering), type, placement.storage,
                              pb_placement_at(lowering->input->graph, placement, point)));
}

static pb_term load_constant(pb_lowering *lowering, pb_value value, pb_type type,
                             const pb_tuple *point) {
    pb_storage storage = pb_storage_constant(lowering->schedule, value, type);
    return pb_lower_load(lowering, pb_place_row_major(lowering->input->graph, value, storage),
                         point);
}

/* Loads a constant that is prepared with its axis along the kernel's fast one innermost, as the
 * weights of a depthwise convolution need to be. */
static pb_term load_constant_in_order(pb_lowering *lowering, pb_value value,
                                      const pb_tuple *point) {
    pb_schedule *schedule = lowering->schedule;
    const pb_node *node = pb_node_at(schedule->graph, value);
    int32_t fast = lowering->fast_variable == PB_NO_INDEX ? -1 : point->rank - 1;
    while (fast >= 0 &&
           !pb_index_uses(schedule->indices, point->at[fast], lowering->fast_variable)) {
        fast--;
    }
    pb_tuple after = pb_tuple_slice(&node->shape, fast + 1, point->rank - fast - 1);
    if (fast < 0 ||
        pb_index_equals(schedule->indices, pb_shape_size(schedule->indices, &after), 1)) {
        return load_constant(lowering, value, node->type, point);
    }
    pb_rearrangement transposed = {node->shape, {point->rank}, {point->rank}};
    pb_tuple moved = {point->rank};
    for (int32_t place = 0; place < point->rank; place++) {
        int32_t axis = place == point->rank - 1 ? fast : place + (place >= fast);
        transposed.shape.at[place] = node->shape.at[axis];
        transposed.subscripts.at[axis] =
            pb_index_variable(schedule->indices, place, node->shape.at[axis]);
        moved.at[place] = point->at[axis];
    }
    pb_storage storage = pb_storage_rearranged(schedule, value, node->type, &transposed);
    pb_index offset = pb_flatten(schedule->indices, &moved, &transposed.shape);
    return widen(terms_of(lowering), pb_term_load(terms_of(lowering), node->type, storage, offset));
}

pb_index pb_buffered_offset(const pb_schedule *schedule, const pb_buffered_value *buffered,
                            const pb_tuple *point) {
    pb_index_pool *indices = schedule->indices;
    pb_index row = pb_index_sub(indices, point->at[buffered->axes[0]], buffered->origins[0]);
    pb_index column = pb_index_sub(indices, point->at[buffered->axes[1]], buffered->origins[1]);
    pb_index line = pb_index_mod(indices, row, pb_index_constant(indices, buffered->line_count));
    return pb_index_add(indices, pb_index_times(indices, line, schedule->target->line_buffer_width),
                        column);
}

/* ---- Nodes ---- */

/* Widening is left to the kernel, so that a weight takes no more room than it came in. */
static bool only_widens(const pb_graph *graph, const pb_node *node) {
    return pb_node_is_map(node, PB_CAST) &&
           pb_type_size(node->type) > pb_type_size(pb_node_at(graph, node->inputs[0])->type);
}

static pb_term lower_map(pb_lowering *lowering, const pb_node *node, const pb_tuple *point) {
    pb_term_pool *terms = terms_of(lowering);
    pb_term operands[PB_MAX_OPERANDS] = {0};
    for (int32_t i = 0; i < node->input_count; i++) {
        operands[i] = pb_lower(lowering, node->inputs[i], point);
    }
    if (node->op == PB_NARROW) {
        return operands[0];
    }
    if (node->op == PB_DEQUANTIZE) {
        return pb_term_dequantize(terms, node->format, operands[0], operands[1], operands[2]);
    }
    if (node->op == PB_ADD || node->op == PB_SUB) {
        return add_as_needed(lowering, node, operands[0], operands[1]);
    }
    if (node->op == PB_CAST) {
        return widen(terms, pb_term_cast(terms, operands[0], node->type));
    }
    if (node->op == PB_BITCAST) {
        pb_type stored = node_at(lowering, node->inputs[0])->type;
        return widen(terms,
                     pb_term_bitcast(terms, pb_term_cast(terms, operands[0], stored), node->type));
    }
    return pb_term_op(terms, node->op, operands[0], operands[1], operands[2]);
}

/* `inside`, which is the source's element, under the view's guard. */
static pb_term apply_guard(pb_lowering *lowering, const pb_node *view, const pb_tuple *point,
                           pb_term inside) {
    pb_term_pool *terms = terms_of(lowering);
    pb_tuple own = pb_shape_coordinates(terms->indices, &view->shape);
    pb_guard guard = pb_guard_substitute(terms->indices, view->guard, own.at, point->at, own.rank);
    return pb_term_guard(terms, guard, inside,
                         widen(terms, pb_term_constant(terms, view->type, view->fill)));
}

/* A piece that the point cannot lie in is not lowered. */
static pb_term lower_concat(pb_lowering *lowering, const pb_node *node, const pb_tuple *point) {
    pb_index_pool *indices = lowering->input->indices;
    pb_term result = PB_NO_TERM;
    pb_tuple within = *point;
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_index position = within.at[node->axis];
        pb_index extent = node_at(lowering, node->inputs[i])->shape.at[node->axis];
        pb_index beyond = pb_index_sub(indices, position, extent);
        if (i == node->input_count - 1 || !pb_index_proves_nonnegative(indices, beyond)) {
            pb_term piece = pb_lower(lowering, node->inputs[i], &within);
            pb_guard has_begun = pb_guard_require(indices, (pb_guard){0}, position);
            result = result ? pb_term_guard(terms_of(lowering), has_begun, piece, result) : piece;
            if (pb_index_proves_less(indices, position, extent)) {
                break;
            }
        }
        within.at[node->axis] = beyond;
    }
    return result;
}

/* A kernel has one for each message, so that equal subscripts are one term. */
static int32_t fault_of(pb_lowering *lowering, const pb_node *node, pb_index extent) {
    pb_schedule *schedule = lowering->schedule;
    const char *message =
        pb_format(schedule->arena, "%s: an index is out of range for an axis of size %s",
                  node->origin, pb_index_format(schedule->indices, extent));
    int64_t fault = pb_map_get(&lowering->faults, message, strlen(message), schedule->faults.count);
    if (fault == schedule->faults.count) {
        pb_map_set(schedule->arena, &lowering->faults, message, strlen(message), fault);
        PB_PUSH(schedule->arena, schedule->faults, message);
    }
    return (int32_t)fault;
}

/* A position along an axis, checked at run time unless it is provably in range. */
static pb_index subscript_of(pb_lowering *lowering, const pb_node *node, pb_term position,
                             pb_index extent) {
    pb_term_pool *terms = terms_of(lowering);
    if (pb_term_at(terms, position)->type == PB_U64) { /* it must not wrap to a negative one */
        position =
            pb_term_op(terms, PB_MIN, position, pb_term_constant(terms, PB_U64, INT64_MAX), 0);
    }
    position = pb_term_cast(terms, position, PB_I64);
    pb_index known = pb_term_as_index(terms, position);
    if (known != PB_NO_INDEX && pb_index_proves_nonnegative(terms->indices, known) &&
        pb_index_proves_less(terms->indices, known, extent)) {
        return known;
    }
    int32_t fault = fault_of(lowering, node, extent);
    return node->kind == PB_NODE_SCATTER
               ? pb_term_subscript_or_extent(terms, position, extent, fault)
               : pb_term_subscript(terms, position, extent, fault);
}

pb_tuple pb_lower_indices(pb_lowering *lowering, const pb_node *node, const pb_tuple *point) {
    const pb_graph *graph = lowering->input->graph;
    int32_t first = node->kind == PB_NODE_GATHER ? 1 : 2;
    int32_t index_rank = pb_node_at(graph, node->inputs[first])->shape.rank;
    pb_tuple index_point = pb_tuple_slice(point, 0, index_rank);
    pb_tuple rest = pb_tuple_slice(point, index_rank, point->rank - index_rank);
    pb_tuple subscripts = {0};
    for (int32_t i = first; i < node->input_count; i++) {
        pb_index extent = pb_node_at(graph, node->inputs[0])->shape.at[i - first];
        pb_term position = pb_lower(lowering, node->inputs[i], &index_point);
        pb_tuple_append(graph->indices, &subscripts,
                        subscript_of(lowering, node, position, extent));
    }
    return pb_tuple_join(graph->indices, &subscripts, &rest);
}

static pb_term lower_gather(pb_lowering *lowering, pb_value value, const pb_tuple *point) {
    pb_term_pool *terms = terms_of(lowering);
    const pb_node *node = node_at(lowering, value);
    pb_tuple source_point = pb_lower_indices(lowering, node, point);
    const pb_dequantization *table = lowering->input->dequantizations[value];
    if (table) {
        return pb_dequantized_element(lowering->schedule, table, source_point.at[1],
                                      source_point.at[0]);
    }
    pb_term element = pb_lower(lowering, node->inputs[0], &source_point);
    /* Empty data has nothing to read, but the indices must still be evaluated, to fail the run. */
    pb_index sum = pb_index_constant(terms->indices, 0);
    pb_guard not_empty = {0};
    for (int32_t i = 0; i < node->input_count - 1; i++) {
        pb_index extent = node_at(lowering, node->inputs[0])->shape.at[i];
        not_empty =
            pb_guard_require(terms->indices, not_empty, pb_index_plus(terms->indices, extent, -1));
        sum = pb_index_add(terms->indices, sum, source_point.at[i]);
    }
    pb_term failure = pb_term_cast(terms, pb_term_index(terms, sum), pb_type_widened(node->type));
    return pb_term_guard(terms, not_empty, element, failure);
}

static pb_term compute(pb_lowering *lowering, pb_value value, const pb_tuple *point) {
    pb_term_pool *terms = terms_of(lowering);
    const pb_node *node = node_at(lowering, value);
    if (lowering->input->layout.compute_times[value] == PB_RUN_TIME) {
        PB_PUSH(lowering->input->arena, lowering->elements, {value, *point});
    }
    switch (node->kind) {
    case PB_NODE_LITERAL:
        return widen(terms,
                     pb_term_constant(terms, node->type, pb_bits_load(node->type, node->data, 0)));
    case PB_NODE_INDEX: {
        pb_tuple own = pb_shape_coordinates(lowering->input->indices, &node->shape);
        return pb_term_index(terms, pb_index_substitute(lowering->input->indices, node->expression,
                                                        own.at, point->at, own.rank));
    }
    case PB_NODE_MAP:
        return lower_map(lowering, node, point);
    case PB_NODE_VIEW: {
        pb_tuple source_point = pb_source_point(lowering->input->graph, node, point);
        return apply_guard(lowering, node, point,
                           pb_lower(lowering, node->inputs[0], &source_point));
    }
    case PB_NODE_CONCAT:
        return lower_concat(lowering, node, point);
    case PB_NODE_GATHER:
        return lower_gather(lowering, value, point);
    default:
        pb_fail(lowering->input->arena, PB_INTERNAL,
                "internal error: %s: a %s is neither stored nor fused", node->origin,
                pb_node_kind_name(node->kind));
    }
}

static pb_term lower_anew(pb_lowering *lowering, pb_value value, const pb_tuple *point) {
    const pb_node *node = node_at(lowering, value);
    pb_placement home = lowering->stored->homes[value];
    if (lowering->input->layout.compute_times[value] == PB_PREPARED && node->kind != PB_NODE_VIEW &&
        !only_widens(lowering->input->graph, node)) {
        return load_constant_in_order(lowering, value, point);
    }
    if (home.storage != PB_NO_STORAGE &&
        lowering->stored->members[value].group != lowering->group) {
        return pb_lower_load(lowering, home, point);
    }
    PB_EACH (buffered, lowering->buffered) {
        if (buffered->value == value) {
            return pb_term_load(terms_of(lowering), pb_type_widened(node->type), buffered->storage,
                                pb_buffered_offset(lowering->schedule, buffered, point));
        }
    }
    return compute(lowering, value, point);
}

pb_lowering pb_lowering_with_buffers(const pb_lowering *lowering, pb_buffered_vector buffered) {
    pb_lowering fresh = *lowering;
    fresh.buffered = buffered;
    fresh.known = fresh.faults = (pb_map){0};
    fresh.elements = (pb_element_vector){0};
    return fresh;
}

pb_term pb_lower(pb_lowering *lowering, pb_value value, const pb_tuple *point) {
    pb_element key = {value, *point};
    pb_term term = (pb_term)pb_map_get(&lowering->known, &key, sizeof key, PB_NO_TERM);
    if (term == PB_NO_TERM) {
        term = round_as_needed(lowering, value, lower_anew(lowering, value, point));
        pb_map_set(lowering->input->arena, &lowering->known, &key, sizeof key, term);
    }
    return term;
}

void pb_lower_element_as(pb_lowering *lowering, pb_element element, pb_term term) {
    pb_map_set(lowering->input->arena, &lowering->known, &element, sizeof element,
               round_as_needed(lowering, element.value, term));
    PB_PUSH(lowering->input->arena, lowering->elements, element);
}

void pb_lower_as(pb_lowering *lowering, pb_value value, pb_term term) {
    pb_lower_element_as(lowering, (pb_element){value, lowering->stored->members[value].point},
                        term);
}

void pb_lower_as_given(pb_lowering *lowering, pb_value value, int32_t number) {
    pb_type type = pb_type_widened(node_at(lowering, value)->type);
    pb_lower_as(lowering, value, pb_term_given(terms_of(lowering), type, number));
}

/* ---- A contraction's operands ---- */

static pb_operand dequantize(const pb_lowering *lowering, const pb_node *contraction,
                             const pb_tuple *point, pb_type type,
                             const pb_dequantization *dequantization) {
    const pb_tuple *shape = &node_at(lowering, contraction->inputs[1])->shape;
    int32_t sums = contraction->contraction.sums;
    pb_tuple parts[] = {pb_tuple_slice(point, 0, sums), pb_tuple_slice(shape, 0, sums),
                        pb_tuple_slice(point, sums, shape->rank - sums),
                        pb_tuple_slice(shape, sums, shape->rank - sums)};
    pb_term element =
        pb_dequantized_operand(lowering->schedule, dequantization, type,
                               pb_flatten(lowering->input->indices, &parts[0], &parts[1]),
                               pb_flatten(lowering->input->indices, &parts[2], &parts[3]));
    return (pb_operand){element, .dequantization = *dequantization};
}

/* Whether the weights are also a table that a gather reads, as a tied embedding is, and the product
 * has too few rows to gain from a second, packed copy of them. */
static bool shares_table(const pb_graph *graph, const pb_node *product, pb_value weights) {
    const double most_rows = 4;
    pb_tuple rows =
        pb_tuple_slice(&product->shape, product->contraction.batch, product->contraction.rows);
    if (pb_shape_is_static(graph->indices, &rows) || pb_typical_size(graph, &rows) > most_rows) {
        return false;
    }
    bool found = false;
    for (pb_value value = weights + 1; !found && value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        const pb_node *table =
            node->kind == PB_NODE_GATHER ? pb_node_at(graph, node->inputs[0]) : NULL;
        found = table && (only_widens(graph, table) ? table : node)->inputs[0] == weights;
    }
    return found;
}

pb_operand pb_lower_operand(pb_lowering *lowering, pb_value contraction, int32_t side, pb_type type,
                            const pb_tuple *point) {
    const pb_fusion_input *input = lowering->input;
    const pb_node *user = node_at(lowering, contraction);
    if (side == 1 && input->dequantizations[contraction]) {
        return dequantize(lowering, user, point, type, input->dequantizations[contraction]);
    }
    pb_value value = user->inputs[side];
    const pb_node *node = node_at(lowering, value);
    pb_value source = node->kind == PB_NODE_VIEW ? node->inputs[0] : value;
    bool is_packable = pb_is_packable(input->graph, input->layout.compute_times, value);

    /* Weights of a matrix product that the graph widens to f32 stay narrow in memory. */
    const pb_node *wide = node_at(lowering, source);
    bool is_widened = only_widens(input->graph, wide) && wide->type == PB_F32 &&
                      pb_type_is(node_at(lowering, wide->inputs[0])->type, PB_FLOAT);
    pb_value stored = is_widened ? wide->inputs[0] : source;
    bool is_as_stored = is_packable &&
                        (user->contraction.sums == 1 || input->target->narrows_only_weights) &&
                        (type == wide->type || type == node_at(lowering, stored)->type);
    is_packable &= !(is_as_stored && side == 1 && shares_table(input->graph, user, stored));

    pb_term term;
    if (input->layout.compute_times[source] != PB_PREPARED || (is_widened && is_as_stored)) {
        term = pb_lower(lowering, value, point);
    } else if (source == value) { /* a constant is prepared in the operand's type */
        term = load_constant(lowering, source, type, point);
    } else {
        pb_tuple source_point = pb_source_point(input->graph, node, point);
        term = apply_guard(lowering, node, point,
                           load_constant(lowering, source, type, &source_point));
    }
    return (pb_operand){pb_term_cast(terms_of(lowering), term, type), is_packable ? value : PB_NONE,
                        user->contraction.format,
                        .may_be_rounded = side == 0 && user->contraction.may_round_left,
                        .may_be_split = side == 0 && user->contraction.may_split_left};
}
