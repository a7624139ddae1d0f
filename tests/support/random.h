/* Seeded random numbers that are the same on every machine. */
#ifndef PB_TESTS_SUPPORT_RANDOM_H
#define PB_TESTS_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* SplitMix64. Any state will do as a seed. */
static inline uint64_t random_bits(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

/* From `low` to `high`, inclusive. */
static inline int32_t random_between(uint64_t *state, int32_t low, int32_t high) {
    return low + (int32_t)(random_bits(state) % (uint64_t)(high - low + 1));
}

static inline bool random_one_in(uint64_t *state, int32_t count) {
    return random_between(state, 1, count) == 1;
}

/* In [-1, 1). */
static inline double random_real(uint64_t *state) {
    return (double)(random_bits(state) >> 11) * 0x1p-52 - 1;
}

/* The numbers below `count`, in a random order. */
static inline void random_order(uint64_t *state, int32_t *order, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        int32_t place = random_between(state, 0, i);
        order[i] = i;
        order[i] = order[place];
        order[place] = i;
    }
}

/* How many random cases to try: `all` of them with PB_TEST_ALL=1, else `quick`. */
static inline int32_t sample_size(int32_t quick, int32_t all) {
    const char *setting = getenv("PB_TEST_ALL");
    return setting && strcmp(setting, "1") == 0 ? all : quick;
}

#endif
