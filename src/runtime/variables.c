/* A context's variables: resizing them, reading and writing one, and all as a safetensors file. */
#include <string.h>

#include "base/integer.h"
#include "runtime/context.h"
#include "runtime/weights.h"
#include "serialize/safetensors.h"

/* ---- Resizing ---- */

int64_t pb_variable_shape(const pb_program *program, int32_t variable, const int64_t *symbols,
                          int64_t *shape) {
    const pb_port *port = &program->variables.items[variable];
    for (int32_t axis = 0; axis < port->rank; axis++) {
        const pb_formula *row = &program->formulas.items[port->shape[axis]];
        shape[axis] = row->kind == PB_FORMULA_SYMBOL ? symbols[row->left] : row->left;
    }
    return pb_tensor_bytes(port->type, shape, port->rank);
}

/* A dense tensor on the device. */
typedef struct box {
    char *memory;
    const int64_t *shape;
    int64_t size;
} box;

/* Copies the elements whose coordinates both have. */
static pb_error *copy_common(pb_context *context, box to, box from, int32_t rank) {
    if (to.size == 0 || from.size == 0) {
        return NULL;
    }
    if (memcmp(to.shape + 1, from.shape + 1, (size_t)(rank - 1) * sizeof(int64_t)) == 0) {
        return context->driver->copy(context->queue, to.memory, from.memory,
                                     (size_t)pb_smaller(to.size, from.size));
    }
    box to_row = {to.memory, to.shape + 1, to.size / to.shape[0]};
    box from_row = {from.memory, from.shape + 1, from.size / from.shape[0]};
    for (int64_t i = 0; i < pb_smaller(to.shape[0], from.shape[0]); i++) {
        PB_RETURN_IF_ERROR(copy_common(context, to_row, from_row, rank - 1));
        to_row.memory += to_row.size;
        from_row.memory += from_row.size;
    }
    return NULL;
}

/* Makes the variable's copy in `resized_variables`, if `symbols` changes its shape. */
static pb_error *make_resized(pb_context *context, int32_t variable, const int64_t *symbols) {
    const pb_program *program = context->program;
    int64_t old_shape[PB_MAX_RANK];
    int64_t new_shape[PB_MAX_RANK];
    box from = {context->variables[variable], old_shape,
                pb_variable_shape(program, variable, context->dimensions, old_shape)};
    int64_t size = pb_variable_shape(program, variable, symbols, new_shape);
    if (size == from.size) {
        return NULL;
    }
    if (size < 0) {
        return pb_error_new(PB_OUT_OF_MEMORY, "out of memory: its size overflows 64 bits");
    }
    void **memory = &context->resized_variables[variable];
    PB_RETURN_IF_ERROR(pb_device_allocate(context, (size_t)size, memory));
    PB_RETURN_IF_ERROR(context->driver->clear(context->queue, *memory, (size_t)size));
    return copy_common(context, (box){*memory, new_shape, size}, from,
                       program->variables.items[variable].rank);
}

pb_error *pb_variables_resize(pb_context *context, int32_t capacity, int64_t value) {
    const pb_program *program = context->program;
    int64_t *symbols = context->trial_symbols;
    memcpy(symbols, context->dimensions, (size_t)program->symbols.count * sizeof *symbols);
    symbols[capacity] = value;
    pb_error *error = NULL;
    for (int32_t i = 0; !error && i < program->variables.count; i++) {
        error = pb_error_wrap(make_resized(context, i, symbols), "the variable '%s'",
                              program->variables.items[i].name);
    }
    for (int32_t i = 0; i < program->variables.count; i++) {
        void *unwanted = context->resized_variables[i];
        if (unwanted && !error) {
            int64_t shape[PB_MAX_RANK];
            context->variable_sizes[i] = (size_t)pb_variable_shape(program, i, symbols, shape);
            unwanted = context->variables[i];
            context->variables[i] = context->resized_variables[i];
        }
        context->resized_variables[i] = NULL;
        /* If it cannot even be listed, it is better lost than freed under a graph. */
        pb_error_free(pb_context_give_up(context, unwanted, !error && context->captured_runs > 0));
    }
    return error;
}

