#include "runtime/pretend_gpu.h"

#include <string.h>

#include "runtime/context.h"
#include "runtime/sample.h"

enum {
    CAPACITY = 64
};

pretend_record pretend;

static pb_buffer blocks[CAPACITY];
static struct {
    void *to;
    const void *from;
    size_t size;
} queued[CAPACITY];
static int32_t queued_count;

static void land_copies(void) {
    for (int32_t i = 0; i < queued_count; i++) {
        memcpy(queued[i].to, queued[i].from, queued[i].size);
    }
    queued_count = 0;
}

static pb_error *count_devices(int32_t *count) {
    pretend.starts++;
    *count = 2;
    return pretend.is_missing ? pb_error_new(PB_UNAVAILABLE, "install the driver") : NULL;
}

static pb_error *describe(int32_t ordinal, pb_device_info *info) {
    *info =
        ordinal ? (pb_device_info){"Model 2", "new", 12} : (pb_device_info){"Model 1", "old", 12};
    return NULL;
}

static int32_t rate(const pb_device_info *info, const pb_program_target *target) {
    return strcmp(info->architecture, target->architecture) == 0;
}

static pb_error *load(int32_t ordinal, const pb_program *program, const pb_program_target *target,
                      void **constants, pb_image **image) {
    pretend.loads++;
    return pb_cpu_driver.load(ordinal, program, target, constants, image);
}

static void unload(pb_image *image) {
    pb_cpu_driver.unload(image);
}

static pb_error *open_queue(pb_image *image, int32_t threads, pb_external_pool external_pool,
                            pb_queue **queue) {
    return pb_cpu_driver.open(image, threads ? threads : 1, external_pool, queue);
}

static void close_queue(pb_queue *queue) {
    pb_cpu_driver.close(queue);
}

static pb_error *use_stream(pb_queue *queue, bool callers, void *stream) {
    pretend.stream = callers ? stream : queue;
    return NULL;
}

static pb_buffer *block_at(const void *start) {
    pb_buffer *block = blocks;
    while (block->data != start) {
        assert_true(++block < blocks + CAPACITY);
    }
    return block;
}

static pb_error *allocate(pb_queue *queue, size_t size, void **memory) {
    if (pretend.is_full) {
        return pb_error_new(PB_OUT_OF_MEMORY, "the device is full");
    }
    PB_RETURN_IF_ERROR(pb_cpu_driver.allocate(queue, size, memory));
    *block_at(NULL) = (pb_buffer){*memory, size};
    pretend.allocations++;
    pretend.live_allocations++;
    return NULL;
}

static void release(pb_queue *queue, void *memory) {
    land_copies();
    *block_at(memory) = (pb_buffer){0};
    pretend.live_allocations--;
    pb_cpu_driver.release(queue, memory);
}

static bool holds(pb_queue *queue, const void *address) {
    (void)queue;
    for (int32_t i = 0; i < CAPACITY; i++) {
        if ((uintptr_t)address - (uintptr_t)blocks[i].data < blocks[i].size) {
            return true;
        }
    }
    return false;
}

static pb_error *copy(pb_queue *queue, void *to, const void *from, size_t size) {
    (void)queue;
    assert_true(queued_count < CAPACITY);
    queued[queued_count].to = to;
    queued[queued_count].from = from;
    queued[queued_count++].size = size;
    pretend.copies++;
    return NULL;
}

static pb_error *clear(pb_queue *queue, void *memory, size_t size) {
    land_copies();
    return pb_cpu_driver.clear(queue, memory, size);
}

static pb_error *execute(pb_queue *queue, const pb_frame *frame, const pb_routine *routine,
                         int32_t first_step, int32_t end_step) {
    for (int32_t i = first_step; i < end_step; i++) {
        PB_EACH (argument, routine->steps.items[i].launch.arguments) {
            if (argument->kind == PB_ARGUMENT_POINTER &&
                argument->place.region != PB_REGION_CONSTANT &&
                argument->place.region != PB_REGION_STATUS) {
                void *address = pb_frame_address(frame, argument->place);
                assert_true(holds(queue, address));
                assert_int_equal((uintptr_t)address % PB_DEVICE_ALIGNMENT, 0);
            }
        }
    }
    land_copies();
    pretend.sequences++;
    pretend.version = frame->version;
    return pb_cpu_driver.execute(queue, frame, routine, first_step, end_step);
}

static pb_error *wait_for_queue(pb_queue *queue) {
    (void)queue;
    land_copies();
    pretend.waits++;
    return NULL;
}

const pb_driver pretend_driver = {
    .name = "pretend",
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
    .holds = holds,
    .copy = copy,
    .clear = clear,
    .execute = execute,
    .wait = wait_for_queue,
};

pb_error *pretend_context_create(const pb_program *program, const char *device,
                                 pb_context **context) {
    const pb_driver *drivers[] = {&pretend_driver, &pb_cpu_driver};
    pb_options *options = options_with("device", device);
    pb_error *error = pb_context_create_among(drivers, 2, program, options, context);
    pb_options_free(options);
    return error;
}
