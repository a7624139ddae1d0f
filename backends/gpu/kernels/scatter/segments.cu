/* The skeleton for a scatter whose UPDATES are sorted by place. Those of one place are a segment. A
 * thread takes one of the CHUNKS of a slice, for each segment that starts in its RUN of the list.
 * It has ITEMS updates in flight.
 *
 * So that no thread is left with a long segment, earlier launches build LEVELS of partial totals.
 * An entry of level 0 is an update, and one of a higher level is the total of FAN entries below
 * it, if those all have one place. Launch number LEVEL fills that level, and 0 the data. */
#include "gpu/kernels/carry.cuh"
#include "gpu/kernels/fetched.cuh"

typedef lanes<ELEMENT, CHUNK_LANES> values;

/* The updates that one entry stands for. */
HOOK constexpr index_t span(int level) {
    index_t updates = 1;
    for (; level > 0; level--) {
        updates *= FAN;
    }
    return updates;
}

struct worker {
    const arguments *a;
    index_t batch, chunk;

    HOOK index_t place(index_t at) const {
        return a->places[batch * UPDATES + at];
    }

#if LEVELS > 0
    /* [batch][each level's entries][chunk] */
    HOOK values &partial(int level, index_t at) const {
        at += batch * (UPDATES / (FAN - 1));
        for (int below = 1; below < level; below++) {
            at += UPDATES / span(below);
        }
        return ((values *)a->partials)[at * CHUNKS + chunk];
    }
#endif

    /* Each load that another depends on is made for all of them first. */
    template <int level> HOOK void load_entries(const index_t *at, values *loaded) const {
        if constexpr (level == 0) {
            index_t numbers[ITEMS];
            UPDATE_LOADS loads[ITEMS];
            EACH_ITEM {
                numbers[item] = a->numbers[batch * UPDATES + at[item]];
                loads[item].fetch<EARLY_AND_LATE>(a, batch, numbers[item]);
            }
            EACH_ITEM {
                loaded[item] = loads[item].call<load_update>(a, batch, numbers[item], chunk);
            }
        } else {
#if LEVELS > 0
            EACH_ITEM {
                loaded[item] = partial(level, at[item]);
            }
#endif
        }
    }

    /* Adds `count` entries from `from` on, leaving out `gap` of them at `gap_start`. */
    template <int level>
    HOOK void add_entries(carry_of<CHUNK_LANES> &sum, index_t from, index_t count,
                          index_t gap_start = 0, index_t gap = 0) const {
        for (index_t done = 0; done < count; done += ITEMS) {
            index_t at[ITEMS];
            EACH_ITEM {
                at[item] = from + smaller(done + item, count - 1);
                at[item] += at[item] < gap_start ? 0 : gap;
            }
            values loaded[ITEMS];
            load_entries<level>(at, loaded);
            UNROLL
            for (int half = 1; half < ITEMS; half *= 2) {
                UNROLL
                for (int i = 0; i < ITEMS; i += 2 * half) {
                    if (done + i + half < count) {
                        loaded[i] = preceded(loaded[i], loaded[i + half]);
                    }
                }
            }
            sum.advance(loaded[0]);
        }
    }

    /* Adds a range of one level, taking its middle from the levels above. */
    template <int level>
    HOOK void add_range(carry_of<CHUNK_LANES> &sum, index_t from, index_t to) const {
        index_t first = (from + FAN - 1) / FAN;
        index_t above = level < LEVELS ? larger(to / FAN - first, 0) : 0;
        add_entries<level>(sum, from, to - from - above * FAN, first * FAN, above * FAN);
        if constexpr (level < LEVELS) {
            if (above > 0) {
                add_range<level + 1>(sum, first, first + above);
            }
        }
    }

    /* Doubles its steps until it has passed the end, and then halves them. */
    HOOK index_t segment_end(index_t start) const {
        index_t own = place(start), last = start, step = 1;
        for (; step < UPDATES - last && place(last + step) == own; step *= 2) {
            last += step;
        }
        for (step /= 2; step > 0; step /= 2) {
            last += step < UPDATES - last && place(last + step) == own ? step : 0;
        }
        return last + 1;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    index_t thread = (index_t)block_id(0) * THREADS + thread_id();
    index_t run = residue(quotient(thread, CHUNKS), RUNS);
    const worker self = {a, quotient(thread, CHUNKS * RUNS), residue(thread, CHUNKS)};

    start_in_order(IS_SMALL);
    if (self.batch >= BATCH) {
        return;
    }
#if LEVEL > 0
    if (self.place(run * span(LEVEL)) == self.place((run + 1) * span(LEVEL) - 1)) {
        carry_of<CHUNK_LANES> sum;
        self.add_entries<LEVEL - 1>(sum, run * FAN, FAN);
        self.partial(LEVEL, run) = sum.total;
    }
#else
    index_t start = run * RUN;
    const index_t limit = smaller(start + RUN, UPDATES);
    while (start > 0 && start < limit && self.place(start) == self.place(start - 1)) {
        start++;
    }
    while (start < limit) {
        index_t place = self.place(start), end = self.segment_end(start);
        OLD_VALUE old;
        old.fetch<LATE>(a, self.batch, place, self.chunk);
        carry_of<CHUNK_LANES> sum;
        self.add_range<0>(sum, start, end);
        old.call<store_total>(a, self.batch, place, self.chunk, sum.total);
        start = end;
    }
#endif
}