/* ---- One at a time ---- */

static pb_error *check_number(const pb_context *context, int32_t variable) {
    if (!context) {
        return pb_error_new(PB_INVALID, "the context is NULL");
    }
    const pb_port_vector *variables = &context->program->variables;
    if (variable < 0 || variable >= variables->count) {
        return pb_error_new(PB_INVALID, "there is no variable %d: the program has %d, from 0",
                            variable, variables->count);
    }
    return NULL;
}

static pb_error *check_size(const pb_context *context, int32_t variable, size_t size) {
    const pb_port_vector *variables = &context->program->variables;
    if (size != context->variable_sizes[variable]) {
        return pb_error_new(PB_INVALID, "the variable '%s' has %zu bytes, not %zu",
                            variables->items[variable].name, context->variable_sizes[variable],
                            size);
    }
    return NULL;
}

pb_error *pb_variable_read(pb_context *context, int32_t variable, void *data, size_t size) {
    PB_RETURN_IF_ERROR(check_number(context, variable));
    PB_RETURN_IF_ERROR(check_size(context, variable, size));
    return pb_device_copy(context, data, context->variables[variable], size);
}

/* Gives a variable this size, if it grows along one axis and that can. */
static pb_error *fit_to(pb_context *context, int32_t variable, size_t size) {
    const pb_port *port = &context->program->variables.items[variable];
    int32_t capacity = PB_NO_SYMBOL;
    int32_t growing_axes = 0;
    for (int32_t axis = 0; axis < port->rank; axis++) {
        int32_t found = pb_slot_capacity(context->program, port->shape[axis]);
        capacity = found == PB_NO_SYMBOL ? capacity : found;
        growing_axes += found != PB_NO_SYMBOL;
    }
    size_t step = growing_axes == 1
                      ? context->variable_sizes[variable] / (size_t)context->dimensions[capacity]
                      : 0;
    if (step == 0 || size % step != 0 || size == 0 || size / step > PB_UNBOUNDED) {
        return NULL;
    }
    PB_RETURN_IF_ERROR(pb_context_use_own_stream(context));
    return pb_growth_set_capacity(context, capacity, (int64_t)(size / step));
}

pb_error *pb_variable_write(pb_context *context, int32_t variable, const void *data, size_t size) {
    PB_RETURN_IF_ERROR(check_number(context, variable));
    PB_RETURN_IF_ERROR(fit_to(context, variable, size));
    PB_RETURN_IF_ERROR(check_size(context, variable, size));
    const pb_driver *driver = context->driver;
    if (data && context->program->variables.items[variable].type == PB_BOOL &&
        (driver->is_host || !driver->holds(context->queue, data))) {
        PB_RETURN_IF_ERROR(pb_context_use_own_stream(context));
        return pb_context_copy_bools(context, context->variables[variable], data, size);
    }
    return pb_device_copy(context, context->variables[variable], data, size);
}

pb_error *pb_variables_reset(pb_context *context) {
    PB_RETURN_IF_ERROR(pb_context_use_own_stream(context));
    const pb_program *program = context->program;
    const pb_driver *driver = context->driver;
    for (int32_t i = 0; i < program->variables.count; i++) {
        int32_t initial = program->variables.items[i].initial;
        void *memory = context->variables[i];
        size_t size = context->variable_sizes[i];
        if (size > 0 && initial < 0) {
            PB_RETURN_IF_ERROR(driver->clear(context->queue, memory, size));
        } else if (size > 0) {
            const void *contents = program->constants.items[initial].data;
            PB_RETURN_IF_ERROR(driver->copy(context->queue, memory, contents, size));
        }
    }
    return driver->wait(context->queue);
}

/* ---- Files ---- */

