/* The prelude of gfx11, with WMMA. Both groups hold all 16 elements of an operand, and group g
 * holds the sums g, g + 2 and so on. */
constexpr int WARP_SIZE = 32;
constexpr int HELD_DEPTH = 16;
constexpr int SUM_STRIDE = 2;
#define MULTIPLY_F16 rdna3_f16
#define MULTIPLY_BF16 rdna3_bf16
#define MULTIPLY_BYTES rdna3_bytes
#define BYTE_INSTRUCTIONS 2

#include "hip/kernels/matrix_units.cuh"
