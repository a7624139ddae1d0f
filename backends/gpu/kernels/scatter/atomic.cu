/* The skeleton for a scatter whose combiner gives the same bits in any order: a sum of integers, a
 * maximum or a minimum. Each thread applies ITEMS of the POINTS by atomic instructions. */
#include "gpu/kernels/fetched.cuh"

template <bool is_greatest, typename T> HOOK void atomic_extreme(T *element, T update) {
    is_greatest ? atomic_max(element, update) : atomic_min(element, update);
}

/* The bits of positive floats are in the order of signed integers, and those of negative ones in
 * the reverse order of unsigned ones. A NaN is stored as bits that nothing displaces. */
template <bool is_greatest, typename Signed, typename Unsigned, typename Float>
HOOK void atomic_float_extreme(Float *element, Float update) {
    Signed bits;
    COPY_BITS(bits, update);
    bits = update == update ? bits : (Signed)(~(Unsigned)0 >> is_greatest);
    if (bits >= 0) {
        atomic_extreme<is_greatest>((Signed *)element, bits);
    } else {
        atomic_extreme<!is_greatest>((Unsigned *)element, (Unsigned)bits);
    }
}

template <bool is_greatest> HOOK void atomic_extreme(f32 *element, f32 update) {
    atomic_float_extreme<is_greatest, i32, u32>(element, update);
}

template <bool is_greatest> HOOK void atomic_extreme(f64 *element, f64 update) {
    atomic_float_extreme<is_greatest, i64, u64>(element, update);
}

HOOK void apply(ELEMENT *element, ELEMENT update) {
#if IS_SUM
    atomic_add((UNSIGNED *)element, (UNSIGNED)update);
#else
    /* Atomics on one address wait for each other, and loads do not. Between zeros of either
     * sign, only the atomic is sure to choose the same one each time. */
    ELEMENT seen = *(volatile ELEMENT *)element;
    bool is_settled = seen != seen || (IS_GREATEST ? seen > update : seen < update) ||
                      (seen == update && !(IS_FLOAT && seen == 0));
    if (!is_settled) {
        atomic_extreme<IS_GREATEST>(element, update);
    }
#endif
}

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    const arguments held = given;
    const arguments *a = &held;
    /* Backwards, since the greatest are often the last, and then the rest change nothing. */
    const index_t last = POINTS - 1 - ((index_t)block_id(0) * ITEMS * THREADS + thread_id());
    start_in_order(IS_SMALL);

    TARGET_LOADS loads[ITEMS];
    ELEMENT updates[ITEMS];
    UNROLL
    for (int item = 0; item < ITEMS; item++) {
        const index_t point = larger(last - item * THREADS, 0);
        loads[item].fetch<EARLY_AND_LATE>(a, point);
        updates[item] = load_update(a, point);
    }
    UNROLL
    for (int item = 0; item < ITEMS; item++) {
        const index_t point = last - item * THREADS;
        const i64 offset = point < 0 ? -1 : loads[item].call<target>(a, point);
        if (offset >= 0) {
            apply(a->data + offset, updates[item]);
        }
    }
}
