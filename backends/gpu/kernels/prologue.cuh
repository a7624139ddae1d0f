/* A left operand that the block computes for itself: the stores of a reduce plan, such as a norm.
 * The block's KEPT_ROWS stay whole in shared memory, past the ring, and a share of the threads
 * takes each. Every block repeats this, which costs less than a launch if the rows are few. */
#ifndef PB_GPU_PROLOGUE_CUH
#define PB_GPU_PROLOGUE_CUH

#include "gpu/kernels/operands.cuh"

constexpr int ROW_THREADS = THREADS / KEPT_ROWS;
constexpr int HELD_WIDTH = STEPS * SPLITS * TILE_DEPTH;
constexpr int HELD_PITCH = HELD_WIDTH + RUN; /* neighbouring rows start in other banks */
static_assert(ROW_THREADS % WARP_SIZE == 0);

/* A step's part of the rows, which takes no room in the ring. */
struct held_tile {
    static constexpr bool ALONG_SUM = true;
    static constexpr int PIECE = piece_size(ALONG_SUM);
    static constexpr int BYTES = 0;

    u8 *bytes;

    HOOK u16 *at(u32 line, u32 position) const {
        return (u16 *)bytes + line % KEPT_ROWS * HELD_PITCH + position;
    }
};

/* The ring's source for those. */
struct held_rows {
    typedef held_tile tile;
    static constexpr timing WHEN = LATE;
    matrix_place from;

    HOOK void begin(index_t, tile, bool) {
    }

    HOOK void end(tile) {
    }
};

/* `operand` takes the results of the reductions before it. */
template <auto operand, auto combine, u32 identity_bits> struct row_reduction {
    template <typename Rows, typename... Results>
    static HOOK f32 of(const Rows &rows, Results... earlier) {
        lanes<f32, RUN> running = splat<RUN>(bits_f32(identity_bits));
        rows.for_own_chunks([&](int iteration, index_t chunk) {
            auto more =
                rows.loads[iteration].template call<operand>(rows.a, rows.row, chunk, earlier...);
            EACH_LANE (RUN) {
                running[lane] = combine(running[lane], more[lane]);
            }
        });
        UNROLL
        for (int half = RUN / 2; half > 0; half /= 2) {
            EACH_LANE (half) {
                running[lane] = combine(running[lane], running[lane + half]);
            }
        }
        f32 own = running[0];
        UNROLL
        for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
            own = combine(own, shuffle_xor(own, distance));
        }

        f32 *posted = rows.posts(sizeof...(earlier));
        if (thread_id() % WARP_SIZE == 0) {
            posted[(u32)thread_id() / WARP_SIZE] = own;
        }
        sync_block();
        posted += (u32)thread_id() / ROW_THREADS * (ROW_THREADS / WARP_SIZE);
        own = posted[0];
        EACH_LANE (ROW_THREADS / WARP_SIZE - 1) {
            own = combine(own, posted[lane + 1]);
        }
        return own;
    }
};

template <typename... Reductions> struct reductions {};

struct prologue {
    static constexpr int ITERATIONS = (HELD_WIDTH / RUN + ROW_THREADS - 1) / ROW_THREADS;

    const arguments *a;
    index_t row; /* past the last, threads repeat it */
    held_tile rows;
    PROLOGUE_LOADS loads[ITERATIONS];

    HOOK prologue(const arguments *given, index_t row_tile, u8 *memory)
        : a(given), row(smaller(row_tile * KEPT_ROWS + (u32)thread_id() / ROW_THREADS, ROWS - 1)),
          rows{memory} {
    }

    /* Each reduction has a place for every warp's result. */
    HOOK f32 *posts(int number) const {
        return (f32 *)rows.at(0, KEPT_ROWS * HELD_PITCH) + number * (THREADS / WARP_SIZE);
    }

    /* Calls work(iteration, chunk). */
    template <index_t end = PROLOGUE_CHUNKS, typename Work>
    static HOOK void for_own_chunks(Work work, index_t first = 0) {
        EACH_LANE (ITERATIONS) {
            index_t chunk = first + lane * ROW_THREADS + (u32)thread_id() % ROW_THREADS;
            if (chunk < end) {
                work(lane, chunk);
            }
        }
    }

    HOOK void put(index_t chunk, lanes<u16, RUN> values) const {
        store_lanes(rows.at((u32)thread_id() / ROW_THREADS, chunk * RUN), values);
    }

    template <timing now> HOOK void fetch() {
        for_own_chunks(
            [&](int iteration, index_t chunk) { loads[iteration].fetch<now>(a, row, chunk); });
    }

    /* A barrier must follow. */
    HOOK void run() const {
        run(PROLOGUE());
    }

    template <typename... Results> HOOK void run(reductions<>, Results... results) const {
        for_own_chunks([&](int iteration, index_t chunk) {
            put(chunk, loads[iteration].call<prologue_result>(a, row, chunk, results...));
        });
        for_own_chunks<HELD_WIDTH / RUN>([&](int, index_t chunk) { put(chunk, {}); },
                                         PROLOGUE_CHUNKS);
    }

    template <typename Next, typename... Rest, typename... Results>
    HOOK void run(reductions<Next, Rest...>, Results... results) const {
        run(reductions<Rest...>(), results..., Next::of(*this, results...));
    }

    HOOK held_tile left_tile(index_t step, held_tile) const {
        return {(u8 *)rows.at(0, step * TILE_DEPTH)};
    }
};

#endif
