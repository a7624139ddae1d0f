/* What the emitters of Fourier transforms share. */
#ifndef PB_CODEGEN_FOURIER_H
#define PB_CODEGEN_FOURIER_H

#include "codegen/kernel.h"
#include "select/fourier.h"

/* Defines the constants and tables that codegen/kernels/fourier.h lists. */
void pb_kernel_fourier(pb_kernel *kernel, const pb_transform *transform, pb_radices radices);

#endif
