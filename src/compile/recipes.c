/* Plans the computing of what depends only on weights: folded batch norms, casts, packed operands.
 *
 * The constants that kernels read fall into sets, two being in one set if a weight goes into both.
 * Each set is copied into the preparer's graph, with its weights as inputs that are named by their
 * position. Interning then makes the copies of like sets equal, so all the layers of a network
 * share one entry point, and differ only in their recipes: which weights go in, and which constants
 * come out. preparer.c takes over from there. */
#include <stdlib.h>
#include <string.h>

#include "compile/compilation.h"

int32_t pb_add_constant(pb_compilation *compilation, pb_bytes contents) {
    pb_program *program = compilation->program;
    uint64_t hash = pb_hash(contents.data, contents.size);
    int64_t equal = pb_map_get(&compilation->constant_numbers, &hash, sizeof hash, -1);
    if (equal >= 0 && program->constants.items[equal].size == contents.size &&
        (contents.size == 0 ||
         memcmp(program->constants.items[equal].data, contents.data, contents.size) == 0)) {
        return (int32_t)equal;
    }
    void *copy = pb_program_allocate_constant(program, contents.size);
    if (contents.size > 0) {
        memcpy(copy, contents.data, contents.size);
    }
    pb_map_set(compilation->arena, &compilation->constant_numbers, &hash, sizeof hash,
               program->constants.count);
    PB_PUSH(&program->arena, program->constants, {copy, contents.size});
    return program->constants.count - 1;
}

pb_bytes pb_node_bytes(const pb_compilation *compilation, const pb_node *node) {
    pb_index count = pb_shape_size(compilation->indices, &node->shape);
    return (pb_bytes){node->data, (size_t)pb_index_typical(compilation->indices, count) *
                                      pb_type_size(node->type)};
}

/* A constant for the node's elements, which are still to be made. */
static int32_t reserve_constant(pb_compilation *compilation, const pb_node *node) {
    pb_program *program = compilation->program;
    PB_PUSH(&program->arena, program->constants, {NULL, pb_node_bytes(compilation, node).size});
    return program->constants.count - 1;
}

typedef struct planner {
    pb_compilation *compilation;
    pb_preparation *preparation;
    const pb_target_build *build;
    int32_t *numbers; /* for each pending constant, the program's */

    /* For each value of the target's graph: */
    pb_value *leaders; /* a step towards the value that stands for its set */
    int32_t *visits;   /* the last set to reach it */
    pb_value *moved;   /* its copy for that set */
} planner;

/* Numbers keys in the order in which they first come. */
static int32_t number_of(pb_map *numbers, const pb_text *key) {
    int64_t number = pb_map_get(numbers, key->data, key->size, (int64_t)numbers->count);
    pb_map_set(key->arena, numbers, key->data, key->size, number);
    return (int32_t)number;
}

/* ---- Weights ---- */

/* The leaf's place among the preparation's weights. Every target's graph shares its data. */
static int32_t weight_number(const planner *state, const pb_node *leaf) {
    pb_arena *arena = state->compilation->arena;
    pb_preparation *preparation = state->preparation;
    pb_text key = {.arena = arena};
    pb_print(&key, "%p %d %s %s", leaf->data, leaf->type,
             pb_tuple_format(state->compilation->indices, &leaf->shape),
             leaf->name ? leaf->name : "");
    int32_t number = number_of(&preparation->weight_numbers, &key);
    if (number == preparation->weights.count) {
        PB_PUSH(arena, preparation->weights, {leaf, -1});
    }
    return number;
}

static int32_t number_leaf(const planner *state, const pb_node *leaf) {
    if (leaf->kind == PB_NODE_LITERAL) {
        return pb_add_constant(state->compilation, pb_node_bytes(state->compilation, leaf));
    }
    int32_t number = weight_number(state, leaf);
    pb_prepared_weight *weight = &state->preparation->weights.items[number];
    if (weight->constant < 0) {
        weight->constant = reserve_constant(state->compilation, leaf);
    }
    return weight->constant;
}

