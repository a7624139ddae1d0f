/* Loads and stores whose lanes are a few elements apart, as shuffles of whole vectors, and those of
 * a tail. They touch no memory beyond their first and last lanes. */
#ifndef PB_CPU_KERNELS_STRIDES_H
#define PB_CPU_KERNELS_STRIDES_H

/* The picks of a shuffle that takes lanes `from` its second vector, and else keeps the first's. */
HOOK integers blending_picks(mask takes, integers from) {
    return ((WIDTH + from) & takes) | (lane_numbers() & ~takes);
}

/* Lane i is pointer[i * stride], for a constant stride of either sign. */
#define LOAD_STRIDED(type, pointer, stride)                                                        \
    ({                                                                                             \
        const int lowest = (stride) < 0 ? (WIDTH - 1) * (stride) : 0;                              \
        const int last_start = (WIDTH - 1) * (__builtin_abs(stride) - 1);                          \
        const type *const span = (pointer) + lowest;                                               \
        const integers wanted = lane_numbers() * (stride)-lowest;                                  \
        VECTOR(type) found = LOAD_VECTOR(type, span);                                              \
        found = SHUFFLE(found, found, wanted & (WIDTH - 1));                                       \
        UNROLLED for (int part = 1; part < __builtin_abs(stride); part++) {                        \
            const int start = part * WIDTH < last_start ? part * WIDTH : last_start;               \
            const VECTOR(type) next = LOAD_VECTOR(type, span + start);                             \
            const integers picks =                                                                 \
                blending_picks(wanted >= part * WIDTH, (wanted - start) & (WIDTH - 1));            \
            found = SHUFFLE(found, next, picks);                                                   \
        }                                                                                          \
        found;                                                                                     \
    })

/* For a type of four bytes. */
#define LOAD_FIRST(type, pointer, count) ((VECTOR(type))load_first_words(pointer, count))

/* Stores fewer than WIDTH lanes, in a piece for each bit of their count. */
#define STORE_FIRST(type, pointer, count, value)                                                   \
    do {                                                                                           \
        const VECTOR(type) all = (value);                                                          \
        type *const first = (pointer);                                                             \
        const index_t stored = (count);                                                            \
        UNROLLED for (int level = __builtin_ctz(WIDTH) - 1; level >= 0; level--) {                 \
            const index_t start = stored & -(2 << level);                                          \
            if (stored >> level & 1) {                                                             \
                __builtin_memcpy(first + start, (const type *)&all + start,                        \
                                 sizeof(type) << level);                                           \
            }                                                                                      \
        }                                                                                          \
    } while (0)

/* Stores lane i to pointer[-i]. */
#define STORE_REVERSED(type, pointer, value)                                                       \
    do {                                                                                           \
        VECTOR(type) forwards = (value);                                                           \
        STORE_VECTOR(type, (pointer) - (WIDTH - 1),                                                \
                     SHUFFLE(forwards, forwards, WIDTH - 1 - lane_numbers()));                     \
    } while (0)

/* Stores lane 0 of each of the vectors, then lane 1 of each, and so on. */
#define STORE_INTERLEAVED(type, pointer, ...)                                                      \
    do {                                                                                           \
        VECTOR(type) parts[] = {__VA_ARGS__};                                                      \
        enum {                                                                                     \
            PARTS = sizeof parts / sizeof *parts                                                   \
        };                                                                                         \
        type *const span = (pointer);                                                              \
        UNROLLED for (int start = 0; start < PARTS * WIDTH; start += WIDTH) {                      \
            const integers from = (lane_numbers() + start) / PARTS;                                \
            const integers owners = (lane_numbers() + start) % PARTS;                              \
            VECTOR(type) mixed = SHUFFLE(parts[0], parts[1], from + ((owners == 1) & WIDTH));      \
            UNROLLED for (int part = 2; part < PARTS; part++) {                                    \
                mixed = SHUFFLE(mixed, parts[part], blending_picks(owners == part, from));         \
            }                                                                                      \
            STORE_VECTOR(type, span + start, mixed);                                               \
        }                                                                                          \
    } while (0)

#endif
