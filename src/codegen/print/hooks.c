/* Prints whole hooks: their heads, their stores and their results. */
#include "codegen/print/statements.h"

/* ---- Stores ---- */

static void store_one(pb_printer *state, const pb_store *store, pb_guard guard) {
    int32_t mark = guard.count > 0 ? pb_open_if(state, guard) : 0;
    const char *place = pb_element_source(state, store->storage, store->offset, PB_WRITES);
    pb_print_line(state, "%s = %s;", place,
                  pb_local_source(state, pb_print_term(state, store->value)));
    if (guard.count > 0) {
        pb_close_block(state, mark);
    }
}

static void store_lane_by_lane(pb_printer *state, const pb_store *store) {
    int32_t mark = pb_open_lane_loop(state);
    store_one(state, store, store->guard);
    pb_close_lane_loop(state, mark);
}

static void store_lanes(pb_printer *state, const pb_store *store) {
    const char *lanes = pb_lanes_in_memory(state, store->storage, store->offset, PB_WRITES);
    pb_guard all;
    if (!lanes || !pb_guard_all_lanes(&state->lanes, store->guard, &all)) {
        store_lane_by_lane(state, store);
        return;
    }
    int32_t mark = all.count > 0 ? pb_open_if(state, all) : 0;
    pb_type type = pb_term_type(state->terms, store->value);
    pb_local value = pb_on_all_lanes(state, pb_print_term(state, store->value));
    pb_print_line(state, "STORE_LANES(%s, %s);", lanes,
                  pb_cast_lanes(state, type, pb_type_in_memory(type), value.name));
    if (all.count > 0) {
        if (!pb_guard_is_uniform(&state->lanes, store->guard)) {
            pb_open_else(state, mark);
            store_lane_by_lane(state, store);
        }
        pb_close_block(state, mark);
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
    pb_open_block(state, pb_text_string(&header));
}

/* Brings the hook's inputs into scope, and gives their declarations. */
static const char *declare_inputs(pb_printer *state, pb_substitution *bindings) {
    pb_text text = {.arena = state->arena};
    PB_EACH (input, state->hook->inputs) {
        pb_term term = pb_substitute_term(bindings, input->term);
        pb_local given = {term, pb_format(state->arena, "in%d", state->scope.count),
                          input->per_lane && state->lanes.count > 0};
        pb_print(&text, ", %s %s",
                 pb_type_source(state, pb_term_at(state->terms, term)->type, given.per_lane),
                 given.name);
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
    const char *result_type = result ? pb_type_source(&state, pb_term_at(state.terms, result)->type,
                                                      state.lanes.count > 0)
                                     : "void";
    open_function(&state, result_type, declare_inputs(&state, &bindings));

    pb_local returned = result ? pb_print_term(&state, result) : (pb_local){0};
    write_stores(&state, stores);
    if (result) {
        pb_print_line(&state, "return %s;",
                      (state.lanes.count > 0 ? pb_on_all_lanes(&state, returned) : returned).name);
    }
    pb_close_block(&state, 0);
}

void pb_kernel_index_hook(pb_kernel *kernel, const char *name, const pb_hook *hook,
                          pb_index index) {
    pb_hook address = {name, hook->parameters};
    pb_printer state = printer_for(kernel, &address);
    open_function(&state, "index_t", "");
    pb_print_line(&state, "return %s;",
                  pb_index_source(&state, pb_hook_apply(kernel, hook, index)));
    pb_close_block(&state, 0);
}

void pb_kernel_guard_hook(pb_kernel *kernel, const char *name, const pb_hook *hook,
                          pb_guard guard) {
    pb_hook address = {name, hook->parameters};
    pb_printer state = printer_for(kernel, &address);
    pb_substitution bindings = bindings_of(kernel, hook);
    open_function(&state, "bool", "");
    pb_print_line(&state, "return %s;",
                  pb_guard_source(&state, pb_substitute_guard(&bindings, guard)));
    pb_close_block(&state, 0);
}
