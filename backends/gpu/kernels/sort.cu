/* The sort skeleton: a merge sort in which each element finds its own place.
 *
 * To merge two sorted runs, an element counts, by binary search, those of the other run that come
 * before it, and moves to that count plus its place in its own. A block sorts THREADS elements that
 * way in shared memory. Longer rows then take a launch for each doubling, from runs of length RUN,
 * through global memory. The last launch makes the stores. */

struct entry {
    KEY key;
    i64 origin;
};

/* NaN is the greatest. */
HOOK bool is_less(KEY first, KEY second) {
    return first < second || (second != second && first == first);
}

/* Equal keys keep their order. */
HOOK bool comes_before(const entry &first, const entry &second) {
    bool less = is_less(first.key, second.key);
    bool greater = is_less(second.key, first.key);
    return less || greater ? greater == DESCENDING : first.origin < second.origin;
}

/* Where the entry at `place` goes when the sorted runs among `count` are merged in pairs. */
HOOK index_t merged_place(const entry *entries, index_t count, index_t run, index_t place) {
    entry own = entries[place];
    index_t own_start = place & -run;
    index_t other_start = smaller(own_start ^ run, count);
    index_t low = other_start;
    index_t high = other_start + smaller(run, count - other_start);
    while (low < high) {
        index_t middle = low + (high - low) / 2;
        if (comes_before(entries[middle], own)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return (own_start & ~run) + (place - own_start) + (low - other_start);
}

#if RUN == 1
/* Gives the entry that belongs at this thread's place among the block's `count`. */
HOOK entry sort_block(entry own, int count) {
    static_assert(THREADS * sizeof(entry) <= SHARED_BYTES);
    entry *entries = (entry *)shared_memory();
    index_t place = thread_id();
    for (int run = 1; run < count; run *= 2) {
        entries[place] = own;
        sync_block();
        place = place < count ? merged_place(entries, count, run, place) : place;
        sync_block();
    }
    entries[place] = own;
    sync_block();
    return entries[thread_id()];
}
#endif

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    index_t row = quotient(block_id(0), ROW_BLOCKS);
    index_t first = residue(block_id(0), ROW_BLOCKS) * THREADS;
    index_t place = first + thread_id();
    start_in_order();

#if RUN == 1
    entry own = {place < LENGTH ? load_key(a, row, place) : KEY(), place};
    own = sort_block(own, smaller(THREADS, LENGTH - first));
    if (place >= LENGTH) {
        return;
    }
#else
    if (place >= LENGTH) {
        return;
    }
    const entry *runs = (const entry *)a->runs + row * LENGTH;
    entry own = runs[place];
    place = merged_place(runs, LENGTH, RUN, place);
#endif

#if IS_LAST
    store_sorted(a, row, place, own.origin);
#else
    ((entry *)a->merged)[row * LENGTH + place] = own;
#endif
}
