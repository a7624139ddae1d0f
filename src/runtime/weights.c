/* A weight that kernels use as it stands is read straight into its constant. The others are read
 * one recipe at a time and go through the preparer, so the raw weights are never all in memory. */
#include "runtime/weights.h"

#include <string.h>

#include "runtime/context.h"

typedef struct maker {
    pb_arena *arena;
    pb_arena *round; /* released after each recipe */
    pb_program *program;
    const pb_supply *supplies;
    const pb_options *options;
    pb_context *context; /* of the preparer, once it is needed */
} maker;

static pb_buffer renew_constant(pb_program *program, int32_t number) {
    pb_bytes *constant = &program->constants.items[number];
    void *memory = pb_program_allocate_constant(program, constant->size);
    constant->data = memory;
    return (pb_buffer){memory, constant->size};
}

static void drop_pages(const maker *state, int32_t weight) {
    pb_supply supply = state->supplies[weight];
    if (supply.source && supply.source->memory) {
        size_t size =
            (size_t)pb_fixed_bytes(state->program, &state->program->weights.items[weight]);
        pb_file_drop_pages(supply.mappings,
                           (pb_bytes){supply.source->memory + supply.offset, size});
    }
}

static void read_weight(const maker *state, int32_t weight, pb_buffer to) {
    pb_supply supply = state->supplies[weight];
    const pb_port *port = &state->program->weights.items[weight];
    pb_error *error = pb_source_read(supply.source, supply.offset, to.data, to.size);
    pb_raise_if(state->arena, pb_error_wrap(error, "the file with the weight '%s'", port->name));
    for (size_t i = 0; port->type == PB_BOOL && i < to.size; i++) {
        ((uint8_t *)to.data)[i] = ((uint8_t *)to.data)[i] != 0;
    }
}

static pb_bytes elements_of(const maker *state, int32_t weight) {
    const pb_port *port = &state->program->weights.items[weight];
    if (port->initial >= 0 && state->program->constants.items[port->initial].data) {
        return state->program->constants.items[port->initial];
    }
    pb_supply supply = state->supplies[weight];
    size_t size = (size_t)pb_fixed_bytes(state->program, port);
    PB_ASSERT(state->arena, supply.source != NULL);
    if (supply.source->memory &&
        (uintptr_t)(supply.source->memory + supply.offset) % pb_type_size(port->type) == 0) {
        return (pb_bytes){supply.source->memory + supply.offset, size};
    }
    pb_buffer copy = {pb_allocate_tensor(state->round, size), size};
    read_weight(state, weight, copy);
    return (pb_bytes){copy.data, size};
}

static void open_preparer(maker *state) {
    const char *jobs = pb_options_get(state->options, "jobs", "0"); /* what compiling calls it */
    pb_option threads = {"threads", pb_options_get(state->options, "threads", jobs)};
    pb_options chosen = {.settings = {&threads, 1}};
    if (state->options) {
        chosen.external_pool = state->options->external_pool;
    }
    pb_error *error = pb_context_create(state->program->preparer, &chosen, &state->context);
    pb_raise_if(state->arena, pb_error_wrap(error, "preparing the weights"));
    pb_adopt_context(state->arena, state->context);
}

static void follow(maker *state, const pb_recipe *recipe) {
    size_t input_count = (size_t)recipe->weights.count;
    size_t output_count = (size_t)recipe->constants.count;
    pb_bytes *inputs = PB_NEW(state->round, pb_bytes, input_count);
    pb_buffer *outputs = PB_NEW(state->round, pb_buffer, output_count);
    for (size_t i = 0; i < input_count; i++) {
        inputs[i] = elements_of(state, recipe->weights.items[i]);
    }
    for (size_t i = 0; i < output_count; i++) {
        outputs[i] = renew_constant(state->program, recipe->constants.items[i]);
    }
    if (!state->context) {
        open_preparer(state);
    }
    pb_error *error =
        pb_run(state->context, recipe->entry, inputs, input_count, outputs, output_count);
    pb_raise_if(state->arena, pb_error_wrap(error, "preparing the weights"));
    pb_arena_release(state->round);
    PB_EACH (weight, recipe->weights) {
        drop_pages(state, *weight);
    }
}

/* A recipe of literals alone is followed once, when the program is compiled. */
static bool is_due(const maker *state, const pb_recipe *recipe) {
    bool has_weights = false;
    PB_EACH (weight, recipe->weights) {
        if (!pb_weight_is_literal(&state->program->weights.items[*weight])) {
            has_weights = true;
            if (state->supplies[*weight].source) {
                return true;
            }
        }
    }
    return !has_weights && !state->program->constants.items[recipe->constants.items[0]].data;
}

pb_program *pb_constants_prepare(pb_arena *arena, const pb_program *unpacked,
                                 const pb_program_target *target) {
    pb_program *program = pb_program_derive(arena, unpacked);
    bool *used = PB_NEW(arena, bool, program->constants.count);
    pb_target_mark_constants(target, used);
    pb_supply *none = PB_NEW(arena, pb_supply, program->weights.count);
    maker state = {arena, pb_inner_arena(arena), program, none};
    PB_EACH (recipe, program->recipes) {
        bool is_needed = false;
        PB_EACH (constant, recipe->constants) {
            is_needed |= used[*constant];
        }
        if (is_needed) {
            follow(&state, recipe);
        }
    }
    for (int32_t i = 0; i < program->constants.count; i++) {
        if (used[i] && !program->constants.items[i].data) {
            pb_fail(arena, PB_CORRUPT, "nothing makes the program's constant %d", i);
        }
    }
    return program;
}

void pb_constants_make(pb_arena *arena, pb_program *program, const pb_supply *supplies,
                       const pb_options *options) {
    maker state = {arena, pb_inner_arena(arena), program, supplies, options};
    for (int32_t i = 0; i < program->weights.count; i++) {
        int32_t constant = program->weights.items[i].initial;
        if (supplies[i].source && constant >= 0) {
            read_weight(&state, i, renew_constant(program, constant));
            drop_pages(&state, i);
        }
    }
    for (int32_t i = 0; !program->is_unpacked && i < program->recipes.count; i++) {
        pb_raise_if(arena,
                    pb_options_report(options, "preparing weights", i, program->recipes.count));
        if (is_due(&state, &program->recipes.items[i])) {
            follow(&state, &program->recipes.items[i]);
        }
    }
}

void pb_require_match(pb_arena *arena, const pb_port *port, const int64_t *shape, const char *kind,
                      const pb_stored_tensor *tensor) {
    if (tensor->type != port->type || tensor->rank != port->rank ||
        (port->rank > 0 && memcmp(tensor->shape, shape, (size_t)port->rank * sizeof *shape) != 0)) {
        pb_stored_tensor needed = {.type_name = pb_type_name(port->type), port->rank, shape};
        pb_fail(arena, PB_INVALID, "the %s '%s' is given as %s, but the program needs %s", kind,
                port->name, pb_stored_tensor_format(arena, tensor),
                pb_stored_tensor_format(arena, &needed));
    }
}
