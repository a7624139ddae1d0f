/* Backward passes, whose operands lie the other way round, and random numbers. Activations are
 * smooth, since a rounding could move an element across a kink. */
#include "conformance/cases.h"

#define BOTH(x, w, y) "x = " x "; w = " w "; y = sin(" y "); gradient(y, x); gradient(y, w)"

/* clang-format off */
const written_case training_recipes[] = {
    {"gradient/dense", BOTH("f32[3,88,72]", "$f32[136,72]", "gelu(matmul(x, transpose(w)))")},
    {"gradient/tall", BOTH("f32[1100,64]", "$f32[64,128]", "matmul(x, w)")},
    {"gradient/symbolic", BOTH("f32[m,n,40]", "$f32[40,24]", "matmul(x, w)")},
    {"gradient/conv", BOTH("f32[2,16,13,12]", "$f32[24,16,3,3]", "conv(x, w, _ | pads=1,1,1,1)")},
    {"gradient/conv-groups", BOTH("f32[2,12,11,n]", "$f32[18,4,3,2]", "conv(x, w, _ | group=3 strides=2,1 pads=1,1,0,1)")},
    {"gradient/depthwise", BOTH("f32[2,24,9,10]", "$f32[24,1,3,3]", "conv(x, w, _ | group=24 pads=1,1,1,1)")},
    {"gradient/norm", BOTH("f32[70,96]", "$f32[96]", "layer_normalization(x, w, _)")},
    {"gradient/attention", BOTH("f32[2,3,40,32]", "f32[2,3,56,32]", "attention(x, w, w | is_causal=1)")},
    {"gradient/gather", BOTH("f32[5,70,48]", "$f32[300,48]", "mul(x, gather(w, i64[5,70]<300))")},
    {"gradient/pools", "x = f32[2,9,14,15]; gradient(sin(average_pool(pad(x, [0,0,2,1,0,0,1,2] | mode=reflect) | kernel_shape=3,3 strides=2,2)), x)"},
    {"gradient/fourier", BOTH("f32[5,96,1]", "$f32[49,1]", "dft(mul(dft(x | onesided=1), w) | inverse=1 onesided=1)")},
    {"dropout/bits", "k = i64[]; random_bits(k, [m,77]); random_uniform(k, [301] | seed=5); f32[m]"},
    {"dropout/gradient", "x = f32[40,n]; y = sin(dropout(x, 0.3, _, i64[])); y; gradient(y, x)"},
    {0},
};
/* clang-format on */
