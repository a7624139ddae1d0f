/* The reduce skeleton: one or more dependent reductions over each row, and then its stores.
 *
 * A group of GROUP_THREADS works on a unit, and shares out its CHUNKS.
 * - Usually a unit is one row, a chunk is CHUNK_LANES neighbours along it, and a group's threads
 *   are neighbours too.
 * - With INTERLEAVES, for rows that take turns in memory, neighbouring threads have neighbouring
 *   units. If each turn is one element, ACROSS_ROWS holds too: a unit is CHUNK_LANES rows, and a
 *   chunk is one element of each.
 * A sweep over the chunks does as many reductions as need none of each other's results. With
 * KEEPS_LOADS, a thread loads its few chunks once and holds them through all the sweeps.
 *
 * A long row is cut into SPLITS, each for a block. With IN_CLUSTER those read each other's results
 * from shared memory. Otherwise there is a launch for each sweep and one for the stores: launch
 * number PASS leaves its partial results in memory, and later ones combine them. Either way the
 * order is fixed. Where one launch does everything, PASS is past the last sweep. */
#include "gpu/kernels/fetched.cuh"

constexpr int BLOCK_UNITS = THREADS / GROUP_THREADS;
constexpr int MEMBER_STRIDE = INTERLEAVES ? BLOCK_UNITS : 1; /* in threads */
constexpr int RESULT_LANES = ACROSS_ROWS ? CHUNK_LANES : 1;
constexpr int CHUNK_STRIDE = SPLITS * GROUP_THREADS;

/* Shared memory has two places for each thread's result, and then a cluster's for each reduction
 * of each unit. */
constexpr int RESULT_BYTES = RESULT_LANES * sizeof(u64);
constexpr int POSTED_BYTES = THREADS * RESULT_BYTES;

/* A thread's place in the work, and the loads that it holds. */
struct worker {
    const arguments *a;
    index_t unit; /* past the last unit, threads repeat it and store nothing */
    bool stores;
    int split;
    int member;
    int block_unit;
    CHUNK_LOADS chunk_loads[KEEPS_LOADS ? MOST_ITERATIONS : 1];
    UNIT_LOADS unit_loads;

    HOOK explicit worker(const arguments *given) : a(given) {
        u32 thread = thread_id();
        block_unit = INTERLEAVES ? thread % BLOCK_UNITS : thread / GROUP_THREADS;
        index_t wanted = (index_t)(block_id(0) / LAUNCHED_SPLITS) * BLOCK_UNITS + block_unit;
        unit = smaller(wanted, UNITS - 1);
        stores = wanted < UNITS;
        split = block_id(0) % LAUNCHED_SPLITS;
        member = thread / MEMBER_STRIDE % GROUP_THREADS;
    }

    /* Calls work(loads, chunk). */
    template <typename Work> HOOK void for_own_chunks(Work work) {
        index_t first = split * GROUP_THREADS + member;
        if constexpr (BATCH > 0) {
#pragma unroll 1
            for (; first + (BATCH - 1) * CHUNK_STRIDE < CHUNKS; first += BATCH * CHUNK_STRIDE) {
                for_batch<BATCH, true>(first, work);
            }
            for_batch<BATCH - 1, false>(first, work);
        } else if constexpr (MOST_ITERATIONS > 0) {
            UNROLL
            for (int iteration = 0; iteration < MOST_ITERATIONS; iteration++) {
                index_t chunk = first + iteration * CHUNK_STRIDE;
                if (chunk < CHUNKS) {
                    work(chunk_loads[KEEPS_LOADS ? iteration : 0], chunk);
                }
            }
        } else {
#pragma unroll 4
            for (index_t chunk = first; chunk < CHUNKS; chunk += CHUNK_STRIDE) {
                work(chunk_loads[0], chunk);
            }
        }
    }

