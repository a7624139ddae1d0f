/* What all GPUs have in common as targets. */
#include "gpu/compile/gpu.h"

/* What starting a kernel takes in a graph, and the simple instructions of a processor's cycle. */
static const double launch_seconds = 2e-6;
static const double processor_instructions = 128;

/* Threads that each wait for one load at a time. */
static const int64_t filling_threads_each = 1024;

void pb_gpu_describe(const pb_gpu *gpu, pb_target *target) {
    target->details = gpu;
    target->formats = gpu->formats;
    double instructions = gpu->processors * processor_instructions;
    target->byte_cost = instructions / gpu->memory_rate;
    target->launch_cost = instructions * gpu->cycles_per_second * launch_seconds;
    target->filling_threads = gpu->processors * filling_threads_each;
    target->fuses_attention = pb_gpu_fuses_attention;
}

/* A thread's lanes are separate registers, so only narrowing to 16 bits, which packs two into one,
 * gains from seeing them together. */
bool pb_gpu_has_vector_form(const pb_target *target, pb_scalar_op op, pb_type type,
                            pb_type result_type, int32_t lanes) {
    (void)target;
    return op == PB_CAST && type == PB_F32 && (result_type == PB_F16 || result_type == PB_BF16) &&
           (lanes == 2 || lanes == 4 || lanes == 8);
}

const char *pb_gpu_present_architecture(pb_arena *arena, const pb_driver *driver,
                                        const char *example) {
    int32_t count;
    pb_device_info info;
    pb_error *error = driver->count_devices(&count);
    error = error ? error : driver->describe(0, &info);
    pb_raise_if(arena, pb_error_wrap(error,
                                     "the target '%s' means this machine's GPU (to compile without "
                                     "one, name it, as in '%s:%s')",
                                     driver->name, driver->name, example));
    return pb_duplicate_string(arena, info.architecture);
}
