#include "gpu/compile/emit.h"

#include "gpu/compile/loads.h"
#include "gpu/compile/machine.h"

/* A thread's lanes are separate registers, so only two casts gain from seeing them together: that
 * to 16 bits, which packs two into one, and that between bools and the bytes that memory holds. */
bool pb_gpu_has_vector_form(const pb_target *target, pb_scalar_op op, pb_type type,
                            pb_type result_type, int32_t lanes) {
    (void)target;
    bool narrows = type == PB_F32 && (result_type == PB_F16 || result_type == PB_BF16);
    bool is_of_bools =
        (type == PB_BOOL && result_type == PB_U8) || (type == PB_U8 && result_type == PB_BOOL);
    return op == PB_CAST && (narrows || is_of_bools) && (lanes == 2 || lanes == 4 || lanes == 8);
}

void pb_gpu_fetch(pb_kernel *kernel, const char *type, pb_hook *hook, pb_term_vector loads) {
    pb_text list = {.arena = kernel->arena};
    for (int32_t i = 0; i < loads.count; i++) {
        pb_term load = loads.items[i];
        pb_hook fetch = {pb_format(kernel->arena, "%s_load_%d", hook->name, i),
                         hook->parameters,
                         hook->lane,
                         hook->bound,
                         hook->bindings,
                         .result = load};
        pb_kernel_hook(kernel, &fetch);
        pb_print(&list, "%s%s<%s>", i > 0 ? ", " : "",
                 pb_gpu_is_early(kernel->schedule, kernel->plan, load) ? "early" : "late",
                 fetch.name);
        pb_hook_take(kernel, hook, load, hook->lane != PB_NO_INDEX);
    }
    pb_kernel_define(kernel, type, "fetched<%s>", pb_text_string(&list));
}

void pb_gpu_finish(pb_kernel *kernel, const char *skeleton, pb_index blocks, pb_gpu_block block) {
    const pb_gpu *gpu = pb_gpu_of(kernel->schedule);
    pb_kernel_constant(kernel, "THREADS", block.threads);
    pb_kernel_constant(kernel, "SHARED_BYTES", block.shared_bytes);
    pb_kernel_constant(kernel, "IS_SMALL",
                       pb_index_typical(kernel->indices, blocks) <=
                           (int64_t)gpu->processors * PB_GPU_LARGE_BLOCK / block.threads);
    pb_kernel_finish(kernel, skeleton, blocks,
                     (pb_kernel_traits){.threads = (int32_t)block.threads,
                                        .cluster = block.cluster > 1 ? (int32_t)block.cluster : 0,
                                        .scratch_bytes = block.shared_bytes,
                                        .starts_early = gpu->starts_early});
}
