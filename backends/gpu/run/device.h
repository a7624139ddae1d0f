/* The part of a pb_driver that GPU vendors share. runtime/device.h has the contracts. */
#ifndef PB_GPU_RUN_DEVICE_H
#define PB_GPU_RUN_DEVICE_H

#include "gpu/run/vendor.h"

pb_error *pb_gpu_load(const pb_gpu_vendor *vendor, int32_t ordinal, const pb_program *program,
                      const pb_program_target *target, void **constants, pb_image **result);
void pb_gpu_unload(pb_image *handle);
pb_error *pb_gpu_open(pb_image *handle, int32_t threads, pb_external_pool external_pool,
                      pb_queue **result);
void pb_gpu_close(pb_queue *handle);
pb_error *pb_gpu_use_stream(pb_queue *handle, bool callers, void *stream);
bool pb_gpu_is_capturing(pb_queue *handle);
void pb_gpu_return_stream(pb_queue *handle);
pb_error *pb_gpu_allocate(pb_queue *handle, size_t size, void **memory);
void pb_gpu_release(pb_queue *handle, void *memory);
int32_t *pb_gpu_shared_word(pb_queue *handle);
bool pb_gpu_holds(pb_queue *handle, const void *address);
pb_error *pb_gpu_copy(pb_queue *handle, void *to, const void *from, size_t size);
pb_error *pb_gpu_clear(pb_queue *handle, void *memory, size_t size);
pb_error *pb_gpu_execute(pb_queue *handle, const pb_frame *frame, const pb_routine *routine,
                         int32_t first_step, int32_t end_step);
bool pb_gpu_takes(pb_queue *handle, pb_step_kind kind);
bool pb_gpu_is_working(pb_queue *handle);
pb_error *pb_gpu_wait(pb_queue *handle);

/* The fields of a pb_driver that these fill. */
#define PB_GPU_DRIVER_CALLS                                                                        \
    .unload = pb_gpu_unload, .open = pb_gpu_open, .close = pb_gpu_close,                           \
    .use_stream = pb_gpu_use_stream, .is_capturing = pb_gpu_is_capturing,                          \
    .return_stream = pb_gpu_return_stream, .allocate = pb_gpu_allocate, .release = pb_gpu_release, \
    .shared_word = pb_gpu_shared_word, .holds = pb_gpu_holds, .copy = pb_gpu_copy,                 \
    .clear = pb_gpu_clear, .execute = pb_gpu_execute, .takes = pb_gpu_takes,                       \
    .is_working = pb_gpu_is_working, .wait = pb_gpu_wait

#endif
