/* The reduce skeleton: one or more dependent reductions over each row, and then its stores.
 *
 * A group of GROUP_THREADS works on a unit, and shares out its CHUNKS.
 * - Usually a unit is one row, a chunk is CHUNK_LANES neighbours along it, and a group's threads
 *   are neighbours too.
 * - With ACROSS_ROWS, for data that runs the other way, a unit is CHUNK_LANES rows, a chunk is one
 *   element of each, and neighbouring threads have neighbouring units.
 * With KEEPS_LOADS, a thread loads its few chunks once and holds them through all the reductions.
 *
 * A few long rows are cut into SPLITS, and take a launch for each reduction and one for the stores.
 * Launch number PASS leaves its reduction's partial results in memory; later ones combine them, in
 * a fixed order. Without splits PASS is past the last reduction, and one launch does everything. */
#include "gpu/kernels/fetched.cuh"

constexpr int BLOCK_UNITS = THREADS / GROUP_THREADS;
constexpr int MEMBER_STRIDE = ACROSS_ROWS ? BLOCK_UNITS : 1; /* in threads */
constexpr int RESULT_LANES = ACROSS_ROWS ? CHUNK_LANES : 1;

/* A thread's place in the work, and the loads that it holds. */
struct worker {
    const arguments *a;
    index_t unit; /* past the last unit, threads repeat it and store nothing */
    bool stores;
    int split;
    int member;
    CHUNK_LOADS chunk_loads[KEEPS_LOADS ? MOST_ITERATIONS : 1];
    UNIT_LOADS unit_loads;

    HOOK explicit worker(const arguments *given) : a(given) {
        u32 thread = thread_id();
        index_t wanted = (index_t)(block_id(0) / LAUNCHED_SPLITS) * BLOCK_UNITS +
                         (ACROSS_ROWS ? thread % BLOCK_UNITS : thread / GROUP_THREADS);
        unit = smaller(wanted, UNITS - 1);
        stores = wanted < UNITS;
        split = block_id(0) % LAUNCHED_SPLITS;
        member = thread / MEMBER_STRIDE % GROUP_THREADS;
    }

    /* Calls work(loads, chunk). */
    template <typename Work> HOOK void for_own_chunks(Work work) {
        index_t first = split * GROUP_THREADS + member;
        if constexpr (MOST_ITERATIONS > 0) {
            UNROLL
            for (int iteration = 0; iteration < MOST_ITERATIONS; iteration++) {
                index_t chunk = first + iteration * SPLITS * GROUP_THREADS;
                if (chunk < CHUNKS) {
                    work(chunk_loads[KEEPS_LOADS ? iteration : 0], chunk);
                }
            }
        } else {
#pragma unroll 4
            for (index_t chunk = first; chunk < CHUNKS; chunk += SPLITS * GROUP_THREADS) {
                work(chunk_loads[0], chunk);
            }
        }
    }

    template <timing now> HOOK void fetch() {
        for_own_chunks(
            [&](CHUNK_LOADS &loads, index_t chunk) { loads.fetch<now>(a, unit, chunk); });
        unit_loads.fetch<now>(a, unit);
    }
};

/* `load_operand` takes the results of the reductions before it. */
template <typename T, auto load_operand, auto combine, u64 identity_bits, bool is_long_sum>
struct reduction {
    typedef lanes<T, RESULT_LANES> result;
    static_assert(GROUP_THREADS * MEMBER_STRIDE <= WARP_SIZE || GROUP_THREADS == 1 ||
                  2 * THREADS * sizeof(result) <= SHARED_BYTES);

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
    template <int count>
    static HOOK void add_compensated(lanes<T, count> &total, lanes<T, count> &lost,
                                     lanes<T, count> more) {
        EACH_LANE (count) {
            T addend = more[lane] + lost[lane];
            T grown = total[lane] + addend;
            T error = addend - (grown - total[lane]);
            lost[lane] = error - error == 0 ? error : 0;
            total[lane] = grown;
        }
    }

