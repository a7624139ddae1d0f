/* What Loop and Scan have in common: a body that is applied again and again, to states that it
 * carries from one iteration to the next, and whose other results are collected along a new axis.
 */
#ifndef PB_IMPORT_ONNX_ITERATION_H
#define PB_IMPORT_ONNX_ITERATION_H

#include "import/onnx/importer.h"

/* One application of the body. */
typedef struct pb_onnx_step {
    pb_index counter;
    const pb_onnx_value *inputs;  /* the states, and then a row of each scanned tensor */
    const pb_onnx_value *outputs; /* to be set: one for each of the call's, the states first */
    pb_value goes_on;             /* a bool scalar, to be set by a body that can end the loop */
} pb_onnx_step;

typedef struct pb_onnx_iteration {
    const pb_onnx_call *call;
    void (*apply)(const pb_onnx_call *call, pb_onnx_step *step);
    pb_value trip_count; /* an i64 scalar */
    pb_value goes_on;    /* whether to start at all */
    const pb_onnx_value *states;
    int32_t state_count;
    pb_value_vector scanned;

    /* NULL, or for each state whether it is a sequence to which the body only appends an element.
     * The body sees that one as empty, and its new elements are collected. */
    const bool *is_appended;
} pb_onnx_iteration;

/* Sets the call's outputs: the last states, and what is collected with the iterations as its first
 * axis. */
void pb_onnx_iterate(const pb_onnx_iteration *iteration);

#endif
