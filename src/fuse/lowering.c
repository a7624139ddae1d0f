/* Lowers by asking for one element of a value: a stored value gives a load, and any other is
 * computed from elements of its inputs. Views leave no trace but in addresses. The recursion is as
 * deep as a kernel is large, which placement bounds. */
#include "fuse/lowering.h"

static pb_term_pool *terms_of(const pb_lowering *lowering) {
    return &lowering->fusion->schedule->terms;
}

static pb_term widen(pb_term_pool *terms, pb_term term) {
    return pb_term_cast(terms, term, pb_type_widened(pb_term_at(terms, term)->type));
}

static pb_term load(pb_lowering *lowering, pb_placement placement, const pb_tuple *point) {
    pb_fusion *fusion = lowering->fusion;
    pb_type type = fusion->schedule->storages.items[placement.storage].type;
    return widen(terms_of(lowering), pb_term_load(terms_of(lowering), type, placement.storage,
                                                  pb_placement_at(fusion, placement, point)));
}

static pb_term load_constant(pb_lowering *lowering, pb_value value, pb_type type,
                             const pb_tuple *point) {
    pb_fusion *fusion = lowering->fusion;
    pb_storage storage = pb_storage_constant(fusion->schedule, value, type);
    return load(lowering, (pb_placement){value, storage, pb_dense_offset(fusion, value)}, point);
}

/* Loads a constant that is prepared with its axis along the kernel's fast one innermost, as the
 * weights of a depthwise convolution need to be. */
static pb_term load_constant_in_order(pb_lowering *lowering, pb_value value,
                                      const pb_tuple *point) {
    pb_schedule *schedule = lowering->fusion->schedule;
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
    int32_t order[PB_MAX_RANK];
    pb_tuple moved = *point;
    for (int32_t place = 0; place < point->rank; place++) {
        order[place] = place == point->rank - 1 ? fast : place + (place >= fast);
        moved.at[place] = point->at[order[place]];
    }
    schedule->graph->origin = node->origin;
    return load_constant(lowering, pb_node_transpose(schedule->graph, value, order), node->type,
                         &moved);
}

