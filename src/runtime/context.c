/* Making and freeing a context, and the device memory that it owns. Its host memory is all
 * allocated here, in its arena, so that a run needs none. */
#include "runtime/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

enum {
    /* A buffer that has had to grow takes a quarter more, so that sizes which creep up, as they do
     * when decoding, do not allocate on every run. */
    HEADROOM_DIVISOR = 4,
    BOOL_PIECE = 4096,
    SURELY_HELD = 1 << 26, /* bytes that are not worth asking a device about */
    GPU_ALIGNMENT = 256,   /* what the drivers' own allocators give */
};

static void lay_out_entry(pb_context *context, int32_t number) {
    pb_arena *arena = &context->arena;
    const pb_program *program = context->program;
    const pb_signature *signature = &program->entries.items[number];
    int32_t inputs = signature->inputs.count;

    pb_entry *entry = &context->entries[number];
    entry->signature = signature;
    entry->routine = &context->target->routines.items[number];
    entry->input_count = inputs;
    entry->bindings = PB_NEW(arena, pb_binding, inputs + signature->outputs.count);
    entry->binding_count = inputs + signature->outputs.count;
    entry->addresses = PB_NEW(arena, void *, entry->binding_count);
    entry->symbols = PB_NEW(arena, int64_t, program->symbols.count);
    entry->values = PB_NEW(arena, int64_t, program->formulas.count);
    for (int32_t i = 0; i < entry->binding_count; i++) {
        entry->bindings[i].port =
            i < inputs ? &signature->inputs.items[i] : &signature->outputs.items[i - inputs];
    }
    entry->frame = (pb_frame){
        .values = entry->values,
        .bases = {[PB_REGION_INPUT] = entry->addresses,
                  [PB_REGION_OUTPUT] = entry->addresses + inputs,
                  [PB_REGION_VARIABLE] = context->variables,
                  [PB_REGION_CONSTANT] = context->settings.image->constants,
                  [PB_REGION_WORKSPACE] = &entry->workspace,
                  [PB_REGION_STATUS] = &context->status,
                  [PB_REGION_COUNTERS] = &context->counters},
        .program = program,
        .symbols = entry->symbols,
    };
    pb_growth_prepare(context, entry);
}

static bool is_aligned(const pb_context *context, const void *memory) {
    return (uintptr_t)memory % (context->driver->is_host ? PB_ALIGNMENT : GPU_ALIGNMENT) == 0;
}

static pb_error *ask_allocator(pb_context *context, size_t size, void **memory) {
    pb_allocator allocator = context->settings.allocator;
    *memory = allocator.allocate(allocator.user, context->settings.device, size);
    if (!*memory) {
        return pb_error_new(PB_OUT_OF_MEMORY, "the allocator has no %zu bytes on %s", size,
                            context->settings.device);
    }
    if (!is_aligned(context, *memory)) {
        allocator.release(allocator.user, context->settings.device, *memory);
        return pb_error_new(PB_INVALID, "the allocator's memory is not aligned to 256 bytes");
    }
    return NULL;
}

bool pb_context_could_hold(pb_context *context, size_t size) {
    if (size > SURELY_HELD && context->device_bytes == 0) {
        pb_device_info info = {0};
        pb_error_free(context->driver->describe(context->settings.image->placement.ordinal, &info));
        context->device_bytes = info.memory_bytes > 0 ? info.memory_bytes : INT64_MAX;
    }
    return size <= SURELY_HELD || size <= (size_t)context->device_bytes;
}

/* A host may promise more memory than it has, and end the process when that is used. */
static pb_error *allocate(pb_context *context, size_t size, void **memory) {
    void *allocated = NULL;
    if (context->driver->is_host && !context->settings.allocator.allocate &&
        !pb_context_could_hold(context, size)) {
        *memory = NULL;
        return pb_error_new(PB_OUT_OF_MEMORY, "out of memory: %zu bytes are needed, of %zu in all",
                            size, (size_t)context->device_bytes);
    }
    size = size ? size : 1;
    pb_error *error = context->settings.allocator.allocate
                          ? ask_allocator(context, size, &allocated)
                          : context->driver->allocate(context->queue, size, &allocated);
    *memory = error ? NULL : allocated;
    return error;
}

static pb_error *allocate_state(pb_context *context) {
    const pb_program *program = context->program;
    context->status = context->driver->shared_word ? context->driver->shared_word(context->queue)
                                                   : &context->host_status;
    size_t counter_bytes = (size_t)context->target->counter_bytes;
    PB_RETURN_IF_ERROR(allocate(context, counter_bytes, &context->counters));
    if (counter_bytes > 0) {
        PB_RETURN_IF_ERROR(
            context->driver->clear(context->queue, context->counters, counter_bytes));
    }
    for (int32_t i = 0; i < program->variables.count; i++) {
        const pb_port *variable = &program->variables.items[i];
        size_t size = (size_t)pb_fixed_bytes(program, variable);
        context->variable_sizes[i] = size;
        PB_RETURN_IF_ERROR(pb_error_wrap(allocate(context, size, &context->variables[i]),
                                         "the variable '%s'", variable->name));
    }
    return pb_variables_reset(context);
}

