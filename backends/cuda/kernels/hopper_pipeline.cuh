/* What Hopper's skeletons share: a block's roles, the ring of stages between its producer and its
 * consumers, and the operands that pass through it.
 *
 * A block has CONSUMERS warpgroups and then the producer, of which one thread issues every copy.
 * Where consumers need more than an equal share of registers, the producer is a whole warpgroup
 * that gives its own up, and each consumer thread gets CONSUMER_REGISTERS; otherwise that is 0. */
#ifndef PB_CUDA_HOPPER_PIPELINE_CUH
#define PB_CUDA_HOPPER_PIPELINE_CUH

#include "gpu/kernels/epilogue.cuh"

constexpr int WARPGROUP = 4 * WARP_SIZE;
constexpr int LINE = 64; /* elements in a line of shared memory: the span of the swizzle */
constexpr int LINE_BYTES = 128;
constexpr int SLICE = 16; /* of the sum, in one product */
constexpr int PRODUCT_ROWS = 64;
constexpr int BARRIER_BYTES = 8;

/* The shuffle tells the compiler that all lanes agree, so what follows from this is kept in a
 * warp's uniform registers, where products need their descriptors. */
HOOK int warp_id() {
    return shuffle_from((u32)thread_id() / WARP_SIZE, 0);
}

HOOK int lane_id() {
    return (u32)thread_id() % WARP_SIZE;
}

template <int count, typename T> HOOK void pin_all(T *registers) {
    EACH_LANE (count) {
        pin(registers[lane]);
    }
}

/* Runs set_up() in the producer, and once the whole cluster has seen its barriers, each role. */
template <int cluster, typename SetUp, typename Produce, typename Consume>
HOOK void run_roles(SetUp set_up, Produce produce, Consume consume) {
    int warp = warp_id();
    if (warp == 4 * CONSUMERS && elect_one()) {
        set_up();
        fence_barrier_init();
    }
    if constexpr (cluster > 1) {
        arrive_cluster_relaxed();
        wait_cluster();
    } else {
        sync_block();
    }

    if (warp >= 4 * CONSUMERS) {
        if constexpr (CONSUMER_REGISTERS > 0) {
            lower_registers<PRODUCER_REGISTERS>();
        }
        if (warp == 4 * CONSUMERS && elect_one()) {
            produce();
        }
    } else {
        if constexpr (CONSUMER_REGISTERS > 0) {
            raise_registers<CONSUMER_REGISTERS>();
        }
        consume(warp);
    }
}

/* A place in a ring of `stages` buffers, which starts `start` bytes into shared memory. A stage has
 * two barriers: one that says it is full, and one at which each warp that read it, in each of the
 * `sharers` blocks that fill it together, says that it is done. */
template <int stages, int stage_bytes, int start, int barriers_start, int sharers = 1> struct ring {
    u32 stage = 0;
    u32 parity = 0;

    static constexpr int END = start + stages * stage_bytes;
    static constexpr int BARRIERS_END = barriers_start + 2 * stages * BARRIER_BYTES;

    HOOK u32 data() const {
        return shared_address(shared_memory()) + start + stage * stage_bytes;
    }

    HOOK u32 full() const {
        return shared_address(shared_memory()) + barriers_start + stage * BARRIER_BYTES;
    }

    HOOK u32 emptied() const {
        return full() + stages * BARRIER_BYTES;
    }

    HOOK void advance() {
        parity ^= stage == stages - 1;
        stage = stage == stages - 1 ? 0 : stage + 1;
    }

    HOOK void skip(u32 count) {
        parity ^= (stage + count) / stages % 2;
        stage = (stage + count) % stages;
    }

    static HOOK void set_up(int reading_warps) {
        for (ring place; place.parity == 0; place.advance()) {
            barrier_init(place.full(), 1);
            barrier_init(place.emptied(), reading_warps * sharers);
        }
    }

    /* The producer's: waits until the stage is free, and announces its bytes. */
    HOOK void acquire() const {
        barrier_wait(emptied(), parity ^ 1);
        barrier_expect(full(), stage_bytes);
    }

    /* The producer's last act. A block must outlive the arrivals of the others at its barriers. */
    HOOK void drain() {
        for (int i = 0; sharers > 1 && i < stages; i++, advance()) {
            barrier_wait(emptied(), parity ^ 1);
        }
    }

    HOOK void wait_until_full() const {
        barrier_wait(full(), parity);
    }

    HOOK void release() const {
        if (!elect_one()) {
            return;
        }
        if constexpr (sharers > 1) {
            EACH_LANE (sharers) {
                barrier_arrive_remote(cluster_address(emptied(), lane));
            }
        } else {
            barrier_arrive(emptied());
        }
    }
};

