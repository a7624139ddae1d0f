/* The driver functions that CUDA and HIP both have. A vendor's symbol table says what each is
 * called there, and HIP's side adapts the few that differ. A pushed context is popped before the
 * next. */
#ifndef PB_GPU_RUN_CALLS_H
#define PB_GPU_RUN_CALLS_H

#include <stddef.h>

typedef struct pb_gpu_calls {
    int (*get_device)(int *device, int ordinal);
    int (*retain_context)(void **context, int device);
    int (*release_context)(int device);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*wait_for_device)(void);

    int (*load_module)(void **module, const void *code);
    int (*unload_module)(void *module);
    int (*get_function)(void **function, void *module, const char *name);

    int (*allocate)(void **memory, size_t size);
    int (*release)(void *memory);
    int (*allocate_on_host)(void **memory, size_t size, unsigned flags);
    int (*release_on_host)(void *memory);
    int (*copy)(void *to, const void *from, size_t size, void *stream);
    int (*fill)(void *memory, unsigned char value, size_t size, void *stream);

    int (*create_stream)(void **stream, unsigned flags);
    int (*destroy_stream)(void *stream);
    int (*wait_for_stream)(void *stream);
    int (*queue_wait)(void *stream, void *event, unsigned flags);
    int (*is_capturing)(void *stream, int *status);
    int (*exchange_capture_mode)(int *mode);

    int (*create_event)(void **event, unsigned flags);
    int (*destroy_event)(void *event);
    int (*record_event)(void *event, void *stream);
    int (*wait_for_event)(void *event);
    int (*time_between)(float *milliseconds, void *start, void *end);

    int (*create_graph)(void **graph, unsigned flags);
    int (*destroy_graph)(void *graph);
    int (*add_event_node)(void **node, void *graph, void *const *after, size_t count, void *event);
    int (*instantiate)(void **executable, void *graph, unsigned long long flags);
    int (*destroy_executable)(void *executable);
    int (*launch_graph)(void *executable, void *stream);
} pb_gpu_calls;

enum {
    PB_GPU_OUT_OF_MEMORY = 2, /* a status */
    PB_GPU_HOST_MEMORY_MAPPED = 2,
    PB_GPU_STREAM_NON_BLOCKING = 1,
    PB_GPU_EVENT_DISABLE_TIMING = 2,
    PB_GPU_CAPTURE_MODE_RELAXED = 2,
    PB_GPU_STREAM_PER_THREAD = 2, /* a handle */
};

#endif
