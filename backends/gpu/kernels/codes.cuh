/* A right operand of quantised weights, in the strips of layout/strips.h. It stays codes in shared
 * memory too, and becomes 16-bit floats in the registers of the warp that multiplies it. A strip is
 * FRAGMENT columns, and each step of its low plane is a packed fragment. */
#ifndef PB_GPU_CODES_CUH
#define PB_GPU_CODES_CUH

#include "gpu/kernels/operands.cuh"

constexpr int FIELDS = 16 / LOW_BITS;
constexpr int PACKED_DEPTH = FIELDS * FRAGMENT;
static_assert(TILE_DEPTH % PACKED_DEPTH == 0 && TILE_DEPTH % GROUP_DEPTH == 0);

/* Of each array, the units that a strip has for so much depth. */
HOOK constexpr index_t low_units(index_t depth) {
    return (depth + PACKED_DEPTH - 1) / PACKED_DEPTH * FRAGMENT * FRAGMENT;
}

HOOK constexpr index_t high_units(index_t depth) {
    return low_units(depth) / LOW_BITS * HIGH_BITS;
}

HOOK constexpr index_t group_units(index_t depth) {
    return depth / GROUP_DEPTH * (1 + HAS_ZEROS + HAS_OFFSETS) * FRAGMENT;
}

struct coded_tile {
    typedef fragment_tile<FRAGMENT, FRAGMENT, true> packed;
    static constexpr int OWN_STRIPS = TILE_COLUMNS / FRAGMENT;
    static constexpr int HIGH_START = OWN_STRIPS * low_units(TILE_DEPTH);
    static constexpr int GROUPS_START = HIGH_START + OWN_STRIPS * high_units(TILE_DEPTH);
    static constexpr int BYTES =
        (GROUPS_START + OWN_STRIPS * group_units(TILE_DEPTH)) * sizeof(u16);

    u8 *bytes;

    HOOK packed low_at(u32 strip, u32 number) const {
        return {bytes + strip * low_units(TILE_DEPTH) * sizeof(u16) + number * packed::BYTES};
    }

    HOOK u16 *high_of(u32 strip) const {
        return (u16 *)bytes + HIGH_START + strip * high_units(TILE_DEPTH);
    }

    HOOK u16 *groups_of(u32 strip) const {
        return (u16 *)bytes + GROUPS_START + strip * group_units(TILE_DEPTH);
    }
};

struct coded {
    typedef coded_tile tile;
    static constexpr timing WHEN = EARLY;
    matrix_place from;

    /* Copies a step's units of one array, to place(strip, unit). Past the edges a scale is 0, and
     * so is the weight. */
    template <auto units, typename Place>
    HOOK void copy(const u16 *strips, index_t step, bool is_wanted, Place place) const {
        struct ranges {
            enum {
                LINES = tile::OWN_STRIPS,
                WIDTH = units(TILE_DEPTH)
            };
        };
        constexpr index_t whole = units(CODED_DEPTH);
        chunking<ranges, RUN>::for_own([&](int, int line, int chunk) {
            index_t strip = from.tile * tile::OWN_STRIPS + line;
            index_t position = step * ranges::WIDTH + chunk * RUN;
            copy_async<16>(place(line, chunk * RUN), strips + strip * whole + position,
                           is_wanted & (strip < STRIPS) & (position < whole));
        });
    }

    HOOK void begin(index_t step, tile to, bool is_wanted) {
        copy<low_units>(from.a->low_plane, step, is_wanted, [&](u32 strip, u32 unit) {
            return to.low_at(strip, unit / (FRAGMENT * FRAGMENT))
                .at(unit / FRAGMENT % FRAGMENT, unit % FRAGMENT);
        });
#if HIGH_BITS
        copy<high_units>(from.a->high_plane, step, is_wanted,
                         [&](u32 strip, u32 unit) { return to.high_of(strip) + unit; });
#endif
        copy<group_units>(from.a->groups, step, is_wanted,
                          [&](u32 strip, u32 unit) { return to.groups_of(strip) + unit; });
    }

    HOOK void end(tile) {
    }

    template <auto units>
    static HOOK void prefetch(const u16 *strips, index_t strip, index_t first, index_t end) {
        constexpr index_t size = units(TILE_DEPTH);
        constexpr index_t whole = units(CODED_DEPTH);
        index_t count = smaller(end * size, whole) - first * size;
        if (strip < STRIPS && count > 0) {
            prefetch_range(strips + strip * whole + first * size, count * sizeof(u16));
        }
    }

    /* Asks the cache for some steps. A thread takes a strip. */
    HOOK void prefetch(index_t first, index_t end) const {
        index_t strip = from.tile * tile::OWN_STRIPS + thread_id();
        if (thread_id() < tile::OWN_STRIPS) {
            prefetch<low_units>(from.a->low_plane, strip, first, end);
#if HIGH_BITS
            prefetch<high_units>(from.a->high_plane, strip, first, end);
#endif
            prefetch<group_units>(from.a->groups, strip, first, end);
        }
    }
};

