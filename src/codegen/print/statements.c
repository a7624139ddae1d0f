#include "codegen/print/statements.h"

#include <inttypes.h>

enum {
    MOST_UNROLLED_LOOPS = 64 /* over the lanes, in a kernel. More take a C compiler minutes */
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

int32_t pb_open_block(pb_printer *state, const char *header) {
    pb_print_line(state, "%s {", header);
    state->depth++;
    return state->scope.count;
}

void pb_open_else(pb_printer *state, int32_t mark) {
    state->scope.count = mark;
    state->depth--;
    pb_open_block(state, "} else");
}

void pb_close_block(pb_printer *state, int32_t mark) {
    state->scope.count = mark;
    state->depth--;
    pb_print_line(state, "}");
}

int32_t pb_open_loop(pb_printer *state, bool is_long) {
    bool is_rolled = is_long && state->kernel->dialect.rolls_long_loops;
    state->in_lane_loop = true;
    return pb_open_block(state, pb_format(state->arena, "%s(%" PRId64 ")",
                                          is_rolled ? "EACH_LANE_ROLLED" : "EACH_LANE",
                                          state->lanes.count));
}

int32_t pb_open_lane_loop(pb_printer *state) {
    return pb_open_loop(state, ++state->kernel->lane_loop_count > MOST_UNROLLED_LOOPS);
}

void pb_close_lane_loop(pb_printer *state, int32_t mark) {
    state->in_lane_loop = false;
    pb_close_block(state, mark);
}

const char *pb_type_source(const pb_printer *state, pb_type type, bool per_lane) {
    return per_lane ? pb_format(state->arena, "LANES(%s, %" PRId64 ")", pb_type_name(type),
                                state->lanes.count)
                    : pb_type_name(type);
}

pb_local pb_print_local(pb_printer *state, pb_term term, pb_type held, bool per_lane,
                        const char *value) {
    pb_local result = {term, pb_format(state->arena, "t%d", state->name_count++), per_lane};
    const char *type = pb_type_source(state, held, per_lane);
    if (value) {
        pb_print_line(state, "const %s %s = %s;", type, result.name, value);
    } else {
        pb_print_line(state, "%s %s;", type, result.name);
    }
    return result;
}

pb_local pb_declare_term(pb_printer *state, pb_term term, bool per_lane, const char *value) {
    return pb_print_local(state, term, pb_term_type(state->terms, term), per_lane, value);
}

const char *pb_local_source(const pb_printer *state, pb_local value) {
    return value.per_lane ? pb_format(state->arena, "%s[lane]", value.name) : value.name;
}

void pb_print_assignment(pb_printer *state, pb_local to, pb_local from) {
    if (state->in_lane_loop) {
        pb_print_line(state, "%s = %s;", pb_local_source(state, to), pb_local_source(state, from));
    } else if (to.per_lane == from.per_lane) {
        pb_print_line(state, "%s = %s;", to.name, from.name);
    } else {
        int32_t mark = pb_open_loop(state, false); /* which becomes a broadcast */
        pb_print_assignment(state, to, from);
        pb_close_lane_loop(state, mark);
    }
}

pb_local pb_on_all_lanes(pb_printer *state, pb_local value) {
    if (value.per_lane) {
        return value;
    }
    pb_local spread = pb_declare_term(state, value.term, true, NULL);
    pb_print_assignment(state, spread, value);
    return spread;
}

/* ---- Indices ---- */

static const char *spell_variable(void *data, pb_index variable) {
    pb_printer *state = data;
    pb_term subscript = pb_term_of_variable(state->terms, variable);
    if (subscript != PB_NO_TERM) {
        return pb_format(state->arena, "(index_t)%s",
                         pb_local_source(state, pb_print_term(state, subscript)));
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

int32_t pb_open_if(pb_printer *state, pb_guard guard) {
    return pb_open_block(state, pb_format(state->arena, "if (%s)", pb_guard_source(state, guard)));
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

bool pb_has_vector_form(const pb_printer *state, pb_scalar_op op, pb_type type,
                        pb_type result_type) {
    const pb_dialect *dialect = &state->kernel->dialect;
    return dialect->has_vector_form &&
           dialect->has_vector_form(state->kernel->schedule->target, op, type, result_type,
                                    (int32_t)state->lanes.count);
}

const char *pb_cast_lanes(pb_printer *state, pb_type from, pb_type to, const char *source) {
    const char *suffix = pb_format(state->arena, "x%" PRId64, state->lanes.count);
    return from == to ? source : pb_print_op(state->kernel, PB_CAST, from, to, suffix, &source);
}

pb_type pb_type_in_memory(pb_type type) {
    return type == PB_BOOL ? PB_U8 : type;
}

const char *pb_lanes_in_memory(pb_printer *state, pb_storage storage, pb_index offset, pb_use use) {
    pb_type type = state->kernel->schedule->storages.items[storage].type;
    if (state->lanes.count < 2 || !pb_has_lane_stride(&state->lanes, offset, 1)) {
        return NULL;
    }
    if (type == PB_BOOL && !(pb_has_vector_form(state, PB_CAST, PB_BOOL, PB_U8) &&
                             pb_has_vector_form(state, PB_CAST, PB_U8, PB_BOOL))) {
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
                     pb_type_name(pb_type_in_memory(type)), state->lanes.count, pointer,
                     pb_index_source(state, base), alignment);
}

const char *pb_element_source(pb_printer *state, pb_storage storage, pb_index offset, pb_use use) {
    const char *pointer = pb_array_argument(state->kernel, storage, use, &offset);
    return pb_format(state->arena, "%s[%s]", pointer, pb_index_source(state, offset));
}
