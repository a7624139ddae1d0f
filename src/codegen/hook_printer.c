/* Prints hooks: one statement for each term, in the order of need.
 *
 * In a hook with lanes, a term is either uniform, and one scalar, or varies with the lane. A
 * varying term is computed for all lanes at once where there is a way (neighbouring addresses, a
 * vector form in the dialect), and otherwise by the scalar code inside a loop over the lanes. */
#include "codegen/lanes.h"
#include "codegen/source.h"

#include <inttypes.h>

enum {
    /* Behind a guard, in the loop for a border. Unrolling more takes a C compiler minutes. */
    MOST_UNROLLED_TERMS = 8,
    MOST_NARROWED_STEPS = 4, /* before a subscript: a cast, two bounds and a test of the sign */
};

/* A term that is in scope. */
typedef struct local {
    pb_term term;
    const char *name;
    bool per_lane;
} local;

typedef struct printer {
    pb_kernel *kernel;
    pb_arena *arena;
    pb_index_pool *indices;
    pb_term_pool *terms;
    const pb_hook *hook;
    pb_lanes lanes;

    PB_VECTOR(local) scope;
    int32_t depth;
    int32_t name_count;
    bool in_lane_loop;
} printer;

static local evaluate(printer *state, pb_term term);

/* ---- Lines and blocks ---- */

PB_PRINTF(2, 3) static void line(printer *state, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pb_print(&state->kernel->hooks, "%*s", 4 * state->depth, "");
    pb_print_list(&state->kernel->hooks, format, arguments);
    pb_print(&state->kernel->hooks, "\n");
    va_end(arguments);
}

/* Opens a block, and returns the mark with which to close it. */
static int32_t open_block(printer *state, const char *header) {
    line(state, "%s {", header);
    state->depth++;
    return state->scope.count;
}

static void open_else(printer *state, int32_t mark) {
    state->scope.count = mark;
    state->depth--;
    open_block(state, "} else");
}

static void close_block(printer *state, int32_t mark) {
    state->scope.count = mark;
    state->depth--;
    line(state, "}");
}

static int32_t open_loop(printer *state, const char *kind) {
    state->in_lane_loop = true;
    return open_block(state, pb_format(state->arena, "%s(%" PRId64 ")", kind, state->lanes.count));
}

static int32_t open_lane_loop(printer *state) {
    return open_loop(state, "EACH_LANE");
}

static void close_lane_loop(printer *state, int32_t mark) {
    state->in_lane_loop = false;
    close_block(state, mark);
}

static const char *type_of(const printer *state, pb_type type, bool per_lane) {
    return per_lane ? pb_format(state->arena, "LANES(%s, %" PRId64 ")", pb_type_name(type),
                                state->lanes.count)
                    : pb_type_name(type);
}

/* Declares a variable for a term; `value` is NULL if it is assigned later. */
static local declare(printer *state, pb_term term, bool per_lane, const char *value) {
    local result = {term, pb_format(state->arena, "t%d", state->name_count++), per_lane};
    const char *type = type_of(state, pb_term_at(state->terms, term)->type, per_lane);
    if (value) {
        line(state, "const %s %s = %s;", type, result.name, value);
    } else {
        line(state, "%s %s;", type, result.name);
    }
    return result;
}

/* A local as scalar code sees it. */
static const char *scalar(const printer *state, local value) {
    return value.per_lane ? pb_format(state->arena, "%s[lane]", value.name) : value.name;
}

/* Assigns to all lanes of `to`, whether or not `from` varies. */
static void assign(printer *state, local to, local from) {
    if (state->in_lane_loop) {
        line(state, "%s = %s;", scalar(state, to), scalar(state, from));
    } else if (to.per_lane == from.per_lane) {
        line(state, "%s = %s;", to.name, from.name);
    } else {
        int32_t mark = open_lane_loop(state);
        assign(state, to, from);
        close_lane_loop(state, mark);
    }
}

