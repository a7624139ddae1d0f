/* A contraction on Hopper: one thread copies tiles of both operands into a ring of stages, and
 * warpgroups multiply them there and call the hook on the sums in their registers.
 *
 * A block stays resident and takes tile after tile, so the ring fills for the next one while this
 * one is finished. It has TILES_IN_FLIGHT, each with consumers of its own (ping-pong scheduling):
 * while one set multiplies, the others run their hooks. Each consumer has BANDS of 64 rows of its
 * tile.
 *
 * A step of a convolution may take several TAPS. Its window then has one tile, with a halo, in
 * which each tap starts a few lines after the one before.
 *
 * A cluster is one of two things. Its blocks may take neighbouring tiles, DOWN the rows or ACROSS
 * the columns, and then each copies half of the operand that they share, for both. Or its SPLITS
 * blocks share out the sum of one tile, and each finishes a part of it. */
#include "cuda/kernels/hopper_pipeline.cuh"

constexpr int TILE_CONSUMERS = CONSUMERS / TILES_IN_FLIGHT;
constexpr int TILE_WARPS = 4 * TILE_CONSUMERS;
constexpr int BANDS = TILE_ROWS / TILE_CONSUMERS / PRODUCT_ROWS;
constexpr int GROUPS = TILE_COLUMNS / GROUP;
constexpr int SHARERS = DOWN * ACROSS;
constexpr int CLUSTER = SHARERS * SPLITS;
static_assert(SPLITS == 1 || (SHARERS == 1 && TILES_IN_FLIGHT == 1));

/* An operand's part of a stage: one tile in which the taps are `tap_lines` apart, or if that is 0,
 * a tile for each. */
template <typename Operand, int tap_lines> struct taps_of : Operand {
    static constexpr int TILES = tap_lines > 0 ? 1 : TAPS;
    static constexpr int BYTES = TILES * Operand::BYTES;

    /* The operand counts a step for each tap, and RUN_STEPS of them cover a tap's channels. */
    template <timing now>
    static HOOK void load(const arguments *a, u32 tiles, u32 barrier, index_t batch, index_t first,
                          index_t step) {
        index_t start = step + (TAPS - 1) * quotient(step, RUN_STEPS) * RUN_STEPS;
        UNROLL
        for (int tap = 0; tap < TILES; tap++) {
            Operand::template load<now>(a, tiles + tap * Operand::BYTES, barrier, batch, first,
                                        start + tap * RUN_STEPS);
        }
    }

    static HOOK u64 descriptor(u32 tiles, int tap, int free, int slice) {
        constexpr int tap_bytes = tap_lines > 0 ? tap_lines * LINE_BYTES : Operand::BYTES;
        return Operand::descriptor(tiles, free, slice, tap * tap_bytes);
    }
};

typedef taps_of<LEFT, LEFT_TAP_LINES> left;
typedef taps_of<RIGHT, RIGHT_TAP_LINES> right;

/* Shared memory: the stages, the inbox, the ring's barriers and the inbox's. A warp run is a run
 * from each lane of a warp, and the inbox has a slot for each split's part of each warp run. */
constexpr int WARP_RUNS = TILE_WARPS * BANDS * 2 * GROUPS;
constexpr int WARP_RUN_BYTES = WARP_SIZE * sizeof(sum_run);
constexpr int OWN_WARP_RUNS = SPLITS > 1 ? (WARP_RUNS + SPLITS - 1) / SPLITS : 0;
constexpr int STAGE_BYTES = left::BYTES + right::BYTES;
constexpr int INBOX = STAGES * STAGE_BYTES;
typedef ring<STAGES, STAGE_BYTES, 0, INBOX + OWN_WARP_RUNS * SPLITS * WARP_RUN_BYTES, SHARERS>
    stage_ring;
static_assert(stage_ring::BARRIERS_END + BARRIER_BYTES + EXCHANGE_BYTES <= SHARED_BYTES);

typedef SUM tile_sums[BANDS][TILE_COLUMNS / 2];

HOOK int own_split() {
    return (u32)block_id(0) % SPLITS;
}

HOOK u32 inbox_barrier() {
    return shared_address(shared_memory()) + stage_ring::BARRIERS_END;
}

/* ---- The work. A job is the tiles that a cluster does at once. ---- */

