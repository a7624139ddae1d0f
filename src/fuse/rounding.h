/* Finds the values whose last bits must not depend on how they are fused. */
#ifndef PB_FUSE_ROUNDING_H
#define PB_FUSE_ROUNDING_H

#include "fuse/attention.h"

/* How closely a kernel must follow the graph in computing a float. Each includes the one before. */
typedef enum pb_rounding_level {
    PB_ROUND_FREELY,
    PB_ROUND_SHORT_FLOATS, /* a 16-bit value is rounded, though it is not stored */
    PB_ROUND_ALWAYS,       /* a product is rounded before it is added to anything */
} pb_rounding_level;

typedef struct pb_rounding {
    pb_rounding_level level;
    bool is_exponent; /* it goes on to an exponential, through elementwise steps */
} pb_rounding;

/* By value. */
const pb_rounding *pb_find_roundings(const pb_fusion_input *input, pb_attention_matches attention);

#endif
