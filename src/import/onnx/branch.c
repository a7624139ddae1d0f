/* If, and the forks on a rank that pb makes itself.
 *
 * A condition that is known, even from symbolic shapes, leaves only its branch. Otherwise each
 * branch becomes a block. The graph's `if` needs results of equal shapes, so where they differ,
 * both are padded to a common bound, and the true size comes out as one more result.
 *
 * In ONNX, a branch's shapes need only make sense when it is taken: a model may have one branch for
 * each size of input. If one branch cannot be built for the shapes at hand, its error is kept for
 * the run that takes it. */
#include <string.h>

#include "graph/known_values.h"
#include "import/onnx/importer.h"

typedef struct branch {
    const pb_onnx_fork *fork;
    int32_t side;
    int32_t block;
    const pb_onnx_value *outputs;
    pb_value_vector results; /* the tensors in the outputs, and then the sizes that vary */
} branch;

static void build_block(void *data) {
    branch *built = data;
    pb_graph *graph = built->fork->graph;
    built->block = pb_block_begin(graph);
    built->outputs = built->fork->translate(built->fork->data, built->side);
    pb_block_end(graph);
    for (int32_t i = 0; i < built->fork->output_count; i++) {
        const pb_onnx_value *output = &built->outputs[i];
        if (output->tensor) {
            PB_PUSH(graph->arena, built->results, output->tensor);
        }
        for (int32_t element = 0; element < output->length; element++) {
            PB_PUSH(graph->arena, built->results, output->elements[element]);
        }
    }
}

static void require_alike(void *data) {
    const branch *branches = data;
    pb_graph *graph = branches->fork->graph;
    for (int32_t i = 0; i < branches->fork->output_count; i++) {
        const pb_onnx_value *a = &branches[0].outputs[i];
        const pb_onnx_value *b = &branches[1].outputs[i];
        if (a->kind != b->kind || a->length != b->length || !a->tensor != !b->tensor) {
            pb_graph_fail(graph, PB_UNSUPPORTED,
                          "output %d is a sequence or optional whose length depends on the branch",
                          i);
        }
    }
    for (int32_t i = 0; i < branches[0].results.count; i++) {
        pb_value a = branches[0].results.items[i];
        pb_value b = branches[1].results.items[i];
        if (rank_of(graph, a) != rank_of(graph, b)) {
            pb_graph_fail(graph, PB_UNSUPPORTED,
                          "the branches give %s and %s, but a rank cannot vary between runs: fix "
                          "the dimension or input that the condition depends on",
                          pb_value_format(graph, a), pb_value_format(graph, b));
        }
    }
}

/* Pads result number `position` of both branches to one shape, and adds the sizes that differ to
 * the results. Returns a bit for each such axis. */
static uint32_t pad_to_common_shape(pb_graph *graph, branch branches[2], int32_t position) {
    pb_index_pool *pool = graph->indices;
    pb_tuple shapes[] = {shape_of(graph, branches[0].results.items[position]),
                         shape_of(graph, branches[1].results.items[position])};
    pb_tuple common = shapes[0];
    uint32_t varying = 0;
    for (int32_t axis = 0; axis < common.rank; axis++) {
        if (shapes[0].at[axis] != shapes[1].at[axis]) {
            varying |= axis_bit(axis);
            common.at[axis] = pb_index_max(pool, pb_index_upper_bound(pool, shapes[0].at[axis]),
                                           pb_index_upper_bound(pool, shapes[1].at[axis]));
        }
    }
    int32_t enclosing = graph->block;
    for (int32_t side = 0; varying && side < 2; side++) {
        pb_value_vector *results = &branches[side].results;
        graph->block = branches[side].block;
        results->items[position] = fitted(graph, results->items[position], common);
        for (int32_t axis = 0; axis < common.rank; axis++) {
            if (has_axis(varying, axis)) {
                PB_PUSH(graph->arena, *results,
                        pb_size_value(graph, shapes[side].at[axis], PB_I64));
            }
        }
    }
    graph->block = enclosing;
    return varying;
}

/* The tensors in the node's outputs, in order. */
static const pb_value *join_blocks(pb_graph *graph, pb_value condition, branch branches[2]) {
    int32_t count = branches[0].results.count;
    uint32_t *varying = PB_NEW(graph->arena, uint32_t, count);
    for (int32_t i = 0; i < count; i++) {
        varying[i] = pad_to_common_shape(graph, branches, i);
    }
    pb_value control =
        pb_node_if(graph, condition, (int32_t[]){branches[0].block, branches[1].block},
                   branches[0].results.items, branches[1].results.items, branches[0].results.count);
    pb_value *tensors = PB_NEW(graph->arena, pb_value, count);
    int32_t next_size = count;
    for (int32_t i = 0; i < count; i++) {
        pb_value padded = pb_node_result(graph, control, i);
        pb_tuple shape = shape_of(graph, padded);
        for (int32_t axis = 0; axis < shape.rank; axis++) {
            if (has_axis(varying[i], axis)) {
                pb_value size = pb_node_result(graph, control, next_size++);
                shape.at[axis] = pb_add_size(graph, size, shape.at[axis]);
            }
        }
        tensors[i] = fitted(graph, padded, shape);
    }
    return tensors;
}

