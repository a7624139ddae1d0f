/* The contraction skeleton for every type that the matrix units would round, or do not take.
 *
 * A block makes TILE_ROWS x TILE_COLUMNS sums, TILE_DEPTH products at a step. Each thread holds
 * THREAD_ROWS x THREAD_COLUMNS of them, in squares of 4 x 4 that are spread over the tile, so that
 * neighbouring threads read neighbouring elements of shared memory, four at a time. */
#include "gpu/kernels/contract.cuh"

constexpr int SQUARE = 4;
constexpr int THREADS_DOWN = TILE_ROWS / THREAD_ROWS;
constexpr int THREADS_ACROSS = TILE_COLUMNS / THREAD_COLUMNS;
static_assert(THREADS_DOWN * THREADS_ACROSS == THREADS && SLICES == 1);

/* It is kept as [sum][free], whichever way its lines run. The margin spreads the stores of lines
 * that run along the sum over the banks. */
template <int free_size, bool along_sum> struct plain_tile {
    typedef SUM element;
    static constexpr int LINES = along_sum ? free_size : TILE_DEPTH;
    static constexpr int WIDTH = along_sum ? TILE_DEPTH : free_size;
    static constexpr int PITCH = free_size + SQUARE;
    static constexpr int BYTES = TILE_DEPTH * PITCH * sizeof(SUM);

    u8 *bytes;

    HOOK SUM *at(int sum, int free) const {
        return (SUM *)bytes + sum * PITCH + free;
    }

    template <int count> HOOK void put(int line, int position, lanes<SUM, count> values) const {
        if constexpr (along_sum) {
            EACH_LANE (count) {
                *at(position + lane, line) = values[lane];
            }
        } else {
            store_lanes(at(line, position), values);
        }
    }
};

template <bool along_sum> using left_tile = plain_tile<TILE_ROWS, along_sum>;
template <bool along_sum> using right_tile = plain_tile<TILE_COLUMNS, along_sum>;
typedef pipeline<LEFT, RIGHT> operands;
static_assert(operands::BYTES <= SHARED_BYTES);

/* One thread's sums. */
struct thread_tile {
    lanes<SUM, SQUARE> sums[THREAD_ROWS][THREAD_COLUMNS / SQUARE] = {};

    static HOOK int row_of(int own_row) {
        int square = own_row / SQUARE * THREADS_DOWN + (u32)thread_id() / THREADS_ACROSS;
        return square * SQUARE + own_row % SQUARE;
    }

    static HOOK int column_of(int own_square) {
        return (own_square * THREADS_ACROSS + (u32)thread_id() % THREADS_ACROSS) * SQUARE;
    }

    HOOK void add(operands::first_tile left, operands::second_tile right, int depth) {
        UNROLL
        for (int row = 0; row < THREAD_ROWS; row++) {
            SUM factor =
                load_lanes<SUM, SQUARE>(left.at(depth, row_of(row - row % SQUARE)))[row % SQUARE];
            UNROLL
            for (int square = 0; square < THREAD_COLUMNS / SQUARE; square++) {
                auto others = load_lanes<SUM, SQUARE>(right.at(depth, column_of(square)));
                EACH_LANE (SQUARE) {
                    sums[row][square][lane] =
                        ADD(sums[row][square][lane], TIMES(factor, others[lane]));
                }
            }
        }
    }

    HOOK void settle_all() {
        UNROLL
        for (auto &row : sums) {
            EACH_LANE (THREAD_COLUMNS) {
                SUM sum = row[lane / SQUARE][lane % SQUARE];
                settle(sum);
                row[lane / SQUARE][lane % SQUARE] = sum;
            }
        }
        keep_order();
    }

    HOOK void store_part() const {
        UNROLL
        for (int row = 0; row < THREAD_ROWS; row++) {
            UNROLL
            for (int square = 0; square < THREAD_COLUMNS / SQUARE; square++) {
                store_lanes(own_part(0) + row_of(row) * PART_PITCH + column_of(square),
                            sums[row][square]);
            }
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    tile_place place(a);
    finisher ending{a, place};
    auto tiles = operands_at<operands>(a, place);

    start_loads<EARLY>(tiles, ending);
    start_in_order();
    start_loads<LATE>(tiles, ending);

    thread_tile own;
    tiles.run([&](index_t, auto left, auto right, auto refill) {
        refill();
        UNROLL
        for (int depth = 0; depth < TILE_DEPTH; depth++) {
            own.add(left, right, depth);
            if (depth % 2 == 1) {
                own.settle_all();
            }
        }
    });
    own.store_part();
    ending.finish_sums();
}
