#include "gpu/compile/gpu.h"

#include "codegen/custom.h"
#include "gpu/compile/writer.h"

static void generate_custom(pb_emitter *emitter, const pb_plan *plan) {
    pb_gpu_writer writer = pb_gpu_writer_for(emitter, plan);
    pb_gpu_begin(&writer);
    const pb_custom_kernel *written = pb_kernel_custom(writer.kernel, "gpu");
    pb_gpu_finish(&writer, "gpu/kernels/custom.cu", written->tasks,
                  (pb_kernel_traits){written->threads});
}

void pb_gpu_generate(pb_emitter *emitter, const pb_plan *plan) {
    switch (plan->skeleton) {
    case PB_SKELETON_MAP:
        pb_gpu_map(emitter, plan);
        break;
    case PB_SKELETON_REDUCE:
        pb_gpu_reduce(emitter, plan);
        break;
    case PB_SKELETON_CONTRACT:
        pb_gpu_contract(emitter, pb_gpu_packed_dot(emitter, plan));
        break;
    case PB_SKELETON_ATTENTION:
        pb_gpu_attend(emitter, plan);
        break;
    case PB_SKELETON_SORT:
        pb_gpu_sort(emitter, plan);
        break;
    case PB_SKELETON_CUSTOM:
        generate_custom(emitter, plan);
        break;
    }
}
