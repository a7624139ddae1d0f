/* The contraction skeleton for the matrix units. Its elements are 16 bits of any FORMAT.
 *
 * A block makes TILE_ROWS x TILE_COLUMNS sums, TILE_DEPTH products at a step. Each warp holds
 * WARP_ROWS x WARP_COLUMNS of them; when that leaves warps over, they form SLICES that share each
 * step's depth. A convolution differs only in its left operand's hooks.
 *
 * With few rows the time goes in reading the right operand, and the same code serves: only
 * KEPT_ROWS are stored, so that nearly the whole ring holds weights, and they are on their way
 * before the kernel's predecessors have ended. */
#include "gpu/kernels/contract.cuh"

#ifdef PROLOGUE
#include "gpu/kernels/prologue.cuh"
#endif

#ifdef LOW_BITS
#include "gpu/kernels/codes.cuh"
#else
constexpr int FIELDS = 1;

/* Plain weights, with the interface of codes.cuh. */
struct right_share {
    operand_fragment weights;

    right_share() = default;

    template <typename Tile>
    HOOK right_share(const Tile &tile, u32 column, u32 depth)
        : weights(load_right(tile, column, depth)) {
    }

    HOOK operand_fragment field(int) const {
        return weights;
    }
};
#endif

template <bool along_sum> using left_tile = fragment_tile<KEPT_ROWS, TILE_DEPTH, along_sum>;
template <bool along_sum> using right_tile = fragment_tile<TILE_COLUMNS, TILE_DEPTH, along_sum>;
typedef pipeline<LEFT, RIGHT> operands;

constexpr int WARPS_DOWN = TILE_ROWS / WARP_ROWS;
constexpr int WARPS_ACROSS = TILE_COLUMNS / WARP_COLUMNS;
constexpr int FRAGMENTS_DOWN = WARP_ROWS / FRAGMENT;
constexpr int FRAGMENTS_ACROSS = WARP_COLUMNS / FRAGMENT;
static_assert(WARPS_DOWN * WARPS_ACROSS * SLICES * WARP_SIZE == THREADS);
static_assert(TILE_DEPTH % (SLICES * FIELDS * FRAGMENT) == 0);
static_assert(operands::BYTES <= SHARED_BYTES);

/* One warp's sums. */
struct warp_tile {
    u32 row, column, slice;
    sums_of<HELD_SUM> sums[FRAGMENTS_DOWN][FRAGMENTS_ACROSS] = {};

    HOOK warp_tile() {
        u32 warp = (u32)thread_id() / WARP_SIZE;
        column = warp % WARPS_ACROSS * WARP_COLUMNS;
        row = warp / WARPS_ACROSS % WARPS_DOWN * WARP_ROWS;
        slice = SLICES == 1 ? 0 : warp / (WARPS_ACROSS * WARPS_DOWN);
    }

    /* Adds one packed fragment's depth of products. */
    HOOK void add(operands::first_tile left, operands::second_tile right, u32 depth) {
        right_share shares[FRAGMENTS_ACROSS];
        EACH_LANE (FRAGMENTS_ACROSS) {
            shares[lane] = right_share(right, column + lane * FRAGMENT, depth);
        }
        UNROLL
        for (int field = 0; field < FIELDS; field++) {
            operand_fragment columns[FRAGMENTS_ACROSS];
            EACH_LANE (FRAGMENTS_ACROSS) {
                columns[lane] = shares[lane].field(field);
            }
            add(left, columns, depth + field * FRAGMENT);
        }
    }

    HOOK void add(operands::first_tile left, const operand_fragment *columns, u32 depth) {
        UNROLL
        for (int down = 0; down < FRAGMENTS_DOWN; down++) {
            operand_fragment rows = load_left(left, row + down * FRAGMENT, depth);
            UNROLL
            for (int across = 0; across < FRAGMENTS_ACROSS; across++) {
                multiply<FORMAT>(sums[down][across], rows, columns[across]);
            }
        }
    }

    HOOK void store_part() const {
        SUM *corner = own_part(slice) + row * PART_PITCH + column;
        UNROLL
        for (int down = 0; down < FRAGMENTS_DOWN; down++) {
            UNROLL
            for (int across = 0; across < FRAGMENTS_ACROSS; across++) {
                store_sums(corner + (down * PART_PITCH + across) * FRAGMENT, PART_PITCH, KEPT_ROWS,
                           sums[down][across]);
            }
        }
    }
};

/* With the interface of prologue.cuh. */
struct no_prologue {
    template <timing> HOOK void fetch() {
    }

    HOOK void run() const {
    }

    HOOK operands::first_tile left_tile(index_t, operands::first_tile in_ring) const {
        return in_ring;
    }
};

/* Asks the cache for the packed weights that come after the ring's first filling. */
HOOK void prefetch_weights(const arguments *a, const tile_place &place, const operands &tiles) {
#if PREFETCHED_STEPS > 0
#ifdef LOW_BITS
    tiles.second.prefetch(tiles.first_step + AHEAD,
                          tiles.first_step + smaller(AHEAD + PREFETCHED_STEPS, STEPS));
#else
    index_t step = AHEAD + thread_id();
    if (thread_id() < PREFETCHED_STEPS && step < STEPS) {
        index_t start =
            right_offset(a, place.batch, place.column_tile, tiles.first_step + step, 0, 0);
        prefetch_range(a->right + start, TILE_COLUMNS * TILE_DEPTH * sizeof(u16));
    }
#endif
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    tile_place place(a);
    finisher ending{a, place};
    auto tiles = operands_at<operands>(a, place);

#ifdef PROLOGUE
    prologue before(a, place.row_tile, shared_memory() + operands::BYTES);
#else
    no_prologue before;
#endif

    before.fetch<EARLY>();
    start_loads<EARLY>(tiles, ending);
    prefetch_weights(a, place, tiles);
    start_in_order();
    before.fetch<LATE>();
    start_loads<LATE>(tiles, ending);
    before.run();

    warp_tile own;
    tiles.run([&](index_t step, auto in_ring, auto right, auto refill) {
        auto left = before.left_tile(step, in_ring);
        UNROLL
        for (int depth = 0; depth < TILE_DEPTH; depth += SLICES * FIELDS * FRAGMENT) {
            own.add(left, right, depth + own.slice * FIELDS * FRAGMENT);
            keep_order();
            if (depth == 0) {
                refill();
            }
        }
    });
    own.store_part();
    ending.finish_sums();
}
