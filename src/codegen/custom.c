#include "codegen/custom.h"

#include <string.h>

#include "codegen/backend.h"
#include "codegen/source.h"

static const pb_custom_kernel *choose_source(const pb_kernel *kernel, const char *family) {
    const pb_custom_call *call = kernel->plan->custom;
    const char *wanted[] = {kernel->schedule->target->backend->name, family};
    for (int32_t i = 0; i < PB_COUNT(wanted) && wanted[i]; i++) {
        PB_EACH (written, call->kernels) {
            if (strcmp(written->backend, wanted[i]) == 0) {
                return written;
            }
        }
    }
    pb_fail(kernel->arena, PB_UNSUPPORTED, "%s: the op '%s' has no kernel for %s",
            kernel->plan->label, call->name, wanted[0]);
}

/* The types go in `types`, and the values in `values`, each with a comma after it. */
static void list_arguments(pb_kernel *kernel, pb_text *types, pb_text *values) {
    const pb_plan *plan = kernel->plan;
    pb_arena *arena = kernel->arena;
    for (int32_t i = 0; i < plan->storages.count; i++) {
        bool is_result = i >= plan->storages.count - plan->custom->results.count;
        const char *name = pb_format(arena, "tensor%d", i);
        pb_type type = kernel->schedule->storages.items[plan->storages.items[i]].type;
        pb_kernel_pointer(kernel, name, plan->storages.items[i], is_result ? PB_WRITES : PB_READS);
        pb_print(types, "%s%s *, ", is_result ? "" : "const ",
                 pb_type_name(type == PB_BOOL ? PB_U8 : type));
        pb_print(values, "a->%s, ", name);
    }
    for (int32_t i = 0; i < plan->custom->sizes.rank; i++) {
        pb_print(types, "i64, ");
        pb_print(values, "%s, ",
                 pb_print_index(kernel, plan->custom->sizes.at[i], (pb_variable_names){0}));
    }
    PB_EACH (attribute, plan->custom->attributes) {
        pb_print(types, "f64, ");
        pb_print(values, "%s, ",
                 pb_kernel_literal(kernel, PB_F64, pb_bits_from_real(PB_F64, *attribute)));
    }
}

/* C would convert the pointers silently, so there a prototype has the compiler check the user's. */
const pb_custom_kernel *pb_kernel_custom(pb_kernel *kernel, const char *family) {
    const pb_custom_kernel *written = choose_source(kernel, family);
    pb_text types = {.arena = kernel->arena};
    pb_text values = {.arena = kernel->arena};
    list_arguments(kernel, &types, &values);
    pb_print(&kernel->hooks,
             "#ifndef __cplusplus\nstatic void kernel(%si64);\n#endif" PB_USER_SOURCE_MARK
             "#line %d \"%s\"\n%s\n#line 1 \"the call by pb\"\n"
             "HOOK void run_task(const arguments *a, i64 task) {\n    kernel(%stask);\n}\n",
             pb_text_string(&types), written->line, kernel->plan->custom->name, written->source,
             pb_text_string(&values));
    return written;
}
