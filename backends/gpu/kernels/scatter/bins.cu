/* The skeleton for a scatter in which a group of threads combines the updates of one bucket of
 * places in shared memory. Either each of the BATCH has one bucket, or IS_PARTITIONED: then there
 * is no batch, and a bucket's updates are its runs in the list that partition.cu has made.
 *
 * Too many updates for one block are cut into pieces. So the launches are:
 *
 *     TAKES_BUCKETS   each group of GROUP_THREADS stores the totals of a bucket that is not cut
 *     TAKES_PIECES    a block for each of the PIECES leaves its totals in `partials`
 *     FOLDS           the blocks of a bucket's pieces share its cells, and combine those totals */
#include "gpu/kernels/scatter/buckets.cuh"

#include "gpu/kernels/scatter/bins.cuh"

#define ROLLED _Pragma("unroll 1")

constexpr int BLOCK_BUCKETS = THREADS / GROUP_THREADS;

HOOK int bucket_in_block() {
    return BLOCK_BUCKETS > 1 ? (u32)thread_id() / GROUP_THREADS : 0;
}

HOOK int member() {
    return (u32)thread_id() % GROUP_THREADS;
}

/* Some of a bucket's updates, counted in packs. */
struct share {
    index_t batch, bucket;
    index_t from, to;
};

/* A share of a bucket that is cut into `count`. */
struct alignas(16) piece {
    i32 bucket, from, to;
    u16 rank, count;
};

struct block_memory {
    bins totals[BLOCK_BUCKETS];
#if IS_PARTITIONED
    /* Of THREADS runs: where each ends in the bucket, and what leads from there to the list. */
    int ends[THREADS], shifts[THREADS];
    int room[WARPS];
#endif

    HOOK bins &own_totals() {
        return totals[bucket_in_block()];
    }
};

/* ---- Where the updates are ---- */

#if IS_PARTITIONED
HOOK int run_start(const arguments *a, index_t bucket, index_t tile) {
    return tile < TILES ? a->starts[bucket * TILES + tile] : 0;
}

/* Lists the runs from tile `first` on, which begin at `start` in the bucket. Gives their end. */
HOOK int list_runs(const arguments *a, block_memory &shared, index_t bucket, int first, int start) {
    const index_t tile = smaller(first + thread_id(), TILES);
    const int offset = run_start(a, bucket, tile);
    const int length = run_start(a, bucket + 1, tile) - offset;
    const block_sum lengths(length, shared.room);
    shared.ends[thread_id()] = start + lengths.before + length;
    shared.shifts[thread_id()] = tile * TILE_PACKS + offset - (start + lengths.before);
    sync_block();
    return start + lengths.total;
}

/* The end of the first listed run that ends after a position. Its shift lies THREADS further. */
HOOK const int *run_at(const block_memory &shared, int position) {
    const int *end = shared.ends;
    UNROLL
    for (int step = THREADS / 2; step > 0; step /= 2) {
        end = end[step - 1] <= position ? end + step : end;
    }
    return end;
}

/* The first border between the listed runs that is not before a position. Only there does a cut
 * part the same updates every time. */
HOOK int border_from(const block_memory &shared, int position, int start, int end) {
    return position <= start                  ? start
           : position >= end || !TAKES_PIECES ? end
                                              : *run_at(shared, position - 1);
}

/* With the buckets laid end to end, each multiple of PIECE_LENGTH starts a piece, which is empty if
 * its bucket is not cut. This describes those of one bucket, and gives what is left of that. */
HOOK share cut_bucket(const arguments *a, block_memory &shared, index_t bucket) {
#if MAY_CUT
    int before = 0, through = 0;
    ROLLED
    for (index_t tile = thread_id(); tile < TILES; tile += THREADS) {
        before += run_start(a, bucket, tile);
        through += run_start(a, bucket + 1, tile);
    }
    const int start = block_sum(before, shared.room).total;
    const int length = block_sum(through, shared.room).total - start;
    const int first = quotient(start + PIECE_LENGTH - 1, PIECE_LENGTH);
    const int count = quotient(start + length + PIECE_LENGTH - 1, PIECE_LENGTH) - first;
    const bool is_cut = length > 2 * PIECE_LENGTH;
    const int described = (bucket + 1) * BUCKET_PLACES >= PLACES ? PIECES - first : count;
    ROLLED
    for (int rank = thread_id(); rank < described; rank += THREADS) {
        const int from = (first + rank) * PIECE_LENGTH - start;
        ((piece *)a->pieces)[first + rank] = {(i32)bucket, rank == 0 ? 0 : from,
                                              (i32)(from + PIECE_LENGTH), (u16)rank,
                                              (u16)(is_cut && rank < count ? count : 0)};
    }
    return {0, bucket, 0, is_cut ? 0 : length};
#else
    return {0, bucket, 0, TILES * TILE_PACKS};
#endif
}
#endif

