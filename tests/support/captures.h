/* A GPU's driver, as a program that captures pb's runs into its own graphs uses it. `vendor` is
 * "cuda" or "hip". */
#ifndef PB_TESTS_SUPPORT_CAPTURES_H
#define PB_TESTS_SUPPORT_CAPTURES_H

#include <stdbool.h>

#include "gpu/run/calls.h"

/* These work once pb has used the driver. */
const pb_gpu_calls *vendor_calls(const char *vendor);

typedef struct gpu_captures {
    int (*begin)(void *stream, int mode);
    int (*end)(void *stream, void **graph);
} gpu_captures;

gpu_captures find_captures(const char *vendor, bool is_emulated);

#endif
