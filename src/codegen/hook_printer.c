/* Prints hooks: one statement for each term, in the order of need.
 *
 * In a hook with lanes, a term is either uniform, and one scalar, or varies with the lane. A
 * varying term is computed for all lanes at once where there is a way (neighbouring addresses, a
 * vector form in the dialect), and otherwise by the scalar code inside a loop over the lanes. */
#include "codegen/hook_printer.h"

#include <inttypes.h>

#include "codegen/hoisting.h"
#include "codegen/sharing.h"

enum {
    /* Behind a guard, in the loop for a border. Unrolling more takes a C compiler minutes. */
    MOST_UNROLLED_TERMS = 8,
    MOST_UNROLLED_LOOPS = 64, /* over the lanes, in a whole kernel, for the same reason */
};

/* ---- Lines and blocks ---- */

void pb_print_line(pb_printer *state, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pb_print(&state->kernel->hooks, "%*s", 4 * state->depth, "");
    pb_print_list(&state->kernel->hooks, format, arguments);
    pb_print(&state->kernel->hooks, "\n");
    va_end(arguments);
}

/* Opens a block, and returns the mark with which to close it. */
static int32_t open_block(pb_printer *state, const char *header) {
    pb_print_line(state, "%s {", header);
    state->depth++;
    return state->scope.count;
}

static void open_else(pb_printer *state, int32_t mark) {
    state->scope.count = mark;
    state->depth--;
    open_block(state, "} else");
}

static void close_block(pb_printer *state, int32_t mark) {
    state->scope.count = mark;
    state->depth--;
    pb_print_line(state, "}");
}

static int32_t open_loop(pb_printer *state, bool is_long) {
    bool is_rolled = is_long && state->kernel->dialect.rolls_long_loops;
    state->in_lane_loop = true;
    return open_block(state,
                      pb_format(state->arena, "%s(%" PRId64 ")",
                                is_rolled ? "EACH_LANE_ROLLED" : "EACH_LANE", state->lanes.count));
}

static int32_t open_lane_loop(pb_printer *state) {
    return open_loop(state, ++state->kernel->lane_loop_count > MOST_UNROLLED_LOOPS);
}

static void close_lane_loop(pb_printer *state, int32_t mark) {
    state->in_lane_loop = false;
    close_block(state, mark);
}

static const char *type_of(const pb_printer *state, pb_type type, bool per_lane) {
    return per_lane ? pb_format(state->arena, "LANES(%s, %" PRId64 ")", pb_type_name(type),
                                state->lanes.count)
                    : pb_type_name(type);
}

pb_local pb_print_local(pb_printer *state, pb_term term, pb_type held, bool per_lane,
                        const char *value) {
    pb_local result = {term, pb_format(state->arena, "t%d", state->name_count++), per_lane};
    const char *type = type_of(state, held, per_lane);
    if (value) {
        pb_print_line(state, "const %s %s = %s;", type, result.name, value);
    } else {
        pb_print_line(state, "%s %s;", type, result.name);
    }
    return result;
}

static pb_local declare(pb_printer *state, pb_term term, bool per_lane, const char *value) {
    return pb_print_local(state, term, pb_term_type(state->terms, term), per_lane, value);
}

/* A local as scalar code sees it. */
static const char *scalar(const pb_printer *state, pb_local value) {
    return value.per_lane ? pb_format(state->arena, "%s[lane]", value.name) : value.name;
}

/* Assigns to all lanes of `to`, whether or not `from` varies. */
static void assign(pb_printer *state, pb_local to, pb_local from) {
    if (state->in_lane_loop) {
        pb_print_line(state, "%s = %s;", scalar(state, to), scalar(state, from));
    } else if (to.per_lane == from.per_lane) {
        pb_print_line(state, "%s = %s;", to.name, from.name);
    } else {
        int32_t mark = open_loop(state, false); /* which becomes a broadcast */
        assign(state, to, from);
        close_lane_loop(state, mark);
    }
}

static pb_local on_all_lanes(pb_printer *state, pb_local value) {
    if (value.per_lane) {
        return value;
    }
    pb_local spread = declare(state, value.term, true, NULL);
    assign(state, spread, value);
    return spread;
}

/* ---- Indices ---- */

