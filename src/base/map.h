/* A hash map from byte strings to integers, in an arena. A zeroed map is empty. A struct used as a
 * key must have no padding. */
#ifndef PB_BASE_MAP_H
#define PB_BASE_MAP_H

#include "base/arena.h"

typedef struct pb_map {
    struct pb_map_slot *slots;
    size_t count;
    size_t capacity;
} pb_map;

/* The key's value, or `missing`. */
int64_t pb_map_get(const pb_map *map, const void *key, size_t key_size, int64_t missing);

/* Adds or replaces a value. The key is copied. */
void pb_map_set(pb_arena *arena, pb_map *map, const void *key, size_t key_size, int64_t value);

/* An independent map that shares the original's keys, so the original's arena must outlive it. */
pb_map pb_map_clone(pb_arena *arena, const pb_map *map);

/* Fast and the same on every run, but not collision-proof: compare the bytes on a match. */
uint64_t pb_hash(const void *data, size_t size);

#endif
