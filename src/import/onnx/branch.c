/* If, and the forks on a rank that pb makes itself.
 *
 * A condition that is known, even from symbolic shapes, leaves only its branch. Otherwise each
 * branch becomes a block. The graph's `if` needs results of equal shapes, so a size that differs is
 * chosen by the condition before either branch runs. If a branch reads that size itself, both
 * results are padded to a common bound, and the true size comes out as one more result.
 *
 * In ONNX, a branch's shapes need only make sense when it is taken: a model may have one branch for
 * each size of input. If one branch cannot be built for the shapes at hand, its error is kept for
 * the run that takes it. */
#include <string.h>

#include "graph/known_values.h"
#include "import/onnx/importer.h"

typedef struct branch {
    int32_t block;
    pb_onnx_value *outputs;
    pb_value_vector results; /* the tensors in the outputs, and then the sizes that were padded */
} branch;

typedef struct forking {
    const pb_onnx_fork *fork;
    pb_graph *graph;
    int32_t symbol_count; /* before the branches */
    int32_t side;         /* that is being built */
    branch branches[2];
} forking;

static void build_block(void *data) {
    forking *state = data;
    const pb_onnx_fork *fork = state->fork;
    branch *built = &state->branches[state->side];
    built->block = pb_block_begin(state->graph);
    built->outputs = pb_duplicate(state->graph->arena, fork->translate(fork->data, state->side),
                                  (size_t)fork->output_count, sizeof *built->outputs);
    pb_block_end(state->graph);
}

/* ---- Joining the branches ---- */

/* Gives two sequences of different lengths one form: stacks, both ragged or neither. */
static void stack_both(forking *state, int32_t output) {
    pb_graph *graph = state->graph;
    int32_t enclosing = graph->block;
    pb_onnx_value *sides[] = {&state->branches[0].outputs[output],
                              &state->branches[1].outputs[output]};
    int32_t filled = sides[0]->tensor || sides[0]->length > 0 ? 0 : 1;
    graph->block = state->branches[filled].block;
    *sides[filled] = pb_onnx_as_stack(graph, *sides[filled]);
    graph->block = state->branches[!filled].block;
    *sides[!filled] = sides[!filled]->tensor || sides[!filled]->length > 0
                          ? pb_onnx_as_stack(graph, *sides[!filled])
                          : pb_onnx_empty_stack(graph, *sides[filled], state->symbol_count);
    uint32_t ragged_axes = pb_onnx_differing_axes(graph, *sides[0], *sides[1]);
    for (int32_t side = 0; ragged_axes && side < 2; side++) {
        graph->block = state->branches[side].block;
        sides[side]->shapes = pb_onnx_stack_shapes(graph, *sides[side]);
        sides[side]->ragged_axes = ragged_axes;
    }
    graph->block = enclosing;
}

static void list_tensors(pb_arena *arena, const pb_onnx_value *value, pb_value_vector *tensors) {
    if (value->tensor) {
        PB_PUSH(arena, *tensors, value->tensor);
    }
    if (value->shapes) {
        PB_PUSH(arena, *tensors, value->shapes);
    }
    for (int32_t element = 0; element < value->length; element++) {
        PB_PUSH(arena, *tensors, value->elements[element]);
    }
}

/* Lists each branch's results, or fails if they cannot be made to match. */
static void match_outputs(void *data) {
    forking *state = data;
    pb_graph *graph = state->graph;
    branch *branches = state->branches;
    for (int32_t i = 0; i < state->fork->output_count; i++) {
        const pb_onnx_value *a = &branches[0].outputs[i];
        const pb_onnx_value *b = &branches[1].outputs[i];
        PB_REQUIRE(graph, a->kind == b->kind && a->kind != PB_ONNX_UNSETTLED,
                   "an output's kind depends on the branch");
        if (a->kind == PB_ONNX_SEQUENCE && (a->length != b->length || a->tensor || b->tensor)) {
            stack_both(state, i);
        }
        list_tensors(graph->arena, a, &branches[0].results);
        list_tensors(graph->arena, b, &branches[1].results);
    }
    for (int32_t i = 0; i < branches[0].results.count; i++) {
        PB_REQUIRE(graph,
                   rank_of(graph, branches[0].results.items[i]) ==
                       rank_of(graph, branches[1].results.items[i]),
                   "an output's rank depends on the branch");
    }
}

/* `a` where the condition holds, else `b`. */
static pb_index chosen_size(pb_graph *graph, pb_value condition, pb_index a, pb_index b) {
    pb_value size =
        choose(graph, condition, pb_size_value(graph, a, PB_I64), pb_size_value(graph, b, PB_I64));
    return pb_onnx_read_size(graph, size, pb_index_max(graph->indices, a, b));
}