static const char *spell_variable(void *data, pb_index variable) {
    pb_printer *state = data;
    pb_term subscript = pb_term_of_variable(state->terms, variable);
    if (subscript != PB_NO_TERM) {
        return pb_format(state->arena, "(index_t)%s",
                         scalar(state, pb_print_term(state, subscript)));
    }
    if (variable == state->hook->lane) {
        return "(index_t)lane";
    }
    for (int32_t i = 0; i < state->hook->parameters.rank; i++) {
        if (state->hook->parameters.at[i] == variable) {
            return pb_format(state->arena, "p%d", i);
        }
    }
    pb_fail(state->arena, PB_INTERNAL, "internal error: hook %s uses %s, which it does not bind",
            state->hook->name, pb_index_format(state->indices, variable));
}

const char *pb_index_source(pb_printer *state, pb_index index) {
    return pb_print_index(state->kernel, index, (pb_variable_names){spell_variable, state});
}

const char *pb_guard_source(pb_printer *state, pb_guard guard) {
    return pb_print_guard(state->kernel, guard, (pb_variable_names){spell_variable, state});
}

static int32_t open_if(pb_printer *state, pb_guard guard) {
    return open_block(state, pb_format(state->arena, "if (%s)", pb_guard_source(state, guard)));
}

/* ---- Memory ---- */

bool pb_hook_writes(const pb_printer *state, pb_storage storage) {
    PB_EACH (store, state->hook->stores) {
        if (store->storage == storage) {
            return true;
        }
    }
    return false;
}

/* A GPU's compiler takes a store of one element and a load of several for different memory. */
static bool may_be_written_by_lane(pb_printer *state, pb_storage storage) {
    PB_EACH (store, state->hook->stores) {
        if (store->storage == storage && !pb_guard_is_uniform(&state->lanes, store->guard)) {
            return true;
        }
    }
    return false;
}

static bool has_vector_form(const pb_printer *state, pb_scalar_op op, pb_type type,
                            pb_type result_type) {
    const pb_dialect *dialect = &state->kernel->dialect;
    return dialect->has_vector_form &&
           dialect->has_vector_form(state->kernel->schedule->target, op, type, result_type,
                                    (int32_t)state->lanes.count);
}

static const char *cast_lanes(pb_printer *state, pb_type from, pb_type to, const char *source) {
    const char *suffix = pb_format(state->arena, "x%" PRId64, state->lanes.count);
    return from == to ? source : pb_print_op(state->kernel, PB_CAST, from, to, suffix, &source);
}

/* Lanes of bools are wider than their bytes in memory. */
static pb_type in_memory(pb_type type) {
    return type == PB_BOOL ? PB_U8 : type;
}

/* The arguments that LOAD_LANES and STORE_LANES share, or NULL if the lanes are not neighbours. */
static const char *lanes_in_memory(pb_printer *state, pb_storage storage, pb_index offset,
                                   pb_use use) {
    pb_type type = state->kernel->schedule->storages.items[storage].type;
    if (state->lanes.count < 2 || !pb_has_lane_stride(&state->lanes, offset, 1)) {
        return NULL;
    }
    if (type == PB_BOOL && !(has_vector_form(state, PB_CAST, PB_BOOL, PB_U8) &&
                             has_vector_form(state, PB_CAST, PB_U8, PB_BOOL))) {
        return NULL;
    }
    pb_index base = pb_at_lane(&state->lanes, offset, 0);
    int64_t divisor =
        state->kernel->dialect.ignores_alignment ? 1 : pb_index_at(state->indices, base)->divisor;
    int64_t alignment = 1;
    while (alignment < state->lanes.count && divisor % (2 * alignment) == 0) {
        alignment *= 2;
    }
    pb_kernel_reach(state->kernel, offset);
    const char *pointer = pb_array_argument(state->kernel, storage, use, &base);
    return pb_format(state->arena, "%s, %" PRId64 ", &%s[%s], %" PRId64,
                     pb_type_name(in_memory(type)), state->lanes.count, pointer,
                     pb_index_source(state, base), alignment);
}

const char *pb_element_source(pb_printer *state, pb_storage storage, pb_index offset, pb_use use) {
    const char *pointer = pb_array_argument(state->kernel, storage, use, &offset);
    return pb_format(state->arena, "%s[%s]", pointer, pb_index_source(state, offset));
}

