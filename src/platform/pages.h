/* Memory for tensors that kernels stream through. */
#ifndef PB_PLATFORM_PAGES_H
#define PB_PLATFORM_PAGES_H

#include "base/error.h"

/* Uninitialised memory, aligned to PB_ALIGNMENT, that the caller frees with free. A large block is
 * put on transparent huge pages where the system allows it. */
pb_error *pb_pages_allocate(size_t size, void **memory);

#endif
