/* The prelude of gfx12, with WMMA. Group g holds the sums 8g to 8g + 7. The instruction pairs the
 * operands' elements by their places in the registers, so they may be loaded in that order too. */
constexpr int WARP_SIZE = 32;
constexpr int HELD_DEPTH = 8;
constexpr int SUM_STRIDE = 1;
#define MULTIPLY_F16 rdna4_f16
#define MULTIPLY_BF16 rdna4_bf16
#define MULTIPLY_BYTES rdna4_bytes
#define BYTE_INSTRUCTIONS 2

#include "hip/kernels/matrix_units.cuh"