/* Gives result number `position` of both branches one shape. Returns a bit for each axis that had
 * to be padded, and adds its true size to the results. */
static uint32_t match_shapes(forking *state, int32_t position) {
    pb_graph *graph = state->graph;
    pb_index_pool *pool = graph->indices;
    const pb_tuple shapes[] = {shape_of(graph, state->branches[0].results.items[position]),
                               shape_of(graph, state->branches[1].results.items[position])};
    pb_tuple common = shapes[0];
    uint32_t padded = 0;
    for (int32_t axis = 0; axis < common.rank; axis++) {
        pb_index a = shapes[0].at[axis];
        pb_index b = shapes[1].at[axis];
        if (!pb_onnx_is_set_before(graph, a, state->symbol_count) ||
            !pb_onnx_is_set_before(graph, b, state->symbol_count)) {
            padded |= axis_bit(axis);
            common.at[axis] =
                pb_index_max(pool, pb_index_upper_bound(pool, a), pb_index_upper_bound(pool, b));
        } else if (a != b) {
            common.at[axis] = chosen_size(graph, state->fork->condition, a, b);
        }
    }
    int32_t enclosing = graph->block;
    for (int32_t side = 0; side < 2; side++) {
        pb_value_vector *results = &state->branches[side].results;
        graph->block = state->branches[side].block;
        pb_tuple at = coordinates(graph, common);
        pb_guard inside = {0};
        for (int32_t axis = 0; axis < common.rank; axis++) {
            if (has_axis(padded, axis)) {
                inside = pb_guard_require_within(pool, inside, at.at[axis], shapes[side].at[axis]);
                PB_PUSH(graph->arena, *results,
                        pb_size_value(graph, shapes[side].at[axis], PB_I64));
            }
        }
        results->items[position] =
            pb_node_guarded_view(graph, results->items[position], &common, &at, inside, 0);
    }
    graph->block = enclosing;
    return padded;
}

/* The tensors in the node's outputs, in order. */
static const pb_value *join_blocks(forking *state) {
    pb_graph *graph = state->graph;
    const branch *branches = state->branches;
    int32_t count = branches[0].results.count;
    uint32_t *padded = PB_NEW(graph->arena, uint32_t, count);
    for (int32_t i = 0; i < count; i++) {
        padded[i] = match_shapes(state, i);
    }
    pb_value control =
        pb_node_if(graph, state->fork->condition, (int32_t[]){branches[0].block, branches[1].block},
                   branches[0].results.items, branches[1].results.items, branches[0].results.count);
    pb_value *tensors = pb_node_results(graph, control);
    const pb_value *size = tensors + count;
    for (int32_t i = 0; i < count; i++) {
        pb_tuple shape = shape_of(graph, tensors[i]);
        for (int32_t axis = 0; axis < shape.rank; axis++) {
            if (has_axis(padded[i], axis)) {
                shape.at[axis] = pb_add_size(graph, *size++, shape.at[axis]);
            }
        }
        tensors[i] = fitted(graph, tensors[i], shape);
    }
    return tensors;
}

static const pb_onnx_value *join_outputs(forking *state) {
    const pb_value *tensors = join_blocks(state);
    pb_onnx_value *outputs = state->branches[0].outputs;
    for (pb_onnx_value *output = outputs; output < outputs + state->fork->output_count; output++) {
        output->tensor = output->tensor ? *tensors++ : PB_NONE;
        output->shapes = output->shapes ? *tensors++ : PB_NONE;
        output->elements = tensors;
        tensors += output->length;
    }
    return outputs;
}

/* ---- Forks ---- */

/* Negative unless the run takes this side. */
static pb_index side_margin(pb_graph *graph, pb_index holds, int32_t side) {
    return side == 0 ? pb_index_plus(graph->indices, holds, -1)
                     : pb_index_times(graph->indices, holds, -1);
}

/* Takes one side, and makes the runs that would take the other fail for this reason. */
static const pb_onnx_value *take_only(const pb_onnx_fork *fork, int32_t side, const char *reason) {
    pb_graph *graph = fork->graph;
    pb_index holds = pb_onnx_read_size(graph, fork->condition, fixed(graph, 1));
    pb_assume(graph, side_margin(graph, holds, side),
              pb_format(graph->arena, "%s (%s)", fork->refusals[1 - side], reason));
    return fork->translate(fork->data, side);
}