/* Takes one side, and makes the runs that would take the other fail for this reason. */
static const pb_onnx_value *take_only(const pb_onnx_fork *fork, int32_t side, const char *reason) {
    pb_graph *graph = fork->graph;
    pb_index_pool *pool = graph->indices;
    const pb_index *known = pb_known_indices(graph, fork->condition);
    pb_index holds =
        known ? *known : pb_add_size(graph, cast(graph, fork->condition, PB_I64), fixed(graph, 1));
    pb_assume(graph, side == 0 ? pb_index_plus(pool, holds, -1) : pb_index_times(pool, holds, -1),
              pb_format(graph->arena, "%s (%s)", fork->refusals[1 - side], reason));
    return fork->translate(fork->data, side);
}

static bool has_declared_ranks(const branch *built) {
    bool has_them = true;
    for (int32_t i = 0; i < built->fork->output_count; i++) {
        const pb_onnx_port *port = &built->fork->declared->outputs.items[i];
        has_them &= !port->has_shape || built->outputs[i].kind != PB_ONNX_TENSOR ||
                    rank_of(built->fork->graph, built->outputs[i].tensor) == port->dims.count;
    }
    return has_them;
}

const pb_onnx_value *pb_onnx_take_fork(const pb_onnx_fork *fork) {
    pb_graph *graph = fork->graph;
    branch branches[] = {{fork, 0}, {fork, 1}};
    pb_onnx_mark start = pb_onnx_mark_here(graph);
    const pb_error *errors[2];
    for (int32_t side = 0; side < 2; side++) {
        errors[side] = pb_onnx_attempt(graph, build_block, &branches[side]);
        bool is_needed = !fork->declared || side == 1;
        if ((is_needed && pb_error_code(errors[side]) == PB_UNSUPPORTED) ||
            (side == 1 && errors[0] && errors[1])) {
            pb_raise(graph->arena, pb_error_copy(errors[side]));
        }
    }
    if (errors[0] || errors[1]) {
        int32_t sound = errors[0] ? 1 : 0;
        pb_onnx_go_back(graph, start);
        return take_only(fork, sound, pb_error_message(errors[1 - sound]));
    }
    if (!fork->declared) {
        require_alike(branches);
    } else if (pb_onnx_attempt(graph, require_alike, branches)) {
        bool drops = has_declared_ranks(&branches[0]) && !has_declared_ranks(&branches[1]);
        pb_onnx_go_back(graph, start);
        return take_only(fork, drops ? 0 : 1,
                         "an output would have another rank than the one that the model declares");
    }
    const pb_value *tensors = join_blocks(graph, fork->condition, branches);
    pb_onnx_value *outputs = pb_duplicate(graph->arena, branches[0].outputs,
                                          (size_t)fork->output_count, sizeof *outputs);
    for (pb_onnx_value *output = outputs; output < outputs + fork->output_count; output++) {
        output->tensor = output->tensor ? *tensors++ : PB_NONE;
        output->elements = tensors;
        tensors += output->length;
    }
    return outputs;
}

static const pb_onnx_graph *body_of(const pb_onnx_call *call, int32_t side) {
    return pb_onnx_subgraph(call, side == 0 ? "then_branch" : "else_branch");
}

static const pb_onnx_value *translate_branch(const void *call, int32_t side) {
    return pb_onnx_translate_subgraph(call, body_of(call, side), NULL);
}

void pb_onnx_if(const pb_onnx_call *call) {
    pb_graph *graph = call->graph;
    for (int32_t side = 0; side < 2; side++) {
        const pb_onnx_graph *body = body_of(call, side);
        PB_REQUIRE(graph, body->inputs.count == 0 && body->outputs.count == call->output_count,
                   "a branch must have no inputs and %d outputs", call->output_count);
    }
    pb_value condition = pb_onnx_tensor_input(call, 0);
    int64_t holds;
    const pb_onnx_value *outputs =
        pb_onnx_is_constant(call, condition, &holds)
            ? translate_branch(call, holds ? 0 : 1)
            : pb_onnx_take_fork(&(pb_onnx_fork){graph,
                                                reshape(graph, condition, (pb_tuple){0}),
                                                call->output_count,
                                                translate_branch,
                                                call,
                                                {"the then branch cannot run with these shapes",
                                                 "the else branch cannot run with these shapes"}});
    memcpy(call->outputs, outputs, (size_t)call->output_count * sizeof *outputs);
}