static local on_all_lanes(printer *state, local value) {
    if (value.per_lane) {
        return value;
    }
    local spread = declare(state, value.term, true, NULL);
    assign(state, spread, value);
    return spread;
}

/* ---- Indices ---- */

static const char *spell_variable(void *data, pb_index variable) {
    printer *state = data;
    pb_term subscript = pb_term_of_variable(state->terms, variable);
    if (subscript != PB_NO_TERM) {
        return pb_format(state->arena, "(index_t)%s", scalar(state, evaluate(state, subscript)));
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

static const char *index_source(printer *state, pb_index index) {
    return pb_print_index(state->kernel, index, (pb_variable_names){spell_variable, state});
}

static const char *guard_source(printer *state, pb_guard guard) {
    return pb_print_guard(state->kernel, guard, (pb_variable_names){spell_variable, state});
}

static int32_t open_if(printer *state, pb_guard guard) {
    return open_block(state, pb_format(state->arena, "if (%s)", guard_source(state, guard)));
}

/* ---- Memory ---- */

/* Whether the hook itself writes this storage, so that it is not read-only memory. */
static bool is_written(const printer *state, pb_storage storage) {
    PB_EACH (store, state->hook->stores) {
        if (store->storage == storage) {
            return true;
        }
    }
    return false;
}

/* A GPU's compiler takes a store of one element and a load of several for different memory. */
static bool may_be_written_by_lane(printer *state, pb_storage storage) {
    PB_EACH (store, state->hook->stores) {
        if (store->storage == storage && !pb_guard_is_uniform(&state->lanes, store->guard)) {
            return true;
        }
    }
    return false;
}

static bool has_vector_form(const printer *state, pb_scalar_op op, pb_type type,
                            pb_type result_type) {
    const pb_dialect *dialect = &state->kernel->dialect;
    return dialect->has_vector_form &&
           dialect->has_vector_form(state->kernel->schedule->target, op, type, result_type,
                                    (int32_t)state->lanes.count);
}

static const char *cast_lanes(printer *state, pb_type from, pb_type to, const char *source) {
    const char *suffix = pb_format(state->arena, "x%" PRId64, state->lanes.count);
    return from == to ? source : pb_print_op(state->kernel, PB_CAST, from, to, suffix, &source);
}

/* Lanes of bools are wider than their bytes in memory. */
static pb_type in_memory(pb_type type) {
    return type == PB_BOOL ? PB_U8 : type;
}

/* The arguments that LOAD_LANES and STORE_LANES share, or NULL if the lanes are not neighbours. */
static const char *lanes_in_memory(printer *state, pb_storage storage, pb_index offset,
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
    int64_t divisor = pb_index_at(state->indices, base)->divisor;
    int64_t alignment = 1;
    while (alignment < state->lanes.count && divisor % (2 * alignment) == 0) {
        alignment *= 2;
    }
    pb_kernel_reach(state->kernel, offset);
    const char *pointer = pb_storage_argument(state->kernel, storage, use);
    return pb_format(state->arena, "%s, %" PRId64 ", &%s[%s], %" PRId64,
                     pb_type_name(in_memory(type)), state->lanes.count, pointer,
                     index_source(state, base), alignment);
}

static const char *element(printer *state, pb_storage storage, pb_index offset, pb_use use) {
    const char *pointer = pb_storage_argument(state->kernel, storage, use);
    return pb_format(state->arena, "%s[%s]", pointer, index_source(state, offset));
}

/* ---- Terms ---- */

static const char *vector_operand(printer *state, pb_term term) {
    local operand = evaluate(state, term);
    return operand.per_lane ? operand.name
                            : pb_format(state->arena, "splat_%sx%" PRId64 "(%s)",
                                        pb_type_name(pb_term_at(state->terms, term)->type),
                                        state->lanes.count, operand.name);
}

/* A sum with a product in it as one operation on all lanes, or NULL. A difference is never fused:
 * a product less its own rounded maximum must be 0. */
static const char *fma_source(printer *state, const pb_term_node *node) {
    bool is_sum =
        node->kind == PB_TERM_OP && node->op == PB_ADD && pb_type_is(node->type, PB_FLOAT);
    for (int32_t i = 1; is_sum && state->kernel->dialect.spells_out_fma && i >= 0; i--) {
        const pb_term_node *product = pb_term_at(state->terms, node->operands[i]);
        if (product->kind == PB_TERM_OP && product->op == PB_MUL &&
            pb_varies_by_lane(&state->lanes, node->operands[i])) {
            const char *addend = vector_operand(state, node->operands[1 - i]);
            const char *first = vector_operand(state, product->operands[0]);
            return pb_format(state->arena, "multiply_add(%s, %s, %s)", first,
                             vector_operand(state, product->operands[1]), addend);
        }
    }
    return NULL;
}

static const char *op_source(printer *state, const pb_term_node *node, bool as_vector) {
    const char *suffix = as_vector ? pb_format(state->arena, "x%" PRId64, state->lanes.count) : "";
    const char *operands[PB_MAX_OPERANDS] = {0};
    pb_type type = 0;
    for (int32_t i = 0; i < pb_scalar_infos[node->op].operand_count; i++) {
        type = pb_term_at(state->terms, node->operands[i])->type;
        operands[i] = as_vector ? vector_operand(state, node->operands[i])
                                : scalar(state, evaluate(state, node->operands[i]));
    }
    return pb_print_op(state->kernel, node->op, type, node->type, suffix, operands);
}

static const char *subscript_source(printer *state, const pb_term_node *node) {
    pb_kernel_helper(state->kernel, "CHECKED_SUBSCRIPT");
    const char *position = scalar(state, evaluate(state, node->operands[0]));
    const char *extent = index_source(state, node->index);
    const char *status = pb_status_argument(state->kernel);
    return pb_format(state->arena, "subscript(%s, %s, %s, %s, %s)", position, extent, status,
                     pb_fault_argument(state->kernel, node->number), node->bits ? extent : "0");
}

static const char *scalar_source(printer *state, const pb_term_node *node) {
    switch (node->kind) {
    case PB_TERM_INDEX:
        return index_source(state, node->index);
    case PB_TERM_LOAD: {
        const char *source = element(state, node->number, node->index, PB_READS);
        if (!is_written(state, node->number)) {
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

static bool gathers_lanes(const printer *state) {
    return state->kernel->dialect.gathers_lanes && state->lanes.count == state->kernel->width;
}

/* An i64, clamped to lanes of i32. Clamping commutes with the steps that keep a position in range,
 * so those are done in 32 bits, for which there are vector instructions. */
static const char *saturated_source(printer *state, pb_term term, int32_t steps) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    const pb_term *from = node->operands;
    pb_scalar_op op = node->kind == PB_TERM_OP && steps > 0 ? node->op : PB_COPY;
    pb_type source = op == PB_CAST ? pb_term_type(state->terms, from[0]) : PB_I64;
    if (source == PB_I32 || source == PB_F32) {
        const char *cast = source == PB_F32 ? "WIDE(cast_f32_i32)" : "";
        return pb_format(state->arena, "%s(%s)", cast, vector_operand(state, from[0]));
    }
    if (op == PB_MIN || op == PB_MAX) {
        const char *first = saturated_source(state, from[0], steps - 1);
        return pb_format(state->arena, "WIDE(%s_i32)(%s, %s)", pb_scalar_infos[op].name, first,
                         saturated_source(state, from[1], steps - 1));
    }
    pb_term zero = pb_term_constant(state->terms, PB_I64, 0);
    if (op == PB_SELECT && from[0] == pb_term_op(state->terms, PB_LT, from[2], zero, PB_NO_TERM)) {
        const char *first = saturated_source(state, from[2], steps - 1);
        return pb_format(state->arena, "unless_negative(%s, %s)", first,
                         saturated_source(state, from[1], steps - 1));
    }
    local wide = evaluate(state, term);
    return pb_format(state->arena, wide.per_lane ? "saturated(&%s)" : "splat_saturated(%s)",
                     wide.name);
}

/* Whether a subscript that differs by lane is kept in lanes of i32. */
static bool is_narrow_subscript(const printer *state, const pb_term_node *node) {
    return node->kind == PB_TERM_SUBSCRIPT && gathers_lanes(state) &&
           pb_index_at(state->indices, node->index)->high < INT32_MAX;
}

static local evaluate_subscripts(printer *state, pb_term term) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    const char *positions = saturated_source(state, node->operands[0], MOST_NARROWED_STEPS);
    const char *extent = index_source(state, node->index);
    const char *status = pb_status_argument(state->kernel);
    local result = {term, pb_format(state->arena, "t%d", state->name_count++), true};
    line(state, "const %s %s = subscripts(%s, %s, %s, %s, %s);", type_of(state, PB_I32, true),
         result.name, positions, extent, status, pb_fault_argument(state->kernel, node->number),
         node->bits ? extent : "0");
    return result;
}

/* A load at such subscripts, or NULL. */
static const char *gather_source(printer *state, const pb_term_node *node) {
    pb_lane_offsets offsets;
    if (!gathers_lanes(state) || is_written(state, node->number) ||
        pb_type_size(node->type) != sizeof(int32_t) ||
        !pb_find_lane_offsets(&state->lanes, node->index, &offsets)) {
        return NULL;
    }
    pb_text sum = {.arena = state->arena};
    for (int32_t i = 0; i < offsets.variables.count; i++) {
        pb_term subscript = pb_term_of_variable(state->terms, offsets.variables.items[i]);
        const char *stride = index_source(state, offsets.strides.items[i]);
        pb_print(&sum, "%s%s * (i32)(%s)", i > 0 ? " + " : "",
                 subscript ? evaluate(state, subscript).name : "lane_numbers()", stride);
    }
    return pb_format(state->arena, "GATHER_LANES(%s, &%s, %s)", pb_type_name(node->type),
                     element(state, node->number, offsets.base, PB_READS), pb_text_string(&sum));
}

/* Source for all lanes at once, or NULL. */
static const char *vector_source(printer *state, const pb_term_node *node) {
    if (node->kind == PB_TERM_LOAD && !may_be_written_by_lane(state, node->number)) {
        const char *lanes = lanes_in_memory(state, node->number, node->index, PB_READS);
        return lanes ? cast_lanes(state, in_memory(node->type), node->type,
                                  pb_format(state->arena, "LOAD_LANES(%s)", lanes))
                     : gather_source(state, node);
    }
    if (node->kind == PB_TERM_INDEX && state->kernel->dialect.counts_along_lanes &&
        pb_has_lane_stride(&state->lanes, node->index, 1)) {
        pb_index first = pb_at_lane(&state->lanes, node->index, 0);
        return pb_format(state->arena, "count_from_i64x%" PRId64 "(%s)", state->lanes.count,
                         index_source(state, first));
    }
    pb_term subscript =
        node->kind == PB_TERM_INDEX ? pb_term_of_variable(state->terms, node->index) : PB_NO_TERM;
    if (subscript && is_narrow_subscript(state, pb_term_at(state->terms, subscript)) &&
        has_vector_form(state, PB_CAST, PB_I32, PB_I64)) {
        return cast_lanes(state, PB_I32, PB_I64, evaluate(state, subscript).name);
    }
    if (node->kind != PB_TERM_OP) {
        return NULL;
    }
    pb_term last = node->operands[pb_scalar_infos[node->op].operand_count - 1];
    bool has_form = has_vector_form(state, node->op, pb_term_type(state->terms, last), node->type);
    return has_form ? op_source(state, node, true) : NULL;
}

static void assign_branches(printer *state, local result, const pb_term_node *node) {
    int32_t mark = open_if(state, node->guard);
    assign(state, result, evaluate(state, node->operands[0]));
    open_else(state, mark);
    assign(state, result, evaluate(state, node->operands[1]));
    close_block(state, mark);
}

static local evaluate_guard(printer *state, pb_term term, bool per_lane) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    local result = declare(state, term, per_lane, NULL);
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
        assign(state, result, evaluate(state, node->operands[0]));
        open_else(state, mark);
    }
    bool is_rolled = state->kernel->dialect.rolls_long_borders &&
                     pb_term_closure(state->terms, &term, 1).count > MOST_UNROLLED_TERMS;
    int32_t loop = open_loop(state, is_rolled ? "EACH_LANE_ROLLED" : "EACH_LANE");
    assign_branches(state, result, node);
    close_lane_loop(state, loop);
    if (has_interior) {
        close_block(state, mark);
    }
    return result;
}

static local evaluate_anew(printer *state, pb_term term) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    bool per_lane = !state->in_lane_loop && pb_varies_by_lane(&state->lanes, term);
    if (node->kind == PB_TERM_CONSTANT) {
        return (local){term, pb_kernel_literal(state->kernel, node->type, node->bits), false};
    }
    if (node->kind == PB_TERM_GUARD) {
        return evaluate_guard(state, term, per_lane);
    }
    if (per_lane && is_narrow_subscript(state, node)) {
        return evaluate_subscripts(state, term);
    }
    const char *fused = per_lane ? fma_source(state, node) : NULL;
    if (fused) {
        return declare(state, term, true, fused);
    }
    pb_term_vector dependencies = pb_term_dependencies(state->terms, term);
    PB_EACH (dependency, dependencies) {
        evaluate(state, *dependency);
    }
    const char *source = per_lane ? vector_source(state, node) : scalar_source(state, node);
    local result = declare(state, term, per_lane, source);
    if (!source) {
        int32_t mark = open_lane_loop(state);
        line(state, "%s = %s;", scalar(state, result), scalar_source(state, node));
        close_lane_loop(state, mark);
    }
    return result;
}

static local evaluate(printer *state, pb_term term) {
    for (int32_t i = state->scope.count - 1; i >= 0; i--) {
        if (state->scope.items[i].term == term) {
            return state->scope.items[i];
        }
    }
    local result = evaluate_anew(state, term);
    PB_PUSH(state->arena, state->scope, result);
    return result;
}

/* ---- Stores ---- */

static void store_one(printer *state, const pb_store *store, pb_guard guard) {
    int32_t mark = guard.count > 0 ? open_if(state, guard) : 0;
    const char *place = element(state, store->storage, store->offset, PB_WRITES);
    line(state, "%s = %s;", place, scalar(state, evaluate(state, store->value)));
    if (guard.count > 0) {
        close_block(state, mark);
    }
}

static void store_lane_by_lane(printer *state, const pb_store *store) {
    int32_t mark = open_lane_loop(state);
    store_one(state, store, store->guard);
    close_lane_loop(state, mark);
}

static void store_lanes(printer *state, const pb_store *store) {
    const char *lanes = lanes_in_memory(state, store->storage, store->offset, PB_WRITES);
    pb_guard all;
    if (!lanes || !pb_guard_all_lanes(&state->lanes, store->guard, &all)) {
        store_lane_by_lane(state, store);
        return;
    }
    int32_t mark = all.count > 0 ? open_if(state, all) : 0;
    pb_type type = pb_term_type(state->terms, store->value);
    local value = on_all_lanes(state, evaluate(state, store->value));
    line(state, "STORE_LANES(%s, %s);", lanes,
         cast_lanes(state, type, in_memory(type), value.name));
    if (all.count > 0) {
        if (!pb_guard_is_uniform(&state->lanes, store->guard)) {
            open_else(state, mark);
            store_lane_by_lane(state, store);
        }
        close_block(state, mark);
    }
}

static bool loads_what_it_stores(printer *state, pb_store_vector stores) {
    pb_term_vector values = {0};
    PB_EACH (store, stores) {
        PB_PUSH(state->arena, values, store->value);
    }
    bool found = false;
    pb_term_vector parts = pb_term_closure(state->terms, values.items, values.count);
    PB_EACH (part, parts) {
        const pb_term_node *node = pb_term_at(state->terms, *part);
        found |= node->kind == PB_TERM_LOAD && is_written(state, node->number);
    }
    return found;
}

static void write_stores(printer *state, pb_store_vector stores) {
    if (!state->kernel->dialect.has_few_registers || loads_what_it_stores(state, stores)) {
        PB_EACH (store, stores) {
            evaluate(state, store->value);
        }
    }
    PB_EACH (store, stores) {
        evaluate(state, store->value);
        if (state->lanes.count > 0) {
            store_lanes(state, store);
        } else {
            store_one(state, store, store->guard);
        }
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

static printer printer_for(pb_kernel *kernel, const pb_hook *hook) {
    pb_schedule *schedule = kernel->schedule;
    printer state = {kernel, schedule->arena, schedule->indices, &schedule->terms, hook};
    state.lanes = (pb_lanes){state.arena, state.indices, state.terms, hook->lane};
    if (hook->lane != PB_NO_INDEX) {
        state.lanes.count = pb_index_at(state.indices, hook->lane)->high + 1;
    }
    return state;
}

static void open_function(printer *state, const char *result_type, const char *inputs) {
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
static const char *declare_inputs(printer *state, pb_substitution *bindings) {
    pb_text text = {.arena = state->arena};
    PB_EACH (input, state->hook->inputs) {
        pb_term term = pb_substitute_term(bindings, input->term);
        local given = {term, pb_format(state->arena, "in%d", state->scope.count),
                       input->per_lane && state->lanes.count > 0};
        pb_print(&text, ", %s %s",
                 type_of(state, pb_term_at(state->terms, term)->type, given.per_lane), given.name);
        PB_PUSH(state->arena, state->scope, given);
        pb_map_set(state->arena, &state->lanes.varying, &term, sizeof term, given.per_lane);
    }
    return pb_text_string(&text);
}

void pb_kernel_hook(pb_kernel *kernel, const pb_hook *hook) {
    printer state = printer_for(kernel, hook);
    pb_substitution bindings = bindings_of(kernel, hook);
    pb_term result = pb_substitute_term(&bindings, hook->result);
    pb_store_vector stores = pb_substitute_stores(&bindings, hook->stores);
    const char *result_type =
        result ? type_of(&state, pb_term_at(state.terms, result)->type, state.lanes.count > 0)
               : "void";
    open_function(&state, result_type, declare_inputs(&state, &bindings));

    local returned = result ? evaluate(&state, result) : (local){0};
    write_stores(&state, stores);
    if (result) {
        line(&state, "return %s;",
             (state.lanes.count > 0 ? on_all_lanes(&state, returned) : returned).name);
    }
    close_block(&state, 0);
}

void pb_kernel_index_hook(pb_kernel *kernel, const char *name, const pb_hook *hook,
                          pb_index index) {
    pb_hook address = {name, hook->parameters};
    printer state = printer_for(kernel, &address);
    open_function(&state, "index_t", "");
    line(&state, "return %s;", index_source(&state, pb_hook_apply(kernel, hook, index)));
    close_block(&state, 0);
}

void pb_kernel_guard_hook(pb_kernel *kernel, const char *name, const pb_hook *hook,
                          pb_guard guard) {
    pb_hook address = {name, hook->parameters};
    printer state = printer_for(kernel, &address);
    pb_substitution bindings = bindings_of(kernel, hook);
    open_function(&state, "bool", "");
    line(&state, "return %s;", guard_source(&state, pb_substitute_guard(&bindings, guard)));
    close_block(&state, 0);
}
