/* The CPU as a device. A target's code is a shared object. Work is done at once, by the caller and
 * its thread group. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "cpu/run/thread_pool.h"
#include "platform/float_mode.h"
#include "platform/loader.h"
#include "platform/pages.h"
#include "platform/processor.h"
#include "platform/threads.h"
#include "runtime/device.h"

typedef struct cpu_image {
    pb_arena arena;
    const pb_program_target *target;
    pb_cpu_kernel *kernels;
    int64_t scratch_bytes;  /* the most that a kernel needs */
    int32_t most_arguments; /* of a launch */
} cpu_image;

typedef union argument {
    void *pointer;
    int64_t integer;
} argument;

typedef struct cpu_queue {
    const cpu_image *image;
    pb_thread_group *group;
    argument arguments[];
} cpu_queue;

static pb_error *count_devices(int32_t *count) {
    *count = 1;
    return NULL;
}

static pb_error *describe(int32_t ordinal, pb_device_info *info) {
    (void)ordinal;
    *info = (pb_device_info){.memory_bytes = pb_host_memory_bytes(),
                             .processors = pb_processor_count(),
                             .l2_bytes = pb_host_l2_bytes()};
    pb_host_model(info->model, sizeof info->model);
    snprintf(info->architecture, sizeof info->architecture, "%s", pb_host_architecture());
    return NULL;
}

/* The best level does not tell all: only some processors with AVX-512 also have AVX-VNNI. */
static int32_t rate(const pb_device_info *info, const pb_program_target *target) {
    (void)info;
    return pb_host_rate(pb_host_levels(), target->architecture);
}

static void count_arguments(cpu_image *image, const pb_launch_step *launch) {
    PB_EACH (given, launch->arguments) {
        if (given->kind != PB_ARGUMENT_POINTER && given->kind != PB_ARGUMENT_INTEGER) {
            pb_fail(&image->arena, PB_CORRUPT, "a CPU kernel has an argument meant for a GPU");
        }
    }
    image->most_arguments = (int32_t)pb_larger(image->most_arguments, launch->arguments.count);
}

static void load_kernels(void *data) {
    cpu_image *image = data;
    pb_arena *arena = &image->arena;
    const pb_program_target *target = image->target;
    void **handles = PB_NEW(arena, void *, target->modules.count);
    image->kernels = PB_NEW(arena, pb_cpu_kernel, target->kernels.count);
    for (int32_t i = 0; i < target->kernels.count; i++) {
        const pb_program_kernel *kernel = &target->kernels.items[i];
        if (!target->linked && !handles[kernel->module]) {
            handles[kernel->module] =
                pb_loader_open_memory(arena, target->modules.items[kernel->module]);
        }
        image->kernels[i] =
            target->linked
                ? (pb_cpu_kernel)target->linked[i]
                : (pb_cpu_kernel)pb_loader_address(handles[kernel->module], kernel->symbol);
        if (!image->kernels[i]) {
            pb_fail(arena, PB_CORRUPT, "the program's code lacks the kernel %s", kernel->symbol);
        }
        image->scratch_bytes = pb_larger(image->scratch_bytes, kernel->traits.scratch_bytes);
    }
    PB_EACH (routine, target->routines) {
        PB_EACH (step, routine->steps) {
            count_arguments(image, &step->launch);
        }
    }
}

static void unload(pb_image *image) {
    pb_arena_release(&((cpu_image *)image)->arena);
    free(image);
}

static pb_error *load(int32_t ordinal, const pb_program *program, const pb_program_target *target,
                      void **constants, pb_image **image) {
    (void)ordinal;
    cpu_image *made = calloc(1, sizeof *made);
    if (!made) {
        return pb_out_of_memory();
    }
    made->target = target;
    pb_error *error = pb_try(&made->arena, load_kernels, made);
    if (error) {
        unload((pb_image *)made);
        return error;
    }
    for (int32_t i = 0; i < program->constants.count; i++) {
        constants[i] = (void *)program->constants.items[i].data;
    }
    *image = (pb_image *)made;
    return NULL;
}