HOOK index_t first_job() {
    return (u32)block_id(0) / CLUSTER;
}

HOOK index_t job_stride() {
    return (u32)block_count(0) / CLUSTER;
}

HOOK index_t first_step(const arguments *a, int split) {
    return quotient(split * STEPS, SPLITS);
}

/* Jobs go down a strip of STRIP_JOBS and then across, so that those which run together share most
 * of their operands in the cache. A batch of PHASES comes first, for the same reason. */
struct tile_place {
    index_t batch, row, column;

    tile_place() = default;

    HOOK tile_place(const arguments *a, index_t job) {
        batch = PHASES > 1 ? residue(job, PHASES) : quotient(job, ROW_JOBS * COLUMN_JOBS);
        index_t in_batch =
            PHASES > 1 ? quotient(job, PHASES) : residue(job, ROW_JOBS * COLUMN_JOBS);
        index_t strip_start = quotient(in_batch, STRIP_JOBS * COLUMN_JOBS) * STRIP_JOBS;
        index_t in_strip = residue(in_batch, STRIP_JOBS * COLUMN_JOBS);
        bool is_whole = strip_start + STRIP_JOBS <= ROW_JOBS;
        index_t across = is_whole ? quotient(in_strip, STRIP_JOBS)
                                  : quotient(in_strip, larger(residue(ROW_JOBS, STRIP_JOBS), 1));
        index_t down = in_strip - across * (is_whole ? STRIP_JOBS : residue(ROW_JOBS, STRIP_JOBS));
        row = ((strip_start + down) * DOWN + (u32)block_id(0) % DOWN) * TILE_ROWS;
        column = (across * ACROSS + (u32)block_id(0) % ACROSS) * TILE_COLUMNS;
    }
};

/* ---- The producer ---- */

template <timing now>
HOOK void load_step(const arguments *a, stage_ring at, tile_place tile, index_t step) {
    left::load<now>(a, at.data(), at.full(), tile.batch, tile.row, step);
    right::load<now>(a, at.data() + left::BYTES, at.full(), tile.batch, tile.column, step);
}

/* Weights depend on nothing, so the ring is filled with them before the wait for predecessors.
 * Successors are let in only after it: blocks two kernels ahead would take the room of others. */
HOOK void produce(const arguments *a) {
    index_t first = first_step(a, own_split());
    index_t end = first_step(a, own_split() + 1);
    index_t step = smaller(first + STAGES, end);
    tile_place first_tile(a, first_job());
    stage_ring at;
    for (index_t early = first; early < step; early++, at.advance()) {
        barrier_expect(at.full(), STAGE_BYTES);
        load_step<EARLY>(a, at, first_tile, early);
    }
    wait_for_predecessors();
    launch_dependents();
    at = {};
    for (index_t late = first; late < step; late++, at.advance()) {
        load_step<LATE>(a, at, first_tile, late);
    }

    for (index_t job = first_job(); job < JOBS; job += job_stride(), step = first) {
        tile_place tile(a, job);
#pragma unroll 1
        for (; step < end; step++, at.advance()) {
            at.acquire();
            load_step<EARLY_AND_LATE>(a, at, tile, step);
        }
    }
    at.drain();
}

/* ---- The consumers ---- */

HOOK void pin_sums(tile_sums &sums) {
    UNROLL
    for (int band = 0; band < BANDS; band++) {
        pin_all<TILE_COLUMNS / 2>(sums[band]);
    }
}

HOOK void multiply_tap(tile_sums &sums, u32 stage, int tap, int first_row) {
    wgmma_fence();
    UNROLL
    for (int slice = 0; slice < SLICES; slice++) {
        UNROLL
        for (int band = 0; band < BANDS; band++) {
            wgmma<TILE_COLUMNS, FORMAT, left::IS_TRANSPOSED, right::IS_TRANSPOSED>(
                sums[band], left::descriptor(stage, tap, first_row + band * PRODUCT_ROWS, slice),
                right::descriptor(stage + left::BYTES, tap, 0, slice), true);
        }
    }
    wgmma_commit();
}