#if !TAKES_BUCKETS
HOOK piece own_piece(const arguments *a) {
#if IS_PARTITIONED
    return ((const piece *)a->pieces)[block_id(0)];
#else
    const u16 rank = residue(block_id(0), PIECES);
    const i32 from = smaller(rank * PIECE_LENGTH, UPDATES);
    return {0, from, (i32)smaller(from + PIECE_LENGTH, UPDATES), rank, (u16)PIECES};
#endif
}
#endif

/* ---- Taking updates ---- */

/* The points of one pack, each for a thread. */
constexpr int POINTS = REPLACES ? 1 : CHUNKS;

/* Takes ITEMS updates, from points that lie GROUP_THREADS apart. Their loads all come first. */
template <int pass>
HOOK void take_points(const arguments *a, block_memory &shared, index_t batch, index_t first,
                      index_t end, int headroom) {
    index_t numbers[ITEMS];
    int chunks[ITEMS];
    EACH_ITEM {
        index_t point = smaller(first + item / PACK * GROUP_THREADS, end - 1);
        numbers[item] = quotient(point, POINTS);
        chunks[item] = residue(point, POINTS);
    }
#if IS_PARTITIONED
    entry entries[ITEMS];
    UNROLL
    for (int item = 0; item < ITEMS; item += PACK) {
        const index_t at = numbers[item] + run_at(shared, numbers[item])[THREADS];
        const pack loaded = load_pack(a->entries, at);
        EACH_LANE (PACK) {
            entries[item + lane] = loaded[lane];
            numbers[item + lane] = quotient(at, TILE_PACKS) * TILE + loaded[lane].number;
        }
    }
#else
    PLACE_LOADS loads[ITEMS];
    EACH_ITEM {
        loads[item].fetch<EARLY_AND_LATE>(a, batch, numbers[item]);
    }
#endif
#if !REPLACES
    values updates[ITEMS];
#if CARRIES_UPDATES
    EACH_ITEM {
        updates[item] = entries[item].update;
    }
#else
    load_updates(a, batch, numbers, chunks, updates);
#endif
#endif
    EACH_ITEM {
#if IS_PARTITIONED
        const int place = entries[item].place;
#else
        const int place = loads[item].call<find_place>(a, batch, numbers[item]);
#endif
        if (first + item / PACK * GROUP_THREADS < end && (PACK == 1 || place != PADDING)) {
#if REPLACES
            shared.own_totals().take(place, numbers[item]);
#else
            shared.own_totals().take<pass>(place * CHUNKS + chunks[item], updates[item], headroom);
#endif
        }
    }
}

template <int pass>
HOOK void take_range(const arguments *a, block_memory &shared, share own, int headroom) {
    ROLLED
    for (index_t first = own.from * POINTS + member(); first < own.to * POINTS;
         first += ITEMS / PACK * GROUP_THREADS) {
        take_points<pass>(a, shared, own.batch, first, own.to * POINTS, headroom);
    }
}

template <int pass>
HOOK void take_share(const arguments *a, block_memory &shared, share own, int headroom) {
#if IS_PARTITIONED
    ROLLED
    for (int first = 0, start = 0; first < TILES && start < own.to; first += THREADS) {
        const bool are_listed = pass > 0 && TILES <= THREADS;
        const int end =
            are_listed ? shared.ends[THREADS - 1] : list_runs(a, shared, own.bucket, first, start);
        take_range<pass>(a, shared,
                         {0, own.bucket, border_from(shared, own.from, start, end),
                          border_from(shared, own.to, start, end)},
                         headroom);
        start = end;
    }
#else
    take_range<pass>(a, shared, own, headroom);
#endif
    sync_block();
    if constexpr (pass + 1 < PASSES) {
        take_share<pass + 1>(a, shared, own, headroom);
    }
}

/* Fills the block's bins, and gives their headroom. */
HOOK int fill_bins(const arguments *a, block_memory &shared, share own) {
    static_assert(sizeof(block_memory) <= SHARED_BYTES || FOLDS);
    for (int word = thread_id(); word < (int)(sizeof shared.totals / sizeof(u32));
         word += THREADS) {
        ((u32 *)shared.totals)[word] = 0;
    }
    sync_block();
    /* A piece may grow by a run. */
    u32 most = (own.to - own.from + (TAKES_PIECES ? TILE_PACKS : 0)) * PACK;
    UNROLL
    for (int shift = 1; shift < 32; shift *= 2) {
        most |= most >> shift;
    }
    const int headroom = count_bits(most);
    take_share<0>(a, shared, own, headroom);
    return headroom;
}

