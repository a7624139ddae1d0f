/* Runs the live nodes of an entry point in order, block by block. Each value has an arena of its
 * own, which is released after the value's last use, so memory follows the widest point of the
 * graph and not its length. The graph and its pool are only read. */
#include "graph/interpret.h"

#include <inttypes.h>
#include <string.h>

#include "base/integer.h"
#include "graph/primitives.h"
#include "index/formula.h"

typedef struct slot {
    pb_arena *memory;
    pb_array array;
    pb_array *results; /* of an if or a loop */
    pb_value next;     /* the next live node of the same block */
    pb_value last_use; /* the last top-level node that needs it */
} slot;

typedef struct interpreter {
    pb_interpretation *run;
    const pb_graph *graph;
    slot *slots;
    pb_value *firsts; /* of each block */
    pb_arena *scratch;
    bool starts_again; /* a capacity has been raised, and so nothing more is run */
} interpreter;

static void plan_lifetimes(interpreter *state, pb_arena *values) {
    const pb_graph_entry_point *entry = state->run->entry;
    pb_graph graph = *state->graph;
    graph.arena = state->scratch;
    const bool *live = pb_graph_live(&graph, entry);
    pb_value *outermost = PB_NEW(graph.arena, pb_value, graph.block_parents.count); /* control */
    for (pb_value value = graph.nodes.count - 1; value > 0; value--) {
        const pb_node *node = pb_node_at(&graph, value);
        if (!live[value]) {
            continue;
        }
        state->slots[value].memory = pb_inner_arena(values);
        state->slots[value].next = state->firsts[node->block];
        state->firsts[node->block] = value;
        pb_value user = node->block == 0 ? value : outermost[node->block];
        outermost[node->blocks[0]] = outermost[node->blocks[1]] = user;
        for (int32_t i = 0; i < node->input_count; i++) {
            pb_value *last_use = &state->slots[node->inputs[i]].last_use;
            *last_use = user > *last_use ? user : *last_use;
        }
    }
    PB_EACH (output, entry->outputs) {
        state->slots[output->value].last_use = graph.nodes.count;
    }
    PB_EACH (assignment, entry->assignments) {
        state->slots[assignment->value].last_use = graph.nodes.count;
    }
}

_Noreturn static void fail_at(const interpreter *state, const pb_node *node, const char *message) {
    pb_fail(state->run->arena, PB_INVALID, "%s%s%s", node->origin, *node->origin ? ": " : "",
            message);
}

static int64_t evaluate(const interpreter *state, pb_index index) {
    return pb_index_evaluate(state->graph->indices, index, state->run->symbols, NULL);
}

static int64_t scalar_of(const pb_array *array) {
    return pb_bits_to_integer(array->type, pb_bits_load(array->type, array->data, 0));
}

static pb_array copy_of(pb_arena *arena, pb_array array) {
    array.data = pb_duplicate(arena, array.data, (size_t)array.count, pb_type_size(array.type));
    return array;
}

/* Copies, so that a loop may pass one carried value on as another. */
static void set_results(interpreter *state, slot *control, const pb_value *values, int32_t count) {
    if (state->starts_again) {
        return;
    }
    pb_arena_release(control->memory);
    control->results = PB_NEW(control->memory, pb_array, count);
    for (int32_t i = 0; i < count; i++) {
        control->results[i] = copy_of(control->memory, state->slots[values[i]].array);
    }
}

static void run_block(interpreter *state, int32_t block);

static void run_if(interpreter *state, const pb_node *node, slot *control) {
    int32_t count = pb_control_result_count(node);
    bool is_false = !scalar_of(&state->slots[node->inputs[0]].array);
    run_block(state, node->blocks[is_false]);
    set_results(state, control, &node->inputs[1 + is_false * count], count);
}

static void run_loop(interpreter *state, const pb_node *node, slot *control) {
    int32_t count = pb_control_result_count(node);
    const pb_index_node *counter = pb_index_at(state->graph->indices, node->expression);
    int64_t trip_count = scalar_of(&state->slots[node->inputs[0]].array);
    set_results(state, control, &node->inputs[1], count);
    for (int64_t trip = 0;
         trip < trip_count && !state->starts_again && scalar_of(&control->results[0]); trip++) {
        if (counter->kind == PB_INDEX_SYMBOL) {
            state->run->symbols[counter->number] = trip;
        }
        for (int32_t i = 0; i < count; i++) {
            slot *parameter = &state->slots[node->inputs[1 + count + i]];
            pb_arena_release(parameter->memory);
            parameter->array = copy_of(parameter->memory, control->results[i]);
        }
        run_block(state, node->blocks[0]);
        set_results(state, control, &node->inputs[1 + 2 * count], count);
    }
}