/* ---- Terms ---- */

static const char *as_vector(pb_printer *state, pb_local value) {
    return value.per_lane ? value.name
                          : pb_format(state->arena, "splat_%sx%" PRId64 "(%s)",
                                      pb_type_name(pb_term_type(state->terms, value.term)),
                                      state->lanes.count, value.name);
}

const char *pb_vector_source(pb_printer *state, pb_term term) {
    return as_vector(state, pb_print_term(state, term));
}

static pb_local print_operand(pb_printer *state, const pb_term_node *node, int32_t number) {
    pb_term term = node->operands[number];
    return pb_passes_operand(state->kernel, node->op, pb_term_at(state->terms, term))
               ? (pb_local){term, pb_constant_argument(state->kernel, term), false}
               : pb_print_term(state, term);
}

/* A sum with a product in it as one operation on all lanes, or NULL. A difference is never fused:
 * a product less its own rounded maximum must be 0. */
static const char *fma_source(pb_printer *state, const pb_term_node *node) {
    bool is_sum =
        node->kind == PB_TERM_OP && node->op == PB_ADD && pb_type_is(node->type, PB_FLOAT);
    for (int32_t i = 1; is_sum && state->kernel->dialect.spells_out_fma && i >= 0; i--) {
        const pb_term_node *product = pb_term_at(state->terms, node->operands[i]);
        if (product->kind == PB_TERM_OP && product->op == PB_MUL &&
            pb_varies_by_lane(&state->lanes, node->operands[i])) {
            const char *addend = as_vector(state, print_operand(state, node, 1 - i));
            const char *first = as_vector(state, print_operand(state, product, 0));
            return pb_format(state->arena, "multiply_add(%s, %s, %s)", first,
                             as_vector(state, print_operand(state, product, 1)), addend);
        }
    }
    return NULL;
}

static const char *op_source(pb_printer *state, const pb_term_node *node, bool per_lane) {
    const char *suffix = per_lane ? pb_format(state->arena, "x%" PRId64, state->lanes.count) : "";
    const char *operands[PB_MAX_OPERANDS] = {0};
    pb_type type = 0;
    for (int32_t i = 0; i < pb_scalar_infos[node->op].operand_count; i++) {
        type = pb_term_at(state->terms, node->operands[i])->type;
        pb_local operand = print_operand(state, node, i);
        operands[i] = per_lane ? as_vector(state, operand) : scalar(state, operand);
    }
    return pb_print_op(state->kernel, node->op, type, node->type, suffix, operands);
}

static const char *subscript_source(pb_printer *state, const pb_term_node *node) {
    pb_kernel_helper(state->kernel, "CHECKED_SUBSCRIPT");
    const char *position = scalar(state, pb_print_term(state, node->operands[0]));
    const char *extent = pb_index_source(state, node->index);
    const char *status = pb_status_argument(state->kernel);
    return pb_format(state->arena, "subscript(%s, %s, %s, %s, %s)", position, extent, status,
                     pb_fault_argument(state->kernel, node->number), node->bits ? extent : "0");
}

static const char *scalar_source(pb_printer *state, const pb_term_node *node) {
    switch (node->kind) {
    case PB_TERM_INDEX:
        return pb_index_source(state, node->index);
    case PB_TERM_LOAD: {
        const char *source = pb_element_source(state, node->number, node->index, PB_READS);
        if (!pb_hook_writes(state, node->number)) {
            source = pb_format(state->arena, "LOAD(&%s)", source);
        }
        return node->type == PB_BOOL ? pb_format(state->arena, "%s != 0", source) : source;
    }
    case PB_TERM_OP:
        return op_source(state, node, false);
    case PB_TERM_SUBSCRIPT:
        return subscript_source(state, node);
    default:
        pb_fail(state->arena, PB_INTERNAL, "internal error: hook %s lacks given value %d",
                state->hook->name, node->number);
    }
}