/* ---- Storing totals ---- */

#if !TAKES_PIECES
/* The store of one cell's total, in two steps, so that the loads of several can overlap. */
struct pending_store {
    index_t place;
    int chunk;
    bool is_wanted;
    values total;
    OLD_VALUE old;

    HOOK void start(const arguments *a, share own, u32 cell, partial result) {
        place = own.bucket * BUCKET_PLACES + cell / CHUNKS;
        chunk = cell % CHUNKS;
        is_wanted = cell < CELLS && place < PLACES;
#if REPLACES
        is_wanted &= result > 0;
        if (is_wanted) {
            UPDATE_LOADS loads;
            loads.fetch<EARLY_AND_LATE>(a, own.batch, result - 1);
            total = loads.call<load_update>(a, own.batch, result - 1, chunk);
        }
#else
        total = result;
#endif
        old.fetch<LATE>(a, own.batch, smaller(place, PLACES - 1), chunk);
    }

    HOOK void finish(const arguments *a, share own) const {
        if (is_wanted) {
            old.call<store_total>(a, own.batch, place, chunk, total);
        }
    }
};
#endif

/* ---- The launches ---- */

#if TAKES_BUCKETS
HOOK void work(const arguments *a, block_memory &shared) {
#if IS_PARTITIONED
    const share own = cut_bucket(a, shared, block_id(0));
    if (own.to == 0) {
        return;
    }
#else
    const index_t batch = (index_t)block_id(0) * BLOCK_BUCKETS + bucket_in_block();
    const share own = {batch, 0, 0, batch < BATCH ? UPDATES : 0};
#endif
    const int headroom = fill_bins(a, shared, own);
    ROLLED
    for (int first = member(); first < CELLS && own.to > 0; first += ITEMS * GROUP_THREADS) {
        pending_store stores[ITEMS];
        EACH_ITEM {
            const int cell = first + item * GROUP_THREADS;
            stores[item].start(a, own, cell,
                               shared.own_totals().total(smaller(cell, CELLS - 1), headroom));
        }
        EACH_ITEM {
            stores[item].finish(a, own);
        }
    }
}
#elif TAKES_PIECES
HOOK void work(const arguments *a, block_memory &shared) {
    const piece part = own_piece(a);
    if (part.count == 0) {
        return;
    }
    const int headroom =
        fill_bins(a, shared, {quotient(block_id(0), PIECES), part.bucket, part.from, part.to});
    ROLLED
    for (int cell = thread_id(); cell < CELLS; cell += THREADS) {
        ((partial *)a->partials)[(index_t)block_id(0) * CELLS + cell] =
            shared.own_totals().total(cell, headroom);
    }
}
#else
/* So many neighbouring threads share a cell's partials that each has only a few. */
HOOK partial fold_cell(const partial *partials, int count, int sharers) {
    folder folded;
    ROLLED
    for (int first = thread_id() % sharers; first < count; first += ITEMS * sharers) {
        partial parts[ITEMS];
        EACH_ITEM {
            parts[item] = partials[smaller(first + item * sharers, count - 1) * CELLS];
        }
        EACH_ITEM {
            if (first + item * sharers < count) {
                folded.advance(parts[item]);
            }
        }
    }
    for (int distance = 1; distance < sharers; distance *= 2) {
        folded.join(distance);
    }
    return folded.total();
}

HOOK void work(const arguments *a, block_memory &) {
    const piece part = own_piece(a);
    if (part.count == 0) {
        return;
    }
    const share own = {quotient(block_id(0), PIECES), part.bucket};
    const partial *partials =
        (const partial *)a->partials + ((index_t)block_id(0) - part.rank) * CELLS;
    const int end = (part.rank + 1) * CELLS / part.count;
    int sharers = 1;
    while (sharers < WARP_SIZE && sharers * ITEMS < part.count) {
        sharers *= 2;
    }
    ROLLED
    for (int first = part.rank * CELLS / part.count; first < end; first += THREADS / sharers) {
        const int cell = first + thread_id() / sharers;
        const partial total = fold_cell(partials + smaller(cell, end - 1), part.count, sharers);
        if (cell < end && thread_id() % sharers == 0) {
            pending_store store;
            store.start(a, own, cell, total);
            store.finish(a, own);
        }
    }
}
#endif

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    start_in_order(IS_SMALL);
    work(&held, *(block_memory *)shared_memory());
}
