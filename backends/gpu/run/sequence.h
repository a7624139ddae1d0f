/* Running a launch sequence: launches and copies with no control flow between them. Everything here
 * needs an entered context. */
#ifndef PB_GPU_RUN_SEQUENCE_H
#define PB_GPU_RUN_SEQUENCE_H

#include "gpu/run/record.h"

typedef struct pb_gpu_sequence {
    struct pb_gpu_sequence *next;
    const pb_routine *routine;
    int32_t first_step, count;
    uint64_t shape;   /* a hash of its grids */
    uint64_t version; /* of the frame that the records were made from */
    bool is_current;  /* whether they all were */
    void *graph, *executable;
    int32_t runs_until_rebuild; /* nonzero while a graph that cannot be patched is out of date */
    pb_gpu_record records[];
} pb_gpu_sequence;

/* Finds or makes a sequence with records for this frame. `cache` is a list, latest use first. */
pb_error *pb_gpu_sequence_get(const pb_gpu_image *image, pb_gpu_sequence **cache,
                              const pb_frame *frame, const pb_routine *routine, int32_t first_step,
                              int32_t end_step, pb_gpu_sequence **result);
void pb_gpu_sequence_free_all(const pb_gpu_image *image, pb_gpu_sequence *cache);

/* Three ways to run one: step by step, as a graph, and waiting for it with each step timed. */
pb_error *pb_gpu_run_steps(const pb_gpu_image *image, const pb_gpu_sequence *sequence,
                           void *stream);
pb_error *pb_gpu_run_graph(const pb_gpu_image *image, pb_gpu_sequence *sequence, void *stream);
pb_error *pb_gpu_run_timed(const pb_gpu_image *image, const pb_gpu_sequence *sequence, void *stream,
                           double *seconds);

/* Accepts a sequence that has none. */
void pb_gpu_drop_graph(const pb_gpu_image *image, pb_gpu_sequence *sequence);

#endif
