/* A record is one launch or copy step with the addresses and sizes of a run filled in. It keeps
 * the values that it was made from, so that a later run can tell cheaply whether it still holds. */
#ifndef PB_GPU_RUN_RECORD_H
#define PB_GPU_RUN_RECORD_H

#include "gpu/run/image.h"

typedef struct pb_gpu_record {
    const pb_step *step;
    pb_gpu_work work;
    int64_t *values;
    bool is_valid;
    bool is_empty; /* there is nothing to do */
    bool is_stale; /* it has changed since its node was made or patched */
    void *node;    /* in its sequence's graph */
} pb_gpu_record;

/* A zeroed record may be released too. */
pb_error *pb_gpu_record_make(const pb_gpu_image *image, const pb_step *step, pb_gpu_record *record);
void pb_gpu_record_release(pb_gpu_record *record);

pb_error *pb_gpu_record_refresh(const pb_gpu_image *image, const pb_frame *frame,
                                pb_gpu_record *record);

#endif
