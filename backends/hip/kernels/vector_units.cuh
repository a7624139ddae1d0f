/* Products by plain multiply-adds, for attention on GPUs with no matrix units. A lane holds a whole
 * row of the left operand. The right one stays in shared memory, where the lanes of a group read
 * the same addresses, which costs one access. */
constexpr int HELD_DEPTH = 16;
constexpr int SUM_STRIDE = 1;

#include "hip/kernels/tile.cuh"

template <typename Tile> struct right_fragment {
    Tile tile;
    u32 column, sum;
};

template <typename Tile>
HOOK right_fragment<Tile> load_right(const Tile &tile, u32 column, u32 sum) {
    return {tile, column + fragment_column(0), sum};
}

template <format kind, typename Tile>
HOOK void multiply(sum_fragment &sums, const operand_fragment &left, right_fragment<Tile> right) {
    constexpr auto widen = kind == format::bf16 ? bf16_to_f32 : f16_to_f32;
    lanes<u16, FRAGMENT> row;
    COPY_BITS(row, left);
    UNROLL
    for (int line = 0; line < (Tile::ALONG_SUM ? HELD_SUMS : FRAGMENT); line++) {
        if constexpr (Tile::ALONG_SUM) {
            auto column = read_along<FRAGMENT>(right.tile, right.column + line, right.sum);
            EACH_LANE (FRAGMENT) {
                sums.at[line] += widen(row[lane]) * widen(column[lane]);
            }
        } else {
            auto columns = read_along<HELD_SUMS>(right.tile, right.sum + line, right.column);
            EACH_LANE (HELD_SUMS) {
                sums.at[lane] += widen(row[line]) * widen(columns[lane]);
            }
        }
        if (line % 4 == 3) {
            EACH_LANE (HELD_SUMS) {
                settle(sums.at[lane]);
            }
            keep_order();
        }
    }
}
