/* Running an entry point: resolve the shapes, find room, bind the tensors, walk the steps. When
 * nothing has changed since the last run, the first three come to a few comparisons. */
#include <string.h>

#include "base/json.h"
#include "runtime/context.h"

static size_t workspace_size(const pb_entry *entry) {
    int64_t size = entry->values[entry->routine->workspace_bytes];
    return size > 0 ? (size_t)size : 0;
}

static pb_error *find_workspace(pb_context *context, pb_entry *entry) {
    size_t size = workspace_size(entry);
    void *memory = context->callers_workspace.data;
    if (memory && size > context->callers_workspace.size) {
        return pb_error_new(PB_INVALID, "the workspace has %zu bytes, but this run needs %zu",
                            context->callers_workspace.size, size);
    }
    if (!memory) {
        PB_RETURN_IF_ERROR(
            pb_error_wrap(pb_context_ensure(context, &context->workspace, size), "the workspace"));
        memory = context->workspace.memory;
    }
    entry->workspace_used = size;
    if (entry->workspace != memory) {
        entry->workspace = memory;
        pb_entry_touch(context, entry);
    }
    return NULL;
}

static pb_error *resolve_for_size(pb_context *context, int32_t number, size_t *size,
                                  pb_entry **entry) {
    if (size) {
        *size = 0;
    }
    PB_RETURN_IF_ERROR(pb_context_entry(context, number, entry));
    if (!size) {
        return pb_error_new(PB_INVALID, "the place for the size is NULL");
    }
    return pb_shapes_resolve(context, *entry);
}

pb_error *pb_workspace_size(pb_context *context, int32_t entry, size_t *size) {
    pb_entry *state;
    PB_RETURN_IF_ERROR(resolve_for_size(context, entry, size, &state));
    *size = state->workspace_used > workspace_size(state) ? state->workspace_used
                                                          : workspace_size(state);
    return NULL;
}

pb_error *pb_get_size(pb_context *context, int32_t entry, pb_role role, int32_t tensor,
                      size_t *size) {
    pb_entry *state;
    PB_RETURN_IF_ERROR(resolve_for_size(context, entry, size, &state));
    if (tensor < 0 || tensor >= pb_tensor_count(context->program, entry, role)) {
        return pb_error_new(PB_INVALID, "there is no tensor %d of the role %d", tensor, role);
    }
    if (role == PB_VARIABLE) {
        *size = context->variable_sizes[tensor];
        return NULL;
    }
    const pb_binding *binding =
        &state->bindings[tensor + (role == PB_OUTPUT ? state->input_count : 0)];
    const pb_port *port = binding->port;
    if (role == PB_OUTPUT && !pb_context_could_hold(context, binding->size)) {
        return pb_error_new(PB_OUT_OF_MEMORY, "out of memory: the output '%s' would be %s %s",
                            port->name, pb_type_name(port->type),
                            pb_shape_format(binding->shape, port->rank).text);
    }
    *size = binding->size;
    return NULL;
}

static pb_error *note_capture(pb_context *context, const pb_entry *entry) {
    const pb_driver *driver = context->driver;
    context->is_capturing = driver->is_capturing && driver->is_capturing(context->queue);
    if (context->is_capturing) {
        PB_RETURN_IF_ERROR(pb_steps_check_capture(context, entry));
        context->captured_runs++;
    }
    return NULL;
}

/* Runs the steps that read sizes, as often as they start again. */
static pb_error *find_sizes(pb_context *context, pb_entry *entry) {
    pb_error *error = NULL;
    do {
        pb_error_free(error);
        context->starts_again = false;
        PB_RETURN_IF_ERROR(pb_bounce_place_outputs(context, entry, true));
        PB_RETURN_IF_ERROR(find_workspace(context, entry));
        error = pb_steps_run(context, entry, 0, entry->sizing_end);
    } while (context->starts_again);
    PB_RETURN_IF_ERROR(error);
    PB_RETURN_IF_ERROR(pb_growth_check_outputs(context, entry));
    return pb_bounce_place_outputs(context, entry, false);
}

/* A failure forgets the sizes and the capacities that it met, which may be what caused it. */
static pb_error *find_sizes_or_forget(pb_context *context, pb_entry *entry) {
    if (context->earlier_dimensions) {
        memcpy(context->earlier_dimensions, context->dimensions,
               (size_t)context->program->symbols.count * sizeof(int64_t));
    }
    pb_error *error = find_sizes(context, entry);
    if (pb_error_code(error) == PB_TOO_SMALL) {
        entry->has_run = true;
    } else if (error) {
        entry->is_resolved = false;
        if (context->earlier_dimensions) {
            pb_error_free(pb_growth_set_capacities(context, context->earlier_dimensions));
        }
    }
    return error;
}

