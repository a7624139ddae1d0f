/* With 4 KB pages, a pass over the weights misses the TLB every 64 cache lines. Many systems give
 * huge pages only on request, and only for whole aligned ones. */
#include "platform/pages.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/arena.h"

enum {
    HUGE_PAGE_SIZE = 2 << 20
};

pb_error *pb_pages_allocate(size_t size, void **memory) {
    size_t huge_part = size - size % HUGE_PAGE_SIZE;
    size_t alignment = huge_part ? HUGE_PAGE_SIZE : PB_ALIGNMENT;
    if (size > PTRDIFF_MAX || posix_memalign(memory, alignment, size ? size : 1) != 0) {
        *memory = NULL;
        return pb_error_new(PB_OUT_OF_MEMORY, "out of memory: %zu bytes are needed", size);
    }
    if (huge_part) {
        madvise(*memory, huge_part, MADV_HUGEPAGE); /* a refusal costs only speed */
    }
    return NULL;
}
