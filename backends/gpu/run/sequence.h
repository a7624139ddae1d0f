/* Running a sequence: steps that the device runs with no word from the host. They become a list of
 * records, in which a repeat has its body's once for each iteration. A branch or a loop has one for
 * its decision and then its bodies', and a loop's body ends with a decision of its own.
 *
 * Everything here needs an entered context. */
#ifndef PB_GPU_RUN_SEQUENCE_H
#define PB_GPU_RUN_SEQUENCE_H

#include "gpu/run/image.h"
#include "runtime/decision.h"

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

    /* It follows all earlier records. Any other follows only those that its step names. */
    bool is_barrier;
    bool is_followed;   /* in the graph, by another before the next barrier */
    int32_t position;   /* of its step in the routine */
    int32_t lengths[2]; /* of a conditional's first decision: its bodies', in records */
    pb_decision_arguments decision;
} pb_gpu_record;

pb_error *pb_gpu_record_make(const pb_gpu_image *image, const pb_step *step, pb_gpu_record *record);
pb_error *pb_gpu_record_refresh(const pb_gpu_image *image, const pb_frame *frame,
                                pb_gpu_record *record);

/* Gives a decision's record its conditional node's handle. */
void pb_gpu_record_set_handle(pb_gpu_record *record, uint64_t handle);

/* How many records it is, with those nested in it. */
static inline int32_t pb_gpu_record_length(const pb_gpu_record *record) {
    return 1 + record->lengths[0] + record->lengths[1];
}

typedef struct pb_gpu_sequence {
    struct pb_gpu_sequence *next;
    const pb_routine *routine;
    int32_t first_step, end_step;
    uint64_t shape;   /* a hash of its grids and trip counts */
    uint64_t version; /* of the frame that the records were made from */
    bool is_current;  /* whether they all were */
    bool has_repeat, has_decision;
    bool has_run; /* with this shape */
    void *graph, *executable;
    bool is_restructured;       /* its records are no longer those of the graph's steps */
    int32_t runs_until_rebuild; /* nonzero while a graph that cannot be patched is out of date */
    pb_gpu_record *records;
    int32_t count, capacity;
} pb_gpu_sequence;

/* Finds or makes a sequence with records for this frame. `cache` is a list, latest use first. */
pb_error *pb_gpu_sequence_get(const pb_gpu_image *image, pb_gpu_sequence **cache,
                              const pb_frame *frame, const pb_routine *routine, int32_t first_step,
                              int32_t end_step, pb_gpu_sequence **result);
void pb_gpu_sequence_free_all(const pb_gpu_image *image, pb_gpu_sequence *cache);

/* Three ways to run one: step by step, as a graph, and waiting for it with each step timed. The
 * first takes decisions only on a stream that is being captured, and the last only straight steps.
 */
pb_error *pb_gpu_run_steps(const pb_gpu_image *image, pb_gpu_sequence *sequence, void *stream);
pb_error *pb_gpu_run_graph(const pb_gpu_image *image, pb_gpu_sequence *sequence, void *stream);
pb_error *pb_gpu_run_timed(const pb_gpu_image *image, const pb_gpu_sequence *sequence, void *stream,
                           double *seconds);

/* Adds the branch or the loop that starts at a record to what a stream is capturing. */
pb_error *pb_gpu_capture_conditional(const pb_gpu_image *image, pb_gpu_record *decision,
                                     void *stream);

/* Accepts a sequence that has none. */
void pb_gpu_drop_graph(const pb_gpu_image *image, pb_gpu_sequence *sequence);

#endif
