/* What AMD's tile layers share. cuda/kernels/tile.cuh explains the interface.
 *
 * A wave is groups of 16 lanes, and each lane of a group has one row of the sums, or one row or
 * column of an operand. The matrix units spread a column over a lane instead, so they are given the
 * product of the transposes. A softmax then runs along a lane's own registers, and its weights are
 * already where the next product wants them.
 *
 * A family's file defines, before it includes this:
 *   WARP_SIZE
 *   HELD_DEPTH   the elements of an operand that a lane holds: its group's share, or all 16
 *   SUM_STRIDE   from one of a lane's columns to the next: 1, or 2 if the groups take turns */
#ifndef PB_HIP_TILE_CUH
#define PB_HIP_TILE_CUH

#include "hip/kernels/instructions.cuh"

#include "gpu/kernels/prelude.cuh"

constexpr int FRAGMENT = 16;
constexpr int GROUPS = WARP_SIZE / FRAGMENT;
constexpr int HELD_SUMS = FRAGMENT / GROUPS;
constexpr int HELD_ROWS = 1;

/* Across its lines, a tile is read an element at a time. Padding then keeps the groups' lines in
 * different banks, and unlike a permutation leaves all addresses at constant distances. */
HOOK constexpr int piece_size(bool along_sum) {
    return HELD_DEPTH == FRAGMENT || (HELD_DEPTH == 8 && along_sum) ? 8 : 4;
}

HOOK constexpr bool may_swizzle(bool along_sum) {
    return along_sum;
}

struct operand_fragment {
    u32 words[HELD_DEPTH / 2];
};

template <typename Sum> struct sums_of { Sum at[HELD_SUMS]; };

typedef sums_of<f32> sum_fragment;

HOOK u32 own_group() {
    return (u32)thread_id() / FRAGMENT % GROUPS;
}

HOOK constexpr int held_row_of(int) {
    return 0;
}

HOOK int fragment_row(int) {
    return (u32)thread_id() % FRAGMENT;
}

HOOK int fragment_column(int sum) {
    return SUM_STRIDE == 1 ? own_group() * HELD_SUMS + sum : sum * SUM_STRIDE + own_group();
}

template <auto combine> HOOK f32 across_row(f32 value) {
    UNROLL
    for (int distance = FRAGMENT; distance < WARP_SIZE; distance *= 2) {
        value = combine(value, shuffle_xor(value, distance));
    }
    return value;
}

HOOK f32 sum_in_row(const sum_fragment &sums, int, int column) {
    int group = SUM_STRIDE == 1 ? column / HELD_SUMS : column % SUM_STRIDE;
    return shuffle_from(sums.at[column / SUM_STRIDE % HELD_SUMS],
                        group * FRAGMENT + fragment_row(0));
}

/* `count` neighbours along one of a tile's lines, in the widest reads. */
template <int count, typename Tile>
HOOK lanes<u16, count> read_along(const Tile &tile, u32 line, u32 position) {
    constexpr int size = count < Tile::PIECE ? count : Tile::PIECE;
    lanes<u16, size> pieces[count / size];
    EACH_LANE (count / size) {
        pieces[lane] = load_lanes<u16, size>(tile.at(line, position + lane * size));
    }
    lanes<u16, count> elements;
    COPY_BITS(elements, pieces);
    return elements;
}

template <typename Tile> HOOK operand_fragment load_left(const Tile &tile, u32 row, u32 sum) {
    row += fragment_row(0);
    sum += own_group() * HELD_DEPTH % FRAGMENT;
    lanes<u16, HELD_DEPTH> elements;
    if constexpr (Tile::ALONG_SUM) {
        elements = read_along<HELD_DEPTH>(tile, row, sum);
    } else {
        EACH_LANE (HELD_DEPTH) {
            elements[lane] = *tile.at(sum + lane, row);
        }
    }
    operand_fragment fragment;
    COPY_BITS(fragment, elements);
    return fragment;
}

template <format kind> HOOK operand_fragment as_left(const sum_fragment &sums) {
    lanes<u32, HELD_SUMS / 2> own;
    EACH_LANE (HELD_SUMS / 2) {
        f32 low = sums.at[2 * lane];
        f32 high = sums.at[2 * lane + 1];
        own[lane] = kind == format::bf16 ? pack_bf16(low, high) : pack_f16(low, high);
    }
    operand_fragment fragment;
    if constexpr (HELD_DEPTH == HELD_SUMS) {
        COPY_BITS(fragment, own);
    } else {
        lanes<u16, FRAGMENT> whole;
        UNROLL
        for (int group = 0; group < GROUPS; group++) {
            EACH_LANE (HELD_SUMS / 2) {
                u32 pair = shuffle_from(own[lane], group * FRAGMENT + fragment_row(0));
                int first = group * (SUM_STRIDE == 1 ? HELD_SUMS : 1) + 2 * lane * SUM_STRIDE;
                whole[first] = (u16)pair;
                whole[first + SUM_STRIDE] = (u16)(pair >> 16);
            }
        }
        COPY_BITS(fragment, whole);
    }
    return fragment;
}

/* Stores the first `rows` rows. The pitch is 4 more than a multiple of 16, so that eight lanes'
 * stores of four sums meet no bank twice. */
template <typename Sum>
HOOK void store_sums(Sum *corner, int pitch, int rows, const sums_of<Sum> &sums) {
    constexpr int count = SUM_STRIDE == 1 ? 4 : 1;
    lanes<Sum, count> pieces[HELD_SUMS / count];
    COPY_BITS(pieces, sums);
    EACH_LANE (HELD_SUMS / count) {
        if (fragment_row(0) < rows) {
            store_lanes(corner + fragment_row(0) * pitch + fragment_column(lane * count),
                        pieces[lane]);
        }
    }
}

#endif