/* Source for all lanes at once, or NULL. */
static const char *all_lanes_source(pb_printer *state, const pb_term_node *node) {
    if (node->kind == PB_TERM_LOAD && !may_be_written_by_lane(state, node->number)) {
        const char *lanes = lanes_in_memory(state, node->number, node->index, PB_READS);
        return lanes ? cast_lanes(state, in_memory(node->type), node->type,
                                  pb_format(state->arena, "LOAD_LANES(%s)", lanes))
                     : NULL;
    }
    if (node->kind != PB_TERM_OP) {
        return NULL;
    }
    pb_term last = node->operands[pb_scalar_infos[node->op].operand_count - 1];
    bool has_form = has_vector_form(state, node->op, pb_term_type(state->terms, last), node->type);
    return has_form ? op_source(state, node, true) : NULL;
}

static void assign_branch(pb_printer *state, pb_local result, pb_term value) {
    pb_term outer = state->root;
    state->root = PB_NO_TERM;
    assign(state, result, pb_print_term(state, value));
    state->root = outer;
}

static void assign_branches(pb_printer *state, pb_local result, const pb_term_node *node) {
    int32_t mark = open_if(state, node->guard);
    assign_branch(state, result, node->operands[0]);
    open_else(state, mark);
    assign_branch(state, result, node->operands[1]);
    close_block(state, mark);
}

static pb_local evaluate_guard(pb_printer *state, pb_term term, bool per_lane) {
    pb_term_vector shared = pb_terms_to_hoist(state->terms, state->root, term);
    PB_EACH (each, shared) {
        pb_print_term(state, *each);
    }
    const pb_term_node *node = pb_term_at(state->terms, term);
    pb_local result = declare(state, term, per_lane, NULL);
    if (!per_lane || pb_guard_is_uniform(&state->lanes, node->guard)) {
        assign_branches(state, result, node);
        return result;
    }
    /* Away from borders every lane is inside. Only a call that straddles one goes lane by lane. */
    pb_guard all;
    bool has_interior = pb_guard_all_lanes(&state->lanes, node->guard, &all);
    int32_t mark = 0;
    if (has_interior) {
        mark = open_if(state, all);
        assign_branch(state, result, node->operands[0]);
        open_else(state, mark);
    }
    int32_t loop =
        open_loop(state, pb_term_closure(state->terms, &term, 1).count > MOST_UNROLLED_TERMS);
    assign_branches(state, result, node);
    close_lane_loop(state, loop);
    if (has_interior) {
        close_block(state, mark);
    }
    return result;
}

/* A load along an axis that is a broadcast in some runs, and whole in the others. It has no name if
 * this is not one. */
static pb_local evaluate_stretched(pb_printer *state, pb_term term) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    pb_index stride =
        node->kind == PB_TERM_LOAD ? pb_lane_stride(&state->lanes, node->index) : PB_NO_INDEX;
    const pb_index_node *range = stride ? pb_index_at(state->indices, stride) : NULL;
    if (!range || range->has_variables || range->low != 0 || range->high != 1) {
        return (pb_local){0};
    }
    pb_term_node first = *node;
    pb_term_node whole = *node;
    first.index = pb_at_lane(&state->lanes, node->index, 0);
    whole.index = pb_index_add(state->indices, first.index, state->lanes.variable);
    const char *source = all_lanes_source(state, &whole);
    if (!source) {
        return (pb_local){0};
    }
    pb_local result = declare(state, term, true, NULL);
    pb_index is_whole = pb_index_plus(state->indices, stride, -1);
    int32_t mark = open_if(state, (pb_guard){1, &is_whole});
    pb_print_line(state, "%s = %s;", result.name, source);
    open_else(state, mark);
    assign(state, result, declare(state, term, false, scalar_source(state, &first)));
    close_block(state, mark);
    return result;
}

void pb_print_dependencies(pb_printer *state, pb_term term) {
    pb_term_vector dependencies = pb_term_dependencies(state->terms, term);
    PB_EACH (dependency, dependencies) {
        pb_print_term(state, *dependency);
    }
}

