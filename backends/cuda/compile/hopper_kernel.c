#include "cuda/compile/hopper_kernel.h"

#include <math.h>

#include "base/integer.h"
#include "cuda/compile/hopper.h"
#include "gpu/compile/product.h"

enum {
    WARP_SIZE = 32,
    WARPGROUP_WARPS = 4,
    /* Each of a processor's four schedulers has this many for each lane, for all of its warps. */
    LANE_REGISTERS = 512,
    MOST_REGISTERS = 248,
    REGISTER_GRANULE = 8,
    /* The assembler wants a product's sums, and this many more, within a thread's first share. */
    PRODUCT_REGISTERS = 32,
    PRODUCER_REGISTERS = 24, /* the fewest that a thread may have */
};

double pb_hopper_together(double a, double b) {
    return cbrt(a * a * a + b * b * b);
}

static int32_t whole_registers(int64_t count) {
    return (int32_t)pb_smaller(count - count % REGISTER_GRANULE, MOST_REGISTERS);
}

int32_t pb_hopper_equal_registers(int32_t consumers, int32_t resident) {
    int32_t warps = resident * (consumers * WARPGROUP_WARPS + 1);
    return whole_registers(LANE_REGISTERS / pb_ceiling_divide(warps, WARPGROUP_WARPS));
}

int32_t pb_hopper_raised_registers(int32_t consumers, int32_t resident, int32_t columns) {
    int32_t at_launch = whole_registers(LANE_REGISTERS / (resident * (consumers + 1)));
    if (at_launch < columns / 2 + PRODUCT_REGISTERS) {
        return 0;
    }
    return whole_registers((at_launch * (consumers + 1) - PRODUCER_REGISTERS) / consumers);
}

int64_t pb_hopper_shared_room(const pb_gpu *gpu, int32_t resident) {
    return gpu->processor_shared_bytes / resident - gpu->reserved_shared_bytes;
}

int32_t pb_hopper_write_roles(pb_gpu_writer *writer, int32_t consumers, int32_t resident,
                              int32_t consumer_registers) {
    pb_kernel_constant(writer->kernel, "CONSUMERS", consumers);
    pb_kernel_constant(writer->kernel, "RESIDENT", resident);
    pb_kernel_constant(writer->kernel, "CONSUMER_REGISTERS", consumer_registers);
    pb_kernel_constant(writer->kernel, "PRODUCER_REGISTERS", PRODUCER_REGISTERS);
    return (consumers * WARPGROUP_WARPS + (consumer_registers ? WARPGROUP_WARPS : 1)) * WARP_SIZE;
}

static bool is_erf(const pb_term_pool *terms, pb_term term) {
    const pb_term_node *node = term ? pb_term_at(terms, term) : NULL;
    return node && node->kind == PB_TERM_OP && node->op == PB_ERF;
}

/* Whether the plan does nothing with any erf but add it to 1. */
static bool erf_is_added_to_one(pb_gpu_writer *writer) {
    pb_term_pool *terms = writer->terms;
    pb_term one = pb_term_real(terms, PB_F32, 1);
    bool is_so = !is_erf(terms, writer->plan->score);
    PB_EACH (store, writer->plan->stores) {
        is_so &= !is_erf(terms, store->value);
    }
    pb_term_vector all = pb_plan_terms(terms, writer->plan);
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

void pb_hopper_write_stores(pb_gpu_writer *writer, const pb_axes *rows, int64_t row_cover,
                            const pb_axes *columns, int64_t column_cover, int32_t number) {
    pb_index_pool *indices = writer->indices;
    pb_kernel *kernel = writer->kernel;
    const pb_plan *plan = writer->plan;
    int32_t lanes = pb_gpu_lanes(writer, columns, PB_HOPPER_RUN);
    pb_index row_count = pb_axes_size(indices, rows);
    pb_index column_count = pb_axes_size(indices, columns);
    pb_gpu_write_epilogue(writer, rows, columns, lanes, number,
                          pb_gpu_sure_loads(writer, (pb_term_vector){0}, plan->stores));

    pb_kernel_define(kernel, "SUM", "%s", pb_type_name(plan->accumulator));
    pb_kernel_define(kernel, "ADD", "add_%s", pb_type_name(plan->accumulator));
    pb_kernel_size(kernel, "ROWS", row_count);
    pb_kernel_constant(kernel, "ERF_IS_ADDED_TO_ONE", erf_is_added_to_one(writer));
    pb_kernel_constant(kernel, "ROWS_ARE_WHOLE",
                       pb_index_at(indices, row_count)->divisor % row_cover == 0);
    pb_kernel_constant(kernel, "COLUMNS_ARE_WHOLE",
                       pb_index_at(indices, column_count)->divisor % column_cover == 0);
}

bool pb_hopper_generate(pb_emitter *emitter, const pb_plan *plan) {
    if (plan->skeleton != PB_SKELETON_CONTRACT && plan->skeleton != PB_SKELETON_ATTENTION) {
        return false;
    }
    pb_gpu_writer writer = pb_gpu_writer_for(emitter, plan);
    if (!pb_gpu_suits_matrix_units(&writer)) {
        return false;
    }
    pb_dialect *dialect = pb_duplicate(writer.arena, writer.gpu->dialect, 1, sizeof *dialect);
    dialect->prelude = "cuda/kernels/hopper_prelude.cuh";
    pb_gpu *gpu = pb_duplicate(writer.arena, writer.gpu, 1, sizeof *gpu);
    gpu->dialect = dialect;
    writer.gpu = gpu;
    return plan->skeleton == PB_SKELETON_CONTRACT ? pb_hopper_contract(&writer)
                                                  : pb_hopper_attend(&writer);
}
