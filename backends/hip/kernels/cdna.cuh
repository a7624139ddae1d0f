/* The prelude of the Instinct GPUs, with MFMA. Group g holds elements 4g to 4g + 3, of operands and
 * of sums. */
constexpr int WARP_SIZE = 64;
constexpr int HELD_DEPTH = 4;
constexpr int SUM_STRIDE = 1;
#define MULTIPLY_F16 cdna_f16
#define MULTIPLY_BF16 cdna_bf16
#define MULTIPLY_BYTES cdna_bytes
#define BYTE_INSTRUCTIONS 2

#include "hip/kernels/matrix_units.cuh"
