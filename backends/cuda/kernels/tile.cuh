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

struct sum_fragment {
    f32 at[HELD_SUMS];
};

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
template <bool is_bf16> HOOK operand_fragment as_left(const sum_fragment &sums) {
    operand_fragment fragment;
    EACH_LANE (4) {
        f32 low = sums.at[2 * lane];
        f32 high = sums.at[2 * lane + 1];
        fragment.words[lane] = is_bf16 ? pack_bf16(low, high) : pack_f16(low, high);
    }
    return fragment;
}

template <bool is_bf16>
HOOK void multiply(sum_fragment &sums, const operand_fragment &left,
                   const operand_fragment &right) {
    UNROLL
    for (int half = 0; half < 2; half++) {
        f32 *to = sums.at + 4 * half;
        const u32 *columns = right.words + 2 * half;
#if __CUDA_ARCH__ >= 800
        if constexpr (is_bf16) {
            mma_bf16_k16(to, left.words, columns);
        } else {
            mma_f16_k16(to, left.words, columns);
        }
#else
        static_assert(!is_bf16, "these matrix units take only f16");
        mma_f16_k8(to, left.words, columns);
        mma_f16_k8(to, left.words + 2, columns + 1);
#endif
    }
}

/* Stores the first `rows` rows. A pitch of 8 more than a multiple of 16 meets no bank twice. */
HOOK void store_sums(f32 *corner, int pitch, int rows, const sum_fragment &sums) {
    UNROLL
    for (int sum = 0; sum < HELD_SUMS; sum += 2) {
        int row = fragment_row(held_row_of(sum));
        if (row < rows) {
            store_lanes<f32, 2>(corner + row * pitch + fragment_column(sum),
                                {{sums.at[sum], sums.at[sum + 1]}});
        }
    }
}

#endif
