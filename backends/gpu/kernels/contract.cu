/* The contraction skeleton for 16-bit floats, on the matrix units.
 *
 * A block makes TILE_ROWS x TILE_COLUMNS sums, TILE_DEPTH products at a step. Each warp holds
 * WARP_ROWS x WARP_COLUMNS of them; when that leaves warps over, they form SLICES that share each
 * step's depth. A convolution differs only in its left operand's hooks.
 *
 * With few rows the time goes in reading the right operand, and the same code serves: only
 * KEPT_ROWS are stored, so that nearly the whole ring holds weights, and they are on their way
 * before the kernel's predecessors have ended. */
#include "gpu/kernels/finish.cuh"
#include "gpu/kernels/operands.cuh"

template <bool along_sum> using left_tile = fragment_tile<KEPT_ROWS, TILE_DEPTH, along_sum>;
template <bool along_sum> using right_tile = fragment_tile<TILE_COLUMNS, TILE_DEPTH, along_sum>;
typedef pipeline<LEFT, RIGHT> operands;

constexpr int WARPS_DOWN = TILE_ROWS / WARP_ROWS;
constexpr int WARPS_ACROSS = TILE_COLUMNS / WARP_COLUMNS;
constexpr int FRAGMENTS_DOWN = WARP_ROWS / FRAGMENT;
constexpr int FRAGMENTS_ACROSS = WARP_COLUMNS / FRAGMENT;
static_assert(WARPS_DOWN * WARPS_ACROSS * SLICES * WARP_SIZE == THREADS);
static_assert(TILE_DEPTH % (SLICES * FRAGMENT) == 0);
static_assert(operands::BYTES <= SHARED_BYTES);

/* One warp's sums. */
struct warp_tile {
    u32 row, column, slice;
    sum_fragment sums[FRAGMENTS_DOWN][FRAGMENTS_ACROSS] = {};

    HOOK warp_tile() {
        u32 warp = (u32)thread_id() / WARP_SIZE;
        column = warp % WARPS_ACROSS * WARP_COLUMNS;
        row = warp / WARPS_ACROSS % WARPS_DOWN * WARP_ROWS;
        slice = SLICES == 1 ? 0 : warp / (WARPS_ACROSS * WARPS_DOWN);
    }

    /* Adds one fragment's depth of products. */
    HOOK void add(operands::first_tile left, operands::second_tile right, u32 depth) {
        operand_fragment columns[FRAGMENTS_ACROSS];
        UNROLL
        for (int across = 0; across < FRAGMENTS_ACROSS; across++) {
            columns[across] = load_right(right, column + across * FRAGMENT, depth);
        }
        UNROLL
        for (int down = 0; down < FRAGMENTS_DOWN; down++) {
            operand_fragment rows = load_left(left, row + down * FRAGMENT, depth);
            UNROLL
            for (int across = 0; across < FRAGMENTS_ACROSS; across++) {
                multiply<IS_BF16>(sums[down][across], rows, columns[across]);
            }
        }
    }

    HOOK void store_part() const {
        f32 *corner = own_part(slice) + row * PART_PITCH + column;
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

/* Asks the cache for the packed weights that come after the ring's first filling. */
HOOK void prefetch_weights(const arguments *a, const tile_place &place) {
#if PREFETCHED_STEPS > 0
    index_t step = AHEAD + thread_id();
    if (thread_id() < PREFETCHED_STEPS && step < STEPS) {
        index_t start =
            right_offset(a, place.batch, place.column_tile, place.split * STEPS + step, 0, 0);
        prefetch_stretch(a->right + start, TILE_COLUMNS * TILE_DEPTH * sizeof(u16));
    }
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    tile_place place(a);
    finisher ending{a, place};
    operands tiles{{{a, place.batch, place.row_tile}},
                   {{a, place.batch, place.column_tile}},
                   shared_memory(),
                   place.split * STEPS,
                   STEPS};

    tiles.fill<EARLY>();
    ending.fetch_ahead<EARLY>();
    prefetch_weights(a, place);
    take_turn();
    tiles.fill<LATE>();
    ending.fetch_ahead<LATE>();

    warp_tile own;
    tiles.run([&](index_t, auto left, auto right, auto refill) {
        UNROLL
        for (int depth = 0; depth < TILE_DEPTH; depth += SLICES * FRAGMENT) {
            own.add(left, right, depth + own.slice * FRAGMENT);
            keep_order();
            if (depth == 0) {
                refill();
            }
        }
    });
    own.store_part();
    ending.finish_sums();
}
