#include "cpu/compile/convolution/mixing.h"

#include "layout/dequantize.h"

static pb_term plus(pb_term_pool *terms, pb_term a, pb_term b) {
    return pb_term_op(terms, PB_ADD, a, b, PB_NO_TERM);
}

static pb_term minus(pb_term_pool *terms, pb_term a, pb_term b) {
    return pb_term_op(terms, PB_SUB, a, b, PB_NO_TERM);
}

static pb_term times(pb_term_pool *terms, int64_t factor, pb_term a) {
    return pb_term_with_integer(terms, PB_MUL, a, factor);
}

static void mix_inputs_for_2(pb_term_pool *terms, const pb_term *in, pb_term *out) {
    out[0] = minus(terms, in[0], in[2]);
    out[1] = plus(terms, in[1], in[2]);
    out[2] = minus(terms, in[2], in[1]);
    out[3] = minus(terms, in[1], in[3]);
}

static void mix_sums_for_2(pb_term_pool *terms, const pb_term *in, pb_term *out) {
    out[0] = plus(terms, plus(terms, in[1], in[2]), in[0]);
    out[1] = minus(terms, minus(terms, in[1], in[2]), in[3]);
}

static void mix_inputs_for_4(pb_term_pool *terms, const pb_term *in, pb_term *out) {
    pb_term near_even = minus(terms, in[4], times(terms, 4, in[2]));
    pb_term near_odd = minus(terms, in[3], times(terms, 4, in[1]));
    pb_term far_even = minus(terms, in[4], in[2]);
    pb_term far_odd = minus(terms, in[3], in[1]);
    out[0] = plus(terms, far_even, times(terms, 4, minus(terms, in[0], in[2])));
    out[1] = plus(terms, near_even, near_odd);
    out[2] = minus(terms, near_even, near_odd);
    out[3] = plus(terms, far_even, times(terms, 2, far_odd));
    out[4] = minus(terms, far_even, times(terms, 2, far_odd));
    out[5] = minus(terms, minus(terms, in[5], in[3]), times(terms, 4, far_odd));
}

static void mix_sums_for_4(pb_term_pool *terms, const pb_term *in, pb_term *out) {
    pb_term near_even = plus(terms, in[1], in[2]);
    pb_term near_odd = minus(terms, in[1], in[2]);
    pb_term far_even = plus(terms, in[3], in[4]);
    pb_term far_odd = minus(terms, in[3], in[4]);
    out[0] = plus(terms, plus(terms, near_even, far_even), in[0]);
    out[1] = plus(terms, near_odd, times(terms, 2, far_odd));
    out[2] = plus(terms, near_even, times(terms, 4, far_even));
    out[3] = plus(terms, plus(terms, near_odd, times(terms, 8, far_odd)), in[5]);
}

/* They interpolate at 0, 1, -1 and infinity, and the second at 2 and -2 as well. */
/* clang-format off */
const pb_mixing pb_mixings[] = {
    {2, 4, mix_inputs_for_2, mix_sums_for_2,
     {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}, 2, 2, 3},
    {4, 6, mix_inputs_for_4, mix_sums_for_4,
     {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 24}}, 24, 10, 24},
};
/* clang-format on */

pb_patch pb_mix_and_transpose(pb_term_pool *terms, const pb_patch *in, int32_t rows,
                              pb_mixer *mix) {
    pb_patch out = {0};
    for (int32_t row = 0; row < rows; row++) {
        pb_term mixed[PB_WIDEST_SPAN] = {0};
        mix(terms, in->at[row], mixed);
        for (int32_t i = 0; i < PB_WIDEST_SPAN; i++) {
            out.at[i][row] = mixed[i];
        }
    }
    return out;
}
