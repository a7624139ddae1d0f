/* NVIDIA's tile layer: products of 16 x 16 fragments, each spread over a warp's registers. All that
 * the portable skeletons know of the matrix units is the interface of this file.
 *
 * A left fragment is rows x sum, and a right one columns x sum. They are loaded from a tile in
 * shared memory, which has a constant ALONG_SUM, for whether its lines run along the sum, and
 * `at(line, position)`, the address of an element. */
#ifndef PB_CUDA_TILE_CUH
#define PB_CUDA_TILE_CUH

constexpr int FRAGMENT = 16;

/* The elements of a tile's line that are read together, and whether those pieces may be permuted.
 */
HOOK constexpr int piece_size(bool) {
    return 8;
}

HOOK constexpr bool may_swizzle(bool) {
    return true;
}

struct operand_fragment {
    u32 words[4];
};

/* A thread holds HELD_SUMS of the sums, from HELD_ROWS of the rows. */
constexpr int HELD_SUMS = 8;
constexpr int HELD_ROWS = 2;

template <typename Sum> struct sums_of { Sum at[HELD_SUMS]; };

typedef sums_of<f32> sum_fragment;

/* Sums that are kept in f16, which consumer GPUs make twice as fast. */
template <> struct sums_of<f16> { u32 pairs[HELD_SUMS / 2]; };

/* The column of a word of a right fragment. */
HOOK int right_column(int word) {
    return (u32)thread_id() % WARP_SIZE / 4 + word / 2 * 8;
}

/* Which of its held rows a thread's sum is in. */
HOOK constexpr int held_row_of(int sum) {
    return sum / 2 % 2;
}

HOOK int fragment_row(int held_row) {
    return (u32)thread_id() % WARP_SIZE / 4 + 8 * held_row;
}

HOOK int fragment_column(int sum) {
    return (u32)thread_id() % 4 * 2 + sum % 2 + sum / 4 * 8;
}

/* Combines a value among the threads that hold the same rows. */
template <auto combine> HOOK f32 across_row(f32 value) {
    value = combine(value, shuffle_xor(value, 1));
    return combine(value, shuffle_xor(value, 2));
}

/* The sum in any column of a held row, from the thread that has it. */
HOOK f32 sum_in_row(const sum_fragment &sums, int held_row, int column) {
    return shuffle_from(sums.at[column / 8 * 4 + held_row * 2 + column % 2],
                        (u32)thread_id() % WARP_SIZE / 4 * 4 + column % 8 / 2);
}

/* Each 8 threads give the addresses of one quarter of the fragment. */
template <typename Tile> HOOK operand_fragment load_quarters(const Tile &tile, u32 free, u32 sum) {
    u32 line = (u32)thread_id() % 8;
    operand_fragment fragment;
    load_matrices<4, !Tile::ALONG_SUM>(fragment.words, Tile::ALONG_SUM ? tile.at(free + line, sum)
                                                                       : tile.at(sum + line, free));
    return fragment;
}

template <typename Tile> HOOK operand_fragment load_left(const Tile &tile, u32 row, u32 sum) {
    return load_quarters(tile, row + (thread_id() & 8), sum + (thread_id() & 16) / 2);
}

template <typename Tile> HOOK operand_fragment load_right(const Tile &tile, u32 column, u32 sum) {
    return load_quarters(tile, column + (thread_id() & 16) / 2, sum + (thread_id() & 8));
}

/* Sums, rounded, as the left operand of another product. */
template <format kind> HOOK operand_fragment as_left(const sum_fragment &sums) {
    operand_fragment fragment;
    EACH_LANE (4) {
        f32 low = sums.at[2 * lane];
        f32 high = sums.at[2 * lane + 1];
        fragment.words[lane] = kind == format::bf16 ? pack_bf16(low, high) : pack_f16(low, high);
    }
    return fragment;
}

template <format kind, typename Sum>
HOOK void multiply(sums_of<Sum> &sums, const operand_fragment &left,
                   const operand_fragment &right) {
    UNROLL
    for (int half = 0; half < 2; half++) {
        Sum *to = sums.at + 4 * half;
        const u32 *columns = right.words + 2 * half;
#if __CUDA_ARCH__ >= 800
        if constexpr (kind == format::f16) {
            mma_f16_k16(to, left.words, columns);
        } else if constexpr (kind == format::bf16) {
            mma_bf16_k16(to, left.words, columns);
        } else if constexpr (kind == format::tf32) {
            mma_tf32_k8(to, left.words, columns);
        } else if constexpr (kind == format::e4m3) {
            mma_e4m3_k32(to, left.words, columns);
        } else if constexpr (kind == format::i8) {
            mma_i8_k32(to, left.words, columns);
        } else if constexpr (kind == format::u8_by_i8) {
            mma_u8_by_i8_k32(to, left.words, columns);
        } else {
            mma_i8_by_u8_k32(to, left.words, columns);
        }
#else
        static_assert(kind == format::f16, "these matrix units take only f16");
        mma_f16_k8(to, left.words, columns);
        mma_f16_k8(to, left.words + 2, columns + 1);
#endif
    }
}

template <format kind>
HOOK void multiply(sums_of<f16> &sums, const operand_fragment &left,
                   const operand_fragment &right) {
    static_assert(kind == format::f16);
    EACH_LANE (2) {
        mma_into_f16_k16(sums.pairs + 2 * lane, left.words, right.words + 2 * lane);
    }
}

/* Stores the first `rows` rows. A pitch of 8 more than a multiple of 16 meets no bank twice. */
template <typename Sum>
HOOK void store_sums(Sum *corner, int pitch, int rows, const sums_of<Sum> &sums) {
    UNROLL
    for (int sum = 0; sum < HELD_SUMS; sum += 2) {
        int row = fragment_row(held_row_of(sum));
        if (row < rows) {
            store_lanes<Sum, 2>(corner + row * pitch + fragment_column(sum),
                                {{sums.at[sum], sums.at[sum + 1]}});
        }
    }
}

HOOK void store_sums(f32 *corner, int pitch, int rows, const sums_of<f16> &sums) {
    sum_fragment wide;
    EACH_LANE (HELD_SUMS) {
        wide.at[lane] = f16_to_f32((u16)(sums.pairs[lane / 2] >> lane % 2 * 16));
    }
    store_sums(corner, pitch, rows, wide);
}

#endif
