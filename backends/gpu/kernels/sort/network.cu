/* The skeleton for short rows: a bitonic sorting network in registers.
 *
 * GROUP_THREADS of one warp share a row, and each holds ITEMS entries. An entry has a key and its
 * place, so no two are equal, which makes the sort stable. The block then stores its rows' windows
 * together, so that neighbouring threads write neighbours. */
#include "codegen/kernels/sort_key.h"

constexpr int PADDED_LENGTH = GROUP_THREADS * ITEMS;
constexpr int BLOCK_ROWS = THREADS / GROUP_THREADS;

#if KEY_BITS == 64
struct entry {
    u64 key;
    u32 own_place;

    static HOOK entry of(sort_key key, u32 place) {
        return {key, place};
    }

    HOOK u16 place() const {
        return own_place;
    }

    HOOK bool operator<(entry other) const {
        return key < other.key || (key == other.key && own_place < other.own_place);
    }

    HOOK entry of_lane(int lane_mask) const {
        return {shuffle_xor(key, lane_mask), shuffle_xor(own_place, lane_mask)};
    }

    /* To choose between whole structs, AMD's compiler would keep them in memory. */
    HOOK void take_if(bool condition, entry other) {
        key = condition ? other.key : key;
        own_place = condition ? other.own_place : own_place;
    }
};
#else
struct entry {
#if KEY_BITS == 32
    u64 packed;
#else
    u32 packed;
#endif

    static HOOK entry of(sort_key key, u32 place) {
        return {(decltype(packed))key << 4 * sizeof packed | place};
    }

    HOOK u16 place() const {
        return (u16)packed;
    }

    HOOK bool operator<(entry other) const {
        return packed < other.packed;
    }

    HOOK entry of_lane(int lane_mask) const {
        return {shuffle_xor(packed, lane_mask)};
    }

    HOOK void take_if(bool condition, entry other) {
        packed = condition ? other.packed : packed;
    }
};
#endif

/* Puts each pair of entries in order whose numbers differ in the bits of `mask`. Its highest bit is
 * `top`. A thread's own entries have consecutive numbers. */
template <int mask, int top> HOOK void order_pairs(entry *entries, int member) {
    entry others[ITEMS];
    EACH_ITEM {
        others[item] = entries[(item ^ mask) % ITEMS];
        if constexpr (top >= ITEMS) {
            others[item] = others[item].of_lane(mask / ITEMS);
        }
    }
    EACH_ITEM {
        bool takes_other;
        if constexpr (top >= ITEMS) {
            takes_other = (others[item] < entries[item]) != ((member & top / ITEMS) != 0);
        } else { /* spelt so that both of a pair make the same comparison */
            takes_other = item & top ? entries[item] < others[item] : others[item] < entries[item];
        }
        entries[item].take_if(takes_other, others[item]);
    }
}

/* Sorts each bitonic run of this length. */
template <int length> HOOK void merge_runs(entry *entries, int member) {
    if constexpr (length > 1) {
        order_pairs<length / 2, length / 2>(entries, member);
        merge_runs<length / 2>(entries, member);
    }
}

template <int length> HOOK void sort_runs(entry *entries, int member) {
    if constexpr (length > 1) {
        sort_runs<length / 2>(entries, member);
        order_pairs<length - 1, length / 2>(entries, member);
        merge_runs<length / 2>(entries, member);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    index_t first_row = (index_t)block_id(0) * BLOCK_ROWS;
    index_t own_row = smaller(first_row + (u32)thread_id() / GROUP_THREADS, ROWS - 1);
    int member = (u32)thread_id() % GROUP_THREADS;
    start_in_order(IS_SMALL);

    entry entries[ITEMS];
    EACH_ITEM {
        int place = item * GROUP_THREADS + member;
        entries[item] =
            entry::of(key_of(place < LENGTH ? load_key(a, own_row, place) : PADDING), place);
    }
    sort_runs<PADDED_LENGTH>(entries, member);

    static_assert(THREADS * ITEMS * sizeof(u16) <= SHARED_BYTES);
    u16 *places = (u16 *)shared_memory();
    EACH_ITEM {
        places[thread_id() * ITEMS + item] = entries[item].place();
    }
    sync_block();
    u32 count = COUNT;
    u32 results = smaller(BLOCK_ROWS, ROWS - first_row) * count;
#pragma unroll 4
    for (u32 result = thread_id(); result < results; result += THREADS) {
        index_t row = first_row + result / count;
        index_t place = places[result / count * PADDED_LENGTH + FIRST + result % count];
        store(a, row, result % count, load_origin(a, row, place), load_key(a, row, place));
    }
}