/* Widening is left to the kernel, so that a weight takes no more room than it came in. */
static bool only_widens(const pb_graph *graph, const pb_node *node) {
    return node->kind == PB_NODE_MAP && node->op == PB_CAST &&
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
    if (node->op == PB_ADD || node->op == PB_SUB) {
        return pb_add_as_needed(lowering->fusion, node, operands[0], operands[1]);
    }
    if (node->op == PB_CAST) {
        return widen(terms, pb_term_cast(terms, operands[0], node->type));
    }
    if (node->op == PB_BITCAST) {
        pb_type stored = pb_node_at(lowering->fusion->graph, node->inputs[0])->type;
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

static pb_term lower_view(pb_lowering *lowering, const pb_node *view, const pb_tuple *point) {
    pb_tuple source_point = pb_source_point(lowering->fusion, view, point);
    return apply_guard(lowering, view, point, pb_lower(lowering, view->inputs[0], &source_point));
}

static pb_term lower_concat(pb_lowering *lowering, const pb_node *node, const pb_tuple *point) {
    pb_index_pool *indices = lowering->fusion->indices;
    pb_term result = PB_NO_TERM;
    pb_tuple within = *point;
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_term piece = pb_lower(lowering, node->inputs[i], &within);
        pb_guard has_begun = pb_guard_require(indices, (pb_guard){0}, within.at[node->axis]);
        result = i == 0 ? piece : pb_term_guard(terms_of(lowering), has_begun, piece, result);
        pb_index extent =
            pb_node_at(lowering->fusion->graph, node->inputs[i])->shape.at[node->axis];
        within.at[node->axis] = pb_index_sub(indices, within.at[node->axis], extent);
    }
    return result;
}

static int32_t fault_for(pb_lowering *lowering, const pb_node *node, pb_index extent) {
    pb_schedule *schedule = lowering->fusion->schedule;
    PB_PUSH(schedule->arena, schedule->faults,
            pb_format(schedule->arena, "%s: an index is out of range for an axis of size %s",
                      node->origin, pb_index_format(schedule->indices, extent)));
    return schedule->faults.count - 1;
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
    return pb_term_subscript(terms, position, extent, fault_for(lowering, node, extent));
}

pb_tuple pb_lower_indices(pb_lowering *lowering, const pb_node *node, const pb_tuple *point,
                          pb_guard *not_empty) {
    const pb_graph *graph = lowering->fusion->graph;
    int32_t first = node->kind == PB_NODE_GATHER ? 1 : 2;
    int32_t index_rank = pb_node_at(graph, node->inputs[first])->shape.rank;
    pb_tuple index_point = pb_tuple_slice(point, 0, index_rank);
    pb_tuple rest = pb_tuple_slice(point, index_rank, point->rank - index_rank);
    pb_tuple subscripts = {0};
    *not_empty = (pb_guard){0};
    for (int32_t i = first; i < node->input_count; i++) {
        pb_index extent = pb_node_at(graph, node->inputs[0])->shape.at[i - first];
        pb_term position = pb_lower(lowering, node->inputs[i], &index_point);
        pb_tuple_append(graph->indices, &subscripts,
                        subscript_of(lowering, node, position, extent));
        *not_empty =
            pb_guard_require(graph->indices, *not_empty, pb_index_plus(graph->indices, extent, -1));
    }
    return pb_tuple_join(graph->indices, &subscripts, &rest);
}

static pb_term lower_gather(pb_lowering *lowering, const pb_node *node, const pb_tuple *point) {
    pb_term_pool *terms = terms_of(lowering);
    pb_guard not_empty;
    pb_tuple source_point = pb_lower_indices(lowering, node, point, &not_empty);
    pb_term element = pb_lower(lowering, node->inputs[0], &source_point);
    /* Empty data has nothing to read, but the indices must still be evaluated, to fail the run. */
    pb_index sum = pb_index_constant(terms->indices, 0);
    for (int32_t i = 0; i < node->input_count - 1; i++) {
        sum = pb_index_add(terms->indices, sum, source_point.at[i]);
    }
    pb_term failure = pb_term_cast(terms, pb_term_index(terms, sum), pb_type_widened(node->type));
    return pb_term_guard(terms, not_empty, element, failure);
}

static pb_term compute(pb_lowering *lowering, pb_value value, const pb_tuple *point) {
    pb_fusion *fusion = lowering->fusion;
    pb_term_pool *terms = terms_of(lowering);
    const pb_node *node = pb_node_at(fusion->graph, value);
    if (fusion->compute_times[value] == PB_RUN_TIME) {
        PB_PUSH(fusion->arena, lowering->elements, {value, *point});
    }
    switch (node->kind) {
    case PB_NODE_LITERAL:
        return widen(terms,
                     pb_term_constant(terms, node->type, pb_bits_load(node->type, node->data, 0)));
    case PB_NODE_INDEX: {
        pb_tuple own = pb_shape_coordinates(fusion->indices, &node->shape);
        return pb_term_index(terms, pb_index_substitute(fusion->indices, node->expression, own.at,
                                                        point->at, own.rank));
    }
    case PB_NODE_MAP:
        return lower_map(lowering, node, point);
    case PB_NODE_VIEW:
        return lower_view(lowering, node, point);
    case PB_NODE_CONCAT:
        return lower_concat(lowering, node, point);
    case PB_NODE_GATHER:
        return lower_gather(lowering, node, point);
    default:
        pb_fail(fusion->arena, PB_INTERNAL, "internal error: %s: a %s is neither stored nor fused",
                node->origin, pb_node_kind_name(node->kind));
    }
}

static pb_term lower_anew(pb_lowering *lowering, pb_value value, const pb_tuple *point) {
    pb_fusion *fusion = lowering->fusion;
    const pb_node *node = pb_node_at(fusion->graph, value);
    const pb_value_facts *facts = &fusion->facts[value];
    if (fusion->compute_times[value] == PB_PREPARED && node->kind != PB_NODE_VIEW &&
        !only_widens(fusion->graph, node)) {
        return load_constant_in_order(lowering, value, point);
    }
    if (facts->home.storage != PB_NO_STORAGE && facts->group != lowering->group) {
        return load(lowering, facts->home, point);
    }
    pb_term supplied = lowering->supply ? lowering->supply(lowering, value, point) : PB_NO_TERM;
    return supplied ? supplied : compute(lowering, value, point);
}

pb_term pb_lower(pb_lowering *lowering, pb_value value, const pb_tuple *point) {
    pb_element key = {value, *point};
    pb_term term = (pb_term)pb_map_get(&lowering->known, &key, sizeof key, PB_NO_TERM);
    if (term == PB_NO_TERM) {
        term = pb_round_as_needed(lowering->fusion, value, lower_anew(lowering, value, point));
        pb_map_set(lowering->fusion->arena, &lowering->known, &key, sizeof key, term);
    }
    return term;
}

void pb_lower_as_given(pb_lowering *lowering, pb_value value, int32_t number) {
    pb_fusion *fusion = lowering->fusion;
    pb_type type = pb_type_widened(pb_node_at(fusion->graph, value)->type);
    pb_element key = {value, fusion->facts[value].point};
    pb_map_set(fusion->arena, &lowering->known, &key, sizeof key,
               pb_round_as_needed(fusion, value, pb_term_given(terms_of(lowering), type, number)));
    PB_PUSH(fusion->arena, lowering->elements, key);
}

static pb_operand dequantize(pb_fusion *fusion, const pb_node *contraction, const pb_tuple *point,
                             pb_type type, const pb_dequantization *dequantization) {
    const pb_tuple *shape = &pb_node_at(fusion->graph, contraction->inputs[1])->shape;
    int32_t sums = contraction->contraction.sums;
    pb_tuple parts[] = {pb_tuple_slice(point, 0, sums), pb_tuple_slice(shape, 0, sums),
                        pb_tuple_slice(point, sums, shape->rank - sums),
                        pb_tuple_slice(shape, sums, shape->rank - sums)};
    pb_term element = pb_dequantized_element(fusion->schedule, dequantization,
                                             pb_flatten(fusion->indices, &parts[0], &parts[1]),
                                             pb_flatten(fusion->indices, &parts[2], &parts[3]));
    return (pb_operand){pb_term_cast(&fusion->schedule->terms, element, type),
                        .dequantization = *dequantization};
}

pb_operand pb_lower_operand(pb_lowering *lowering, pb_value contraction, int32_t side, pb_type type,
                            const pb_tuple *point) {
    pb_fusion *fusion = lowering->fusion;
    const pb_node *user = pb_node_at(fusion->graph, contraction);
    if (side == 1 && fusion->facts[contraction].dequantization) {
        return dequantize(fusion, user, point, type, fusion->facts[contraction].dequantization);
    }
    pb_value value = user->inputs[side];
    const pb_node *node = pb_node_at(fusion->graph, value);
    pb_value source = node->kind == PB_NODE_VIEW ? node->inputs[0] : value;
    pb_term term;
    if (fusion->compute_times[source] != PB_PREPARED) {
        term = pb_lower(lowering, value, point);
    } else if (source == value) { /* a constant is prepared in the operand's type */
        term = load_constant(lowering, source, type, point);
    } else {
        pb_tuple source_point = pb_source_point(fusion, node, point);
        term = apply_guard(lowering, node, point,
                           load_constant(lowering, source, type, &source_point));
    }
    return (pb_operand){pb_term_cast(terms_of(lowering), term, type),
                        pb_is_packable(fusion->graph, fusion->compute_times, value) ? value
                                                                                    : PB_NONE,
                        user->contraction.format};
}