static void open_context(void *data) {
    pb_context *context = data;
    pb_arena *arena = &context->arena;
    const pb_program *program = context->program;
    pb_context_settings *settings = &context->settings;
    settings->device = pb_duplicate_string(arena, settings->device);
    settings->passed_over = pb_duplicate_string(arena, settings->passed_over);
    pb_raise_if(arena, context->driver->open(settings->image->image, settings->threads,
                                             settings->external_pool, &context->queue));

    context->dimensions = PB_NEW(arena, int64_t, program->symbols.count);
    for (int32_t i = 0; i < program->symbols.count; i++) {
        context->dimensions[i] = pb_program_symbol_start(&program->symbols.items[i]);
        if (program->symbols.items[i].is_capacity && !context->earlier_dimensions) {
            context->earlier_dimensions = PB_NEW(arena, int64_t, program->symbols.count);
            context->trial_symbols = PB_NEW(arena, int64_t, program->symbols.count);
            context->trial_values = PB_NEW(arena, int64_t, program->formulas.count);
        }
    }
    context->resized_variables = PB_NEW(arena, void *, program->variables.count);
    context->variables = PB_NEW(arena, void *, program->variables.count);
    context->variable_sizes = PB_NEW(arena, size_t, program->variables.count);
    context->entries = PB_NEW(arena, pb_entry, program->entries.count);
    for (int32_t entry = 0; entry < program->entries.count; entry++) {
        lay_out_entry(context, entry);
    }
    pb_raise_if(arena, allocate_state(context));
}

pb_error *pb_context_open(const pb_program *program, pb_context_settings settings,
                          pb_context **context) {
    *context = NULL;
    pb_context *made = calloc(1, sizeof *made);
    if (!made) {
        return pb_out_of_memory();
    }
    made->program = pb_program_retain(program);
    made->target = settings.image->placement.target;
    made->driver = settings.image->placement.driver;
    made->settings = settings;
    pb_error *error = pb_try(&made->arena, open_context, made);
    if (error) {
        pb_context_free(made);
        return error;
    }
    *context = made;
    return NULL;
}

static void release_device_memory(pb_context *context) {
    for (int32_t i = 0; context->entries && i < context->program->entries.count; i++) {
        const pb_entry *entry = &context->entries[i];
        for (int32_t j = 0; j < entry->binding_count; j++) {
            pb_device_free(context, entry->bindings[j].bounce_buffer.memory);
        }
    }
    for (int32_t i = 0; context->variables && i < context->program->variables.count; i++) {
        pb_device_free(context, context->variables[i]);
    }
    PB_EACH (memory, context->retired) {
        pb_device_free(context, *memory);
    }
    pb_device_free(context, context->workspace.memory);
    pb_device_free(context, context->counters);
}

void pb_context_free(pb_context *context) {
    if (!context) {
        return;
    }
    if (context->queue) {
        release_device_memory(context);
        context->driver->close(context->queue);
    }
    pb_arena_release(&context->arena);
    pb_program_free(context->program);
    free(context);
}

static void free_context(void *context) {
    pb_context_free(context);
}

void pb_adopt_context(pb_arena *arena, pb_context *context) {
    pb_defer(arena, free_context, context);
}

const char *pb_context_device(const pb_context *context) {
    return context ? context->settings.device : NULL;
}

const char *pb_context_passed_over(const pb_context *context) {
    return context ? context->settings.passed_over : NULL;
}

int64_t pb_captured_runs(const pb_context *context) {
    return context ? context->captured_runs : 0;
}

static pb_error *no_context(void) {
    return pb_error_new(PB_INVALID, "the context is NULL");
}

pb_error *pb_context_entry(pb_context *context, int32_t number, pb_entry **entry) {
    if (!context) {
        return no_context();
    }
    int32_t count = context->program->entries.count;
    if (number < 0 || number >= count) {
        return pb_error_new(PB_INVALID, "there is no entry point %d: the program has %d, from 0",
                            number, count);
    }
    *entry = &context->entries[number];
    return NULL;
}

static pb_error *retire(pb_context *context, void *memory) {
    PB_CATCH(&context->arena, error) {
        return error;
    }
    PB_PUSH(&context->arena, context->retired, memory);
    return NULL;
}

/* Nothing tells when a caller's graph ends, so memory that one has seen lasts as long as the
 * context. So does what is outgrown during a capture, which freeing would spoil. */
pb_error *pb_context_give_up(pb_context *context, void *memory, bool is_captured) {
    if (memory && (is_captured || context->is_capturing)) {
        return retire(context, memory);
    }
    pb_device_free(context, memory);
    return NULL;
}

