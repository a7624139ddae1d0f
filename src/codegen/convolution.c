#include "codegen/convolution.h"

void pb_define_convolution(pb_kernel *kernel, const pb_convolution *conv) {
    pb_index_pool *indices = kernel->indices;
    pb_kernel_size(kernel, "OUTPUTS", pb_axes_size(indices, &kernel->plan->columns));
    pb_kernel_size(kernel, "PLANES", pb_axes_size(indices, &conv->planes));
    pb_kernel_constant(kernel, "LINE_STEP", conv->down.stride);
    pb_kernel_size(kernel, "TAPS_DOWN", pb_axes_size(indices, &conv->down.tap));
    pb_kernel_size(kernel, "TAPS_ACROSS", pb_axes_size(indices, &conv->across.tap));
    pb_kernel_constant(kernel, "DILATION_DOWN", conv->down.dilation);
    pb_kernel_constant(kernel, "DILATION_ACROSS", conv->across.dilation);
}
