/* Random numbers are a function of a key and each element's position, so they need no state, fuse
 * like any arithmetic, and are the same on every device. */
#ifndef PB_OPS_RANDOM_GENERATORS_H
#define PB_OPS_RANDOM_GENERATORS_H

#include "ops/call.h"

/* 64 bits as two u32 values: a key, a counter or what the generator makes of them. */
typedef struct pb_words {
    pb_value high, low;
} pb_words;

/* The key of a random op, from that input and the attribute `seed`. */
pb_words pb_call_key(const pb_call *call, int32_t position);

/* An independent key for each pair of an integer scalar and a number. */
pb_words pb_derived_key(pb_graph *graph, pb_words key, pb_value first, int32_t second);

/* The high word is what jax.random.bits gives. */
pb_words pb_random_words(pb_graph *graph, pb_words key, pb_tuple shape);

/* From 0 up to but without 1, in equal steps that the type can tell apart throughout. */
pb_value pb_uniform(pb_graph *graph, pb_words key, pb_tuple shape, pb_type type);

/* With a mean of 0 and a variance of 1. It is always finite. */
pb_value pb_normal(pb_graph *graph, pb_words key, pb_tuple shape, pb_type type);

#endif