/* A stage is released one tap late, so that the matrix units never wait for this warp. */
template <typename Issued>
HOOK void multiply_tile(tile_sums &sums, stage_ring &at, int first_row, index_t steps,
                        Issued when_all_are_issued) {
    stage_ring previous;
#pragma unroll 1
    for (index_t step = 0; step < steps; step++) {
        at.wait_until_full();
        multiply_tap(sums, at.data(), 0, first_row);
        wgmma_wait<1>();
        if (step > 0) {
            previous.release();
        }
        UNROLL
        for (int tap = 1; tap < TAPS; tap++) {
            multiply_tap(sums, at.data(), tap, first_row);
        }
        previous = at;
        at.advance();
    }
    when_all_are_issued();
    wgmma_wait<0>();
    previous.release();
    pin_sums(sums);
}

/* A warp has 2 * BANDS runs of rows, 8 to each. This is a thread's row in one of them. */
HOOK int tile_row(int tile_warp, int rows) {
    return (tile_warp / 4 * BANDS + rows / 2) * PRODUCT_ROWS + tile_warp % 4 * 16 + rows % 2 * 8 +
           lane_id() / 4;
}

HOOK index_t own_run(tile_place tile, int group) {
    return quotient(tile.column, RUN) + group * 4 + lane_id() % 4;
}

HOOK sum_run as_run(sum_run pairs) {
    return RIGHT_IS_PERMUTED ? pairs : transposed_pairs(pairs);
}

/* Finishes a whole tile, a group at a time. The hook's loads for AHEAD groups are made before the
 * products, and more as each finished group frees its registers. */
struct tile_finisher {
    const arguments *a;
    tile_place tile;
    int tile_warp;
    run_finisher runs[GROUPS][2 * BANDS];

    template <timing now> HOOK void fetch_groups(int first, int end) {
        UNROLL
        for (int group = 0; group < GROUPS; group++) {
            UNROLL
            for (int rows = 0; group >= first && group < end && rows < 2 * BANDS; rows++) {
                runs[group][rows].fetch<now>(a, tile.batch, tile.row + tile_row(tile_warp, rows),
                                             own_run(tile, group));
            }
        }
    }

    template <timing now> HOOK void fetch_ahead() {
        fetch_groups<now>(0, AHEAD);
    }

    static HOOK constexpr int fetched_before(int group) {
        return group < 0 ? AHEAD : (AHEAD > 0 ? AHEAD : 1) + group * FETCH_PACE;
    }

    HOOK void finish(const tile_sums &sums) {
        UNROLL
        for (int group = 0; group < GROUPS; group++) {
            fetch_groups<EARLY_AND_LATE>(fetched_before(group - 1), fetched_before(group));
            UNROLL
            for (int rows = 0; rows < 2 * BANDS; rows++) {
                runs[group][rows].store(a, tile.batch, tile.row + tile_row(tile_warp, rows),
                                        own_run(tile, group),
                                        as_run(held_pairs(sums[rows / 2], group, rows % 2)));
            }
        }
    }
};

/* Finishes a share of a split tile. Warp run p goes to the inbox of block p % SPLITS, whose warps
 * share them out and add up their parts in a fixed order. */
struct share_finisher {
    static constexpr int ITERATIONS = SPLITS > 1 ? (OWN_WARP_RUNS + TILE_WARPS - 1) / TILE_WARPS
                                                 : 1;
    static constexpr int HALF_RUN_BYTES = sizeof(sum_run) / 2;

    const arguments *a;
    tile_place tile;
    int tile_warp;
    run_finisher runs[ITERATIONS];

    static HOOK void set_up() {
        barrier_init(inbox_barrier(), 1);
        barrier_expect(inbox_barrier(),
                       (WARP_RUNS - own_split() + SPLITS - 1) / SPLITS * SPLITS * WARP_RUN_BYTES);
    }

    /* Where in shared memory a lane's half of a run is. */
    static HOOK int slot(int warp_run, int split, int half) {
        return INBOX + ((u32)warp_run / SPLITS * SPLITS + split) * WARP_RUN_BYTES +
               (half * WARP_SIZE + lane_id()) * HALF_RUN_BYTES;
    }

