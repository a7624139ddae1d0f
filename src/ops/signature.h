/* Reading the strings of an op's row in the table. */
#ifndef PB_OPS_SIGNATURE_H
#define PB_OPS_SIGNATURE_H

#include "ops/ops.h"

typedef struct pb_op_input {
    const char *name; /* not terminated */
    int32_t name_size;
    bool optional;
    bool known;
} pb_op_input;

/* False past the op's last input. */
bool pb_op_input_at(const pb_op_info *op, int32_t position, pb_op_input *input);

bool pb_op_takes_list(const pb_op_info *op);

/* INT32_MAX where there may be any number. */
int32_t pb_op_result_limit(const pb_op_info *op);

/* Checks the given attributes against the op's, and adds the defaults. */
pb_attribute_vector pb_attributes_complete(pb_graph *graph, const pb_op_info *op,
                                           pb_attribute_vector given);

#endif
