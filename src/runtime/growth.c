/* Makes room for the sizes that a run reads from data.
 *
 * Most need only a longer workspace: what is in use keeps its offset, so it is copied and the run
 * goes on. A size with no bound of its own has a capacity for one, which is raised to fit. That
 * resizes the variables that have it. If it would also move what the run has written, the run
 * starts again, which is safe because nothing that lasts is changed before the last size is read.
 * For the same reason, that is where the caller's buffers are compared with the outputs. */
#include <inttypes.h>
#include <string.h>

#include "runtime/context.h"

enum {
    /* What a size with no bound is taken to be, for a caller who asks before the run. An output
     * that this would make larger is better made once its size is known. */
    GUESSED_SIZE = 4096,
    LARGEST_GUESS = 1 << 28,
};

/* ---- Outputs ---- */

static void note_place(pb_entry *entry, pb_place place) {
    if (place.region == PB_REGION_OUTPUT) {
        entry->bindings[entry->input_count + place.number].is_written_early = true;
    }
}

static void find_early_outputs(pb_entry *entry) {
    const pb_step *steps = entry->routine->steps.items;
    for (int32_t i = 0, end = 0; i < entry->routine->steps.count; i++) {
        end = i < end ? end : i + pb_step_length(&steps[i]); /* of the outermost step */
        entry->sizing_end = steps[i].kind == PB_STEP_READ ? end : entry->sizing_end;
    }
    for (const pb_step *step = steps; step && step < steps + entry->sizing_end; step++) {
        note_place(entry, step->from);
        note_place(entry, step->to);
        PB_EACH (argument, step->launch.arguments) {
            note_place(entry, argument->place);
        }
    }
}

void pb_growth_prepare(pb_context *context, pb_entry *entry) {
    const pb_program *program = context->program;
    find_early_outputs(entry);
    if (entry->sizing_end == 0) {
        return;
    }
    bool *has_capacity = PB_NEW(&context->arena, bool, program->formulas.count);
    for (pb_slot slot = 0; slot < program->formulas.count; slot++) {
        const pb_formula *row = &program->formulas.items[slot];
        has_capacity[slot] = row->kind >= PB_FORMULA_ADD
                                 ? has_capacity[row->left] || has_capacity[row->right]
                                 : pb_slot_capacity(program, slot) != PB_NO_SYMBOL;
    }
    for (int32_t i = entry->input_count; i < entry->binding_count; i++) {
        pb_binding *output = &entry->bindings[i];
        for (int32_t axis = 0; axis < output->port->rank; axis++) {
            output->has_no_bound |= has_capacity[output->port->bounds[axis]];
            output->depends_on_data |=
                output->has_no_bound || output->port->shape[axis] != output->port->bounds[axis];
        }
    }
}

/* Each formula's value with the guess for every capacity; NULL if one overflows. So a guess does
 * not follow the capacities, and a buffer that has been made for it stays large enough. */
static const int64_t *guess_values(pb_context *context, const pb_entry *entry) {
    const pb_program *program = context->program;
    for (int32_t i = 0; i < program->symbols.count; i++) {
        context->trial_symbols[i] =
            program->symbols.items[i].is_capacity ? GUESSED_SIZE : entry->symbols[i];
    }
    return pb_formulas_evaluate(program->formulas.items, program->formulas.count,
                                context->trial_symbols, context->trial_values)
               ? context->trial_values
               : NULL;
}

static void offer_largest(pb_binding *output) {
    const pb_port *port = output->port;
    size_t size = (size_t)pb_tensor_bytes(port->type, output->largest_shape, port->rank);
    if (size > output->size) {
        memcpy(output->shape, output->largest_shape, sizeof output->shape);
        output->size = size;
    }
}

void pb_growth_guess_outputs(pb_context *context, pb_entry *entry) {
    const int64_t *guesses = NULL;
    for (int32_t i = entry->input_count; i < entry->binding_count; i++) {
        pb_binding *output = &entry->bindings[i];
        const pb_port *port = output->port;
        if (!output->depends_on_data) {
            continue;
        }
        guesses = guesses || !output->has_no_bound ? guesses : guess_values(context, entry);
        const int64_t *values = output->has_no_bound ? guesses : entry->values;
        int64_t size = values ? pb_port_shape(port, port->bounds, values, output->shape) : -1;
        bool is_sensible =
            size >= 0 && (output->has_no_bound ? size <= LARGEST_GUESS
                                               : pb_context_could_hold(context, (size_t)size));
        output->size = is_sensible ? (size_t)size : 0;
        if (!is_sensible) {
            memset(output->shape, 0, sizeof output->shape);
        }
        if (!is_sensible || output->has_no_bound) {
            offer_largest(output);
        }
    }
}

static pb_error *check_output(pb_context *context, const pb_entry *entry, pb_binding *output) {
    const pb_port *port = output->port;
    int64_t shape[PB_MAX_RANK] = {0};
    int64_t size = pb_port_shape(port, port->shape, entry->values, shape);
    if (size >= 0 && (size_t)size <= output->room) {
        return NULL;
    }
    if (size < 0 || !pb_context_could_hold(context, (size_t)size)) {
        return pb_error_new(PB_OUT_OF_MEMORY, "out of memory: the output '%s' would be %s %s",
                            port->name, pb_type_name(port->type),
                            pb_shape_format(shape, port->rank).text);
    }
    if ((size_t)size > output->size) {
        memcpy(output->largest_shape, shape, sizeof shape);
        offer_largest(output);
    }
    return pb_error_new(PB_TOO_SMALL, "the output '%s' has %zu bytes, but %s %s needs %" PRId64,
                        port->name, output->room, pb_type_name(port->type),
                        pb_shape_format(shape, port->rank).text, size);
}

