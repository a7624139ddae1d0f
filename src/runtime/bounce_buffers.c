/* Kernels assume that their tensors are on the device, aligned, that nothing they write overlaps
 * anything else, and that a bool is 0 or 1. A caller's tensor that meets all this is used where it
 * is; any other goes through a bounce buffer, a copy on the device that the context keeps.
 *
 * Where an output overlaps an input, the input is bounced. Outputs that overlap each other are all
 * bounced, and copied back in order. An output that updates an input starts as a copy of it, unless
 * the two are the same memory. One that is written before its size is known is bounced unless the
 * caller's buffer holds its bound. */
#include "runtime/context.h"

#include <string.h>

static pb_error *accept_tensor(pb_entry *entry, int32_t position, pb_bytes tensor) {
    pb_binding *binding = &entry->bindings[position];
    const pb_port *port = binding->port;
    bool is_input = position < entry->input_count;
    const char *role = is_input ? "input" : "output";
    size_t used = binding->depends_on_data ? tensor.size : binding->size;
    if (is_input ? tensor.size != used : tensor.size < used) {
        return pb_error_new(PB_INVALID, "the %s '%s' has %zu bytes, but %s %s needs %zu", role,
                            port->name, tensor.size, pb_type_name(port->type),
                            pb_shape_format(binding->shape, port->rank).text, used);
    }
    entry->knows_aliases &= binding->callers == tensor.data && binding->room == used;
    binding->callers = (void *)tensor.data;
    binding->room = used;
    if (!tensor.data && used > 0) {
        return pb_error_new(PB_INVALID, "the %s '%s' is NULL", role, port->name);
    }
    return NULL;
}

static pb_error *accept_tensors(pb_entry *entry, pb_tensors tensors) {
    const pb_signature *signature = entry->signature;
    if (tensors.input_count != (size_t)signature->inputs.count ||
        tensors.output_count != (size_t)signature->outputs.count) {
        return pb_error_new(PB_INVALID, "'%s' takes %d input(s) and %d output(s), not %zu and %zu",
                            signature->name, signature->inputs.count, signature->outputs.count,
                            tensors.input_count, tensors.output_count);
    }
    if ((tensors.input_count && !tensors.inputs) || (tensors.output_count && !tensors.outputs)) {
        return pb_error_new(PB_INVALID, "the list of inputs or of outputs is NULL");
    }
    for (size_t i = 0; i < tensors.input_count + tensors.output_count; i++) {
        pb_bytes tensor;
        if (i < tensors.input_count) {
            tensor = tensors.inputs[i];
        } else {
            pb_buffer output = tensors.outputs[i - tensors.input_count];
            tensor = (pb_bytes){output.data, output.size};
        }
        PB_RETURN_IF_ERROR(accept_tensor(entry, (int32_t)i, tensor));
    }
    return NULL;
}

static bool overlap(const pb_binding *a, const pb_binding *b) {
    uintptr_t a_start = (uintptr_t)a->callers;
    uintptr_t b_start = (uintptr_t)b->callers;
    return a->room && b->room &&
           (a_start < b_start ? b_start - a_start < a->room : a_start - b_start < b->room);
}

static bool is_updated_in_place(const pb_entry *entry, int32_t input, int32_t output) {
    PB_EACH (update, entry->signature->updates) {
        if (update->input == input && entry->input_count + update->output == output) {
            return entry->bindings[input].callers == entry->bindings[output].callers;
        }
    }
    return false;
}

static void find_aliases(pb_entry *entry) {
    for (int32_t i = 0; i < entry->binding_count; i++) {
        pb_binding *binding = &entry->bindings[i];
        binding->is_aliased = false;
        for (int32_t output = entry->input_count; output < entry->binding_count; output++) {
            binding->is_aliased |= output != i && overlap(binding, &entry->bindings[output]) &&
                                   !is_updated_in_place(entry, i, output);
        }
    }
    entry->knows_aliases = true;
}

static bool has_invalid_bools(const uint8_t *bytes, size_t size) {
    uint64_t seen = 0;
    size_t next = 0;
    for (uint64_t word; next + sizeof word <= size; next += sizeof word) {
        memcpy(&word, bytes + next, sizeof word);
        seen |= word;
    }
    for (; next < size; next++) {
        seen |= bytes[next];
    }
    return (seen & ~UINT64_C(0x0101010101010101)) != 0;
}

