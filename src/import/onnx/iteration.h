/* What Loop and Scan have in common: a body that is applied again and again, to values that it
 * carries from one iteration to the next, and whose other results are collected along a new axis.
 */
#ifndef PB_IMPORT_ONNX_ITERATION_H
#define PB_IMPORT_ONNX_ITERATION_H

#include "import/onnx/importer.h"

typedef struct pb_onnx_step {
    pb_value goes_on; /* a bool scalar */
    pb_onnx_value *carried;
    pb_value *collected;
} pb_onnx_step;

typedef struct pb_onnx_iteration {
    const pb_onnx_call *call;
    pb_value trip_count; /* an i64 scalar */
    int32_t carried_count;
    int32_t collected_count;
    pb_onnx_step initial; /* nothing is collected yet */

    /* Translates the body once. It reads step->carried, and writes all of `step`. */
    void (*apply)(const void *body, pb_index counter, pb_onnx_step *step);
    const void *body;
} pb_onnx_iteration;

/* The last carried values, and the collected ones with the iterations as their first axis. */
pb_onnx_step pb_onnx_iterate(const pb_onnx_iteration *iteration);

#endif
