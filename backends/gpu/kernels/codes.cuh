/* A right operand of quantised weights. It stays codes in shared memory too, and becomes f16 in
 * the registers of the warp that multiplies it.
 *
 * A strip is FRAGMENT columns. Its codes are a row of packed fragments, of 16-bit units:
 * field f of unit u is the code at depth f * FRAGMENT + u. So one shift and mask of one gives
 * a whole fragment. Its groups are a word for each column: the scale, and 1024 + the zero point. */
#ifndef PB_GPU_CODES_CUH
#define PB_GPU_CODES_CUH

#include "gpu/kernels/operands.cuh"

constexpr int FIELDS = 16 / CODE_BITS;
constexpr int PACKED_DEPTH = FIELDS * FRAGMENT;
static_assert(TILE_DEPTH % PACKED_DEPTH == 0 && TILE_DEPTH % GROUP_DEPTH == 0);

struct coded_tile {
    typedef fragment_tile<FRAGMENT, FRAGMENT, true> packed;
    static constexpr int OWN_STRIPS = TILE_COLUMNS / FRAGMENT;
    static constexpr int PACKED_FRAGMENTS = TILE_DEPTH / PACKED_DEPTH; /* of each strip */
    static constexpr int GROUPS = TILE_DEPTH / GROUP_DEPTH;
    static constexpr int CODE_BYTES = OWN_STRIPS * PACKED_FRAGMENTS * packed::BYTES;
    static constexpr int BYTES = CODE_BYTES + GROUPS * TILE_COLUMNS * sizeof(u32);

    u8 *bytes;

    HOOK packed packed_at(u32 strip, u32 number) const {
        return {bytes + (strip * PACKED_FRAGMENTS + number) * packed::BYTES};
    }

    HOOK u32 *groups_of(u32 strip) const {
        return (u32 *)(bytes + CODE_BYTES) + strip * GROUPS * FRAGMENT;
    }
};

struct coded {
    typedef coded_tile tile;
    static constexpr timing WHEN = EARLY;
    static constexpr int PACKED_UNITS = FRAGMENT * FRAGMENT;
    static constexpr index_t STRIP_UNITS =
        (CODED_DEPTH + PACKED_DEPTH - 1) / PACKED_DEPTH * PACKED_UNITS;
    static constexpr index_t STRIP_WORDS = CODED_DEPTH / GROUP_DEPTH * FRAGMENT;
    static constexpr int STEP_UNITS = tile::PACKED_FRAGMENTS * PACKED_UNITS;
    matrix_place from;

    /* Copies a step's `size` elements from each strip of `whole`, to place(strip, position). Past
     * the edges a scale is 0, and so is the weight. */
    template <int size, index_t whole, typename Element, typename Place>
    HOOK void copy(const Element *strips, index_t step, bool is_wanted, Place place) const {
        struct ranges {
            enum {
                LINES = tile::OWN_STRIPS,
                WIDTH = size
            };
        };
        constexpr int count = 16 / sizeof(Element);
        chunking<ranges, count>::for_own([&](int, int line, int chunk) {
            index_t strip = from.tile * tile::OWN_STRIPS + line;
            index_t position = step * size + chunk * count;
            copy_async<16>(place(line, chunk * count), strips + strip * whole + position,
                           is_wanted & (strip < STRIPS) & (position < whole));
        });
    }

    HOOK void begin(index_t step, tile to, bool is_wanted) {
        copy<STEP_UNITS, STRIP_UNITS>(from.a->codes, step, is_wanted, [&](u32 strip, u32 unit) {
            return to.packed_at(strip, unit / PACKED_UNITS)
                .at(unit / FRAGMENT % FRAGMENT, unit % FRAGMENT);
        });
        copy<tile::GROUPS * FRAGMENT, STRIP_WORDS>(
            from.a->groups, step, is_wanted,
            [&](u32 strip, u32 word) { return to.groups_of(strip) + word; });
    }

    HOOK void end(tile) {
    }

    HOOK void prefetch(index_t step) const {
        UNROLL
        for (int line = 0; line < tile::OWN_STRIPS; line++) {
            index_t strip = from.tile * tile::OWN_STRIPS + line;
            if (strip < STRIPS && (step + 1) * STEP_UNITS <= STRIP_UNITS) {
                prefetch_range(from.a->codes + strip * STRIP_UNITS + step * STEP_UNITS,
                               STEP_UNITS * sizeof(u16));
            }
        }
    }
};

/* A warp's share of one packed fragment. */
struct right_share {
    operand_fragment units;
    const u32 *groups;

    right_share() = default;

    HOOK right_share(coded_tile tile, u32 column, u32 depth)
        : units(load_right(tile.packed_at(column / FRAGMENT, depth / PACKED_DEPTH), 0, 0)),
          groups(tile.groups_of(column / FRAGMENT) + depth / GROUP_DEPTH * FRAGMENT) {
    }

    /* With the bits of 1024 above it, a code is that much more as an f16. */
    HOOK operand_fragment field(int number) const {
        constexpr u32 codes = ((1 << CODE_BITS) - 1) * 0x00010001;
        constexpr u32 bias = 0x64006400;
        const u32 *group = groups + number * FRAGMENT / GROUP_DEPTH * FRAGMENT;
        operand_fragment weights;
        EACH_LANE (int(sizeof weights / sizeof(u32))) {
            weights.words[lane] =
                dequantize_pair(masked_or(units.words[lane] >> number * CODE_BITS, codes, bias),
                                group[right_column(lane)]);
        }
        return weights;
    }
};

#endif