/* How an operand lies in memory, and so in its tile. */
enum operand_layout {
    ALONG_SUM,  /* a line for each free position */
    PIXELS,     /* the same, from an im2col map */
    ALONG_FREE, /* for each LINE free positions, a line for each position of the sum */
};

/* An operand's tiles, `size` along its free axis. A step is LINE along the sum, or `depth` if the
 * lines run the other way. Each of `sharers` blocks copies a part of a tile, for all of them.
 * The hooks (batch, free position, step) give a box's corner and then, for PIXELS, its offsets. */
template <tensor_map arguments::*map, operand_layout layout, timing when, int size, int depth,
          int sharers, int rank, auto... coordinates>
struct operand {
    static constexpr bool IS_TRANSPOSED = layout == ALONG_FREE;
    static constexpr int BYTES = size * depth * sizeof(u16);
    static constexpr int BOXES = IS_TRANSPOSED ? size / LINE : 1;
    static constexpr int BOX_LINES = BYTES / BOXES / LINE_BYTES;

    static HOOK void prefetch_map(const arguments *a) {
        prefetch_tensor_map(&(a->*map));
    }

    /* Starts the copies, if their time is `now`. */
    template <timing now>
    static HOOK void load(const arguments *a, u32 tile, u32 barrier, index_t batch, index_t first,
                          index_t step) {
        constexpr u16 everyone = (1 << sharers) - 1;
        int first_line = (u32)block_id(0) % sharers * (BOX_LINES / sharers);
        UNROLL
        for (int box = 0; (now & when) && box < BOXES; box++) {
            index_t free = first + (IS_TRANSPOSED ? box * LINE : first_line);
            int corner[] = {(int)coordinates(a, batch, free, step)...};
            corner[1] += IS_TRANSPOSED ? first_line : 0;
            u32 to = tile + (box * BOX_LINES + first_line) * LINE_BYTES;
            if constexpr (layout == PIXELS) {
                load_pixels<rank, (sharers > 1)>(to, &(a->*map), corner, corner + rank, barrier,
                                                 everyone);
            } else {
                load_box<rank, (sharers > 1)>(to, &(a->*map), corner, barrier, everyone);
            }
        }
    }

    /* For a product: a slice of the tile, from a free position that is a multiple of LINE, moved on
     * by `shift` bytes of whole lines. The swizzle goes by address, so any line can be first. The
     * fields, in units of 16 bytes, are the start, the distance between boxes and that between
     * groups of 8 lines; the top one names the 128-byte swizzle. */
    static HOOK u64 descriptor(u32 tile, int free, int slice, u32 shift = 0) {
        constexpr u64 fields = (u64)(IS_TRANSPOSED ? BOX_LINES * LINE_BYTES / 16 : 1) << 16 |
                               (u64)(8 * LINE_BYTES / 16) << 32 | 1ull << 62;
        u32 offset =
            (free * depth + slice * SLICE * (IS_TRANSPOSED ? LINE : 1)) * sizeof(u16) + shift;
        return fields & ~0xffffffffull | ((tile & 0x3ffff) / 16 + offset / 16 + (u32)fields);
    }
};

/* ---- Sums on their way out. A thread holds pairs from each of two rows. Hooks take a run of 8,
 * so that the four threads of a row store 32 neighbouring columns: a group. ---- */

constexpr int RUN = 8;
constexpr int GROUP = 4 * RUN;
typedef lanes<SUM, RUN> sum_run;

/* The pairs that a thread holds of a group, from the upper or the lower of its rows. They are a
 * run already if the columns of the right operand were packed in the order that makes them so. */
HOOK sum_run held_pairs(const SUM *sums, int group, int half) {
    sum_run pairs;
    EACH_LANE (RUN) {
        pairs[lane] = sums[2 * RUN * group + lane / 2 * 4 + 2 * half + lane % 2];
    }
    return pairs;
}

