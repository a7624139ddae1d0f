/* Bringing the operands of a product into shared memory, a step at a time.
 *
 * An operand is a matrix with a free axis and a summed one. A tile of it is LINES of WIDTH
 * elements, which run along whichever axis memory does. A source fills a tile in two halves,
 * `begin` and `end`, and the products of an earlier step are done in between. Its hooks take (a,
 * batch, tile, step, line, chunk), and give zeros past the matrix's edges. */
#ifndef PB_GPU_OPERANDS_CUH
#define PB_GPU_OPERANDS_CUH

#include "gpu/kernels/fetched.cuh"

constexpr int RUN = 8; /* 16-bit elements in one copy */

/* A tile of 16-bit elements. Shared memory serves BANK_GROUPS pieces at once, and fragments are
 * read from as many lines at a time, so the same piece of those must lie in different groups of
 * banks. Pieces are permuted to that end where their number allows it, and otherwise a line is
 * padded to an odd number of them. A tile with fewer lines than a fragment repeats them. */
template <int free_size, int sum_size, bool along_sum> struct fragment_tile {
    typedef u16 element;
    static constexpr bool ALONG_SUM = along_sum;
    static constexpr int LINES = along_sum ? free_size : sum_size;
    static constexpr int WIDTH = along_sum ? sum_size : free_size;
    static constexpr u32 RUNS = WIDTH / RUN;
    static constexpr int PIECE = piece_size(along_sum);
    static constexpr u32 PIECES = WIDTH / PIECE;
    static constexpr u32 BANK_GROUPS = 128 / (PIECE * sizeof(element));
    static constexpr bool IS_SWIZZLED =
        may_swizzle(along_sum) && (PIECES % BANK_GROUPS == 0 || BANK_GROUPS % PIECES == 0);
    static constexpr int PITCH = IS_SWIZZLED ? WIDTH : WIDTH + PIECE;
    static constexpr int BYTES = LINES * PITCH * sizeof(element);

    u8 *bytes;

    static HOOK constexpr u32 swizzled(u32 line, u32 position) {
        u32 swizzle = !IS_SWIZZLED            ? 0
                      : PIECES >= BANK_GROUPS ? line % BANK_GROUPS
                                              : line % BANK_GROUPS * PIECES / BANK_GROUPS;
        return position ^ swizzle * PIECE;
    }

    static HOOK constexpr bool avoids_conflicts() {
        u32 groups = 0;
        for (u32 line = 0; line < BANK_GROUPS; line++) {
            groups |= 1u << (line * PITCH + swizzled(line, 0)) / PIECE % BANK_GROUPS;
        }
        return groups == (1u << BANK_GROUPS) - 1;
    }

    HOOK element *at(u32 line, u32 position) const {
        static_assert(avoids_conflicts());
        line = LINES < FRAGMENT ? line % LINES : line;
        return (element *)bytes + line * PITCH + swizzled(line, position);
    }

    template <int count> HOOK void put(u32 line, u32 position, lanes<element, count> values) const {
        constexpr int size = count < PIECE ? count : PIECE;
        lanes<element, size> pieces[count / size];
        COPY_BITS(pieces, values);
        EACH_LANE (count / size) {
            store_lanes(at(line, position + lane * size), pieces[lane]);
        }
    }
};

/* Which matrix a source reads, and which tile of its free axis. */
struct matrix_place {
    const arguments *a;
    index_t batch;
    index_t tile;
};

/* Shares a tile's chunks of `count` elements among the threads, neighbours to neighbours. */
template <typename Tile, int count> struct chunking {
    static constexpr int LINE_CHUNKS = Tile::WIDTH / count;
    static constexpr int CHUNKS = Tile::LINES * LINE_CHUNKS;
    static constexpr int ITERATIONS = (CHUNKS + THREADS - 1) / THREADS;

    /* Calls work(iteration, line, chunk). */
    template <typename Work> static HOOK void for_own(Work work) {
        u32 thread = thread_id();
        UNROLL
        for (int iteration = 0; iteration < ITERATIONS; iteration++) {
            u32 own = iteration * THREADS + thread;
            if ((iteration + 1) * THREADS > CHUNKS && own >= CHUNKS) {
                break;
            }
            if constexpr (THREADS % LINE_CHUNKS == 0) {
                /* Said this way, the iterations visibly share their chunk's arithmetic. */
                work(iteration, iteration * (THREADS / LINE_CHUNKS) + thread / LINE_CHUNKS,
                     thread % LINE_CHUNKS);
            } else {
                work(iteration, own / LINE_CHUNKS, own % LINE_CHUNKS);
            }
        }
    }
};

