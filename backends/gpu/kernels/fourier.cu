/* The Fourier skeleton. A block transforms BLOCK_ROWS rows, each with ROW_THREADS threads.
 *
 * A pass's butterflies are in registers, and the points go from one pass to the next through shared
 * memory. The first pass loads for itself, and the last one stores, unless STAGES_INPUT or
 * STAGES_OUTPUT has the whole block do so through shared memory: to repack a real signal's
 * spectrum, or because a row's threads are too few to fill a sector. */

#define PART ELEMENT
#define SPREAD(element) ((ELEMENT)(element))
#define TABLE static __device__ const
#define UNROLLED UNROLL

HOOK ELEMENT multiply_add(ELEMENT first, ELEMENT second, ELEMENT addend) {
    return first * second + addend;
}

#include "codegen/kernels/fourier.h"

static_assert(BLOCK_ROWS * ROW_STRIDE * sizeof(point) <= SHARED_BYTES);

/* ---- Global memory. A row is one of the block's. Those past the last repeat it. ---- */

HOOK index_t whole_row(int row) {
    return (index_t)block_id(0) * BLOCK_ROWS + row;
}

HOOK point load_point(const arguments *a, int row, int place) {
    index_t source = smaller(whole_row(row), ROWS - 1);
#if INPUT_IS_PAIRED
    lanes<ELEMENT, 2> parts = load_pair(a, source, place);
    return {parts[0], parts[1]};
#else
    return {load_real(a, source, place), load_imaginary(a, source, place)};
#endif
}

/* Those after them are not wanted. */
constexpr int OUTPUTS = OUTPUT_LENGTH / (OUTPUT_IS_PAIRED ? 2 : 1);

HOOK void store_point(const arguments *a, int row, int place, point z) {
    if (whole_row(row) < ROWS && (OUTPUTS == POINTS + FROM_REAL || place < OUTPUTS)) {
#if OUTPUT_IS_PAIRED
        store_pair(a, whole_row(row), place, lanes<ELEMENT, 2>{{z.real, z.imaginary}});
#else
        store_parts(a, whole_row(row), place, z.real, z.imaginary);
#endif
    }
}

/* ---- Shared memory ---- */

/* The first pass writes points a radix apart. If that is even, they would share banks, so a gap
 * follows every GAP_PERIOD points. */
HOOK u32 with_gaps(u32 place) {
    return place + place / GAP_PERIOD;
}

/* The point at `place + offset`. Where the offset crosses a known number of gaps, it is left as a
 * constant for the instruction. */
HOOK point &shared_point(int row, int place, int offset = 0, bool starts_a_period = false) {
    point *points = (point *)shared_memory() + row * ROW_STRIDE;
    if (GAP_PERIOD >= POINTS || offset % GAP_PERIOD == 0 || starts_a_period) {
        return (points + (GAP_PERIOD >= POINTS ? place : with_gaps(place)))[with_gaps(offset)];
    }
    return points[with_gaps(place + offset)];
}

/* One of `count` places in one of the block's rows. */
struct item {
    int row, place;
};

/* Neighbouring numbers get the items that are neighbours in memory. */
HOOK item item_at(u32 number, u32 count, bool runs_across) {
    return runs_across ? item{(int)(number % BLOCK_ROWS), (int)(number / BLOCK_ROWS)}
                       : item{(int)(number / count), (int)(number % count)};
}

/* ---- Staging ---- */

template <int count, bool runs_across, typename Work> HOOK void for_each_item(Work work) {
    UNROLL
    for (int first = 0; first < BLOCK_ROWS * count; first += THREADS) {
        if (first + THREADS <= BLOCK_ROWS * count || first + thread_id() < BLOCK_ROWS * count) {
            work(item_at(first + thread_id(), count, runs_across));
        }
    }
}

constexpr int BIN_PAIRS = POINTS / 2 + 1;

HOOK void stage_input(const arguments *a) {
    for_each_item<TO_REAL ? BIN_PAIRS : POINTS, LOADS_ACROSS>([a](item at) {
        point low = load_point(a, at.row, at.place);
        if (TO_REAL) {
            point high = load_point(a, at.row, POINTS - at.place);
            repack(&low, &high, at.place);
            if (at.place > 0) {
                shared_point(at.row, POINTS - at.place) = high;
            }
        }
        shared_point(at.row, at.place) = low;
    });
    sync_block();
}

HOOK void stage_output(const arguments *a) {
    for_each_item<FROM_REAL ? BIN_PAIRS : POINTS, STORES_ACROSS>([a](item at) {
        point low = shared_point(at.row, at.place);
        if (FROM_REAL) {
            point high = shared_point(at.row, at.place > 0 ? POINTS - at.place : 0);
            repack(&low, &high, at.place);
            if (2 * at.place != POINTS) {
                store_point(a, at.row, POINTS - at.place, high);
            }
        }
        store_point(a, at.row, at.place, low);
    });
}

/* ---- Passes ---- */

template <int pass, int radix, int done> HOOK void run_pass(const arguments *a) {
    constexpr int butterflies = POINTS / radix;
    constexpr int rounds = (butterflies + ROW_THREADS - 1) / ROW_THREADS;
    constexpr bool loads = done == 1 && !STAGES_INPUT;
    constexpr bool stores = done == butterflies && !STAGES_OUTPUT;
    const item own = item_at(thread_id(), ROW_THREADS, loads ? LOADS_ACROSS : STORES_ACROSS);
    auto has_work = [own](int round) {
        return (round + 1) * ROW_THREADS <= butterflies ||
               round * ROW_THREADS + own.place < butterflies;
    };

    point x[rounds][radix];
    UNROLL
    for (int round = 0; round < rounds; round++) {
        UNROLL
        for (int leg = 0; leg < radix; leg++) {
            int offset = round * ROW_THREADS + leg * butterflies;
            x[round][leg] = !has_work(round) ? point{}
                            : loads          ? load_point(a, own.row, own.place + offset)
                                             : shared_point(own.row, own.place, offset);
        }
    }
    if (!loads && !stores) {
        sync_block();
    }
    UNROLL
    for (int round = 0; round < rounds; round++) {
        int number = round * ROW_THREADS + own.place;
        int k = (u32)number % done;
        if (has_work(round)) {
            butterfly(x[round], pass, radix, done, k);
            UNROLL
            for (int leg = 0; leg < radix; leg++) {
                if (stores) {
                    store_point(a, own.row, number + leg * done, x[round][leg]);
                } else {
                    shared_point(own.row, (number - k) * radix + k, leg * done, done == 1) =
                        x[round][leg];
                }
            }
        }
    }
    if (!stores) {
        sync_block();
    }
}

#define RUN_PASS(pass, radix, done) run_pass<pass, radix, done>(a);

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    start_in_order();
    if (STAGES_INPUT) {
        stage_input(a);
    }
    PASSES(RUN_PASS)
    if (STAGES_OUTPUT) {
        stage_output(a);
    }
}
