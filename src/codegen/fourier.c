#include "codegen/fourier.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/integer.h"
#include "graph/fourier.h"

typedef struct table {
    pb_text text;
    pb_type type;
    int32_t sign;
} table;

/* As a whole number times a power of two, which is exact and the same in every locale. */
static void print_part(table *roots, double part) {
    int digits = roots->type == PB_F32 ? FLT_MANT_DIG : DBL_MANT_DIG;
    int exponent;
    double fraction = frexp(fabs(roots->type == PB_F32 ? (double)(float)part : part), &exponent);
    pb_print(&roots->text, "%s0x%" PRIx64 "p%d", part < 0 ? "-" : "",
             (uint64_t)ldexp(fraction, digits), exponent - digits);
}

/* The first `count` powers of the root for `turns`. */
static void print_powers(table *roots, int64_t turns, int64_t period, int64_t count) {
    for (int64_t power = 0; power < count; power++) {
        pb_complex_number root = pb_root_of_unity(roots->sign * turns * power, period);
        pb_print(&roots->text, "{");
        print_part(roots, root.real);
        pb_print(&roots->text, ", ");
        print_part(roots, root.imaginary);
        pb_print(&roots->text, "}, ");
    }
}

static void define_passes(pb_kernel *kernel, const table *empty, pb_radices radices) {
    pb_text passes = {.arena = kernel->arena};
    table twiddles = *empty;
    table radix_roots = *empty;
    int64_t done = 1;
    int64_t largest = 0;
    print_powers(&twiddles, 0, 1, 1);
    for (int32_t pass = 0; pass < radices.count; pass++) {
        int64_t radix = radices.items[pass];
        pb_print(&passes, "X(%d, %" PRId64 ", %" PRId64 ") ", pass, radix, done);
        for (int64_t leg = 1; leg < radix; leg++) {
            print_powers(&twiddles, leg, done * radix, done);
        }
        pb_print(&radix_roots.text, "{");
        print_powers(&radix_roots, 1, radix, radix);
        pb_print(&radix_roots.text, "}, ");
        done *= radix;
        largest = pb_larger(largest, radix);
    }
    pb_kernel_constant(kernel, "LARGEST_RADIX", largest);
    pb_kernel_define(kernel, "PASSES(X)", "%s", pb_text_string(&passes));
    pb_kernel_define(kernel, "TWIDDLES", "%s", pb_text_string(&twiddles.text));
    pb_kernel_define(kernel, "RADIX_ROOTS", "%s", pb_text_string(&radix_roots.text));
}

void pb_kernel_fourier(pb_kernel *kernel, const pb_transform *transform, pb_radices radices) {
    const pb_plan *plan = kernel->plan;
    table roots = {{.arena = kernel->arena}, transform->type, pb_fourier_sign(plan->form)};
    pb_kernel_define(kernel, "ELEMENT", "%s", pb_type_name(transform->type));
    pb_kernel_constant(kernel, "POINTS", transform->points);
    pb_kernel_constant(kernel, "SIGN", roots.sign);
    pb_kernel_constant(kernel, "FROM_REAL", transform->is_packed && roots.sign < 0);
    pb_kernel_constant(kernel, "TO_REAL", transform->is_packed && roots.sign > 0);
    pb_kernel_constant(kernel, "INPUT_IS_PAIRED", transform->input.is_paired);
    pb_kernel_constant(kernel, "OUTPUT_IS_PAIRED", transform->output.is_paired);
    pb_kernel_constant(kernel, "LOADS_ACROSS", transform->input.runs_across);
    pb_kernel_constant(kernel, "STORES_ACROSS", transform->output.runs_across);
    pb_kernel_size(kernel, "INPUT_LENGTH", pb_axes_size(kernel->indices, &transform->input.axes));
    pb_kernel_size(kernel, "OUTPUT_LENGTH", pb_axes_size(kernel->indices, &transform->output.axes));
    define_passes(kernel, &roots, radices);
    print_powers(&roots, 1, 2 * transform->points,
                 transform->is_packed ? transform->points / 2 + 1 : 1);
    pb_kernel_define(kernel, "PACKING_ROOTS", "%s", pb_text_string(&roots.text));
}
