/* What the shared run logic asks of a GPU vendor's driver. Calls return the driver's status, which
 * is 0 for success; handles and device addresses are plain pointers. */
#ifndef PB_GPU_RUN_VENDOR_H
#define PB_GPU_RUN_VENDOR_H

#include "gpu/run/calls.h"
#include "runtime/device.h"

/* A launch or a copy, with its addresses and sizes. */
typedef struct pb_gpu_work {
    void *function; /* NULL for a copy */
    pb_kernel_traits traits;
    uint32_t grid[3];
    void *arguments; /* the kernel's one parameter */

    void *to;
    const void *from;
    size_t size;
} pb_gpu_work;

enum {
    PB_TENSOR_MAP_BYTES = 128,
    PB_TENSOR_MAP_ALIGNMENT = 64,
};

/* Nodes whose bodies are graphs, which run or repeat as a kernel decides through a handle. */
typedef struct pb_gpu_conditionals {
    bool (*are_available)(void); /* the rest need that */
    int (*create_handle)(void *graph, void *context, uint64_t *handle);

    /* A loop has one body, and a branch two. The node owns them. */
    int (*add_node)(void *graph, void *context, uint64_t handle, int32_t body_count, void **node,
                    void **bodies);

    /* The graph that a stream is being captured into, and a node that its next work will follow.
     * After a launch that is the only one. */
    int (*find_capture)(void *stream, void **graph, void **last);
    int (*resume_capture)(void *stream, void *last);

    bool (*is_working)(void *stream); /* false after a failure, which a wait then reports */
} pb_gpu_conditionals;

typedef struct pb_gpu_vendor {
    const char *name; /* for people */
    const pb_gpu_calls *calls;
    int64_t most_threads; /* along one axis of a grid */

    const char *(*explain)(int status);
    bool (*holds)(int32_t ordinal, const void *address);

    /* Allows a kernel its shared memory. NULL if it needs no leave. */
    int (*prepare)(void *function, const pb_kernel_traits *traits);

    int (*launch)(const pb_gpu_work *work, void *stream);
    int (*add_node)(void *graph, void *context, const pb_gpu_work *work, void **node);
    int (*add_edge)(void *graph, void *from, void *to, bool early);

    /* NULL if the vendor's graphs are not to be patched. */
    int (*update_node)(void *executable, void *context, void *node, const pb_gpu_work *work);

    /* NULL if the vendor has none. */
    pb_error *(*encode_tensor_map)(void *address, const int64_t *recipe, int32_t count, void *map);
    const pb_gpu_conditionals *conditionals;
} pb_gpu_vendor;

#endif
