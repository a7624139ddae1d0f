/* A context's variables as a safetensors file, under their own names. */
#include "runtime/context.h"
#include "runtime/weights.h"
#include "serialize/safetensors.h"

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
        pb_fixed_shape(context->program, port, shape);
        PB_PUSH(arena, tensors,
                {port->name, port->type, NULL, port->rank, shape,
                 pb_source_in_memory(arena, (pb_bytes){elements, size})});
    }
    pb_safetensors_write(arena, path, &(pb_checkpoint){tensors});
}

/* All is read before anything is written, so a bad file changes nothing. */
static void load(pb_arena *arena, pb_context *context, const char *path) {
    pb_port_vector variables = context->program->variables;
    void **contents = PB_NEW(arena, void *, variables.count);
    pb_stored_tensor_vector tensors = pb_safetensors_open(arena, path).tensors;
    PB_EACH (tensor, tensors) {
        int32_t number = pb_tensor_find(context->program, 0, PB_VARIABLE, tensor->name);
        if (number < 0) {
            pb_fail(arena, PB_INVALID, "'%s' holds '%s', which is no variable of the program", path,
                    tensor->name);
        }
        pb_require_match(arena, context->program, &variables.items[number], "variable", tensor);
        size_t size = context->variable_sizes[number];
        contents[number] = pb_allocate_tensor(arena, size);
        pb_raise_if(arena, pb_source_read(tensor->source, tensor->offset, contents[number], size));
    }
    for (int32_t i = 0; i < variables.count; i++) {
        if (!contents[i]) {
            pb_fail(arena, PB_INVALID, "'%s' lacks the variable '%s'", path,
                    variables.items[i].name);
        }
    }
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
