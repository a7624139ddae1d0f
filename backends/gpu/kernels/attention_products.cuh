/* The ways in which attention multiplies, on top of a vendor's tile layer. Each gives:
 *
 *   tile<free, sum, along_sum>   an operand's tile in shared memory, for a source to fill
 *   left(), right()              a fragment of such a tile
 *   weights()                    a fragment of sums as a left operand
 *   add_product()                which adds a product of fragments to the tile layer's sums */
#ifndef PB_GPU_ATTENTION_PRODUCTS_CUH
#define PB_GPU_ATTENTION_PRODUCTS_CUH

#include "gpu/kernels/operands.cuh"

/* Operands of 16 bits, to which the weights are rounded too. */
template <format kind> struct short_products {
    template <int free_size, int sum_size, bool along_sum>
    using tile = fragment_tile<free_size, sum_size, along_sum>;
    typedef operand_fragment left_fragment;

    template <typename Tile> static HOOK left_fragment left(Tile from, u32 row, u32 sum) {
        return load_left(from, row, sum);
    }

    template <typename Tile> static HOOK auto right(Tile from, u32 column, u32 sum) {
        return load_right(from, column, sum);
    }

    static HOOK left_fragment weights(const sum_fragment &sums) {
        return as_left<kind>(sums);
    }

    template <typename Right>
    static HOOK void add_product(sum_fragment &sums, const left_fragment &rows, Right columns) {
        multiply<kind>(sums, rows, columns);
    }
};

/* Operands of f32 on matrix units. A number is the exact sum of three bf16 limbs, each of the next
 * 8 bits, and the six products of limbs that reach an f32's last bit are made. */
struct split_products {
    static constexpr int LIMBS = 3;

    /* Takes the leading limb off. */
    static HOOK f32 take_limb(f32 &rest) {
        u32 bits;
        COPY_BITS(bits, rest);
        f32 limb = bits_f32(bits & 0xffff0000u);
        rest -= limb;
        return limb;
    }

    template <int free_size, int sum_size, bool along_sum> struct tile {
        typedef f32 element;
        typedef fragment_tile<free_size, sum_size, along_sum> limb_tile;
        static constexpr int LINES = limb_tile::LINES;
        static constexpr int WIDTH = limb_tile::WIDTH;
        static constexpr int BYTES = LIMBS * limb_tile::BYTES;

        u8 *bytes;

        HOOK limb_tile limb(int number) const {
            return {bytes + number * limb_tile::BYTES};
        }

        /* An infinity goes in the last limb, which meets only the other operand's first. The rest
         * may be 0, and would make NaN of it. */
        template <int count> HOOK void put(u32 line, u32 position, lanes<f32, count> values) const {
            lanes<u16, count> limbs[LIMBS];
            EACH_LANE (count) {
                f32 rest = values[lane];
                bool is_infinite = abs_f32(rest) == bits_f32(0x7f800000u);
                rest = is_infinite ? 0 : rest;
                UNROLL
                for (int number = 0; number < LIMBS; number++) {
                    f32 next = number < LIMBS - 1 ? take_limb(rest)
                               : is_infinite      ? values[lane]
                                                  : rest;
                    u32 bits;
                    COPY_BITS(bits, next);
                    limbs[number][lane] = bits >> 16;
                }
            }
            EACH_LANE (LIMBS) {
                limb(lane).put(line, position, limbs[lane]);
            }
        }
    };

    struct fragment {
        operand_fragment limbs[LIMBS];
    };
    typedef fragment left_fragment;

    template <typename Tile> static HOOK fragment left(Tile from, u32 row, u32 sum) {
        fragment rows;
        EACH_LANE (LIMBS) {
            rows.limbs[lane] = load_left(from.limb(lane), row, sum);
        }
        return rows;
    }

    template <typename Tile> static HOOK auto right(Tile from, u32 column, u32 sum) {
        struct {
            decltype(load_right(from.limb(0), column, sum)) limbs[LIMBS];
        } columns;
        EACH_LANE (LIMBS) {
            columns.limbs[lane] = load_right(from.limb(lane), column, sum);
        }
        return columns;
    }