static pb_error *empty_buffer(pb_context *context, pb_growing_buffer *buffer) {
    PB_RETURN_IF_ERROR(pb_context_give_up(context, buffer->memory, buffer->is_captured));
    *buffer = (pb_growing_buffer){0};
    return NULL;
}

static pb_error *grow_buffer(pb_context *context, pb_growing_buffer *buffer, size_t size) {
    size_t ample = buffer->size + buffer->size / HEADROOM_DIVISOR;
    PB_RETURN_IF_ERROR(empty_buffer(context, buffer));
    if (ample > size) {
        pb_error_free(allocate(context, ample, &buffer->memory)); /* `size` may still fit */
    }
    if (buffer->memory) {
        buffer->size = ample;
        return NULL;
    }
    PB_RETURN_IF_ERROR(allocate(context, size, &buffer->memory));
    buffer->size = size;
    return NULL;
}

pb_error *pb_context_ensure(pb_context *context, pb_growing_buffer *buffer, size_t size) {
    if (!buffer->memory || size > buffer->size) {
        PB_RETURN_IF_ERROR(grow_buffer(context, buffer, size));
    }
    buffer->is_captured |= context->is_capturing;
    return NULL;
}

pb_error *pb_context_extend(pb_context *context, pb_growing_buffer *buffer, size_t size,
                            const void *contents, size_t kept) {
    bool is_own = contents == buffer->memory;
    if (is_own && size <= buffer->size) {
        return NULL;
    }
    pb_growing_buffer larger = {.size = buffer->size};
    pb_growing_buffer *target = is_own ? &larger : buffer;
    PB_RETURN_IF_ERROR(pb_context_ensure(context, target, size));
    pb_error *error =
        kept ? context->driver->copy(context->queue, target->memory, contents, kept) : NULL;
    if (is_own) {
        error = error ? error : empty_buffer(context, buffer);
        if (error) {
            pb_device_free(context, larger.memory);
        } else {
            *buffer = larger;
        }
    }
    return error;
}

pb_error *pb_context_copy_bools(pb_context *context, void *to, const void *from, size_t size) {
    const uint8_t *bytes = from;
    for (size_t start = 0; start < size; start += BOOL_PIECE) {
        uint8_t piece[BOOL_PIECE];
        size_t length = (size_t)pb_smaller((int64_t)(size - start), BOOL_PIECE);
        for (size_t i = 0; i < length; i++) {
            piece[i] = bytes[start + i] != 0;
        }
        PB_RETURN_IF_ERROR(
            context->driver->copy(context->queue, (char *)to + start, piece, length));
        PB_RETURN_IF_ERROR(context->driver->wait(context->queue));
    }
    return NULL;
}

pb_error *pb_context_use_own_stream(pb_context *context) {
    return context ? context->driver->use_stream(context->queue, false, NULL) : no_context();
}

pb_error *pb_device_allocate(pb_context *context, size_t size, void **memory) {
    if (!memory) {
        return pb_error_new(PB_INVALID, "the place for the memory's address is NULL");
    }
    *memory = NULL;
    return context ? allocate(context, size, memory) : no_context();
}

void pb_device_free(pb_context *context, void *memory) {
    if (!context || !memory) {
        return;
    }
    pb_allocator allocator = context->settings.allocator;
    if (allocator.release) {
        /* A driver's failure is sticky, so the next run or wait meets it too. */
        pb_error_free(context->driver->wait(context->queue));
        allocator.release(allocator.user, context->settings.device, memory);
    } else {
        context->driver->release(context->queue, memory);
    }
}

pb_error *pb_set_workspace(pb_context *context, void *memory, size_t size) {
    if (!context) {
        return no_context();
    }
    const pb_driver *driver = context->driver;
    if (memory && !(is_aligned(context, memory) &&
                    (driver->is_host || driver->holds(context->queue, memory)))) {
        return pb_error_new(PB_INVALID, "a workspace must be on %s, and aligned to %d bytes",
                            context->settings.device,
                            driver->is_host ? PB_ALIGNMENT : GPU_ALIGNMENT);
    }
    PB_RETURN_IF_ERROR(empty_buffer(context, &context->workspace));
    context->callers_workspace = (pb_buffer){memory, size};
    return NULL;
}

pb_error *pb_device_copy(pb_context *context, void *to, const void *from, size_t size) {
    PB_RETURN_IF_ERROR(pb_context_use_own_stream(context));
    if (size == 0) {
        return NULL;
    }
    if (!to || !from) {
        return pb_error_new(PB_INVALID, "cannot copy %zu bytes to or from NULL", size);
    }
    PB_RETURN_IF_ERROR(context->driver->copy(context->queue, to, from, size));
    return context->driver->wait(context->queue);
}