    /* Gives every member the whole group's result: by shuffles within a warp, and through shared
     * memory between warps. Reductions use its halves in turn, so each needs only one barrier. */
    static HOOK result across_group(result own, int number) {
        constexpr int span = GROUP_THREADS * MEMBER_STRIDE;
        UNROLL
        for (int distance = MEMBER_STRIDE; distance < span && distance < WARP_SIZE; distance *= 2) {
            EACH_LANE (RESULT_LANES) {
                own[lane] = combine(own[lane], (T)shuffle_xor(+(T)own[lane], distance));
            }
        }
        constexpr int stride = MEMBER_STRIDE > WARP_SIZE ? MEMBER_STRIDE : WARP_SIZE;
        if constexpr (stride < span) {
            result *posted = (result *)(shared_memory() + number % 2 * SHARED_BYTES / 2);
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

    template <typename... Results> static HOOK result of_chunks(worker &self, Results... earlier) {
        lanes<T, CHUNK_LANES> total = identity<CHUNK_LANES>();
        lanes<T, CHUNK_LANES> lost = total;
        self.for_own_chunks([&](const CHUNK_LOADS &loads, index_t chunk) {
            auto more = loads.call<load_operand>(self.a, self.unit, chunk, earlier...);
            if constexpr (is_long_sum) {
                add_compensated(total, lost, more);
            } else {
                absorb(total, more);
            }
        });
        UNROLL
        for (int half = CHUNK_LANES / 2; half >= RESULT_LANES; half /= 2) {
            EACH_LANE (half) {
                total[lane] = combine(total[lane], total[lane + half]);
            }
        }
        result own;
        EACH_LANE (RESULT_LANES) {
            own[lane] = total[lane];
        }
        return across_group(own, sizeof...(Results));
    }

#if SPLITS > 1
    /* [reduction][unit][split], with room for the widest type. */
    static HOOK result *partial(const worker &self, int number, int split) {
        const arguments *a = self.a;
        return (result *)(a->partials +
                          ((number * UNITS + self.unit) * SPLITS + split) * RESULT_LANES);
    }

    static HOOK result of_partials(const worker &self, int number) {
        result own = identity<RESULT_LANES>();
        for (int split = self.member; split < SPLITS; split += GROUP_THREADS) {
            absorb(own, *partial(self, number, split));
        }
        return across_group(own, number);
    }
#endif
};

/* A result as hooks take it. */
template <typename T> HOOK auto as_input(lanes<T, RESULT_LANES> result) {
    if constexpr (ACROSS_ROWS) {
        return result;
    } else {
        return result[0];
    }
}

/* Runs the reductions that are left, gathering their results as arguments, and then the stores. */
template <typename... Reductions> struct sequence {
    template <typename... Results> static HOOK void run(worker &self, Results... results) {
        if (!self.stores) {
            return;
        }
        if (self.split == 0 && self.member == 0) {
            self.unit_loads.call<store_unit>(self.a, self.unit, results...);
        }
        self.for_own_chunks([&](const CHUNK_LOADS &loads, index_t chunk) {
            loads.call<store_chunk>(self.a, self.unit, chunk, results...);
        });
    }
};

template <typename Next, typename... Rest> struct sequence<Next, Rest...> {
    template <typename... Results> static HOOK void run(worker &self, Results... results) {
        constexpr int number = sizeof...(Results);
        if constexpr (SPLITS == 1) {
            sequence<Rest...>::run(self, results..., as_input(Next::of_chunks(self, results...)));
        } else if constexpr (number < PASS) {
            sequence<Rest...>::run(self, results..., as_input(Next::of_partials(self, number)));
        } else {
            auto result = Next::of_chunks(self, results...);
            if (self.stores && self.member == 0) {
                *Next::partial(self, number, self.split) = result;
            }
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    worker self(&held);
    self.fetch<EARLY>();
    start_in_order(IS_SMALL);
    self.fetch<LATE>();
    sequence<REDUCTIONS>::run(self);
}
