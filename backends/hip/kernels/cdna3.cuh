/* The prelude of gfx942 and gfx950. Their layout is that of cdna.cuh, with bytes twice as deep. */
constexpr int WARP_SIZE = 64;
constexpr int HELD_DEPTH = 4;
constexpr int SUM_STRIDE = 1;
#define MULTIPLY_F16 cdna_f16
#define MULTIPLY_BF16 cdna_bf16
#define MULTIPLY_BYTES cdna3_bytes
#define BYTE_INSTRUCTIONS 1

#include "hip/kernels/matrix_units.cuh"