/* It goes on past one that is too small, so that a single repetition of the run is enough. */
pb_error *pb_growth_check_outputs(pb_context *context, pb_entry *entry) {
    pb_error *first = NULL;
    for (int32_t i = entry->input_count; i < entry->binding_count; i++) {
        pb_binding *output = &entry->bindings[i];
        pb_error *error = output->depends_on_data ? check_output(context, entry, output) : NULL;
        if (error && pb_error_code(error) != PB_TOO_SMALL) {
            pb_error_free(first);
            return error;
        }
        pb_error_free(first ? error : NULL);
        first = first ? first : error;
    }
    return first;
}

/* ---- Capacities ---- */

pb_error *pb_growth_set_capacity(pb_context *context, int32_t capacity, int64_t value) {
    if (context->dimensions[capacity] == value) {
        return NULL;
    }
    PB_RETURN_IF_ERROR(pb_variables_resize(context, capacity, value));
    context->dimensions[capacity] = value;
    for (int32_t i = 0; i < context->program->entries.count; i++) {
        pb_entry *entry = &context->entries[i];
        if (entry->is_resolved) { /* an overflow ends that, and is met again by its next run */
            pb_error_free(pb_shapes_assign(context, entry, capacity, value));
        }
    }
    return NULL;
}

pb_error *pb_growth_set_capacities(pb_context *context, const int64_t *symbols) {
    for (int32_t i = 0; i < context->program->symbols.count; i++) {
        if (context->program->symbols.items[i].is_capacity) {
            PB_RETURN_IF_ERROR(pb_growth_set_capacity(context, i, symbols[i]));
        }
    }
    return NULL;
}

static pb_error *raise_capacity(pb_context *context, pb_entry *entry, const pb_step *read,
                                int32_t capacity, int64_t size) {
    int64_t maximum = context->program->symbols.items[capacity].maximum;
    if (size > maximum) {
        return pb_error_new(PB_OUT_OF_MEMORY, "out of memory");
    }
    int64_t ample = pb_raised_capacity(context->dimensions[capacity], size, maximum);
    pb_error *error = pb_growth_set_capacity(context, capacity, ample);
    if (pb_error_code(error) == PB_OUT_OF_MEMORY && size < ample) {
        pb_error_free(error);
        error = pb_growth_set_capacity(context, capacity, size);
    }
    PB_RETURN_IF_ERROR(error);
    if (!entry->is_resolved) {
        return pb_error_new(PB_OUT_OF_MEMORY, "out of memory");
    }
    context->starts_again = read->growth.restarts;
    for (int32_t i = entry->input_count; i < entry->binding_count; i++) {
        context->starts_again |=
            entry->bindings[i].has_no_bound && entry->bindings[i].is_written_early;
    }
    return context->starts_again ? pb_error_new(PB_CANCELLED, "the run starts again") : NULL;
}

/* ---- The workspace ---- */

static pb_error *extend_workspace(pb_context *context, pb_entry *entry, int64_t needed) {
    if (needed <= 0 || (size_t)needed <= entry->workspace_used) {
        return NULL;
    }
    pb_buffer callers = context->callers_workspace;
    if (entry->workspace != callers.data || (size_t)needed > callers.size) {
        pb_error *error = pb_context_extend(context, &context->workspace, (size_t)needed,
                                            entry->workspace, entry->workspace_used);
        PB_RETURN_IF_ERROR(pb_error_wrap(error, "the workspace"));
        if (entry->workspace != context->workspace.memory) {
            entry->workspace = context->workspace.memory;
            pb_entry_touch(context, entry);
        }
    }
    entry->workspace_used = (size_t)needed;
    return NULL;
}

static pb_error *make_room(pb_context *context, pb_entry *entry, const pb_step *read,
                           int32_t capacity, int64_t size) {
    if (size > entry->values[read->value]) {
        PB_RETURN_IF_ERROR(raise_capacity(context, entry, read, capacity, size));
    }
    PB_RETURN_IF_ERROR(pb_shapes_assign(context, entry, read->symbol, size));
    return read->growth.is_planned
               ? extend_workspace(context, entry, entry->values[read->growth.workspace_bytes])
               : NULL;
}

pb_error *pb_growth_accept(pb_context *context, pb_entry *entry, const pb_step *read,
                           int64_t size) {
    int32_t capacity = pb_slot_capacity(context->program, read->value);
    if (size < 0 && capacity != PB_NO_SYMBOL) {
        return pb_error_new(PB_INVALID,
                            "%s: a size computed from the data is %" PRId64 ", which is negative",
                            read->label, size);
    }
    if (capacity == PB_NO_SYMBOL && (size < 0 || size > entry->values[read->value])) {
        return pb_error_new(PB_INVALID,
                            "%s: a size computed from the data is %" PRId64
                            ", outside the range 0 to %" PRId64 " that it was compiled for",
                            read->label, size, entry->values[read->value]);
    }
    return pb_error_wrap(make_room(context, entry, read, capacity, size),
                         "%s: a size computed from the data is %" PRId64, read->label, size);
}
