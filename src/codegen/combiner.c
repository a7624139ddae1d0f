#include "codegen/combiner.h"

void pb_kernel_combiner(pb_kernel *kernel, const pb_reduction *reduction) {
    pb_term_pool *terms = kernel->terms;
    pb_scalar_op op = reduction->combiner;
    pb_type type = pb_term_type(terms, reduction->operand);
    pb_kernel_define(kernel, "ELEMENT", "%s", pb_type_name(type));
    pb_kernel_define(kernel, "IDENTITY", "%s",
                     pb_kernel_literal(kernel, type, pb_scalar_identity(op, type)));
    pb_kernel_define(kernel, "COMBINE", "%s_%s", pb_scalar_infos[op].name, pb_type_name(type));
    pb_kernel_constant(kernel, "IS_COMPENSATED", op == PB_ADD && pb_type_is(type, PB_FLOAT));
    if (kernel->width > 0) {
        pb_term earlier = pb_term_given(terms, type, 0);
        pb_term later = pb_term_given(terms, type, 1);
        pb_hook hook = {"combine"};
        hook.result = op == PB_COPY ? later : pb_term_op(terms, op, earlier, later, PB_NO_TERM);
        pb_hook_lanes(kernel, &hook, kernel->width);
        pb_hook_take(kernel, &hook, earlier, true);
        pb_hook_take(kernel, &hook, later, true);
        pb_kernel_hook(kernel, &hook);
    }
}
