/* What the matrix units multiply. Operands of any format reach them as 16-bit words, so copies,
 * tiles and fragments are the same for all, and only the instruction differs. */
#include "gpu/compile/product.h"

#include "select/packed_dot.h"

enum {
    THIN_RESULTS = 32, /* an eighth of a fragment */
};

bool pb_gpu_fills_no_fragment(pb_gpu_writer *writer) {
    const pb_plan *plan = writer->plan;
    int64_t rows = pb_gpu_most_points(writer, &plan->rows);
    int64_t columns = pb_gpu_most_points(writer, &plan->columns);
    bool is_one_filter = columns == 1 && plan->inner.variables.rank > 1;
    return is_one_filter || (double)rows * (double)columns <= THIN_RESULTS;
}

bool pb_gpu_is_packed_dot(const pb_gpu_writer *writer) {
    const pb_operand *operand = &writer->plan->operands[0];
    return operand->format && pb_term_at(writer->terms, operand->term)->type == PB_U16;
}

bool pb_gpu_suits_matrix_units(const pb_gpu_writer *writer) {
    pb_type type = pb_term_at(writer->terms, writer->plan->operands[0].term)->type;
    bool fits = type == PB_F16 || (type == PB_BF16 && writer->gpu->multiplies_bf16);
    return pb_gpu_is_packed_dot(writer) ||
           (fits && writer->gpu->has_matrix_units && writer->plan->accumulator == PB_F32);
}

const pb_plan *pb_gpu_packed_dot(pb_emitter *emitter, const pb_plan *plan) {
    if (plan->skeleton != PB_SKELETON_CONTRACT) {
        return plan;
    }
    pb_gpu_writer writer = pb_gpu_writer_for(emitter, plan);
    pb_number_format left = pb_operand_format(writer.terms, &plan->operands[0]);
    pb_number_format right = pb_operand_format(writer.terms, &plan->operands[1]);
    pb_number_format taken = writer.gpu->formats;
    bool are_bytes = plan->accumulator == PB_I32 && (left | right) & PB_FORMAT_I8;
    bool is_taken = left & taken && right & taken && (are_bytes || plan->operands[0].format);

    /* No other instruction reads e4m3. */
    if (!is_taken || pb_gpu_is_packed_dot(&writer) ||
        pb_gpu_most_points(&writer, &plan->inner) == 0 ||
        (left != PB_FORMAT_E4M3 && pb_gpu_fills_no_fragment(&writer))) {
        return plan;
    }
    pb_packed_dot packed = pb_plan_packed_dot(emitter->schedule, plan, (pb_type[]){PB_U16, PB_U16});
    PB_ASSERT(writer.arena, packed.plan || left != PB_FORMAT_E4M3);
    PB_EACH (copy, packed.copies) {
        pb_gpu_map(emitter, *copy);
    }
    return packed.plan ? packed.plan : plan;
}

void pb_gpu_define_format(pb_gpu_writer *writer, int32_t left_operand) {
    const pb_operand *operands = writer->plan->operands;
    pb_number_format left = pb_operand_format(writer->terms, &operands[left_operand]);
    pb_number_format right = pb_operand_format(writer->terms, &operands[!left_operand]);
    if (left == right) {
        pb_kernel_define(writer->kernel, "FORMAT", "format::%s", pb_format_name(left));
    } else {
        pb_kernel_define(writer->kernel, "FORMAT", "format::%s_by_%s", pb_format_name(left),
                         pb_format_name(right));
    }
}
