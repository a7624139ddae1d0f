/* A loop that multiplies what it carries in a narrower type would start each iteration with a
 * kernel that only narrows it. So the loop also carries the narrow value, which the kernel that
 * computes the wide one then writes too. */
#include "graph/loop.h"
#include "graph/shorthand.h"
#include "layout/layout.h"
#include "passes/rewrite.h"

/* A new carried value: the one at `place`, in the parameter's type. */
typedef struct narrow_carry {
    int32_t place;
    pb_value parameter;
} narrow_carry;

typedef PB_VECTOR(narrow_carry) narrow_carries;

typedef struct narrower {
    const pb_node **loops; /* by block of the old graph */
    narrow_carries *added; /* likewise */
} narrower;

static pb_value narrow_parameter(const pb_rewrite *rewrite, pb_value wide, pb_type type) {
    const narrower *state = rewrite->entry_state;
    pb_graph *graph = rewrite->to;
    const pb_node *node = pb_node_at(rewrite->from, wide);
    const pb_node *loop = state->loops[node->block];
    narrow_carries *added = &state->added[node->block];
    int32_t place = pb_carry_place(loop, wide);
    PB_EACH (carry, *added) {
        if (carry->place == place && type_of(graph, carry->parameter) == type) {
            return carry->parameter;
        }
    }
    pb_value parameter =
        pb_node_parameter(graph, pb_control_result_count(loop) + added->count, type, &node->shape);
    PB_PUSH(graph->arena, *added, {place, parameter});
    return parameter;
}

/* Narrowing all of a cache in each iteration would cost more than the scatter that changes it. */
static bool is_changed_in_part(const pb_rewrite *rewrite, pb_value parameter) {
    const narrower *state = rewrite->entry_state;
    const pb_graph *old = rewrite->from;
    const pb_node *loop = state->loops[pb_node_at(old, parameter)->block];
    pb_value next = pb_carries_of(loop).next[pb_carry_place(loop, parameter)];
    return pb_node_at(old, pb_under_views(old, next))->kind == PB_NODE_SCATTER;
}

/* The parameter that an operand is, or narrows, under any view; else PB_NONE. */
static pb_value carried_source(const pb_rewrite *rewrite, const pb_node *contraction,
                               int32_t side) {
    const pb_graph *old = rewrite->from;
    pb_value source = contraction->inputs[side];
    const pb_node *node = pb_node_at(old, source);
    source = node->kind == PB_NODE_VIEW ? node->inputs[0] : source;
    node = pb_node_at(old, source);
    bool is_cast = pb_node_is_map(node, PB_CAST) || pb_node_is_map(node, PB_NARROW);
    source = is_cast ? node->inputs[0] : source;
    node = pb_node_at(old, source);
    return node->kind == PB_NODE_PARAMETER && node->block == contraction->block &&
                   node->type == PB_F32 && !is_changed_in_part(rewrite, source)
               ? source
               : PB_NONE;
}

/* An operand in `type`. One that is not carried is narrowed where it is computed, which for a
 * weight is before the loop. */
static pb_value narrow_operand(const pb_rewrite *rewrite, const pb_node *contraction, int32_t side,
                               pb_type type) {
    pb_graph *graph = rewrite->to;
    pb_value carried = carried_source(rewrite, contraction, side);
    const pb_node *operand = pb_node_at(rewrite->from, contraction->inputs[side]);
    if (!carried && operand->type == type) {
        return rewrite->moved[contraction->inputs[side]];
    }
    bool is_view = operand->kind == PB_NODE_VIEW;
    pb_value source = rewrite->moved[is_view ? operand->inputs[0] : contraction->inputs[side]];
    int32_t block = graph->block;
    graph->block = carried ? block : pb_node_at(graph, source)->block;
    pb_value narrow =
        carried ? narrow_parameter(rewrite, carried, type) : cast(graph, source, type);
    graph->block = block;
    pb_bits fill = pb_bits_from_real(type, pb_bits_to_real(operand->type, operand->fill));
    return is_view ? pb_node_guarded_view(graph, narrow, &operand->shape, &operand->subscripts,
                                          operand->guard, fill)
                   : narrow;
}

static pb_value add_carries(pb_graph *graph, const pb_node *loop, narrow_carries added) {
    pb_carries old = pb_carries_of(loop);
    int32_t count = old.count + added.count;
    pb_value *initial = PB_NEW(graph->arena, pb_value, 3 * (size_t)count);
    pb_value *parameters = initial + count;
    pb_value *next = parameters + count;
    for (int32_t i = 0; i < count; i++) {
        int32_t place = i < old.count ? i : added.items[i - old.count].place;
        parameters[i] = i < old.count ? old.parameters[i] : added.items[i - old.count].parameter;
        graph->block = loop->blocks[0];
        next[i] = cast(graph, old.next[place], type_of(graph, parameters[i]));
        graph->block = loop->block;
        initial[i] = cast(graph, old.initial[place], type_of(graph, parameters[i]));
    }
    return pb_node_loop(graph, loop->inputs[0], loop->blocks[0], loop->expression, initial,
                        parameters, next, count);
}

static pb_value rewrite_node(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    const pb_graph *graph = rewrite->from;
    const pb_node *old = pb_node_at(graph, original);
    if (!rewrite->entry_state) {
        narrower made = {pb_loops_by_block(graph, rewrite->live, graph->nodes.count),
                         PB_NEW(graph->arena, narrow_carries, graph->block_parents.count)};
        rewrite->entry_state = pb_duplicate(graph->arena, &made, 1, sizeof made);
    }
    const narrower *state = rewrite->entry_state;
    if (node->kind == PB_NODE_LOOP) {
        return add_carries(rewrite->to, node, state->added[old->blocks[0]]);
    }
    if (node->kind != PB_NODE_CONTRACT || !state->loops[old->block]) {
        return PB_NONE;
    }
    pb_type type = type_of(graph, old->inputs[0]);
    type = type == PB_F32 ? pb_operand_type(graph, rewrite->state, old, 0) : type;
    bool is_carried = carried_source(rewrite, old, 0) || carried_source(rewrite, old, 1);
    if (!is_carried || (type != PB_F16 && type != PB_BF16)) {
        return PB_NONE;
    }
    pb_value left = narrow_operand(rewrite, old, 0, type);
    pb_value right = narrow_operand(rewrite, old, 1, type);
    return pb_node_contract(rewrite->to, left, right, node->contraction, node->type);
}

pb_graph *pb_carry_operands(const pb_graph *graph, const pb_target *target) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, rewrite_node, (void *)target);
}