    /* The loads of several chunks go out together, since none could move above a store. */
    template <int count, bool is_whole, typename Work>
    HOOK void for_batch(index_t first, Work work) const {
        CHUNK_LOADS loads[count];
        EACH_LANE (count) {
            if (is_whole || first + lane * CHUNK_STRIDE < CHUNKS) {
                loads[lane].template fetch<EARLY_AND_LATE>(a, unit, first + lane * CHUNK_STRIDE);
            }
        }
        EACH_LANE (count) {
            if (is_whole || first + lane * CHUNK_STRIDE < CHUNKS) {
                work(loads[lane], first + lane * CHUNK_STRIDE);
            }
        }
    }

    template <timing now> HOOK void fetch() {
        if constexpr (KEEPS_LOADS) {
            for_own_chunks(
                [&](CHUNK_LOADS &loads, index_t chunk) { loads.fetch<now>(a, unit, chunk); });
        }
        unit_loads.fetch<now>(a, unit);
    }
};

/* `load_operand` takes the results of the sweeps before it. */
template <int number, typename T, auto load_operand, auto combine, u64 identity_bits,
          bool is_long_sum>
struct reduction {
    typedef lanes<T, RESULT_LANES> result;
    static_assert(GROUP_THREADS * MEMBER_STRIDE <= WARP_SIZE || GROUP_THREADS == 1 ||
                  2 * POSTED_BYTES <= SHARED_BYTES);

    lanes<T, CHUNK_LANES> running = identity<CHUNK_LANES>();
    lanes<T, CHUNK_LANES> lost = identity<CHUNK_LANES>();
    result whole;

    template <int count> static HOOK lanes<T, count> identity() {
        u64 bits = identity_bits;
        T value;
        COPY_BITS(value, bits);
        return splat<count>(value);
    }

    template <int count> static HOOK void absorb(lanes<T, count> &total, lanes<T, count> more) {
        EACH_LANE (count) {
            total[lane] = combine(total[lane], more[lane]);
        }
    }

    /* Kahan's summation: what one addition loses joins the next, while the total is finite. */
    HOOK void add_compensated(lanes<T, CHUNK_LANES> more) {
        EACH_LANE (CHUNK_LANES) {
            T addend = more[lane] + lost[lane];
            T grown = running[lane] + addend;
            T error = addend - (grown - running[lane]);
            lost[lane] = error - error == 0 ? error : 0;
            running[lane] = grown;
        }
    }

    /* Gives every member the whole group's result: by shuffles within a warp, and through shared
     * memory between warps. Reductions use its halves in turn, so each needs only one barrier. */
    static HOOK result across_group(result own) {
        constexpr int span = GROUP_THREADS * MEMBER_STRIDE;
        UNROLL
        for (int distance = MEMBER_STRIDE; distance < span && distance < WARP_SIZE; distance *= 2) {
            EACH_LANE (RESULT_LANES) {
                own[lane] = combine(own[lane], (T)shuffle_xor(+(T)own[lane], distance));
            }
        }
        constexpr int stride = MEMBER_STRIDE > WARP_SIZE ? MEMBER_STRIDE : WARP_SIZE;
        if constexpr (stride < span) {
            result *posted = (result *)(shared_memory() + number % 2 * POSTED_BYTES);
            posted[thread_id()] = own;
            sync_block();
            int first = thread_id() / span * span + thread_id() % MEMBER_STRIDE;
            own = posted[first];
            UNROLL
            for (int other = stride; other < span; other += stride) {
                absorb(own, posted[first + other]);
            }
        }
        return own;
    }

    template <typename... Results>
    HOOK void take(const worker &self, const CHUNK_LOADS &loads, index_t chunk,
                   Results... earlier) {
        auto more = loads.call<load_operand>(self.a, self.unit, chunk, earlier...);
        if constexpr (is_long_sum) {
            add_compensated(more);
        } else {
            absorb(running, more);
        }
    }