/* For aligned runs in memory, which go straight to shared memory. */
template <typename Tile, timing when, auto pointer, auto offset, auto is_present> struct copied {
    typedef Tile tile;
    static constexpr timing WHEN = when;
    matrix_place from;

    /* An unwanted step copies zeros, which costs less than a branch among the products. */
    HOOK void begin(index_t step, Tile to, bool is_wanted) {
        chunking<Tile, RUN>::for_own([&](int, int line, int chunk) {
            index_t start = offset(from.a, from.batch, from.tile, step, line, chunk);
            bool reads = is_wanted & is_present(from.a, from.batch, from.tile, step, line, chunk);
            copy_async<16>(to.at(line, chunk * RUN), from.a->*pointer + start, reads);
        });
    }

    HOOK void end(Tile) {
    }
};

/* The same, where data says which runs, as it does in a paged cache. `offset` takes the Loads of
 * its subscripts, which are made a step ahead. So the steps must be begun in order. */
template <typename Tile, auto pointer, auto offset, auto is_present, typename Loads>
struct looked_up {
    typedef Tile tile;
    static constexpr timing WHEN = LATE;
    matrix_place from;
    index_t end_step;
    Loads held[chunking<Tile, RUN>::ITERATIONS];

    template <timing now> HOOK void look_up(index_t step) {
        chunking<Tile, RUN>::for_own([&](int iteration, int line, int chunk) {
            if (step < end_step && is_present(from.a, from.batch, from.tile, step, line, chunk)) {
                held[iteration].template fetch<now>(from.a, from.batch, from.tile, step, line,
                                                    chunk);
            }
        });
    }

    HOOK void begin(index_t step, Tile to, bool is_wanted) {
        chunking<Tile, RUN>::for_own([&](int iteration, int line, int chunk) {
            bool reads = is_wanted & is_present(from.a, from.batch, from.tile, step, line, chunk);
            index_t start = reads ? held[iteration].template call<offset>(
                                        from.a, from.batch, from.tile, step, line, chunk)
                                  : 0;
            copy_async<16>(to.at(line, chunk * RUN), from.a->*pointer + start, reads);
        });
        look_up<EARLY_AND_LATE>(step + 1);
    }

    HOOK void end(Tile) {
    }
};

/* Tells a source its steps. Only that one cares. */
template <timing, typename Source> HOOK void announce_steps(Source &, index_t, index_t) {
}

template <timing now, typename Tile, auto pointer, auto offset, auto is_present, typename Loads>
HOOK void announce_steps(looked_up<Tile, pointer, offset, is_present, Loads> &source, index_t first,
                         index_t end) {
    source.end_step = end;
    source.template look_up<now>(first);
}

/* For anything: a hook gives `count` elements at a time, which wait in registers. */
template <typename Tile, timing when, auto load, int count> struct computed {
    typedef Tile tile;
    static constexpr timing WHEN = when;
    matrix_place from;
    lanes<typename Tile::element, count> held[chunking<Tile, count>::ITERATIONS];

    HOOK void begin(index_t step, Tile, bool is_wanted) {
        if (!is_wanted) {
            return;
        }
        chunking<Tile, count>::for_own([&](int iteration, int line, int chunk) {
            held[iteration] = load(from.a, from.batch, from.tile, step, line, chunk);
        });
    }

    HOOK void end(Tile to) {
        chunking<Tile, count>::for_own([&](int iteration, int line, int chunk) {
            to.put(line, chunk * count, held[iteration]);
        });
    }
};

/* For windows over a few channels, which have no runs. A thread keeps to one line, so an element's
 * place in the window is a constant, and its address is the line's plus a constant. */
