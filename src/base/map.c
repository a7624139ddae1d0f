/* Open addressing with linear probing, kept at most half full. */
#include "base/map.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 16
};

struct pb_map_slot {
    const void *key; /* NULL in an empty slot */
    size_t key_size;
    uint64_t hash;
    int64_t value;
};

static uint64_t mix(uint64_t state, uint64_t word) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U;
    state = (state ^ word) * golden_ratio;
    return state ^ (state >> 32);
}

uint64_t pb_hash(const void *data, size_t size) {
    const unsigned char *bytes = data;
    uint64_t state = mix(1, size);
    uint64_t word;
    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        state = mix(state, word);
    }
    word = 0;
    if (size > 0) {
        memcpy(&word, bytes, size);
    }
    return mix(mix(state, word), 0);
}

/* The slot that holds the key, or the empty one where it belongs. */
static struct pb_map_slot *probe(const pb_map *map, const void *key, size_t size, uint64_t hash) {
    for (size_t position = hash;; position++) {
        struct pb_map_slot *slot = &map->slots[position & (map->capacity - 1)];
        if (!slot->key || (slot->hash == hash && slot->key_size == size &&
                           (size == 0 || memcmp(slot->key, key, size) == 0))) {
            return slot;
        }
    }
}

static void grow(pb_arena *arena, pb_map *map) {
    pb_map grown = {NULL, map->count, map->capacity ? 2 * map->capacity : FIRST_CAPACITY};
    grown.slots = PB_NEW(arena, struct pb_map_slot, grown.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const struct pb_map_slot *slot = &map->slots[i];
        if (slot->key) {
            *probe(&grown, slot->key, slot->key_size, slot->hash) = *slot;
        }
    }
    *map = grown;
}

int64_t pb_map_get(const pb_map *map, const void *key, size_t key_size, int64_t missing) {
    if (map->count == 0) {
        return missing;
    }
    const struct pb_map_slot *slot = probe(map, key, key_size, pb_hash(key, key_size));
    return slot->key ? slot->value : missing;
}

void pb_map_set(pb_arena *arena, pb_map *map, const void *key, size_t key_size, int64_t value) {
    if (2 * (map->count + 1) > map->capacity) {
        grow(arena, map);
    }
    uint64_t hash = pb_hash(key, key_size);
    struct pb_map_slot *slot = probe(map, key, key_size, hash);
    if (!slot->key) {
        *slot = (struct pb_map_slot){pb_duplicate(arena, key, key_size, 1), key_size, hash, 0};
        map->count++;
    }
    slot->value = value;
}

pb_map pb_map_clone(pb_arena *arena, const pb_map *map) {
    pb_map clone = *map;
    clone.slots = pb_duplicate(arena, map->slots, map->capacity, sizeof *map->slots);
    return clone;
}