static pb_local evaluate_anew(pb_printer *state, pb_term term) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    bool per_lane = !state->in_lane_loop && pb_varies_by_lane(&state->lanes, term);
    if (node->kind == PB_TERM_CONSTANT) {
        return (pb_local){term, pb_kernel_literal(state->kernel, node->type, node->bits), false};
    }
    if (node->kind == PB_TERM_GUARD) {
        return evaluate_guard(state, term, per_lane);
    }
    const pb_dialect *dialect = &state->kernel->dialect;
    pb_local special;
    if (per_lane && dialect->print_lanes && dialect->print_lanes(state, term, &special)) {
        return (pb_local){term, special.name, special.per_lane};
    }
    const char *fused = per_lane ? fma_source(state, node) : NULL;
    if (fused) {
        return declare(state, term, true, fused);
    }
    pb_print_dependencies(state, term);
    pb_local stretched = per_lane ? evaluate_stretched(state, term) : (pb_local){0};
    if (stretched.name) {
        return stretched;
    }
    const char *source = per_lane ? all_lanes_source(state, node) : scalar_source(state, node);
    pb_local result = declare(state, term, per_lane, source);
    if (!source) {
        int32_t mark = open_lane_loop(state);
        pb_print_line(state, "%s = %s;", scalar(state, result), scalar_source(state, node));
        close_lane_loop(state, mark);
    }
    return result;
}

pb_local pb_print_term(pb_printer *state, pb_term term) {
    for (int32_t i = state->scope.count - 1; i >= 0; i--) {
        if (state->scope.items[i].term == term) {
            return state->scope.items[i];
        }
    }
    pb_term outer = state->root;
    state->root = outer ? outer : term;
    pb_local result = evaluate_anew(state, term);
    state->root = outer;
    PB_PUSH(state->arena, state->scope, result);
    return result;
}

/* ---- Stores ---- */

static void store_one(pb_printer *state, const pb_store *store, pb_guard guard) {
    int32_t mark = guard.count > 0 ? open_if(state, guard) : 0;
    const char *place = pb_element_source(state, store->storage, store->offset, PB_WRITES);
    pb_print_line(state, "%s = %s;", place, scalar(state, pb_print_term(state, store->value)));
    if (guard.count > 0) {
        close_block(state, mark);
    }
}

static void store_lane_by_lane(pb_printer *state, const pb_store *store) {
    int32_t mark = open_lane_loop(state);
    store_one(state, store, store->guard);
    close_lane_loop(state, mark);
}

static void store_lanes(pb_printer *state, const pb_store *store) {
    const char *lanes = lanes_in_memory(state, store->storage, store->offset, PB_WRITES);
    pb_guard all;
    if (!lanes || !pb_guard_all_lanes(&state->lanes, store->guard, &all)) {
        store_lane_by_lane(state, store);
        return;
    }
    int32_t mark = all.count > 0 ? open_if(state, all) : 0;
    pb_type type = pb_term_type(state->terms, store->value);
    pb_local value = on_all_lanes(state, pb_print_term(state, store->value));
    pb_print_line(state, "STORE_LANES(%s, %s);", lanes,
                  cast_lanes(state, type, in_memory(type), value.name));
    if (all.count > 0) {
        if (!pb_guard_is_uniform(&state->lanes, store->guard)) {
            open_else(state, mark);
            store_lane_by_lane(state, store);
        }
        close_block(state, mark);
    }
}

static void write_store(pb_printer *state, const pb_store *store) {
    pb_print_term(state, store->value);
    if (state->lanes.count > 0) {
        store_lanes(state, store);
    } else {
        store_one(state, store, store->guard);
    }
}

static bool loads_what_it_stores(pb_printer *state, pb_store_vector stores) {
    pb_term_vector values = {0};
    PB_EACH (store, stores) {
        PB_PUSH(state->arena, values, store->value);
    }
    bool found = false;
    pb_term_vector parts = pb_term_closure(state->terms, values.items, values.count);
    PB_EACH (part, parts) {
        const pb_term_node *node = pb_term_at(state->terms, *part);
        found |= node->kind == PB_TERM_LOAD && pb_hook_writes(state, node->number);
    }
    return found;
}

static void write_stores(pb_printer *state, pb_store_vector stores) {
    if (!state->kernel->dialect.has_few_registers || loads_what_it_stores(state, stores)) {
        PB_EACH (store, stores) {
            pb_print_term(state, store->value);
        }
    }
    const pb_dialect *dialect = &state->kernel->dialect;
    for (int32_t done = 0; done < stores.count;) {
        const pb_store *store = &stores.items[done];
        int32_t joined =
            dialect->join_stores ? dialect->join_stores(state, store, stores.count - done) : 0;
        if (joined == 0) {
            write_store(state, store);
        }
        done += joined > 0 ? joined : 1;
    }
}

