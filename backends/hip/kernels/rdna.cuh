/* The prelude of gfx10, which has waves of 32 and no matrix units. */
constexpr int WARP_SIZE = 32;

#include "hip/kernels/vector_units.cuh"
