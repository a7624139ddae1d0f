/* The method of gpu/kernels/custom.cu, which calls the user's own source. */
#include "codegen/custom.h"

#include "gpu/compile/emit.h"
#include "gpu/compile/selectors.h"

static void emit(pb_kernel *kernel, const void *settings) {
    (void)settings;
    const pb_custom_kernel *written = pb_kernel_custom(kernel, "gpu");
    pb_gpu_finish(kernel, "gpu/kernels/custom.cu", written->tasks,
                  (pb_gpu_block){written->threads});
}

bool pb_gpu_propose_custom(pb_candidates *list, const pb_plan *plan) {
    static const pb_method method = {"custom", .emit = emit};
    return pb_offer(list, &method, plan, NULL, 0);
}
