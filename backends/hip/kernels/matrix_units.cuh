/* Products on matrix units, whose instructions a family's file names as MULTIPLY_F16 and
 * MULTIPLY_BF16. */
#include "hip/kernels/tile.cuh"

template <typename Tile> HOOK operand_fragment load_right(const Tile &tile, u32 column, u32 sum) {
    return load_left(tile, column, sum);
}

template <bool is_bf16>
HOOK void multiply(sum_fragment &sums, const operand_fragment &left,
                   const operand_fragment &right) {
    if constexpr (is_bf16) {
        MULTIPLY_BF16(sums.at, right.words, left.words);
    } else {
        MULTIPLY_F16(sums.at, right.words, left.words);
    }
}
