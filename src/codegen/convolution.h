/* What the planar skeletons of all back ends are told of a convolution. */
#ifndef PB_CODEGEN_CONVOLUTION_H
#define PB_CODEGEN_CONVOLUTION_H

#include "codegen/kernel.h"
#include "select/window.h"

/* Defines OUTPUTS, PLANES, LINE_STEP, and TAPS_ and DILATION_ both DOWN and ACROSS. */
void pb_define_convolution(pb_kernel *kernel, const pb_convolution *conv);

#endif