static bool has_declared_ranks(const forking *state, int32_t side) {
    const pb_onnx_graph *declared = state->fork->declared;
    bool has_them = declared != NULL;
    for (int32_t i = 0; has_them && i < state->fork->output_count; i++) {
        const pb_onnx_value *output = &state->branches[side].outputs[i];
        has_them = !declared->outputs.items[i].has_shape || output->kind != PB_ONNX_TENSOR ||
                   rank_of(state->graph, output->tensor) == declared->outputs.items[i].dims.count;
    }
    return has_them;
}

/* For branches whose outputs do not match. */
static const pb_onnx_value *settle(const forking *state) {
    const pb_onnx_fork *fork = state->fork;
    if (fork->may_be_unsettled) {
        pb_onnx_value *outputs = PB_NEW(state->graph->arena, pb_onnx_value, fork->output_count);
        for (int32_t i = 0; i < fork->output_count; i++) {
            outputs[i].kind = PB_ONNX_UNSETTLED;
        }
        return outputs;
    }
    int32_t usual = fork->usual_side;
    bool is_other = has_declared_ranks(state, !usual) && !has_declared_ranks(state, usual);
    return take_only(fork, is_other ? !usual : usual,
                     "an output would have another rank than the one that it was compiled for");
}

const pb_onnx_value *pb_onnx_take_fork(const pb_onnx_fork *fork) {
    pb_graph *graph = fork->graph;
    forking state = {fork, graph, graph->indices->symbols.count};
    pb_onnx_mark start = pb_onnx_mark_here(graph);
    const pb_error *errors[2];
    for (int32_t side = 0; side < 2; side++) {
        state.side = side;
        errors[side] = pb_onnx_attempt(graph, build_block, &state);
        bool is_needed = !fork->declared || side == fork->usual_side;
        if (is_needed && pb_error_code(errors[side]) == PB_UNSUPPORTED) {
            pb_raise(graph->arena, pb_error_copy(errors[side]));
        }
    }
    if (errors[0] && errors[1]) {
        pb_raise(graph->arena, pb_error_copy(errors[fork->usual_side]));
    }
    if (!errors[0] && !errors[1] && !pb_onnx_attempt(graph, match_outputs, &state)) {
        return join_outputs(&state);
    }
    pb_onnx_go_back(graph, start);
    int32_t sound = errors[0] ? 1 : 0;
    return errors[!sound] ? take_only(fork, sound, pb_error_message(errors[!sound]))
                          : settle(&state);
}

/* ---- If ---- */

typedef struct condition {
    pb_onnx_call call;
    pb_index holds; /* 1 or 0; PB_NO_INDEX if it depends on data */
} condition;

static const pb_onnx_graph *body_of(const pb_onnx_call *call, int32_t side) {
    return pb_onnx_subgraph(call, side == 0 ? "then_branch" : "else_branch");
}

/* What follows the node may ask the same again, and then knows the answer. */
static const pb_onnx_value *translate_branch(const void *data, int32_t side) {
    const condition *asked = data;
    const pb_onnx_call *call = &asked->call;
    if (call->ending.remainder && asked->holds) {
        pb_assume(call->graph, side_margin(call->graph, asked->holds, side),
                  "the run is in the wrong branch");
    }
    return pb_onnx_translate_branch(call, body_of(call, side));
}

static const pb_onnx_value *translate_if(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    pb_value flag = pb_onnx_tensor_input(call, 0);
    condition asked = {*call, pb_onnx_known_scalar(call, flag)};
    flag = cast(graph, reshape(graph, flag, (pb_tuple){0}), PB_BOOL);
    for (int32_t side = 0; asked.holds && side < 2; side++) {
        if (pb_is_assumed(graph, side_margin(graph, asked.holds, side))) {
            return translate_branch(&asked, side);
        }
    }
    asked.call.ending.fork_count += call->ending.remainder != NULL;
    return pb_onnx_take_fork(&(pb_onnx_fork){
        graph,
        flag,
        call->output_count,
        translate_branch,
        &asked,
        {"the then branch cannot run with these shapes",
         "the else branch cannot run with these shapes"},
        .usual_side = asked.holds && pb_index_typical(graph->indices, asked.holds) == 0,
        call->ending.may_be_unsettled,
        call->ending.remainder ? call->ending.graph : NULL});
}

void pb_onnx_if(const pb_onnx_call *call) {
    int32_t count = call->node->outputs.count;
    for (int32_t side = 0; side < 2; side++) {
        const pb_onnx_graph *body = body_of(call, side);
        PB_REQUIRE(call->graph, body->inputs.count == 0 && body->outputs.count == count,
                   "a branch must have no inputs and %d outputs", count);
    }
    memcpy(call->outputs, translate_if(call), (size_t)call->output_count * sizeof *call->outputs);
}
