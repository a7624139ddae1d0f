/* Products on matrix units, whose instructions a family's file names as MULTIPLY_F16,
 * MULTIPLY_BF16 and MULTIPLY_BYTES. A fragment of bytes takes BYTE_INSTRUCTIONS of the last. */
#include "hip/kernels/tile.cuh"

template <typename Tile> HOOK operand_fragment load_right(const Tile &tile, u32 column, u32 sum) {
    return load_left(tile, column, sum);
}

template <format kind>
HOOK void multiply(sum_fragment &sums, const operand_fragment &left,
                   const operand_fragment &right) {
    if constexpr (kind == format::bf16) {
        MULTIPLY_BF16(sums.at, right.words, left.words);
    } else {
        static_assert(kind == format::f16);
        MULTIPLY_F16(sums.at, right.words, left.words);
    }
}

template <format kind>
HOOK void multiply(sums_of<i32> &sums, const operand_fragment &left,
                   const operand_fragment &right) {
    constexpr int words = HELD_DEPTH / 2 / BYTE_INSTRUCTIONS;
    EACH_LANE (BYTE_INSTRUCTIONS) {
        MULTIPLY_BYTES<kind != format::i8_by_u8, kind != format::u8_by_i8>(
            sums.at, right.words + lane * words, left.words + lane * words);
    }
}
