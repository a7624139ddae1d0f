/* Device memory. Each allocation is poisoned, has only the alignment that pb's kernels may assume,
 * and ends at a guard page, so that an access just past a tensor faults. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "emulator/driver.h"

enum {
    DEVICE_ALIGNMENT = 16,
    MARGIN = 1024, /* bytes checked on each side */
    QUARANTINED = 64,
};

typedef struct allocation {
    struct allocation *next;
    guarded memory;
    int device;
    bool was_uploaded;
} allocation;

static allocation *allocations;

/* The latest freed. Their addresses are not given out again, so a stale one cannot pass. */
static guarded quarantine[QUARANTINED];
static size_t frees;

static size_t round_up(size_t size, size_t multiple) {
    return (size + multiple - 1) / multiple * multiple;
}

guarded map_guarded(size_t size, size_t alignment) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t bytes = round_up(round_up(size, alignment), page);
    unsigned char *mapping =
        mmap(NULL, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + page, bytes, PROT_READ | PROT_WRITE) != 0) {
        return (guarded){0};
    }
    unsigned char *pages = memset(mapping + page, POISON, bytes);
    return (guarded){pages + bytes - round_up(size, alignment), pages, size, bytes};
}

void unmap_guarded(guarded memory) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    munmap(memory.pages - page, memory.page_bytes + 2 * page);
}

static bool is_poison(const unsigned char *bytes, size_t size) {
    return size == 0 || (bytes[0] == POISON && memcmp(bytes, bytes + 1, size - 1) == 0);
}

bool margins_are_whole(guarded memory) {
    size_t before = (size_t)(memory.start - memory.pages);
    size_t after = memory.page_bytes - before - memory.size;
    before = before < MARGIN ? before : MARGIN;
    return is_poison(memory.start - before, before) && is_poison(memory.start + memory.size, after);
}

bool device_margins_are_whole(void) {
    bool whole = true;
    for (const allocation *each = allocations; each; each = each->next) {
        whole &= margins_are_whole(each->memory);
    }
    return whole;
}

static allocation *find(const void *address, size_t size) {
    for (allocation *each = allocations; each; each = each->next) {
        size_t offset = (uintptr_t)address - (uintptr_t)each->memory.start;
        if (offset <= each->memory.size && size <= each->memory.size - offset) {
            return each;
        }
    }
    return NULL;
}

bool is_device_memory(const void *address, size_t size) {
    return find(address, size);
}

bool was_freed(const void *address) {
    for (int i = 0; i < QUARANTINED; i++) {
        if ((uintptr_t)address - (uintptr_t)quarantine[i].pages < quarantine[i].page_bytes) {
            return true;
        }
    }
    return false;
}

static void put_in_quarantine(guarded memory) {
    guarded *oldest = &quarantine[frees++ % QUARANTINED];
    if (oldest->start) {
        unmap_guarded(*oldest);
    }
    madvise(memory.pages, memory.page_bytes, MADV_DONTNEED);
    mprotect(memory.pages, memory.page_bytes, PROT_NONE);
    *oldest = memory;
}

void note_upload(const void *address) {
    find(address, 0)->was_uploaded = true;
}

void withhold_device_memory(bool withheld) {
    for (const allocation *each = allocations; each; each = each->next) {
        int access = !withheld            ? PROT_READ | PROT_WRITE
                     : each->was_uploaded ? PROT_READ
                                          : PROT_NONE;
        mprotect(each->memory.pages, each->memory.page_bytes, access);
    }
}

size_t device_memory_bytes(void) {
    return (size_t)setting("PB_EMULATOR_MEMORY", 8LL << 30);
}

int cuMemAlloc_v2(void **memory, size_t size) {
    IN_CONTEXT;
    TRY(check_captures(__func__, false));
    REQUIRE(size > 0, INVALID_VALUE, "an allocation cannot be empty");
    size_t used = 0;
    for (const allocation *each = allocations; each; each = each->next) {
        used += each->device == current_device() ? each->memory.size : 0;
    }
    bool fits = size <= device_memory_bytes() && used <= device_memory_bytes() - size;
    guarded mapped = fits ? map_guarded(size, DEVICE_ALIGNMENT) : (guarded){0};
    REQUIRE(mapped.start, OUT_OF_MEMORY, "out of memory");
    allocation *made = NEW(allocation);
    *made = (allocation){allocations, mapped, current_device()};
    allocations = made;
    emulator_counts.live_objects++;
    *memory = mapped.start;
    return 0;
}

int cuMemFree_v2(void *memory) {
    IN_CONTEXT;
    TRY(check_captures(__func__, true));
    drain_all_streams();
    allocation **link = &allocations;
    while (*link && (*link)->memory.start != memory) {
        link = &(*link)->next;
    }
    allocation *found = *link;
    REQUIRE(found, INVALID_VALUE, "%p is not an allocation", memory);
    *link = found->next;
    put_in_quarantine(found->memory);
    free(found);
    emulator_counts.live_objects--;
    return 0;
}

/* Kernels may use it as they use the device's own. */
int cuMemHostAlloc(void **memory, size_t size, unsigned flags) {
    int status = cuMemAlloc_v2(memory, size);
    LOCKED;
    REQUIRE(flags == PB_GPU_HOST_MEMORY_MAPPED, INVALID_VALUE, "only mapped memory is emulated");
    if (status == 0) {
        note_upload(*memory); /* the host may read it at any time */
    }
    return status;
}

int cuMemFreeHost(void *memory) {
    return cuMemFree_v2(memory);
}

int cuPointerGetAttributes(unsigned count, int *attributes, void **values, const void *address) {
    LOCKED;
    const allocation *found = find(address, 1);
    for (unsigned i = 0; i < count; i++) {
        bool asks_type = attributes[i] == PB_CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
        REQUIRE(asks_type || attributes[i] == PB_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, INVALID_VALUE,
                "pointer attribute %d is not emulated", attributes[i]);
        *(int *)values[i] = !found ? 0 : asks_type ? PB_CU_MEMORYTYPE_DEVICE : found->device;
    }
    return 0;
}
