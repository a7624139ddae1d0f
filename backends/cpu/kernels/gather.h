/* Subscripts and loads whose addresses differ from lane to lane, as data says. */
#ifndef PB_CPU_KERNELS_GATHER_H
#define PB_CPU_KERNELS_GATHER_H

HOOK integers splat_saturated(i64 wide) {
    return SPLAT(i32, wide == (i32)wide ? wide : wide >> 63 ^ 0x7fffffff);
}

HOOK integers saturated(const VECTOR(i64) * wide) {
    integers low = WIDE(cast_i64_i32)(*wide);
    integers high = WIDE(cast_i64_i32)((VECTOR(i64))((VECTOR(u64)) * wide >> 32));
    return (integers)choose(high == low >> 31, (floats)low, (floats)(high >> 31 ^ 0x7fffffff));
}

HOOK integers unless_negative(integers positions, integers instead) {
    return (integers)choose(positions < 0, (floats)instead, (floats)positions);
}

/* `subscript` of scalar.h, for each lane. */
HOOK integers subscripts(integers positions, i32 extent, i32 *status, i64 fault, i32 instead) {
    positions += (positions < 0) & extent;
    mask is_outside = (positions < 0) | (positions >= extent);
    if (__builtin_expect(is_any_set(is_outside), 0)) {
        RECORD_FAULT(status, (i32)fault);
        return (positions & ~is_outside) | (instead & is_outside);
    }
    return positions;
}

#define GATHER_LANES(type, pointer, offsets) ((VECTOR(type))gather_words(pointer, offsets))

#endif