static pb_error *open_queue(pb_image *image, int32_t threads, pb_external_pool external_pool,
                            pb_queue **queue) {
    const cpu_image *loaded = (cpu_image *)image;
    cpu_queue *made = calloc(1, sizeof *made + (size_t)loaded->most_arguments * sizeof(argument));
    if (!made) {
        return pb_out_of_memory();
    }
    made->image = loaded;
    pb_error *error =
        pb_thread_group_create(threads ? threads : pb_processor_count(),
                               (size_t)loaded->scratch_bytes, external_pool, &made->group);
    if (error) {
        free(made);
        return error;
    }
    *queue = (pb_queue *)made;
    return NULL;
}

static void close_queue(pb_queue *queue) {
    pb_thread_group_free(((cpu_queue *)queue)->group);
    free(queue);
}

static pb_error *use_stream(pb_queue *queue, bool callers, void *stream) {
    (void)queue, (void)callers, (void)stream;
    return NULL;
}

static pb_error *allocate(pb_queue *queue, size_t size, void **memory) {
    (void)queue;
    return pb_pages_allocate(size, memory);
}

static void release(pb_queue *queue, void *memory) {
    (void)queue;
    free(memory);
}

static pb_error *copy(pb_queue *queue, void *to, const void *from, size_t size) {
    (void)queue;
    memmove(to, from, size);
    return NULL;
}

static pb_error *clear(pb_queue *queue, void *memory, size_t size) {
    (void)queue;
    memset(memory, 0, size);
    return NULL;
}

static pb_error *launch(cpu_queue *queue, const pb_frame *frame, const pb_launch_step *step) {
    int64_t tasks = frame->values[step->grid[0]];
    if (tasks <= 0) {
        return NULL;
    }
    for (int32_t i = 0; i < step->arguments.count; i++) {
        const pb_argument *given = &step->arguments.items[i];
        if (given->kind == PB_ARGUMENT_POINTER) {
            queue->arguments[i].pointer = pb_frame_address(frame, given->place);
        } else {
            queue->arguments[i].integer = frame->values[given->slots.items[0]];
        }
    }
    pb_float_mode callers_mode = pb_float_mode_get();
    pb_float_mode_set(PB_KERNEL_FLOAT_MODE);
    pb_error *error = pb_thread_group_run(queue->group, queue->image->kernels[step->kernel],
                                          queue->arguments, tasks);
    pb_float_mode_set(callers_mode);
    return error;
}

static pb_error *execute(pb_queue *queue, const pb_frame *frame, const pb_routine *routine,
                         int32_t first_step, int32_t end_step) {
    for (int32_t i = first_step; i < end_step; i++) {
        const pb_step *step = &routine->steps.items[i];
        int64_t start = frame->seconds ? pb_nanoseconds() : 0;
        if (step->kind == PB_STEP_LAUNCH) {
            PB_RETURN_IF_ERROR(launch((cpu_queue *)queue, frame, &step->launch));
        } else if (frame->values[step->value] > 0) {
            memcpy(pb_frame_address(frame, step->to), pb_frame_address(frame, step->from),
                   (size_t)frame->values[step->value]);
        }
        if (frame->seconds) {
            frame->seconds[i] += (double)(pb_nanoseconds() - start) * 1e-9;
        }
    }
    return NULL;
}

static pb_error *wait_for_queue(pb_queue *queue) {
    (void)queue;
    return NULL;
}

const pb_driver pb_cpu_driver = {
    .name = "cpu",
    .is_host = true,
    .count_devices = count_devices,
    .describe = describe,
    .rate = rate,
    .load = load,
    .unload = unload,
    .open = open_queue,
    .close = close_queue,
    .use_stream = use_stream,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .clear = clear,
    .execute = execute,
    .wait = wait_for_queue,
};