static void save(pb_arena *arena, pb_context *context, const char *path) {
    pb_file_set_check_output(arena, context->program->files, path);
    pb_file_set_check_output(arena, context->program->artifact_file, path);
    pb_stored_tensor_vector tensors = {0};
    for (int32_t i = 0; i < context->program->variables.count; i++) {
        size_t size = context->variable_sizes[i];
        void *elements = pb_allocate_tensor(arena, size);
        pb_raise_if(arena, pb_variable_read(context, i, elements, size));
        const pb_port *port = &context->program->variables.items[i];
        int64_t *shape = PB_NEW(arena, int64_t, PB_MAX_RANK);
        pb_variable_shape(context->program, i, context->dimensions, shape);
        PB_PUSH(arena, tensors,
                {port->name, port->type, NULL, port->rank, shape,
                 pb_source_in_memory(arena, (pb_bytes){elements, size})});
    }
    pb_safetensors_write(arena, path, &(pb_checkpoint){tensors});
}

/* Sets the capacities in `symbols` to the tensor's extents, where no other has set them. */
static void take_capacities(const pb_program *program, const pb_port *port,
                            const pb_stored_tensor *tensor, int64_t *symbols) {
    for (int32_t axis = 0; axis < port->rank; axis++) {
        int32_t capacity = pb_slot_capacity(program, port->shape[axis]);
        if (capacity != PB_NO_SYMBOL && symbols[capacity] == 0) {
            int64_t extent = axis < tensor->rank ? tensor->shape[axis] : 1;
            symbols[capacity] = pb_smaller(pb_larger(extent, 1), PB_UNBOUNDED);
        }
    }
}

/* All is read before anything is written, so a bad file changes nothing. */
static void load(pb_arena *arena, pb_context *context, const char *path) {
    pb_port_vector variables = context->program->variables;
    void **contents = PB_NEW(arena, void *, variables.count);
    int64_t *symbols = PB_NEW(arena, int64_t, context->program->symbols.count);
    pb_stored_tensor_vector tensors = pb_safetensors_open(arena, path).tensors;
    PB_EACH (tensor, tensors) {
        int32_t number = pb_tensor_find(context->program, 0, PB_VARIABLE, tensor->name);
        if (number < 0) {
            pb_fail(arena, PB_INVALID, "'%s' holds '%s', which is no variable of the program", path,
                    tensor->name);
        }
        int64_t shape[PB_MAX_RANK];
        take_capacities(context->program, &variables.items[number], tensor, symbols);
        size_t size = (size_t)pb_variable_shape(context->program, number, symbols, shape);
        pb_require_match(arena, &variables.items[number], shape, "variable", tensor);
        contents[number] = pb_allocate_tensor(arena, size);
        pb_raise_if(arena, pb_source_read(tensor->source, tensor->offset, contents[number], size));
    }
    for (int32_t i = 0; i < variables.count; i++) {
        if (!contents[i]) {
            pb_fail(arena, PB_INVALID, "'%s' lacks the variable '%s'", path,
                    variables.items[i].name);
        }
    }
    for (int32_t i = 0; i < context->program->symbols.count; i++) {
        symbols[i] = symbols[i] ? symbols[i] : context->dimensions[i];
    }
    pb_raise_if(arena, pb_context_use_own_stream(context));
    pb_raise_if(arena, pb_growth_set_capacities(context, symbols));
    for (int32_t i = 0; i < variables.count; i++) {
        pb_raise_if(arena, pb_variable_write(context, i, contents[i], context->variable_sizes[i]));
    }
}

static pb_error *transfer_by(void (*body)(pb_arena *arena, pb_context *context, const char *path),
                             pb_context *context, const char *path) {
    if (!context || !path) {
        return pb_error_new(PB_INVALID, "the context or the path is NULL");
    }
    PB_LOCAL_ARENA(arena);
    PB_CATCH(&arena, error) {
        return error;
    }
    body(&arena, context, path);
    return NULL;
}

pb_error *pb_variables_save(pb_context *context, const char *path) {
    return transfer_by(save, context, path);
}

pb_error *pb_variables_load(pb_context *context, const char *path) {
    return transfer_by(load, context, path);
}