template <typename Tile, timing when, auto load> struct gathered {
    typedef Tile tile;
    static constexpr timing WHEN = when;
    static constexpr int LINE_THREADS = THREADS / Tile::LINES;
    static_assert(THREADS % Tile::LINES == 0);
    matrix_place from;
    lanes<typename Tile::element, RUN> held[(Tile::RUNS + LINE_THREADS - 1) / LINE_THREADS];

    /* Calls work(iteration, line, run). */
    template <typename Work> static HOOK void for_own(Work work) {
        u32 thread = thread_id();
        UNROLL
        for (int run = 0; run < (int)Tile::RUNS; run++) {
            if (LINE_THREADS == 1 || thread / Tile::LINES == (u32)(run % LINE_THREADS)) {
                work(run / LINE_THREADS, thread % Tile::LINES, run);
            }
        }
    }

    HOOK void begin(index_t step, Tile, bool is_wanted) {
        if (!is_wanted) {
            return;
        }
        for_own([&](int iteration, int line, int run) {
            EACH_LANE (RUN) {
                held[iteration][lane] =
                    load(from.a, from.batch, from.tile, step, line, run * RUN + lane)[0];
            }
        });
    }

    HOOK void end(Tile to) {
        for_own(
            [&](int iteration, int line, int run) { to.put(line, run * RUN, held[iteration]); });
    }
};

/* Two sources that fill a ring of STAGES, AHEAD steps before the products. A stage is refilled
 * only after the barrier that follows its use, so the ring needs one more stage than that, unless
 * it holds all the steps. */
template <typename First, typename Second> struct pipeline {
    typedef typename First::tile first_tile;
    typedef typename Second::tile second_tile;
    static constexpr int STAGE_BYTES = first_tile::BYTES + second_tile::BYTES;
    static constexpr int BYTES = STAGES * STAGE_BYTES;

    First first;
    Second second;
    u8 *ring;
    index_t first_step;
    index_t steps;

    HOOK first_tile first_in(int stage) const {
        return {ring + stage * STAGE_BYTES};
    }

    HOOK second_tile second_in(int stage) const {
        return {ring + stage * STAGE_BYTES + first_tile::BYTES};
    }

    template <timing now> HOOK void begin(index_t step, int stage, bool is_wanted) {
        if constexpr (now & First::WHEN) {
            first.begin(first_step + step, first_in(stage), is_wanted);
        }
        if constexpr (now & Second::WHEN) {
            second.begin(first_step + step, second_in(stage), is_wanted);
        }
    }

    template <timing now> HOOK void end(int stage) {
        if constexpr (now & First::WHEN) {
            first.end(first_in(stage));
        }
        if constexpr (now & Second::WHEN) {
            second.end(second_in(stage));
        }
    }

    /* Fills the ring: first with EARLY, then with LATE. Early copies join the first step's group,
     * unless there are no others. */
    template <timing now> HOOK void fill() {
        constexpr timing last = first_tile::BYTES == 0 ? Second::WHEN : LATE;
        announce_steps<now>(first, first_step, first_step + steps);
        announce_steps<now>(second, first_step, first_step + steps);
        UNROLL
        for (int step = 0; step < AHEAD; step++) {
            if (step < steps) {
                begin<now>(step, step, true);
                end<now>(step);
            }
            if constexpr (now == last) {
                commit_copies();
            }
        }
    }

    /* Calls work(step, first tile, second tile, refill) for each step. It calls refill() once, when
     * it has given the matrix units something to be doing. Afterwards the ring's memory is free. */
    template <typename Work> HOOK void run(Work work) {
        int stage = 0;
        int spare = STAGES - 1;
#pragma unroll 1
        for (index_t step = 0; step < steps; step++) {
            bool refills = STAGES > AHEAD && step + AHEAD < steps;
            wait_for_copies<AHEAD - 1>();
            sync_block();
            work(first_step + step, first_in(stage), second_in(stage), [&] {
                if constexpr (STAGES > AHEAD) {
                    begin<EARLY_AND_LATE>(step + AHEAD, spare, refills);
                }
                commit_copies();
            });
            if (refills) {
                end<EARLY_AND_LATE>(spare);
            }
            spare = stage;
            stage = stage + 1 == STAGES ? 0 : stage + 1;
        }
        wait_for_copies<0>();
        sync_block();
    }
};

#endif
