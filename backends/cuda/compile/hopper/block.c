#include "cuda/compile/hopper/block.h"

#include <math.h>

#include "base/integer.h"

enum {
    WARP_SIZE = 32,
    WARPGROUP_WARPS = 4,
    /* Each of a processor's four schedulers has this many for each lane, for all of its warps. */
    LANE_REGISTERS = 512,
    /* The assembler wants a product's sums, and this many more, within a thread's first share. */
    PRODUCT_REGISTERS = 32,
    PRODUCER_REGISTERS = 24, /* the fewest that a thread may have */
    WARP_EXCHANGE_BYTES = 8 * (PB_HOPPER_GROUP + PB_HOPPER_RUN / 2) * (int)sizeof(float),
};

double pb_hopper_together(double a, double b) {
    return cbrt(a * a * a + b * b * b);
}

static int64_t whole_registers(int64_t count) {
    return pb_smaller(count, PB_GPU_THREAD_REGISTERS) / PB_GPU_REGISTER_GRANULE *
           PB_GPU_REGISTER_GRANULE;
}

int64_t pb_hopper_equal_registers(int64_t consumers, int64_t resident) {
    int64_t warps = resident * (consumers * WARPGROUP_WARPS + 1);
    return whole_registers(LANE_REGISTERS / pb_ceiling_divide(warps, WARPGROUP_WARPS));
}

int64_t pb_hopper_raised_registers(int64_t consumers, int64_t resident, int64_t columns) {
    int64_t at_launch = whole_registers(LANE_REGISTERS / (resident * (consumers + 1)));
    if (at_launch < columns / 2 + PRODUCT_REGISTERS) {
        return 0;
    }
    return whole_registers((at_launch * (consumers + 1) - PRODUCER_REGISTERS) / consumers);
}

int64_t pb_hopper_shared_room(const pb_gpu *gpu, int64_t resident) {
    return gpu->processor_shared_bytes / resident - gpu->reserved_shared_bytes;
}

int64_t pb_hopper_write_roles(pb_kernel *kernel, int64_t consumers, int64_t resident,
                              int64_t consumer_registers) {
    kernel->dialect.prelude = "cuda/kernels/hopper_prelude.cuh";
    pb_kernel_constant(kernel, "CONSUMERS", consumers);
    pb_kernel_constant(kernel, "RESIDENT", resident);
    pb_kernel_constant(kernel, "CONSUMER_REGISTERS", consumer_registers);
    pb_kernel_constant(kernel, "PRODUCER_REGISTERS", PRODUCER_REGISTERS);
    return (consumers * WARPGROUP_WARPS + (consumer_registers ? WARPGROUP_WARPS : 1)) * WARP_SIZE;
}

static bool is_erf(const pb_term_pool *terms, pb_term term) {
    const pb_term_node *node = term ? pb_term_at(terms, term) : NULL;
    return node && node->kind == PB_TERM_OP && node->op == PB_ERF;
}

/* Whether the plan does nothing with any erf but add it to 1. */
static bool erf_is_added_to_one(pb_kernel *kernel) {
    pb_term_pool *terms = kernel->terms;
    pb_term one = pb_term_real(terms, PB_F32, 1);
    bool is_so = !is_erf(terms, kernel->plan->score);
    PB_EACH (store, kernel->plan->stores) {
        is_so &= !is_erf(terms, store->value);
    }
    pb_term_vector all = pb_plan_terms(terms, kernel->plan);
    PB_EACH (term, all) {
        const pb_term_node *node = pb_term_at(terms, *term);
        bool adds_one = node->kind == PB_TERM_OP && node->op == PB_ADD &&
                        (node->operands[0] == one || node->operands[1] == one);
        for (int32_t i = 0; i < PB_MAX_OPERANDS; i++) {
            is_so &= adds_one || !is_erf(terms, node->operands[i]);
        }
    }
    return is_so;
}

/* Columns that lie apart in memory are stored one by one, by neighbouring threads. */
int64_t pb_hopper_stored_lanes(pb_index_pool *indices, const pb_plan *plan,
                               const pb_axes *columns) {
    if (plan->has_gates) {
        return pb_gpu_gated_lanes(indices, columns, PB_HOPPER_RUN);
    }
    return pb_axes_last_stride(indices, plan->stores.items[0].offset, columns) > 1
               ? 1
               : pb_axes_lanes(indices, columns, PB_HOPPER_RUN);
}

int64_t pb_hopper_exchange_bytes(int64_t consumers, int64_t lanes) {
    return lanes < PB_HOPPER_RUN ? consumers * WARPGROUP_WARPS * WARP_EXCHANGE_BYTES : 0;
}

void pb_hopper_write_stores(pb_kernel *kernel, pb_gpu_result result, int64_t consumers,
                            int64_t row_cover, int64_t column_cover) {
    pb_index_pool *indices = kernel->indices;
    const pb_plan *plan = kernel->plan;
    pb_index row_count = pb_axes_size(indices, result.rows);
    pb_index column_count = pb_axes_size(indices, result.columns);
    int64_t lanes = pb_hopper_stored_lanes(indices, plan, result.columns);
    pb_gpu_write_epilogue(kernel, result, lanes);
    pb_kernel_constant(kernel, "EXCHANGE_BYTES", pb_hopper_exchange_bytes(consumers, lanes));

    pb_kernel_define(kernel, "SUM", "%s", pb_type_name(plan->accumulator));
    pb_kernel_define(kernel, "ADD", "add_%s", pb_type_name(plan->accumulator));
    pb_kernel_size(kernel, "ROWS", row_count);
    pb_kernel_constant(kernel, "ERF_IS_ADDED_TO_ONE", erf_is_added_to_one(kernel));
    pb_kernel_constant(kernel, "ROWS_ARE_WHOLE",
                       pb_index_at(indices, row_count)->divisor % row_cover == 0);
    pb_kernel_constant(kernel, "COLUMNS_ARE_WHOLE",
                       pb_index_at(indices, column_count)->divisor % column_cover == 0);
}
