/* What a language model's program and its generator agree on.
 *
 * A step takes T tokens. The first S are *singles*, each with a list of its own of the cache's
 * slots that it attends to. The other T - S are one *chunk*: consecutive tokens of one sequence,
 * which share a list. A list has a slot for each position of its sequence, and the step writes each
 * token's key and value to the slot of its own position before any token attends.
 *
 * R of the tokens are chosen to get logits and a next token. That is drawn for the first D of them,
 * and is the likeliest for the others. */
#ifndef PB_GENERATE_INTERFACE_H
#define PB_GENERATE_INTERFACE_H

#include "pb.h"

/* Entry points. The second takes a number of slots, as an i64, and enlarges the cache to that. */
#define PB_DECODER_ENTRY "step"
#define PB_RESERVE_ENTRY "reserve"

/* Metadata: token ids with commas between them; and a length past which a sequence has other
 * rotations, so that all its keys must be computed again. */
#define PB_END_TOKENS_KEY "pb.end_tokens"
#define PB_RESTART_KEY "pb.restart_length"

/* What a new context's cache holds. */
enum {
    PB_FIRST_CACHE_SLOTS = 512
};

typedef enum pb_decoder_input {
    PB_DECODER_TOKENS,  /* i32[T] */
    PB_DECODER_LENGTHS, /* i32[T]: of each one's sequence, with the part that is still to be read */
    PB_DECODER_POSITIONS, /* i32[S] */
    PB_DECODER_SLOTS,     /* i32[S, any]: past a single's position, any slots of its own sequence */
    PB_DECODER_CHUNK_SLOTS, /* i32[the position of the chunk's last token + 1] */
    PB_DECODER_CHOSEN,      /* i32[R] */
    PB_DECODER_TEMPERATURE, /* f32[D] */
    PB_DECODER_TOP_K,       /* i32[D] */
    PB_DECODER_TOP_P,       /* f32[D] */
    PB_DECODER_SEEDS,       /* u64[D] */
    PB_DECODER_INPUT_COUNT
} pb_decoder_input;

enum {
    PB_DECODER_NO_TOKEN = -1
};

typedef enum pb_decoder_output {
    PB_DECODER_NEXT,   /* i32[R]; PB_DECODER_NO_TOKEN for a row whose logits overflowed */
    PB_DECODER_LOGITS, /* f32[R, vocabulary] */
    PB_DECODER_OUTPUT_COUNT
} pb_decoder_output;

#endif
