#include "cpu/compile/dots.h"

static pb_packed_dot integer_dot(pb_schedule *schedule, pb_plan plan, int32_t *right_operand) {
    pb_number_format formats[] = {pb_operand_format(&schedule->terms, &plan.operands[0]),
                                  pb_operand_format(&schedule->terms, &plan.operands[1])};
    int32_t right = formats[0] == formats[1] ? *right_operand : formats[1] == PB_FORMAT_I8;
    if (formats[right] != PB_FORMAT_I8 ||
        !pb_target_takes(schedule->target, formats[!right] & ~PB_FORMAT_BF16)) {
        return (pb_packed_dot){0};
    }
    /* Beside i16, weights stay bytes until they are in a register. */
    pb_type words[] = {PB_I32, PB_I32};
    pb_operand *bytes = &plan.operands[right];
    if (formats[!right] == PB_FORMAT_I16 && bytes->constant != PB_NONE) {
        words[right] = PB_U16;
    } else if (formats[!right] == PB_FORMAT_I16) {
        bytes->term = pb_term_cast(&schedule->terms, bytes->term, PB_I16);
    }
    *right_operand = right;
    return pb_plan_packed_dot(schedule, &plan, words);
}

pb_packed_dot pb_cpu_packed_dot(pb_schedule *schedule, const pb_plan *plan,
                                int32_t *right_operand) {
    if (plan->accumulator == PB_I32) {
        return integer_dot(schedule, *plan, right_operand);
    }
    bool is_bf16 = plan->accumulator == PB_F32 && !plan->operands[1].dequantization.codes &&
                   pb_operand_format(&schedule->terms, &plan->operands[0]) == PB_FORMAT_BF16;
    return is_bf16 && pb_target_takes(schedule->target, PB_FORMAT_BF16)
               ? pb_plan_packed_dot(schedule, plan, (const pb_type[]){PB_F32, PB_F32})
               : (pb_packed_dot){0};
}
