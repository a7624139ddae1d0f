/* A program made by hand from CUDA sources, run through the driver interface alone. */
#ifndef PB_TESTS_SUPPORT_RIG_H
#define PB_TESTS_SUPPORT_RIG_H

#include "runtime/device.h"
#include "support/test.h"

enum {
    RIG_BUFFERS = 4,
    RIG_SLOTS = 256,
};

/* It lives in an arena, whose release tears it down. */
typedef struct cuda_rig {
    pb_arena *arena;
    pb_program program;
    pb_program_target target;
    pb_routine routine;
    int64_t values[RIG_SLOTS];
    int32_t slot_count;
    void *buffers[RIG_BUFFERS]; /* the inputs' addresses */
    void *constants[RIG_BUFFERS];
    pb_frame frame;
    pb_image *image;
    pb_queue *queue;
} cuda_rig;

cuda_rig *rig_new(pb_arena *arena);

pb_slot rig_slot(cuda_rig *rig, int64_t value);
pb_place rig_buffer(cuda_rig *rig, int32_t number);

/* Compiles a kernel for the present GPU. Its body has `unsigned *to`, `const unsigned *from`,
 * `long long number`, `int thread` and `unsigned *shared`. Gives the kernel's number. */
int32_t rig_kernel(cuda_rig *rig, const char *body, pb_kernel_traits traits);

/* Adds a launch. The pointer is good until the next step is added. */
pb_step *rig_launch(cuda_rig *rig, int32_t kernel, pb_slot blocks, pb_place to, pb_place from,
                    pb_slot number);

/* Loads the program and opens a queue. */
pb_error *rig_open(cuda_rig *rig);

/* Device memory for `count` words. It holds `words`, unless that is NULL. */
void *rig_allocate(cuda_rig *rig, const uint32_t *words, size_t count);
uint32_t rig_read(cuda_rig *rig, const void *memory, size_t position);

/* Queues all the steps, in a frame of a new version; rig_run then waits. */
pb_error *rig_enqueue(cuda_rig *rig);
pb_error *rig_run(cuda_rig *rig);

#endif
