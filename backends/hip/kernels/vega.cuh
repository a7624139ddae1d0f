/* The prelude of Vega, which has waves of 64 and no matrix units. */
constexpr int WARP_SIZE = 64;

#include "hip/kernels/vector_units.cuh"
