/* The vector types of a kernel whose lanes are of any type. */
#ifndef PB_CPU_KERNELS_LANES_H
#define PB_CPU_KERNELS_LANES_H

typedef VECTOR(f32) floats;
typedef VECTOR(f64) doubles;
typedef VECTOR(u32) words;
typedef VECTOR(u16) halves;
typedef VECTOR(bool) truths; /* each lane is 0 or 1 */

/* `doubles` may take two registers, which gcc would compare a lane at a time. So their functions
 * are written for the doubles that are packed in one. */
#if defined(__AVX512VL__) && WIDTH >= 8
#define PACKED_WIDTH 8
#elif defined(__AVX2__)
#define PACKED_WIDTH 4
#else
#define PACKED_WIDTH 2
#endif
typedef LANES(f64, PACKED_WIDTH) packed;
typedef LANES(u64, PACKED_WIDTH) packed_words;
typedef LANES(i64, PACKED_WIDTH) packed_mask;

typedef union packed_doubles {
    doubles whole;
    packed at[WIDTH / PACKED_WIDTH];
} packed_doubles;

/* The doubles whose registers are `value`, in which REGISTER(x) is the same register of x. */
#define REGISTER(x) ((packed_doubles){x}.at[number])
#define BY_REGISTER(value)                                                                         \
    ({                                                                                             \
        packed_doubles all;                                                                        \
        UNROLLED for (int number = 0; number < WIDTH / PACKED_WIDTH; number++) {                   \
            all.at[number] = (packed)(value);                                                      \
        }                                                                                          \
        all.whole;                                                                                 \
    })

/* Of a function that has a form for floats and one for doubles, the one for this vector. */
#define BY_TYPE(name, vector) _Generic(vector, floats : name##_f32, doubles : name##_f64)

HOOK floats splat(f32 value) {
    return SPLAT(f32, value);
}

HOOK floats choose(mask condition, floats yes, floats no) {
    return (floats)(((integers)yes & condition) | ((integers)no & ~condition));
}

HOOK packed packed_splat(f64 value) {
    return value - (packed){0};
}

HOOK packed packed_choose(packed_mask condition, packed yes, packed no) {
    return (packed)(((packed_mask)yes & condition) | ((packed_mask)no & ~condition));
}

/* Swaps the lanes that are 2^level apart. */
#define EXCHANGE(vector, level) SHUFFLE(vector, vector, lane_numbers() ^ (1 << (level)))
#define EACH_LEVEL UNROLLED for (int level = 0; level < __builtin_ctz(WIDTH); level++)

/* Of two vectors cut into runs of 2^level lanes, the even runs of each in turn. */
HOOK integers even_runs(int level) {
    return lane_numbers() + ((lane_numbers() >> level & 1) * (WIDTH - (1 << level)));
}

/* Transposes a square of WIDTH vectors, by swapping the corners of ever larger squares in it. */
#define TRANSPOSE(T)                                                                               \
    HOOK void transpose_##T(VECTOR(T) * square) {                                                  \
        EACH_LEVEL {                                                                               \
            const int distance = 1 << level;                                                       \
            const integers upper = even_runs(level);                                               \
            UNROLLED for (int row = 0; row < WIDTH; row++) {                                       \
                if ((row & distance) == 0) {                                                       \
                    VECTOR(T) first = square[row];                                                 \
                    VECTOR(T) second = square[row + distance];                                     \
                    square[row] = SHUFFLE(first, second, upper);                                   \
                    square[row + distance] = SHUFFLE(first, second, upper + distance);             \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }
TRANSPOSE(f32)
TRANSPOSE(f64)
#define transpose(square) BY_TYPE(transpose, *(square))(square)

/* Lane i of the result is the sum of the lanes of square[i]. */
HOOK floats sum_of_each(const floats *square) {
    floats sums[WIDTH];
    EACH_LANE (WIDTH) {
        sums[lane] = square[lane];
    }
    EACH_LEVEL {
        const integers picks = even_runs(level);
        EACH_LANE (WIDTH / 2) {
            if (lane < WIDTH / 2 >> level) {
                floats first = sums[2 * lane], second = sums[2 * lane + 1];
                sums[lane] =
                    SHUFFLE(first, second, picks) + SHUFFLE(first, second, picks + (1 << level));
            }
        }
    }
    return sums[0];
}

HOOK bool any_lane(mask condition) {
    EACH_LEVEL {
        condition |= EXCHANGE(condition, level);
    }
    return condition[0] != 0;
}

#endif
