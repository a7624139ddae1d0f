/* Growable arrays in an arena. A zeroed vector is empty. Growing moves the items, but the old
 * copy stays readable until the arena is released. */
#ifndef PB_BASE_VECTOR_H
#define PB_BASE_VECTOR_H

#include "base/arena.h"

#define PB_VECTOR(type)                                                                            \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                      \
        int32_t count;                                                                             \
        int32_t capacity;                                                                          \
    }

/* Appends an item. The item is evaluated first, so it may itself grow the vector. */
#define PB_PUSH(arena, vector, ...)                                                                \
    do {                                                                                           \
        __typeof__(*(vector).items) pb_pushed[1] = {__VA_ARGS__};                                  \
        (vector).items = pb_vector_make_room((arena), (vector).items, (vector).count,              \
                                             &(vector).capacity, sizeof pb_pushed);                \
        (vector).items[(vector).count++] = pb_pushed[0];                                           \
    } while (0)

/* Loops with `item` pointing at each item. The vector must not grow meanwhile. */
#define PB_EACH(item, vector)                                                                      \
    for (__typeof__(&*(vector).items) item = (vector).items; /* NOLINT */                          \
         (item) && (item) < (vector).items + (vector).count; (item)++)

/* The items, moved if need be so that one more fits. */
__attribute__((returns_nonnull)) void *pb_vector_make_room(pb_arena *arena, void *items,
                                                           int32_t count, int32_t *capacity,
                                                           size_t item_size);

#endif