/* ---- Sets ---- */

static pb_value leader_of(const planner *state, pb_value value) {
    while (state->leaders[value] != value) {
        value = state->leaders[value] = state->leaders[state->leaders[value]];
    }
    return value;
}

/* A value that no weight goes into, such as an epsilon, may serve any number of sets without
 * joining them: each gets its own copy. */
static void join_sets(const planner *state, const pb_graph_entry_point *wanted) {
    const pb_graph *graph = state->build->graph;
    const bool *live = pb_graph_live(graph, wanted);
    bool *has_weights = PB_NEW(graph->arena, bool, graph->nodes.count);
    for (pb_value value = 1; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        state->leaders[value] = value;
        has_weights[value] = node->kind == PB_NODE_WEIGHT;
        for (int32_t i = 0; i < node->input_count; i++) {
            has_weights[value] |= has_weights[node->inputs[i]];
        }
        for (int32_t i = 0; live[value] && i < node->input_count; i++) {
            if (has_weights[node->inputs[i]] == has_weights[value]) {
                state->leaders[leader_of(state, node->inputs[i])] = leader_of(state, value);
            }
        }
    }
}

static int compare_values(const void *a, const void *b) {
    return *(const pb_value *)a - *(const pb_value *)b;
}

static void visit(const planner *state, pb_value value, int32_t set, pb_value_vector *found) {
    if (state->visits[value] != set) {
        state->visits[value] = set;
        PB_PUSH(state->compilation->arena, *found, value);
    }
}

/* The values that these pending constants need, each after its inputs. */
static pb_value_vector ancestors_of(const planner *state, pb_numbers members, int32_t set) {
    pb_value_vector found = {0};
    PB_EACH (member, members) {
        visit(state, state->build->pending.items[*member].value, set, &found);
    }
    for (int32_t next = 0; next < found.count; next++) {
        const pb_node *node = pb_node_at(state->build->graph, found.items[next]);
        for (int32_t i = 0; i < node->input_count; i++) {
            visit(state, node->inputs[i], set, &found);
        }
    }
    if (found.items) {
        qsort(found.items, (size_t)found.count, sizeof(pb_value), compare_values);
    }
    return found;
}

/* ---- Recipes ---- */

/* Tables of literals become inputs too: the preparer has no preparer of its own to pack them. */
static void copy_value(const planner *state, pb_value value, pb_recipe *recipe) {
    pb_arena *arena = state->compilation->arena;
    pb_graph *to = state->preparation->graph;
    const pb_node *original = pb_node_at(state->build->graph, value);
    pb_node node = *original;
    to->origin = node.origin;
    if (node.kind == PB_NODE_WEIGHT ||
        (node.kind == PB_NODE_LITERAL && pb_typical_size(to, &node.shape) != 1)) {
        const char *name = pb_format(arena, "%d", recipe->weights.count);
        state->moved[value] = pb_node_input(to, name, node.type, &node.shape);
        PB_PUSH(&state->compilation->program->arena, recipe->weights,
                weight_number(state, original));
        return;
    }
    pb_value *inputs = PB_NEW(arena, pb_value, node.input_count);
    for (int32_t i = 0; i < node.input_count; i++) {
        inputs[i] = state->moved[node.inputs[i]];
    }
    node.inputs = inputs;
    state->moved[value] = pb_node_add(to, &node);
}

/* Copies a set into a new entry point of the preparer. `key` gets what identifies that. */
static void copy_set(const planner *state, pb_numbers members, int32_t set, pb_recipe *recipe,
                     pb_text *key) {
    pb_arena *arena = state->compilation->arena;
    pb_graph *to = state->preparation->graph;
    PB_PUSH(arena, to->entries, {pb_format(arena, "%d", to->entries.count)});
    pb_graph_entry_point *entry = pb_current_entry(to);
    pb_value_vector values = ancestors_of(state, members, set);
    PB_EACH (value, values) {
        copy_value(state, *value, recipe);
    }
    PB_EACH (member, members) {
        pb_pending_constant constant = state->build->pending.items[*member];
        pb_value result = pb_node_cast(to, state->moved[constant.value], constant.type);
        PB_PUSH(arena, entry->outputs, {pb_format(arena, "%d", entry->outputs.count), result});
        pb_print(key, "%d ", result);
    }
    PB_EACH (input, entry->inputs) {
        pb_print(key, "<%d", *input);
    }
}