    static HOOK fragment weights(sum_fragment rest) {
        fragment rows;
        UNROLL
        for (int number = 0; number < LIMBS; number++) {
            sum_fragment limb;
            EACH_LANE (HELD_SUMS) {
                limb.at[lane] = number < LIMBS - 1 ? take_limb(rest.at[lane]) : rest.at[lane];
            }
            rows.limbs[number] = as_left<format::bf16>(limb);
        }
        return rows;
    }

    /* Matrix units truncate what they add to, and over many keys that bias would add up. So they
     * start from 0, with the smallest products, and an ordinary addition does the rest. */
    template <typename Right>
    static HOOK void add_product(sum_fragment &sums, const fragment &rows, const Right &columns) {
        sum_fragment product = {};
        UNROLL
        for (int order = LIMBS - 1; order >= 0; order--) {
            EACH_LANE (order + 1) {
                multiply<format::bf16>(product, rows.limbs[lane], columns.limbs[order - lane]);
            }
        }
        EACH_LANE (HELD_SUMS) {
            sums.at[lane] += product.at[lane];
        }
    }
};

/* Operands of f32 by plain multiply-adds. A thread holds the whole of its rows of a left fragment.
 * The right one stays in shared memory, where the threads of a column read the same addresses. */
struct plain_products {
    static constexpr int PIECE = 4; /* elements in one read */

    /* The margin puts neighbouring lines in different banks. */
    template <int free_size, int sum_size, bool along_sum> struct tile {
        typedef f32 element;
        static constexpr int LINES = along_sum ? free_size : sum_size;
        static constexpr int WIDTH = along_sum ? sum_size : free_size;
        static constexpr int PITCH = WIDTH + PIECE;
        static constexpr int BYTES = LINES * PITCH * sizeof(f32);

        u8 *bytes;

        HOOK f32 *at(u32 line, u32 position) const {
            return (f32 *)bytes + (LINES < FRAGMENT ? line % LINES : line) * PITCH + position;
        }

        template <int count> HOOK void put(u32 line, u32 position, lanes<f32, count> values) const {
            store_lanes(at(line, position), values);
        }

        HOOK lanes<f32, PIECE> piece_of_sum(u32 free, u32 sum) const {
            if constexpr (along_sum) {
                return load_lanes<f32, PIECE>(at(free, sum));
            }
            lanes<f32, PIECE> piece;
            EACH_LANE (PIECE) {
                piece[lane] = *at(sum + lane, free);
            }
            return piece;
        }
    };

    struct left_fragment {
        lanes<f32, PIECE> pieces[HELD_ROWS][FRAGMENT / PIECE];
    };

    template <typename Tile> struct right_fragment {
        Tile from;
        u32 column, sum;
    };

    template <typename Tile> static HOOK left_fragment left(Tile from, u32 row, u32 sum) {
        left_fragment rows;
        UNROLL
        for (int held = 0; held < HELD_ROWS; held++) {
            EACH_LANE (FRAGMENT / PIECE) {
                rows.pieces[held][lane] =
                    from.piece_of_sum(row + fragment_row(held), sum + lane * PIECE);
            }
        }
        return rows;
    }

    template <typename Tile>
    static HOOK right_fragment<Tile> right(Tile from, u32 column, u32 sum) {
        return {from, column, sum};
    }

    static HOOK left_fragment weights(const sum_fragment &sums) {
        left_fragment rows;
        UNROLL
        for (int held = 0; held < HELD_ROWS; held++) {
            EACH_LANE (FRAGMENT) {
                rows.pieces[held][lane / PIECE][lane % PIECE] = sum_in_row(sums, held, lane);
            }
        }
        return rows;
    }

    template <typename Tile>
    static HOOK void add_product(sum_fragment &sums, const left_fragment &rows,
                                 right_fragment<Tile> columns) {
        UNROLL
        for (int piece = 0; piece < FRAGMENT / PIECE; piece++) {
            UNROLL
            for (int sum = 0; sum < HELD_SUMS; sum++) {
                lanes<f32, PIECE> column = columns.from.piece_of_sum(
                    columns.column + fragment_column(sum), columns.sum + piece * PIECE);
                EACH_LANE (PIECE) {
                    sums.at[sum] += rows.pieces[held_row_of(sum)][piece][lane] * column[lane];
                }
            }
            EACH_LANE (HELD_SUMS) {
                settle(sums.at[lane]);
            }
            keep_order();
        }
    }
};

#endif