static void run_size(interpreter *state, const pb_node *node) {
    int32_t number = pb_index_at(state->graph->indices, node->expression)->number;
    const pb_symbol *symbol = &state->graph->indices->symbols.items[number];
    int64_t size = scalar_of(&state->slots[node->inputs[0]].array);
    int64_t bound = symbol->bound ? evaluate(state, symbol->bound) : symbol->maximum;
    if (size > bound && pb_index_is_capacity(state->graph->indices, symbol->bound)) {
        bound = pb_raised_capacity(bound, pb_smaller(size, PB_UNBOUNDED), PB_UNBOUNDED);
        state->run->symbols[pb_index_at(state->graph->indices, symbol->bound)->number] = bound;
        state->starts_again = true;
    }
    if (size < 0 || size > bound) {
        fail_at(state, node,
                pb_format(state->scratch, "the size %" PRId64 " is not between 0 and %" PRId64,
                          size, bound));
    }
    state->run->symbols[number] = size;
}

static void run_check(const interpreter *state, const pb_node *node) {
    bool holds = node->input_count > 0 || evaluate(state, node->expression) >= 0;
    if (node->input_count > 0) {
        const pb_array *condition = &state->slots[node->inputs[0]].array;
        holds = condition->count == 0 || !memchr(condition->data, false, (size_t)condition->count);
    }
    if (!holds) {
        fail_at(state, node, node->name);
    }
}

/* The caller's data for an input or a variable, or else the node's own. */
static const void *leaf_data(const interpreter *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    bool is_input = node->kind == PB_NODE_INPUT;
    const pb_value_vector *list = is_input ? &state->run->entry->inputs : &state->graph->variables;
    const void *const *given = is_input ? state->run->inputs : state->run->variables;
    for (int32_t i = 0; given && i < list->count; i++) {
        if (list->items[i] == value && given[i]) {
            return given[i];
        }
    }
    return node->data;
}

static void run_tensor(interpreter *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    slot *own = &state->slots[value];
    pb_arena_release(own->memory);
    own->array = pb_array_for(state->scratch, state->graph->indices, node, state->run->symbols);
    size_t size = (size_t)own->array.count * pb_type_size(node->type);
    if (node->kind == PB_NODE_RESULT) {
        own->array = copy_of(own->memory, state->slots[node->inputs[0]].results[node->position]);
    } else if (node->kind <= PB_NODE_VARIABLE) {
        const void *data = leaf_data(state, value);
        own->array.data = data ? data : pb_allocate(own->memory, size, 1);
    } else {
        pb_array *inputs = PB_NEW(state->scratch, pb_array, node->input_count);
        for (int32_t i = 0; i < node->input_count; i++) {
            inputs[i] = state->slots[node->inputs[i]].array;
        }
        void *elements = pb_allocate_tensor(own->memory, size);
        own->array.data = elements;
        const char *fault =
            pb_compute(&(pb_computation){state->scratch, state->graph->indices, state->run->symbols,
                                         node, inputs, own->array, elements});
        if (fault) {
            fail_at(state, node, fault);
        }
    }
}

static void run_node(interpreter *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    switch (node->kind) {
    case PB_NODE_PARAMETER:
        break;
    case PB_NODE_CUSTOM:
        pb_fail(state->run->arena, PB_UNSUPPORTED,
                "%s: the reference interpreter cannot run a kernel from source", node->origin);
    case PB_NODE_IF:
        run_if(state, node, &state->slots[value]);
        break;
    case PB_NODE_LOOP:
        run_loop(state, node, &state->slots[value]);
        break;
    case PB_NODE_SIZE:
        run_size(state, node);
        break;
    case PB_NODE_CHECK:
        run_check(state, node);
        break;
    default:
        run_tensor(state, value);
    }
    pb_arena_release(state->scratch);
}

static void run_block(interpreter *state, int32_t block) {
    for (pb_value value = state->firsts[block]; value; value = state->slots[value].next) {
        const pb_node *node = pb_node_at(state->graph, value);
        run_node(state, value);
        if (state->starts_again) {
            return;
        }
        if (block == 0 && node->type && state->run->observe) {
            state->run->observe(state->run->user, value, &state->slots[value].array);
        }
        for (int32_t i = 0; block == 0 && i < node->input_count; i++) {
            if (state->slots[node->inputs[i]].last_use == value) {
                pb_arena_release(state->slots[node->inputs[i]].memory);
            }
        }
    }
}

void pb_interpret(pb_interpretation *run) {
    const pb_graph_entry_point *entry = run->entry;
    pb_arena *values = pb_inner_arena(run->arena);
    interpreter state = {run, run->graph, PB_NEW(values, slot, run->graph->nodes.count),
                         PB_NEW(values, pb_value, run->graph->block_parents.count),
                         pb_inner_arena(values)};
    plan_lifetimes(&state, values);
    do {
        state.starts_again = false;
        run_block(&state, 0);
    } while (state.starts_again);
    run->outputs = PB_NEW(run->arena, pb_array, entry->outputs.count);
    run->assigned = PB_NEW(run->arena, pb_array, entry->assignments.count);
    for (int32_t i = 0; i < entry->outputs.count; i++) {
        run->outputs[i] = copy_of(run->arena, state.slots[entry->outputs.items[i].value].array);
    }
    for (int32_t i = 0; i < entry->assignments.count; i++) {
        run->assigned[i] =
            copy_of(run->arena, state.slots[entry->assignments.items[i].value].array);
    }
    pb_arena_release(values);
}
