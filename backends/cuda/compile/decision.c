/* The method of cuda/kernels/decision.cu. */
#include "cuda/compile/decision.h"

#include "codegen/control.h"
#include "gpu/compile/emit.h"
#include "runtime/decision.h"

static void describe_loop(pb_kernel *kernel, const pb_decision *loop) {
    int32_t symbol = pb_index_at(kernel->indices, loop->symbol)->number;
    pb_kernel_pointer(kernel, "trips", loop->trips, PB_READS);
    pb_kernel_pointer(kernel, "counter", loop->counter, PB_READS | PB_WRITES);
    pb_kernel_pointer(kernel, "status", kernel->schedule->status, PB_READS | PB_WRITES);
    pb_kernel_integer(kernel, "symbol", symbol);
    pb_kernel_integer(kernel, "last_counter", kernel->indices->symbols.items[symbol].maximum);
    pb_kernel_constant(kernel, "CANCELLING", PB_STATUS_CANCELLING);
    pb_kernel_constant(kernel, "CANCELLED", PB_STATUS_CANCELLED);
    pb_kernel_constant(kernel, "OVERRUN", PB_STATUS_OVERRUN);
}

static void emit(pb_kernel *kernel, const void *settings) {
    const pb_decision *decision = settings;
    pb_kernel_integer(kernel, "handle", 0);
    pb_kernel_integer(kernel, "is_first", 0);
    pb_kernel_pointer(kernel, "condition", decision->condition, PB_READS);
    pb_kernel_constant(kernel, "IS_LOOP", decision->counter != PB_NO_STORAGE);
    if (decision->counter != PB_NO_STORAGE) {
        describe_loop(kernel, decision);
    }
    pb_gpu_finish(kernel, "cuda/kernels/decision.cu", pb_index_constant(kernel->indices, 1),
                  (pb_gpu_block){.threads = 1});
}

const pb_method pb_cuda_decision = {"decision", .emit = emit};