static pb_error *enqueue(pb_context *context, pb_entry *entry, pb_tensors tensors,
                         bool on_callers_stream, void *stream) {
    if (pb_steps_fault(context) != 0) {
        PB_RETURN_IF_ERROR(pb_error_wrap(pb_steps_wait(context), "an earlier run"));
    }
    atomic_store_explicit(&context->is_cancelled, false, memory_order_relaxed);
    PB_RETURN_IF_ERROR(pb_shapes_resolve(context, entry));
    PB_RETURN_IF_ERROR(context->driver->use_stream(context->queue, on_callers_stream, stream));
    PB_RETURN_IF_ERROR(note_capture(context, entry));
    context->is_awaited = !context->is_capturing && (!on_callers_stream || context->progress);
    context->is_busy = true;
    entry->has_run = false;
    PB_RETURN_IF_ERROR(pb_bounce_in(context, entry, tensors));
    context->next_report = 0;
    PB_RETURN_IF_ERROR(entry->sizing_end > 0 ? find_sizes_or_forget(context, entry)
                                             : find_workspace(context, entry));
    PB_RETURN_IF_ERROR(pb_steps_run(context, entry, entry->sizing_end,
                                    entry->routine->steps.count - entry->sizing_end));
    PB_RETURN_IF_ERROR(pb_bounce_out(context, entry));
    entry->has_run = true;
    return NULL;
}

pb_error *pb_enqueue(pb_context *context, int32_t entry, const pb_bytes *inputs, size_t input_count,
                     const pb_buffer *outputs, size_t output_count, void *stream) {
    pb_entry *state;
    PB_RETURN_IF_ERROR(pb_context_entry(context, entry, &state));
    pb_tensors tensors = {inputs, input_count, outputs, output_count};
    pb_error *error = enqueue(context, state, tensors, true, stream);
    context->is_capturing = false;
    if (context->driver->return_stream) {
        context->driver->return_stream(context->queue);
    }
    return error;
}

pb_error *pb_wait(pb_context *context) {
    if (!context) {
        return pb_error_new(PB_INVALID, "the context is NULL");
    }
    /* A replay of a captured run can leave a fault, though nothing has been queued here. */
    if (!context->is_busy && pb_steps_fault(context) == 0) {
        return NULL;
    }
    context->is_busy = false;
    return pb_steps_wait(context);
}

pb_error *pb_run(pb_context *context, int32_t entry, const pb_bytes *inputs, size_t input_count,
                 const pb_buffer *outputs, size_t output_count) {
    pb_entry *state;
    PB_RETURN_IF_ERROR(pb_context_entry(context, entry, &state));
    pb_tensors tensors = {inputs, input_count, outputs, output_count};
    pb_error *error = enqueue(context, state, tensors, false, NULL);

    /* Even after a failure, queued work must be done with the caller's memory. */
    pb_error *late_error = pb_wait(context);
    if (!error) {
        return late_error;
    }
    pb_error_free(late_error);
    return error;
}

pb_buffer *pb_run_in_arena(pb_arena *arena, pb_context *context, int32_t entry,
                           const pb_bytes *inputs, size_t input_count) {
    int32_t count = pb_tensor_count(context->program, entry, PB_OUTPUT);
    pb_buffer *outputs = PB_NEW(arena, pb_buffer, count);
    pb_error *error = NULL;
    do {
        pb_error_free(error);
        for (int32_t i = 0; i < count; i++) {
            pb_raise_if(arena, pb_get_size(context, entry, PB_OUTPUT, i, &outputs[i].size));
            outputs[i].data = pb_allocate(arena, outputs[i].size, 1);
        }
        error = pb_run(context, entry, inputs, input_count, outputs, (size_t)count);
    } while (pb_error_code(error) == PB_TOO_SMALL);
    pb_raise_if(arena, error);
    return outputs;
}

void pb_set_progress(pb_context *context, pb_progress_callback callback, void *user) {
    if (context) {
        context->progress = callback;
        context->progress_user = user;
    }
}

typedef struct profile {
    pb_context *context;
    int32_t entry;
    pb_tensors tensors;
} profile;

static void run_and_write_profile(pb_json json, const void *subject) {
    const profile *wanted = subject;
    pb_context *context = wanted->context;
    pb_tensors tensors = wanted->tensors;
    pb_entry *entry;
    pb_raise_if(json.arena, pb_context_entry(context, wanted->entry, &entry));
    pb_step_totals *totals = PB_NEW(json.arena, pb_step_totals, entry->routine->steps.count);
    double *seconds = PB_NEW(json.arena, double, entry->routine->steps.count);
    context->totals = totals;
    entry->frame.seconds = seconds;
    pb_error *error = pb_run(context, wanted->entry, tensors.inputs, tensors.input_count,
                             tensors.outputs, tensors.output_count);
    context->totals = NULL;
    entry->frame.seconds = NULL;
    pb_raise_if(json.arena, error);

    pb_json list = pb_json_list(json, NULL);
    for (int32_t i = 0; i < entry->routine->steps.count; i++) {
        const pb_step *step = &entry->routine->steps.items[i];
        if (totals[i].runs == 0) {
            continue;
        }
        bool is_launch = step->kind == PB_STEP_LAUNCH;
        pb_json fields = pb_json_object(list, NULL);
        pb_json_string(fields, "kernel",
                       is_launch ? context->target->kernels.items[step->launch.kernel].symbol
                                 : "copy");
        pb_json_string(fields, "layers", step->label);
        pb_json_integer(fields, "runs", totals[i].runs);
        pb_json_real(fields, "milliseconds", seconds[i] * 1e3);
        pb_json_integer(fields, "bytes", totals[i].bytes);
        pb_json_integer(fields, "operations", totals[i].operations);
    }
}

pb_error *pb_profile(pb_context *context, int32_t entry, const pb_bytes *inputs, size_t input_count,
                     const pb_buffer *outputs, size_t output_count, char **json) {
    profile wanted = {context, entry, {inputs, input_count, outputs, output_count}};
    return pb_json_export(run_and_write_profile, &wanted, json);
}
