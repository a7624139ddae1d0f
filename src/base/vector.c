#include "base/vector.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 4
};

void *pb_vector_make_room(pb_arena *arena, void *items, int32_t count, int32_t *capacity,
                          size_t item_size) {
    if (count < *capacity) {
        return items;
    }
    if (count > INT32_MAX / 2) {
        pb_fail(arena, PB_LIMIT, "a list has more than %d items", INT32_MAX / 2);
    }
    int32_t grown = count < FIRST_CAPACITY ? FIRST_CAPACITY : 2 * count;
    void *moved = pb_allocate(arena, (size_t)grown, item_size);
    if (count > 0) {
        memcpy(moved, items, (size_t)count * item_size);
    }
    *capacity = grown;
    return moved;
}
