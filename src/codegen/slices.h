/* Where a map reads or writes a slice of a storage, the slice's start is an argument. The parts of
 * a concatenation or a split then share a kernel. */
#ifndef PB_CODEGEN_SLICES_H
#define PB_CODEGEN_SLICES_H

#include "codegen/launch.h"

typedef struct pb_slice {
    pb_storage storage;
    int64_t start; /* in elements. It is 0 where there is no slice */
} pb_slice;

/* That of a map's only load, or its only store, if that has no guard. */
pb_slice pb_find_slice(pb_schedule *schedule, const pb_plan *plan, pb_use use);

#endif