    template <typename Work> HOOK void for_own_warp_runs(Work work) {
        UNROLL
        for (int iteration = 0; iteration < ITERATIONS; iteration++) {
            u32 warp_run = (iteration * TILE_WARPS + tile_warp) * SPLITS + own_split();
            if (warp_run < WARP_RUNS) {
                int row =
                    tile_row(warp_run / GROUPS / (2 * BANDS), warp_run / GROUPS % (2 * BANDS));
                work(runs[iteration], warp_run, tile.row + row, own_run(tile, warp_run % GROUPS));
            }
        }
    }

    template <timing now> HOOK void fetch_ahead() {
        for_own_warp_runs([&](run_finisher &finisher, int, index_t row, index_t run) {
            finisher.fetch<now>(a, tile.batch, row, run);
        });
    }

    HOOK void send(const tile_sums &sums) const {
        UNROLL
        for (int own = 0; own < 2 * BANDS * GROUPS; own++) {
            u32 warp_run = tile_warp * 2 * BANDS * GROUPS + own;
            int rows = own / GROUPS;
            sum_run pairs = held_pairs(sums[rows / 2], own % GROUPS, rows % 2);
            u32 base = cluster_address(shared_address(shared_memory()), warp_run % SPLITS);
            EACH_LANE (2) {
                store_remote(base + slot(warp_run, own_split(), lane), pairs.at + lane * RUN / 2,
                             base + stage_ring::BARRIERS_END);
            }
        }
    }

    HOOK void finish(const tile_sums &sums) {
        send(sums);
        barrier_wait(inbox_barrier(), 0);
        for_own_warp_runs([&](const run_finisher &finisher, int warp_run, index_t row,
                              index_t run) {
            sum_run total;
            UNROLL
            for (int part = 0; part < 2 * SPLITS; part++) {
                auto more =
                    load_lanes<SUM, RUN / 2>(shared_memory() + slot(warp_run, part / 2, part % 2));
                EACH_LANE (RUN / 2) {
                    SUM &sum = total[part % 2 * RUN / 2 + lane];
                    sum = part < 2 ? more[lane] : ADD(sum, more[lane]);
                }
            }
            finisher.store(a, tile.batch, row, run, as_run(total));
        });
    }
};

#if SPLITS > 1
typedef share_finisher finisher;
#else
typedef tile_finisher finisher;
#endif

/* Each tile in flight waits for the matrix units at the named barrier after its number. */
HOOK void consume(const arguments *a, int warp) {
    constexpr int HANDOVER_THREADS = 2 * TILE_CONSUMERS * WARPGROUP;
    int own_tile = TILES_IN_FLIGHT > 1 ? (u32)warp / TILE_WARPS : 0;
    int tile_warp = (u32)warp % TILE_WARPS;
    index_t steps = first_step(a, own_split() + 1) - first_step(a, own_split());
    stage_ring at;
    at.skip(own_tile * steps);
#pragma unroll 1
    for (index_t job = first_job() + own_tile * job_stride(); job < JOBS;
         job += TILES_IN_FLIGHT * job_stride()) {
        finisher ending;
        ending.a = a;
        ending.tile = tile_place(a, job);
        ending.tile_warp = tile_warp;
        ending.fetch_ahead<EARLY>();
        wait_for_predecessors();
        ending.fetch_ahead<LATE>();

        tile_sums sums = {};
        pin_sums(sums);
        if (TILES_IN_FLIGHT > 1 && job != first_job()) {
            sync_named(1 + own_tile, HANDOVER_THREADS);
        }
        multiply_tile(sums, at, tile_warp / 4 * BANDS * PRODUCT_ROWS, steps, [&] {
            if (TILES_IN_FLIGHT > 1 && job + job_stride() < JOBS) {
                arrive_named(1 + (own_tile + 1) % TILES_IN_FLIGHT, HANDOVER_THREADS);
            }
        });
        at.skip((TILES_IN_FLIGHT - 1) * steps);
        ending.finish(sums);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments *a = &given;
    run_roles<CLUSTER>(
        [&] {
            left::prefetch_map(a);
            right::prefetch_map(a);
            stage_ring::set_up(TILE_WARPS);
            if constexpr (SPLITS > 1) {
                share_finisher::set_up();
            }
        },
        [&] { produce(a); },
        [&](int warp) {
            /* In a copy the compiler sees that no store changes a pointer, and shares addresses. */
            const arguments held = given;
            consume(&held, warp);
        });
}