/* ---- Arithmetic on pairs of FORMAT ---- */

constexpr bool IS_F16 = FORMAT == format::f16;
constexpr int FRACTION_BITS = IS_F16 ? 10 : 7;
constexpr u32 BOTH = 0x00010001;

/* A pair of a whole number that the format holds. */
HOOK constexpr u32 pair_of(int number) {
    u32 size = number < 0 ? -number : number;
    int exponent = 0;
    while (size >> exponent > 1) {
        exponent++;
    }
    u32 bits =
        ((IS_F16 ? 14 : 126) + exponent << FRACTION_BITS) + (size << FRACTION_BITS >> exponent);
    return number == 0 ? 0 : (bits | (number < 0) << 15) * BOTH;
}

HOOK u32 multiply_add_pairs(u32 a, u32 b, u32 c) {
    return IS_F16 ? multiply_add_f16x2(a, b, c) : multiply_add_bf16x2(a, b, c);
}

HOOK u32 add_pairs(u32 a, u32 b) {
    constexpr u32 one = pair_of(1);
    return multiply_add_pairs(a, one, b);
}

/* A warp's share of one packed fragment. */
struct right_share {
    static constexpr int WORDS = sizeof(operand_fragment) / sizeof(u32);
    static constexpr int NUMBER_WORDS = FRAGMENT / 2;
    static constexpr bool IS_IN_TWO_PARTS = LOW_BITS > FRACTION_BITS;

    operand_fragment low;
    u32 high[HIGH_BITS + 1];
    const u32 *groups;

    right_share() = default;

    HOOK right_share(coded_tile tile, u32 column, u32 depth)
        : low(load_right(tile.low_at(column / FRAGMENT, depth / PACKED_DEPTH), 0, 0)),
          groups((const u32 *)tile.groups_of(column / FRAGMENT) +
                 depth / GROUP_DEPTH * (group_units(GROUP_DEPTH) / 2) + right_column(0)) {
        const u32 *words = (const u32 *)tile.high_of(column / FRAGMENT) +
                           depth / PACKED_DEPTH * HIGH_BITS * WARP_SIZE;
        EACH_LANE (HIGH_BITS) {
            high[lane] = words[lane * WARP_SIZE + (u32)thread_id() % WARP_SIZE];
        }
    }

    /* A pair of codes less their zero point, of which `stored` is the groups' number. Under the
     * exponent of a power of two, the bits from `place` on count in ones. */
    template <int place> HOOK u32 steps(int word, int number, u32 stored) const {
        constexpr int bias = 1 << (FRACTION_BITS - place);
        constexpr u32 exponent = pair_of(bias);
        constexpr u32 constant = pair_of(-ZERO - (IS_IN_TWO_PARTS ? 0 : bias));
        u32 less = HAS_ZEROS ? stored : constant;
        u32 bits = low.words[word] >> (number * LOW_BITS - place);
        if constexpr (IS_IN_TWO_PARTS) { /* the top bit falls in the exponent, and doubles it */
            constexpr u32 both_biases = pair_of(-2 * bias);
            return add_pairs(add_pairs(masked_or(bits, (bias - 1) * BOTH, exponent), less),
                             add_pairs(masked_or(bits, bias * BOTH, exponent), both_biases));
        }
        u32 pair = masked_or(bits, ((1 << LOW_BITS) - 1 << place) * BOTH, exponent);
        if constexpr (HIGH_BITS > 0) {
            constexpr int to = LOW_BITS + place;
            int start = (word * FIELDS + number) * HIGH_BITS;
            u32 top = high[start / 16];
            top = start % 16 > to ? top >> (start % 16 - to) : top << (to - start % 16);
            pair = masked_or(top, ((1 << HIGH_BITS) - 1 << to) * BOTH, pair);
        }
        return add_pairs(pair, less);
    }

    /* Where the fraction has room, an odd field stays above the one before, which saves a shift. */
    HOOK operand_fragment field(int number) const {
        constexpr int odd_place =
            !HAS_ZEROS && 2 * LOW_BITS + HIGH_BITS <= FRACTION_BITS ? LOW_BITS : 0;
        const u32 *group =
            groups + number * FRAGMENT / GROUP_DEPTH * (group_units(GROUP_DEPTH) / 2);
        u32 scales = group[0];
        u32 zeros = HAS_ZEROS ? group[NUMBER_WORDS] : 0;
        u32 offsets = HAS_OFFSETS ? group[(1 + HAS_ZEROS) * NUMBER_WORDS] : 0;
        operand_fragment weights;
        EACH_LANE (WORDS) {
            bool is_upper = lane >= WORDS / 2;
            u32 zero = repeat_half(zeros, is_upper);
            weights.words[lane] = multiply_add_pairs(
                number % 2 ? steps<odd_place>(lane, number, zero) : steps<0>(lane, number, zero),
                repeat_half(scales, is_upper), HAS_OFFSETS ? repeat_half(offsets, is_upper) : 0);
        }
        return weights;
    }
};

#endif
