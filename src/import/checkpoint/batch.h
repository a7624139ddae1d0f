/* The parts of a step's graph that are the same for every model: the ragged batch of
 * generate/interface.h, attention over the paged cache, and the choice of the next tokens. */
#ifndef PB_IMPORT_CHECKPOINT_BATCH_H
#define PB_IMPORT_CHECKPOINT_BATCH_H

#include "generate/interface.h"
#include "graph/graph.h"

typedef struct pb_batch_values {
    pb_graph *graph;
    pb_value inputs[PB_DECODER_INPUT_COUNT];
    pb_index singles, chunk; /* how many tokens each has */
    pb_value positions;      /* i32[T]: of each token, in its sequence */
    pb_value slots;          /* i32[T]: where its key and value go */
    pb_value writers;        /* i32[T]: the last token that has its slot, which is usually itself */
    pb_index cache_slots;
    pb_type cache_type;
} pb_batch_values;

/* Starts the step's entry point. The options are "dim" and "kv_cache". */
pb_batch_values pb_begin_batch(pb_graph *graph, const pb_options *options);

typedef struct pb_attention_settings {
    const char *cache_name;
    double scale, cap; /* of the scores. A cap of 0 is none */
    int64_t window;    /* how many of the latest keys a token sees; 0 for all */
} pb_attention_settings;

/* Adds keys and values, [T, kv_heads, D], to a new variable, and attends to it with queries that
 * are [T, heads, D]. Gives [T, heads * D]. */
pb_value pb_attend_to_cache(const pb_batch_values *batch, pb_attention_settings settings,
                            pb_value queries, pb_value keys, pb_value values);

/* x, kept within a cap by a hyperbolic tangent, unless the cap is 0. */
pb_value pb_soft_cap(pb_graph *graph, pb_value x, double cap);

/* From the chosen tokens' logits, i32[R]. */
pb_value pb_choose_next(const pb_batch_values *batch, pb_value logits);

/* Adds the step's outputs, and then the entry point that enlarges the cache. */
void pb_end_batch(const pb_batch_values *batch, pb_value logits);

#endif
