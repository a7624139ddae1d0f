/* From the shapes that the caller gives to the values of the program's formulas.
 *
 * An axis that is a bare dimension sets it. Every other axis, a number or an expression, is then
 * compared with what the formulas say. Inputs may disagree while they are being given one by one,
 * so that comparison waits until the sizes are needed. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "runtime/context.h"

static const char *const role_names[] = {"input", "output", "variable"};

pb_shape_text pb_shape_format(const int64_t *shape, int32_t rank) {
    pb_shape_text result = {"["};
    size_t length = 1;
    for (int32_t axis = 0; axis < rank; axis++) {
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                   axis ? ", " : "", shape[axis]);
    }
    result.text[length] = ']';
    return result;
}

/* The dimension that an axis is, or -1. */
static int32_t dimension_of(const pb_program *program, const pb_port *port, int32_t axis) {
    const pb_formula *row = &program->formulas.items[port->shape[axis]];
    bool is_dimension = row->kind == PB_FORMULA_SYMBOL &&
                        program->symbols.items[row->left].is_dimension &&
                        !program->symbols.items[row->left].is_capacity;
    return is_dimension ? (int32_t)row->left : -1;
}

static pb_error *evaluate(pb_context *context, pb_entry *entry) {
    const pb_program *program = context->program;
    pb_entry_touch(context, entry);
    if (pb_formulas_evaluate(program->formulas.items, program->formulas.count, entry->symbols,
                             entry->values)) {
        return NULL;
    }
    entry->is_resolved = false;
    return pb_error_new(PB_LIMIT, "a size overflows 64 bits with these shapes; use smaller ones");
}

pb_error *pb_shapes_assign(pb_context *context, pb_entry *entry, int32_t symbol, int64_t value) {
    if (entry->symbols[symbol] == value) {
        return NULL;
    }
    entry->symbols[symbol] = value;
    return evaluate(context, entry);
}

/* The last input whose shape sets this dimension. */
static const pb_port *setter_of(const pb_program *program, const pb_entry *entry,
                                int32_t dimension) {
    const pb_port *setter = NULL;
    for (int32_t i = 0; i < entry->input_count; i++) {
        const pb_binding *input = &entry->bindings[i];
        for (int32_t axis = 0; input->has_shape && axis < input->port->rank; axis++) {
            setter = dimension_of(program, input->port, axis) == dimension ? input->port : setter;
        }
    }
    return setter;
}

static pb_error *check_agreement(const pb_program *program, const pb_entry *entry,
                                 const pb_binding *input) {
    const pb_port *port = input->port;
    for (int32_t axis = 0; input->has_shape && axis < port->rank; axis++) {
        int64_t expected = entry->values[port->shape[axis]];
        if (input->shape[axis] == expected) {
            continue;
        }
        int32_t dimension = dimension_of(program, port, axis);
        if (dimension < 0) {
            return pb_error_new(PB_INVALID,
                                "axis %d of the input '%s' is %" PRId64
                                ", but the other dimensions require %" PRId64,
                                axis, port->name, input->shape[axis], expected);
        }
        return pb_error_new(PB_INVALID,
                            "the dimension '%s' is %" PRId64 " in the input '%s' but %" PRId64
                            " in '%s'; give them shapes that agree",
                            program->symbols.items[dimension].name, input->shape[axis], port->name,
                            expected, setter_of(program, entry, dimension)->name);
    }
    return NULL;
}

static pb_error *measure(pb_entry *entry, int32_t position) {
    pb_binding *binding = &entry->bindings[position];
    const pb_port *port = binding->port;
    if (binding->depends_on_data) {
        return NULL;
    }
    int64_t size = pb_port_shape(port, port->shape, entry->values, binding->shape);
    if (size < 0) {
        return pb_error_new(PB_INVALID,
                            "with these dimensions, the %s '%s' would have the shape %s",
                            role_names[position < entry->input_count ? PB_INPUT : PB_OUTPUT],
                            port->name, pb_shape_format(binding->shape, port->rank).text);
    }
    binding->size = (size_t)size;
    return NULL;
}

pb_error *pb_shapes_resolve(pb_context *context, pb_entry *entry) {
    if (entry->is_resolved) {
        return NULL;
    }
    const pb_program *program = context->program;
    memcpy(entry->symbols, context->dimensions, (size_t)program->symbols.count * sizeof(int64_t));
    for (int32_t i = 0; i < entry->input_count; i++) {
        const pb_binding *input = &entry->bindings[i];
        for (int32_t axis = 0; input->has_shape && axis < input->port->rank; axis++) {
            int32_t dimension = dimension_of(program, input->port, axis);
            if (dimension >= 0) {
                entry->symbols[dimension] = input->shape[axis];
            }
        }
    }
    entry->has_run = false;
    entry->knows_aliases = false;
    entry->workspace_used = 0;
    PB_RETURN_IF_ERROR(evaluate(context, entry));
    for (int32_t i = 0; i < entry->binding_count; i++) {
        PB_RETURN_IF_ERROR(check_agreement(program, entry, &entry->bindings[i]));
    }
    for (int32_t i = 0; i < entry->binding_count; i++) {
        PB_RETURN_IF_ERROR(measure(entry, i));
    }
    pb_growth_guess_outputs(context, entry);
    entry->is_resolved = true;
    return NULL;
}

