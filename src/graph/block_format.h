/* The block formats of GGUF files: runs of bytes that each hold some weights' codes and scales.
 *
 * A weight is (code - zero) * scale + offset. A block has one f16 for its scale, and perhaps one
 * for its offset. In a block of 256 weights, each group multiplies those by small integers. */
#ifndef PB_GRAPH_BLOCK_FORMAT_H
#define PB_GRAPH_BLOCK_FORMAT_H

#include "graph/number_format.h"

/* Some bits of each code. From byte `start` on, `run` neighbouring codes have the lowest `bits` of
 * as many bytes, the next `run` have the bits above those, and so on until the bytes are full. */
typedef struct pb_block_field {
    int32_t start, bits, run;
} pb_block_field;

typedef enum pb_group_factors {
    PB_NO_FACTORS,
    PB_BYTE_FACTORS,    /* an i8 for each group's scale */
    PB_SIX_BIT_FACTORS, /* twelve bytes for eight scales and eight offsets, which are negated */
} pb_group_factors;

typedef struct pb_block_format {
    const char *name;
    int32_t gguf_type;
    int32_t weights, bytes; /* of a block */
    int32_t group;          /* weights that share a scale */

    pb_number_format codes;
    int32_t zero;
    pb_block_field low, high; /* the second may have no bits */

    int32_t scale_start;
    int32_t offset_start; /* 0 if it has none */
    pb_group_factors factors;
    int32_t factors_start;
} pb_block_format;

/* Up to one that has no name. */
extern const pb_block_format pb_block_formats[];

/* NULL for any other type. */
const pb_block_format *pb_block_format_of_gguf(int64_t type);

#endif