/* ---- Hooks ---- */

static pb_substitution bindings_of(pb_kernel *kernel, const pb_hook *hook) {
    return (pb_substitution){kernel->terms, hook->bound.items, hook->bindings.items,
                             hook->bound.count};
}

pb_index pb_hook_apply(pb_kernel *kernel, const pb_hook *hook, pb_index index) {
    pb_substitution bindings = bindings_of(kernel, hook);
    return pb_substitute_index(&bindings, index);
}

static pb_printer printer_for(pb_kernel *kernel, const pb_hook *hook) {
    pb_schedule *schedule = kernel->schedule;
    pb_printer state = {kernel, schedule->arena, schedule->indices, &schedule->terms, hook};
    state.lanes = (pb_lanes){state.arena, state.indices, state.terms, hook->lane};
    if (hook->lane != PB_NO_INDEX) {
        state.lanes.count = pb_index_at(state.indices, hook->lane)->high + 1;
    }
    return state;
}

static void open_function(pb_printer *state, const char *result_type, const char *inputs) {
    pb_text header = {.arena = state->arena};
    pb_print(&header, "\nHOOK %s %s(const arguments *a", result_type, state->hook->name);
    for (int32_t i = 0; i < state->hook->parameters.rank; i++) {
        pb_print(&header, ", index_t p%d", i);
        pb_kernel_reach(state->kernel, state->hook->parameters.at[i]);
    }
    pb_print(&header, "%s)", inputs);
    open_block(state, pb_text_string(&header));
}

/* Brings the hook's inputs into scope, and gives their declarations. */
static const char *declare_inputs(pb_printer *state, pb_substitution *bindings) {
    pb_text text = {.arena = state->arena};
    PB_EACH (input, state->hook->inputs) {
        pb_term term = pb_substitute_term(bindings, input->term);
        pb_local given = {term, pb_format(state->arena, "in%d", state->scope.count),
                          input->per_lane && state->lanes.count > 0};
        pb_print(&text, ", %s %s",
                 type_of(state, pb_term_at(state->terms, term)->type, given.per_lane), given.name);
        PB_PUSH(state->arena, state->scope, given);
        pb_map_set(state->arena, &state->lanes.varying, &term, sizeof term, given.per_lane);
    }
    return pb_text_string(&text);
}

void pb_kernel_hook(pb_kernel *kernel, const pb_hook *hook) {
    pb_printer state = printer_for(kernel, hook);
    pb_substitution bindings = bindings_of(kernel, hook);
    pb_term result = pb_substitute_term(&bindings, hook->result);
    pb_store_vector stores = pb_substitute_stores(&bindings, hook->stores);
    const char *result_type =
        result ? type_of(&state, pb_term_at(state.terms, result)->type, state.lanes.count > 0)
               : "void";
    open_function(&state, result_type, declare_inputs(&state, &bindings));

    pb_local returned = result ? pb_print_term(&state, result) : (pb_local){0};
    write_stores(&state, stores);
    if (result) {
        pb_print_line(&state, "return %s;",
                      (state.lanes.count > 0 ? on_all_lanes(&state, returned) : returned).name);
    }
    close_block(&state, 0);
}

void pb_kernel_index_hook(pb_kernel *kernel, const char *name, const pb_hook *hook,
                          pb_index index) {
    pb_hook address = {name, hook->parameters};
    pb_printer state = printer_for(kernel, &address);
    open_function(&state, "index_t", "");
    pb_print_line(&state, "return %s;",
                  pb_index_source(&state, pb_hook_apply(kernel, hook, index)));
    close_block(&state, 0);
}

void pb_kernel_guard_hook(pb_kernel *kernel, const char *name, const pb_hook *hook,
                          pb_guard guard) {
    pb_hook address = {name, hook->parameters};
    pb_printer state = printer_for(kernel, &address);
    pb_substitution bindings = bindings_of(kernel, hook);
    open_function(&state, "bool", "");
    pb_print_line(&state, "return %s;",
                  pb_guard_source(&state, pb_substitute_guard(&bindings, guard)));
    close_block(&state, 0);
}
