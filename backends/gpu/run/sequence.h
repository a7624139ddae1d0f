/* Running a launch sequence: launches and copies with no control flow between them. Everything here
 * needs an entered context. */
#ifndef PB_GPU_RUN_SEQUENCE_H
#define PB_GPU_RUN_SEQUENCE_H

#include "gpu/run/image.h"

/* One step with the addresses and sizes of a run filled in. It keeps the values that it was made
 * from, so that a later run can tell cheaply whether it still holds. */
typedef struct pb_gpu_record {
    const pb_step *step;
    pb_gpu_work work;
    int64_t *values; /* in one allocation with work.arguments, which is the one to free */
    bool is_valid;
    bool is_empty; /* there is nothing to do */
    bool is_stale; /* it has changed since its node was made or patched */
    void *node;    /* in its sequence's graph */
} pb_gpu_record;

pb_error *pb_gpu_record_make(const pb_gpu_image *image, const pb_step *step, pb_gpu_record *record);
pb_error *pb_gpu_record_refresh(const pb_gpu_image *image, const pb_frame *frame,
                                pb_gpu_record *record);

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
