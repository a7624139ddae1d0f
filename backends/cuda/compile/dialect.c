#include "cuda/compile/dialect.h"

#include "gpu/compile/gpu.h"

const pb_dialect pb_cuda_dialect = {
    .prelude = "cuda/kernels/prelude.cuh",
    .has_vector_form = pb_gpu_has_vector_form,
};
