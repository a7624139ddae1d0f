#include "gpu/compile/contract/formats.h"

#include "gpu/compile/machine.h"
#include "gpu/compile/selectors.h"
#include "select/packed_dot.h"

enum {
    THIN_RESULTS = 32, /* an eighth of a fragment */
};

bool pb_gpu_fills_no_fragment(pb_index_pool *indices, const pb_plan *plan) {
    int64_t rows = pb_axes_most(indices, &plan->rows);
    int64_t columns = pb_axes_most(indices, &plan->columns);
    bool is_one_filter = columns == 1 && plan->inner.variables.rank > 1;
    return is_one_filter || (double)rows * (double)columns <= THIN_RESULTS;
}

bool pb_gpu_is_packed_dot(pb_schedule *schedule, const pb_plan *plan) {
    const pb_operand *operand = &plan->operands[0];
    return operand->format && pb_term_type(&schedule->terms, operand->term) == PB_U16;
}

bool pb_gpu_suits_matrix_units(pb_schedule *schedule, const pb_plan *plan) {
    const pb_gpu *gpu = pb_gpu_of(schedule);
    pb_type type = pb_term_type(&schedule->terms, plan->operands[0].term);
    bool fits = type == PB_F16 || (type == PB_BF16 && gpu->multiplies_bf16);
    return pb_gpu_is_packed_dot(schedule, plan) ||
           (fits && gpu->has_matrix_units && plan->accumulator == PB_F32);
}

static void expand(pb_selection *selection, const pb_plan *plan, const void *settings) {
    (void)settings;
    pb_select(selection, pb_pack_dot(selection, plan, (pb_type[]){PB_U16, PB_U16}));
}

bool pb_gpu_propose_packed_dot(pb_candidates *list, const pb_plan *plan) {
    static const pb_method method = {"packed-dot", .expand = expand};
    pb_schedule *schedule = list->schedule;
    pb_number_format left = pb_operand_format(&schedule->terms, &plan->operands[0]);
    pb_number_format right = pb_operand_format(&schedule->terms, &plan->operands[1]);
    pb_number_format taken = pb_gpu_of(schedule)->formats;
    bool are_bytes = plan->accumulator == PB_I32 && (left | right) & PB_FORMAT_I8;
    bool is_taken = left & taken && right & taken && (are_bytes || plan->operands[0].format);

    /* No other instruction reads e4m3. */
    if (!is_taken || pb_gpu_is_packed_dot(schedule, plan) ||
        pb_axes_most(schedule->indices, &plan->inner) == 0 ||
        (left != PB_FORMAT_E4M3 && pb_gpu_fills_no_fragment(schedule->indices, plan))) {
        return false;
    }
    bool fits = pb_can_pack_dot(schedule, plan, PB_U16);
    PB_ASSERT(schedule->arena, fits || left != PB_FORMAT_E4M3);
    return fits && pb_offer(list, &method, plan, NULL, 0);
}

void pb_gpu_define_format(pb_kernel *kernel, int32_t left_operand) {
    const pb_operand *operands = kernel->plan->operands;
    pb_number_format left = pb_operand_format(kernel->terms, &operands[left_operand]);
    pb_number_format right = pb_operand_format(kernel->terms, &operands[!left_operand]);
    if (left == right) {
        pb_kernel_define(kernel, "FORMAT", "format::%s", pb_format_name(left));
    } else {
        pb_kernel_define(kernel, "FORMAT", "format::%s_by_%s", pb_format_name(left),
                         pb_format_name(right));
    }
}
