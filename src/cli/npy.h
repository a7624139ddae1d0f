/* NumPy's .npy files. */
#ifndef PB_CLI_NPY_H
#define PB_CLI_NPY_H

#include "tensor.h"

/* Versions 1 to 3, in either byte order, and in C's or Fortran's order. */
tensor read_npy(const char *path);

void write_npy(const char *path, const tensor *value);

/* What a Python program calls the type, such as "numpy.float32". */
const char *numpy_type_name(pb_type type);

#endif