/* Targets that pack the same weights in the same way share a recipe, and so its constants. */
static void plan_set(const planner *state, pb_numbers members, int32_t set) {
    pb_preparation *preparation = state->preparation;
    pb_program *program = state->compilation->program;
    pb_graph *graph = preparation->graph;
    pb_recipe recipe = {0};
    pb_text key = {.arena = state->compilation->arena};
    copy_set(state, members, set, &recipe, &key);
    recipe.entry = number_of(&preparation->entry_numbers, &key);
    graph->entries.count = (int32_t)preparation->entry_numbers.count; /* drops one that repeats */

    PB_EACH (weight, recipe.weights) {
        pb_print(&key, "=%d", *weight);
    }
    int32_t number = number_of(&preparation->recipe_numbers, &key);
    if (number == program->recipes.count) {
        PB_EACH (output, graph->entries.items[recipe.entry].outputs) {
            PB_PUSH(&program->arena, recipe.constants,
                    reserve_constant(state->compilation, pb_node_at(graph, output->value)));
        }
        PB_PUSH(&program->arena, program->recipes, recipe);
    }
    for (int32_t i = 0; i < members.count; i++) {
        state->numbers[members.items[i]] = program->recipes.items[number].constants.items[i];
    }
}

static void number_pending(planner *state) {
    pb_arena *arena = state->compilation->arena;
    const pb_target_build *build = state->build;
    const pb_graph *graph = build->graph;
    pb_graph_entry_point wanted = {0};
    PB_EACH (constant, build->pending) {
        PB_PUSH(arena, wanted.outputs, {"", constant->value});
    }
    join_sets(state, &wanted);

    pb_numbers *sets = PB_NEW(arena, pb_numbers, graph->nodes.count); /* by leader */
    for (int32_t i = 0; i < build->pending.count; i++) {
        pb_pending_constant constant = build->pending.items[i];
        const pb_node *node = pb_node_at(graph, constant.value);
        if ((node->kind == PB_NODE_WEIGHT || node->kind == PB_NODE_LITERAL) &&
            node->type == constant.type) {
            state->numbers[i] = number_leaf(state, node);
        } else {
            pb_value leader = leader_of(state, constant.value);
            PB_PUSH(arena, sets[leader], i);
        }
    }
    for (pb_value leader = 1; leader < graph->nodes.count; leader++) {
        if (sets[leader].count > 0) {
            plan_set(state, sets[leader], leader);
        }
    }
}

static void renumber(const planner *state, pb_place *place) {
    if (place->region == PB_REGION_CONSTANT) {
        place->number = state->numbers[place->number];
    }
}

void pb_prepare_constants(pb_compilation *compilation, pb_target_build *build) {
    pb_arena *arena = compilation->arena;
    if (!compilation->preparation.graph) {
        compilation->preparation.graph = pb_graph_new(arena, compilation->indices);
        compilation->preparation.graph->entries.count = 0;
    }
    int32_t value_count = build->graph->nodes.count;
    planner state = {
        .compilation = compilation,
        .preparation = &compilation->preparation,
        .build = build,
        .numbers = PB_NEW(arena, int32_t, build->pending.count),
        .leaders = PB_NEW(arena, pb_value, value_count),
        .visits = PB_NEW(arena, int32_t, value_count),
        .moved = PB_NEW(arena, pb_value, value_count),
    };
    number_pending(&state);
    PB_EACH (routine, build->code.routines) {
        PB_EACH (step, routine->steps) {
            renumber(&state, &step->from);
            renumber(&state, &step->to);
            PB_EACH (argument, step->launch.arguments) {
                renumber(&state, &argument->place);
            }
        }
    }
}
