/* Vector types, and moving them to and from memory. */
#ifndef PB_CPU_KERNELS_LANES_H
#define PB_CPU_KERNELS_LANES_H

#define LANES(type, n) __typeof__(type __attribute__((vector_size((n) * sizeof(type)))))
#define EACH_LANE(n) UNROLLED for (int lane = 0; lane < (n); lane++)
#define EACH_LANE_ROLLED(n) UNROLL(1) for (int lane = 0; lane < (n); lane++)

/* A caller's tensor is aligned only as its elements are, so no alignment is assumed. */
#define UNALIGNED(type, n)                                                                         \
    struct __attribute__((packed, may_alias)) {                                                    \
        LANES(type, n) lanes;                                                                      \
    }
#define LOAD_LANES(type, n, pointer, alignment) (((const UNALIGNED(type, n) *)(pointer))->lanes)
#define STORE_LANES(type, n, pointer, alignment, value)                                            \
    (((UNALIGNED(type, n) *)(pointer))->lanes = (value))

#define VECTOR(type) LANES(type, WIDTH)
#define LOAD_VECTOR(type, pointer) LOAD_LANES(type, WIDTH, pointer, 1)
#define STORE_VECTOR(type, pointer, value) STORE_LANES(type, WIDTH, pointer, 1, value)
#define CONVERT(vector, type) __builtin_convertvector(vector, VECTOR(type))

/* The name of an operation on a whole vector: WIDE(exp_f32) is exp_f32x8. */
#define WIDE(name) JOIN(JOIN(name, x), WIDTH)

/* Subtracting zero spreads a scalar over the lanes and, unlike adding it, keeps -0. */
#define SPLAT(type, value) ((type)(value) - (VECTOR(type)){0})

typedef VECTOR(f32) floats;
typedef VECTOR(f64) doubles;
typedef VECTOR(i32) integers;
typedef VECTOR(u32) words;
typedef VECTOR(u16) halves;
typedef VECTOR(bool) truths; /* each lane is 0 or 1 */
typedef integers mask;       /* each lane is 0 or all ones, as a comparison gives it */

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

HOOK integers lane_numbers(void) {
    static const i32 numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return LOAD_VECTOR(i32, numbers);
}

/* Lane i of the result is lane picks[i] of `a` and `b` end to end. The picks should be constant. */
#if defined(__clang__)
#define SHUFFLE(a, b, picks)                                                                       \
    ({                                                                                             \
        __typeof__(a) shuffled = (a);                                                              \
        EACH_LANE (WIDTH) {                                                                        \
            shuffled[lane] = ((picks)[lane] < WIDTH ? (a) : (b))[(picks)[lane] % WIDTH];           \
        }                                                                                          \
        shuffled;                                                                                  \
    })
#else
#define SHUFFLE(a, b, picks)                                                                       \
    __builtin_shuffle(a, b, __builtin_convertvector(picks, __typeof__((a) == (b))))
#endif

/* Swaps the lanes that are 2^level apart. */
#define EXCHANGE(vector, level) SHUFFLE(vector, vector, lane_numbers() ^ (1 << (level)))
#define EACH_LEVEL UNROLLED for (int level = 0; level < __builtin_ctz(WIDTH); level++)

/* Transposes a square of WIDTH vectors, by swapping the corners of ever larger squares in it. */
#define TRANSPOSE(T)                                                                               \
    HOOK void transpose_##T(VECTOR(T) * square) {                                                  \
        EACH_LEVEL {                                                                               \
            const int distance = 1 << level;                                                       \
            const integers upper =                                                                 \
                lane_numbers() + ((lane_numbers() >> level & 1) * (WIDTH - distance));             \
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

HOOK bool any_lane(mask condition) {
    EACH_LEVEL {
        condition |= EXCHANGE(condition, level);
    }
    return condition[0] != 0;
}

#endif