/* Otherwise the four threads of a row exchange their pairs, one bit of a pair's number at a time.
 */
HOOK sum_run transposed_pairs(sum_run run) {
    UNROLL
    for (int bit = 1; bit < 4; bit *= 2) {
        bool is_upper = lane_id() & bit;
        EACH_LANE (RUN) {
            if (!(lane / 2 & bit)) {
                SUM low = run[lane];
                SUM high = run[lane + 2 * bit];
                SUM received = shuffle_xor(is_upper ? low : high, bit);
                run[lane] = is_upper ? received : low;
                run[lane + 2 * bit] = is_upper ? high : received;
            }
        }
    }
    return run;
}

/* The stores of one run, with the loads that they need. All lanes of a warp call it, for 8
 * neighbouring rows of a group.
 *
 * The hook takes FINISH_LANES at a time. If that is less than a run, the threads of neighbouring
 * rows first exchange chunks, so that each has the same chunk of several rows. Each store of the
 * warp then covers a group's whole width, and not a few bytes of many sectors. For that, shared
 * memory ends in the 8 rows of each warp, with a margin that spreads them over the banks. */
struct run_finisher {
    static constexpr int CHUNKS = RUN / FINISH_LANES;
    static constexpr int PITCH = GROUP + RUN / 2;
    static_assert(EXCHANGE_BYTES == (CHUNKS > 1 ? 4 * CONSUMERS * 8 * PITCH * sizeof(SUM) : 0));
    FINISH_LOADS loads[CHUNKS];

    static HOOK int own_chunk() {
        return (u32)lane_id() / 4 % CHUNKS;
    }

    /* Past the edges it loads what is at them: loads with no condition can be merged. */
    template <timing now>
    HOOK void fetch(const arguments *a, index_t batch, index_t own_row, index_t run) {
        index_t chunk = run * CHUNKS + own_chunk();
        EACH_LANE (CHUNKS) {
            index_t row = own_row - own_chunk() + lane;
            loads[lane].template fetch<now>(a, batch, ROWS_ARE_WHOLE ? row : smaller(row, ROWS - 1),
                                            COLUMNS_ARE_WHOLE ? chunk
                                                              : smaller(chunk, COLUMN_CHUNKS - 1));
        }
    }

    static HOOK sum_run exchanged(sum_run sums) {
        SUM *own = (SUM *)(shared_memory() + SHARED_BYTES - EXCHANGE_BYTES) +
                   (u32)thread_id() / 4 * PITCH + lane_id() % 4 * RUN;
        sync_warp();
        store_lanes<SUM, RUN, RUN / 2>(own, sums);
        sync_warp();
        UNROLL
        for (int i = 0; i < CHUNKS; i++) {
            auto part = load_lanes<SUM, FINISH_LANES>(own + (i - own_chunk()) * PITCH +
                                                      own_chunk() * FINISH_LANES);
            EACH_LANE (FINISH_LANES) {
                sums[i * FINISH_LANES + lane] = part[lane];
            }
        }
        return sums;
    }

    /* What the thread of the exchange's row `number` has. */
    static HOOK f32 from_row(f32 own, int number) {
        return CHUNKS == 1 ? own : shuffle_from(own, lane_id() + 4 * (number - own_chunk()));
    }

    /* `of_row` is what else the hook takes, for the thread's own row. */
    template <typename... OfRow>
    HOOK void store(const arguments *a, index_t batch, index_t own_row, index_t run, sum_run sums,
                    OfRow... of_row) const {
        index_t chunk = run * CHUNKS + own_chunk();
        if constexpr (CHUNKS > 1) {
            sums = exchanged(sums);
        }
        UNROLL
        for (int i = 0; i < CHUNKS; i++) {
            index_t row = own_row - own_chunk() + i;
            lanes<SUM, FINISH_LANES> part;
            EACH_LANE (FINISH_LANES) {
                part[lane] = sums[i * FINISH_LANES + lane];
            }
            auto call = [&](OfRow... moved) {
                if ((ROWS_ARE_WHOLE || row < ROWS) &&
                    (COLUMNS_ARE_WHOLE || chunk < COLUMN_CHUNKS)) {
                    run_epilogue(loads[i], a, batch, row, chunk, part, moved...);
                }
            };
            call(from_row(of_row, i)...);
        }
    }
};

#endif