static pb_error *check_tensor(const pb_port_vector *ports, pb_role role, int32_t tensor,
                              const int64_t *shape, size_t rank) {
    if (tensor < 0 || tensor >= ports->count) {
        return pb_error_new(PB_INVALID, "there is no %s %d: the entry point has %d, from 0",
                            role_names[role], tensor, ports->count);
    }
    const pb_port *port = &ports->items[tensor];
    if (rank != (size_t)port->rank) {
        return pb_error_new(PB_INVALID, "the %s '%s' has rank %d, not %zu", role_names[role],
                            port->name, port->rank, rank);
    }
    return rank > 0 && !shape ? pb_error_new(PB_INVALID, "the shape is NULL") : NULL;
}

static pb_error *check_extent(const pb_program *program, const pb_port *port, int32_t axis,
                              int64_t extent) {
    const pb_formula *row = &program->formulas.items[port->shape[axis]];
    if (row->kind == PB_FORMULA_CONSTANT && extent != row->left) {
        return pb_error_new(PB_INVALID,
                            "axis %d of the input '%s' is %" PRId64
                            ", but the program was compiled for %" PRId64,
                            axis, port->name, extent, row->left);
    }
    int32_t dimension = dimension_of(program, port, axis);
    const pb_program_symbol *symbol = dimension < 0 ? NULL : &program->symbols.items[dimension];
    if (symbol && symbol->maximum == PB_UNBOUNDED && extent > PB_UNBOUNDED) {
        return pb_error_new(PB_OUT_OF_MEMORY,
                            "out of memory: the dimension '%s' is %" PRId64 " in the input '%s'",
                            symbol->name, extent, port->name);
    }
    if (symbol && (extent < symbol->minimum || extent > symbol->maximum)) {
        return pb_error_new(PB_INVALID,
                            "the dimension '%s' is %" PRId64 " in the input '%s', but the program "
                            "was compiled for %" PRId64 " to %" PRId64
                            "; compile it with a wider range",
                            symbol->name, extent, port->name, symbol->minimum, symbol->maximum);
    }
    return NULL;
}

/* An entry point that has not been given this dimension follows the others. */
static void share_dimension(pb_context *context, int32_t dimension, int64_t extent) {
    const pb_program *program = context->program;
    context->dimensions[dimension] = extent;
    for (int32_t i = 0; i < program->entries.count; i++) {
        pb_entry *entry = &context->entries[i];
        entry->is_resolved = entry->is_resolved && setter_of(program, entry, dimension);
    }
}

static void share_with_namesakes(pb_context *context, int32_t dimension, int64_t extent) {
    const pb_program_symbol *symbols = context->program->symbols.items;
    if (context->dimensions[dimension] == extent) {
        return;
    }
    for (int32_t i = 0; i < context->program->symbols.count; i++) {
        if (symbols[i].is_dimension && !symbols[i].is_capacity &&
            strcmp(symbols[i].name, symbols[dimension].name) == 0) {
            share_dimension(context, i, extent);
        }
    }
}

pb_error *pb_set_shape(pb_context *context, int32_t entry, int32_t input, const int64_t *shape,
                       size_t rank) {
    pb_entry *state;
    PB_RETURN_IF_ERROR(pb_context_entry(context, entry, &state));
    PB_RETURN_IF_ERROR(check_tensor(&state->signature->inputs, PB_INPUT, input, shape, rank));
    pb_binding *binding = &state->bindings[input];
    const pb_port *port = binding->port;
    for (int32_t axis = 0; axis < port->rank; axis++) {
        PB_RETURN_IF_ERROR(check_extent(context->program, port, axis, shape[axis]));
    }
    for (int32_t axis = 0; axis < port->rank; axis++) {
        if (!binding->has_shape || binding->shape[axis] != shape[axis]) {
            binding->shape[axis] = shape[axis];
            state->is_resolved = false;
        }
        int32_t dimension = dimension_of(context->program, port, axis);
        if (dimension >= 0) {
            share_with_namesakes(context, dimension, shape[axis]);
        }
    }
    binding->has_shape = true;
    state->has_run = false;
    return NULL;
}

pb_error *pb_get_shape(pb_context *context, int32_t entry, pb_role role, int32_t tensor,
                       int64_t *shape, size_t rank) {
    pb_entry *state;
    PB_RETURN_IF_ERROR(pb_context_entry(context, entry, &state));
    const pb_port_vector *ports = pb_program_ports(context->program, entry, role);
    if (!ports) {
        return pb_error_new(PB_INVALID, "there is no role %d", role);
    }
    PB_RETURN_IF_ERROR(check_tensor(ports, role, tensor, shape, rank));
    if (role == PB_VARIABLE) {
        pb_variable_shape(context->program, tensor, context->dimensions, shape);
        return NULL;
    }
    PB_RETURN_IF_ERROR(pb_shapes_resolve(context, state));
    const pb_port *port = &ports->items[tensor];
    const pb_binding *output =
        role == PB_OUTPUT && !state->has_run ? &state->bindings[state->input_count + tensor] : NULL;
    for (size_t axis = 0; axis < rank; axis++) {
        shape[axis] = output ? output->shape[axis] : state->values[port->shape[axis]];
    }
    return NULL;
}
