/* A decoder-only transformer, described by its family's features and a checkpoint's settings. */
#ifndef PB_IMPORT_CHECKPOINT_ARCHITECTURE_H
#define PB_IMPORT_CHECKPOINT_ARCHITECTURE_H

#include "import/checkpoint/contents.h"
#include "import/checkpoint/rotary.h"

/* How a family may differ from Llama. A mask. */
typedef enum pb_feature {
    PB_SLIDING_WINDOWS = 1 << 0,   /* some layers see only the latest keys */
    PB_LOCAL_ROTARY = 1 << 1,      /* those layers have rotations of their own */
    PB_PARTIAL_ROTARY = 1 << 2,    /* the end of each head may stay unrotated */
    PB_INTERLEAVED_PAIRS = 1 << 3, /* neighbours rotate together, and not a head's halves */
    PB_HEAD_NORMS = 1 << 4,        /* each head of the queries and keys is normalised */
    PB_OUTPUT_NORMS = 1 << 5,      /* so are the results of attention and of the MLP */
    PB_NORMS_FROM_ONE = 1 << 6,    /* a norm's scales are stored less one */
    PB_SCALED_EMBEDDING = 1 << 7,  /* by the square root of the width */
    PB_QUERY_SCALAR = 1 << 8,      /* a setting scales the scores, and not the head's size */
    PB_CAPPED_SCORES = 1 << 9,     /* by a hyperbolic tangent */
    PB_CAPPED_LOGITS = 1 << 10,
    PB_JOINT_PROJECTIONS =
        1 << 11,          /* one matrix for queries, keys and values; one for gate and up */
    PB_EXPERTS = 1 << 12, /* a layer that has a router is a mixture of experts */
} pb_feature;

typedef struct pb_architecture {
    pb_feature features;
    int64_t vocabulary, width, layer_count;
    double epsilon;
    bool may_tie_head;

    int64_t heads, kv_heads, head_size;
    double score_scale, score_cap; /* a cap of 0 is none */
    const int64_t *windows;        /* by layer; 0 for none */
    pb_rotary rotary, local_rotary;

    int64_t mlp_width;
    const char *gating, *gating_attributes; /* an op of a gate and a value */
    int64_t experts, experts_per_token, expert_width;
    bool normalizes_shares;
    double logit_cap;
} pb_architecture;

/* Fails unless pb knows the contents' architecture. */
const struct pb_family *pb_require_family(const pb_contents *contents);

pb_architecture pb_read_architecture(pb_contents *contents);

#endif
