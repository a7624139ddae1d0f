/* Running totals, for the combiner that codegen/combiner.h describes. */
#ifndef PB_GPU_CARRY_CUH
#define PB_GPU_CARRY_CUH

/* `before` has one lane, or as many as `values`. */
template <int width, int count>
HOOK lanes<ELEMENT, count> preceded(const lanes<ELEMENT, width> &before,
                                    lanes<ELEMENT, count> values) {
    EACH_LANE (count) {
        values[lane] = COMBINE(before[lane % width], values[lane]);
    }
    return values;
}

/* The total of the parts so far. A sum of floats also keeps what rounding has taken from that. */
template <int width> struct carry_of {
    lanes<ELEMENT, width> total, lost;

    HOOK carry_of() : total(splat<width>((ELEMENT)IDENTITY)), lost(total) {
    }

    template <int count> HOOK lanes<ELEMENT, count> apply(lanes<ELEMENT, count> values) const {
        return preceded(total, IS_COMPENSATED ? preceded(lost, values) : values);
    }

    HOOK void advance(lanes<ELEMENT, width> part) {
        lanes<ELEMENT, width> grown = apply(part);
#if IS_COMPENSATED
        /* Knuth's two-sum. It gives NaN once the total is infinite, which must not be carried. */
        EACH_LANE (width) {
            ELEMENT added = grown[lane] - total[lane];
            ELEMENT error =
                (total[lane] - (grown[lane] - added)) + ((lost[lane] + part[lane]) - added);
            lost[lane] = error == error ? error : 0;
        }
#endif
        total = grown;
    }
};

#endif