/* The address at which kernels find a tensor of this size. */
static pb_error *find_address(pb_context *context, pb_binding *binding, size_t size, bool is_input,
                              void **address) {
    const pb_driver *driver = context->driver;
    if (size == 0) {
        *address = context->counters; /* never accessed, but a driver may insist on a real one */
        return NULL;
    }
    pb_type type = binding->port->type;
    size_t alignment = driver->is_host ? pb_type_size(type) : PB_DEVICE_ALIGNMENT;
    bool fits = size <= binding->room;
    bool on_device = fits && (driver->is_host || driver->holds(context->queue, binding->callers));
    bool has_invalid = is_input && type == PB_BOOL && (driver->is_host || !on_device) &&
                       has_invalid_bools(binding->callers, size);
    bool is_aligned = (uintptr_t)binding->callers % alignment == 0;
    if (on_device && is_aligned && !binding->is_aliased && !has_invalid) {
        *address = binding->callers;
        return NULL;
    }
    if (has_invalid && context->is_capturing) {
        return pb_error_new(PB_INVALID, "to be captured, the input '%s' may hold only 0 and 1",
                            binding->port->name);
    }

    PB_RETURN_IF_ERROR(pb_error_wrap(pb_context_ensure(context, &binding->bounce_buffer, size),
                                     "a copy of '%s'", binding->port->name));
    *address = binding->bounce_buffer.memory;
    if (has_invalid) {
        return pb_context_copy_bools(context, *address, binding->callers, size);
    }
    return is_input ? driver->copy(context->queue, *address, binding->callers, size) : NULL;
}

static pb_error *place(pb_context *context, pb_entry *entry, int32_t position, size_t size) {
    void *address;
    PB_RETURN_IF_ERROR(find_address(context, &entry->bindings[position], size,
                                    position < entry->input_count, &address));
    if (entry->addresses[position] != address) {
        entry->addresses[position] = address;
        pb_entry_touch(context, entry);
    }
    return NULL;
}

pb_error *pb_bounce_place_outputs(pb_context *context, pb_entry *entry, bool early) {
    for (int32_t i = entry->input_count; i < entry->binding_count; i++) {
        const pb_binding *output = &entry->bindings[i];
        const pb_port *port = output->port;
        if (output->depends_on_data && output->is_written_early == early) {
            int64_t shape[PB_MAX_RANK];
            int64_t size =
                pb_port_shape(port, early ? port->bounds : port->shape, entry->values, shape);
            PB_RETURN_IF_ERROR(place(context, entry, i, size < 0 ? SIZE_MAX : (size_t)size));
        }
    }
    return NULL;
}

pb_error *pb_bounce_in(pb_context *context, pb_entry *entry, pb_tensors tensors) {
    PB_RETURN_IF_ERROR(accept_tensors(entry, tensors));
    if (!entry->knows_aliases) {
        find_aliases(entry);
    }
    for (int32_t i = 0; i < entry->binding_count; i++) {
        if (!entry->bindings[i].depends_on_data) {
            PB_RETURN_IF_ERROR(place(context, entry, i, entry->bindings[i].size));
        }
    }
    PB_EACH (update, entry->signature->updates) {
        void *to = entry->addresses[entry->input_count + update->output];
        const void *from = entry->addresses[update->input];
        if (to != from) {
            size_t size = entry->bindings[update->input].size;
            PB_RETURN_IF_ERROR(context->driver->copy(context->queue, to, from, size));
        }
    }
    return NULL;
}

pb_error *pb_bounce_out(pb_context *context, const pb_entry *entry) {
    for (int32_t i = entry->input_count; i < entry->binding_count; i++) {
        const pb_binding *output = &entry->bindings[i];
        if (entry->addresses[i] == output->callers) {
            continue;
        }
        int64_t shape[PB_MAX_RANK];
        int64_t size = pb_port_shape(output->port, output->port->shape, entry->values, shape);
        if (size > 0) {
            PB_RETURN_IF_ERROR(context->driver->copy(context->queue, output->callers,
                                                     entry->addresses[i], (size_t)size));
        }
    }
    return NULL;
}