    /* From what each thread has taken to the result of its block's split. */
    HOOK void finish_split() {
        UNROLL
        for (int half = CHUNK_LANES / 2; half >= RESULT_LANES; half /= 2) {
            EACH_LANE (half) {
                running[lane] = combine(running[lane], running[lane + half]);
            }
        }
        EACH_LANE (RESULT_LANES) {
            whole[lane] = running[lane];
        }
        whole = across_group(whole);
    }

#if IN_CLUSTER
    static HOOK result *partial(const worker &self) {
        static_assert(2 * POSTED_BYTES + (number + 1) * BLOCK_UNITS * RESULT_BYTES <= SHARED_BYTES);
        return (result *)(shared_memory() + 2 * POSTED_BYTES +
                          (number * BLOCK_UNITS + self.block_unit) * RESULT_BYTES);
    }

    HOOK void post(const worker &self) const {
        if (self.member == 0) {
            *partial(self) = whole;
        }
    }

    HOOK void gather(const worker &self) {
        whole = *cluster_shared(partial(self), 0);
        UNROLL
        for (int split = 1; split < SPLITS; split++) {
            absorb(whole, *cluster_shared(partial(self), split));
        }
    }
#elif SPLITS > 1
    /* [reduction][unit][split], with room for the widest type. */
    static HOOK result *partial(const worker &self, int split) {
        const arguments *a = self.a;
        return (result *)(a->partials +
                          ((number * UNITS + self.unit) * SPLITS + split) * RESULT_LANES);
    }

    HOOK void post(const worker &self) const {
        if (self.stores && self.member == 0) {
            *partial(self, self.split) = whole;
        }
    }

    HOOK void gather(const worker &self) {
        result own = identity<RESULT_LANES>();
        for (int split = self.member; split < SPLITS; split += GROUP_THREADS) {
            absorb(own, *partial(self, split));
        }
        whole = across_group(own);
    }
#endif

    /* The result as hooks take it. */
    HOOK auto as_input() const {
        if constexpr (ACROSS_ROWS) {
            return whole;
        } else {
            return whole[0];
        }
    }
};

template <typename... Reductions> struct sweep : Reductions... {
    template <typename... Results> HOOK void reduce_split(worker &self, Results... earlier) {
        self.for_own_chunks([&](const CHUNK_LOADS &loads, index_t chunk) {
            (static_cast<Reductions *>(this)->take(self, loads, chunk, earlier...), ...);
        });
        (Reductions::finish_split(), ...);
    }

    /* Does what this launch has to of sweep `number`, and then of those in `Rest`. */
    template <int number, typename Rest, typename... Results>
    HOOK void run(worker &self, Results... earlier) {
        if constexpr (SPLITS == 1) {
            reduce_split(self, earlier...);
        } else if constexpr (IN_CLUSTER || number == PASS) {
            reduce_split(self, earlier...);
            (Reductions::post(self), ...);
        }
        if constexpr (number < PASS) {
#if IN_CLUSTER
            arrive_cluster();
            wait_cluster();
#endif
            if constexpr (SPLITS > 1) {
                (Reductions::gather(self), ...);
            }
            Rest::template run<number + 1>(self, earlier..., Reductions::as_input()...);
        }
    }
};

/* Runs the sweeps that are left, gathering their results as arguments, and then the stores. */
template <typename... Sweeps> struct sequence {
    template <int, typename... Results> static HOOK void run(worker &self, Results... results) {
#if IN_CLUSTER
        arrive_cluster_relaxed();
#endif
        if (self.stores) {
            if (self.split == 0 && self.member == 0) {
                self.unit_loads.call<store_unit>(self.a, self.unit, results...);
            }
            self.for_own_chunks([&](const CHUNK_LOADS &loads, index_t chunk) {
                loads.call<store_chunk>(self.a, self.unit, chunk, results...);
            });
        }
#if IN_CLUSTER
        wait_cluster(); /* a block must outlive the others' reads of its memory */
#endif
    }
};

template <typename Next, typename... Rest> struct sequence<Next, Rest...> {
    template <int number, typename... Results>
    static HOOK void run(worker &self, Results... results) {
        Next().template run<number, sequence<Rest...>>(self, results...);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    worker self(&held);
    self.fetch<EARLY>();
    start_in_order(IS_SMALL);
    self.fetch<LATE>();
    sequence<REDUCTIONS>::run<0>(self);
}
