/* The few instructions that vector extensions have no operator for. This is the only file that
 * knows one processor from another.
 *
 * Inline assembly is the spelling that gcc and clang share, and it spares immintrin.h, which takes
 * longer to parse than a kernel takes to compile. Each function ends in a plain definition, for a
 * vector that is wider than the registers or a processor without the instruction. */
#ifndef PB_CPU_KERNELS_INSTRUCTIONS_H
#define PB_CPU_KERNELS_INSTRUCTIONS_H

#if defined(__AVX512VL__) || (defined(__AVX2__) && WIDTH <= 8)
#define USES_AVX
#elif defined(__SSE4_1__) && WIDTH == 4
#define USES_SSE
#elif defined(__aarch64__) && WIDTH == 4
#define USES_NEON
#endif

/* a * b + c, rounded once wherever the processor can. */
#define multiply_add(a, b, c) BY_TYPE(multiply_add, c)(a, b, c)

HOOK floats multiply_add_f32(floats a, floats b, floats c) {
#if defined(__clang__)
#pragma STDC FP_CONTRACT ON
    return a * b + c;
#elif defined(USES_AVX) && WIDTH == 16
    return __builtin_ia32_vfmaddps512_mask(a, b, c, 0xffff, 4 /* the current rounding mode */);
#elif defined(USES_AVX) && WIDTH == 8
    return __builtin_ia32_vfmaddps256(a, b, c);
#elif defined(USES_AVX)
    return __builtin_ia32_vfmaddps(a, b, c);
#elif defined(USES_NEON)
    return __builtin_aarch64_fmav4sf(a, b, c);
#else
    return a * b + c;
#endif
}

#if defined(__FMA__) || defined(__aarch64__)
#define FUSES_PRODUCTS
#endif
#if defined(USES_AVX) || defined(USES_NEON)
#define FUSES_FLOATS /* in vectors of this width */
#endif

HOOK packed packed_multiply_add(packed a, packed b, packed c) {
#if defined(__clang__)
#pragma STDC FP_CONTRACT ON
    return a * b + c;
#elif PACKED_WIDTH == 8
    return __builtin_ia32_vfmaddpd512_mask(a, b, c, 0xff, 4);
#elif PACKED_WIDTH == 4
    return __builtin_ia32_vfmaddpd256(a, b, c);
#elif defined(__aarch64__)
    return __builtin_aarch64_fmav2df(a, b, c);
#else
    return a * b + c;
#endif
}

HOOK doubles multiply_add_f64(doubles a, doubles b, doubles c) {
    return BY_REGISTER(packed_multiply_add(REGISTER(a), REGISTER(b), REGISTER(c)));
}

/* The same, for a sum that should stay in its register. Left to choose among x86's three forms, gcc
 * moves a tile's sums from one register to the next, and runs out of them. */
#define accumulate(sum, a, b) BY_TYPE(accumulate, sum)(sum, a, b)

HOOK floats accumulate_f32(floats sum, floats a, floats b) {
#if defined(USES_AVX) && !defined(__clang__)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return multiply_add(a, b, sum);
#endif
}

HOOK doubles accumulate_f64(doubles sum, doubles a, doubles b) {
#if PACKED_WIDTH == WIDTH && !defined(__clang__)
    __asm__ volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return multiply_add(a, b, sum);
#endif
}

/* Both give `b` if either is NaN. */
HOOK floats greater_of(floats a, floats b) {
#if defined(USES_AVX)
    __asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
#elif defined(USES_SSE)
    __asm__("maxps %1, %0" : "+x"(a) : "x"(b));
#else
    a = choose(a > b, a, b);
#endif
    return a;
}

HOOK floats lesser_of(floats a, floats b) {
#if defined(USES_AVX)
    __asm__("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
#elif defined(USES_SSE)
    __asm__("minps %1, %0" : "+x"(a) : "x"(b));
#else
    a = choose(a < b, a, b);
#endif
    return a;
}

#if PACKED_WIDTH >= 4
#define PACKED_EXTREME(x86, comparison) __asm__("v" x86 " %2, %1, %0" : "=v"(a) : "v"(a), "v"(b))
#elif defined(__SSE4_1__)
#define PACKED_EXTREME(x86, comparison) __asm__(x86 " %1, %0" : "+x"(a) : "x"(b))
#else
#define PACKED_EXTREME(x86, comparison) (a = packed_choose(comparison, a, b))
#endif

HOOK packed packed_greater_of(packed a, packed b) {
    PACKED_EXTREME("maxpd", a > b);
    return a;
}

HOOK packed packed_lesser_of(packed a, packed b) {
    PACKED_EXTREME("minpd", a < b);
    return a;
}

/* As any_lane, which alone folds for a constant. */
HOOK bool is_any_set(mask condition) {
#if defined(USES_AVX) && WIDTH == 16
    u16 lanes;
    __asm__("vptestmd %1, %1, %0" : "=Yk"(lanes) : "v"(condition));
    return lanes != 0;
#elif defined(USES_AVX)
    u32 lanes;
    __asm__("vmovmskps %1, %0" : "=r"(lanes) : "x"(condition));
    return lanes != 0;
#else
    return any_lane(condition);
#endif
}

/* Reads only `count` words, from 1 to WIDTH. The other lanes repeat the last. */
HOOK words load_first_words(const void *from, i32 count) {
    const u32 *first = from;
    words result = SPLAT(u32, first[count - 1]);
#if defined(USES_AVX) && WIDTH == 16
    __asm__ volatile("vmovups %1, %0%{%2%}"
                     : "+v"(result)
                     : "m"(*(const u32(*)[WIDTH])first), "Yk"((u16)((1 << count) - 1)));
#elif defined(USES_AVX)
    const mask is_real = lane_numbers() < count;
    floats loaded;
    __asm__ volatile("vmaskmovps %1, %2, %0"
                     : "=x"(loaded)
                     : "m"(*(const u32(*)[WIDTH])first), "x"(is_real));
    result = (words)choose(is_real, loaded, (floats)result);
#else
    EACH_LANE (WIDTH - 1) {
        result[lane] = first[lane < count ? lane : count - 1];
    }
#endif
    return result;
}

/* From memory that the kernel does not write. `volatile` keeps the load behind any guard. */
HOOK words gather_words(const void *base, integers offsets) {
    words result = {0};
#if defined(USES_AVX) && WIDTH == 16
    u16 pending = 0xffff;
    __asm__ volatile("vgatherdps (%2, %3, 4), %0%{%1%}"
                     : "+&v"(result), "+&Yk"(pending)
                     : "r"(base), "v"(offsets));
#elif defined(USES_AVX)
    mask pending = SPLAT(i32, -1);
    __asm__ volatile("vgatherdps %1, (%2, %3, 4), %0"
                     : "+&x"(result), "+&x"(pending)
                     : "r"(base), "x"(offsets));
#else
    EACH_LANE (WIDTH) {
        result[lane] = ((const u32 *)base)[offsets[lane]];
    }
#endif
    return result;
}

/* A function of one vector, by its x86 instruction, its NEON one, or lane by lane. */
#if defined(USES_AVX)
#define APPLY(x, x86, neon, scalar) __asm__("v" x86 " %1, %0" : "=x"(x) : "x"(x))
#elif defined(USES_SSE)
#define APPLY(x, x86, neon, scalar) __asm__(x86 " %1, %0" : "=x"(x) : "x"(x))
#elif defined(USES_NEON)
#define APPLY(x, x86, neon, scalar) __asm__(neon " %0.4s, %1.4s" : "=w"(x) : "w"(x))
#else
#define APPLY(x, x86, neon, scalar)                                                                \
    EACH_LANE (WIDTH) {                                                                            \
        (x)[lane] = scalar((x)[lane]);                                                             \
    }
#endif

#if PACKED_WIDTH >= 4
#define APPLY_PACKED(x, x86, neon, scalar) __asm__("v" x86 " %1, %0" : "=x"(x) : "x"(x))
#elif defined(__SSE4_1__)
#define APPLY_PACKED(x, x86, neon, scalar) __asm__(x86 " %1, %0" : "=x"(x) : "x"(x))
#elif defined(__aarch64__)
#define APPLY_PACKED(x, x86, neon, scalar) __asm__(neon " %0.2d, %1.2d" : "=w"(x) : "w"(x))
#else
#define APPLY_PACKED(x, x86, neon, scalar) ((x) = (packed){scalar((x)[0]), scalar((x)[1])})
#endif

#if defined(__AVX512VL__)
#define X86_ROUND "rndscale"
#else
#define X86_ROUND "round"
#endif

#define INSTRUCTION(name, x86, mode, neon, builtin)                                                \
    HOOK f32 name##_f32(f32 x) {                                                                   \
        return builtin##f(x);                                                                      \
    }                                                                                              \
    HOOK f64 name##_f64(f64 x) {                                                                   \
        return builtin(x);                                                                         \
    }                                                                                              \
    HOOK floats WIDE(name##_f32)(floats x) {                                                       \
        APPLY(x, x86 "ps" mode, neon, name##_f32);                                                 \
        return x;                                                                                  \
    }                                                                                              \
    HOOK packed packed_##name(packed x) {                                                          \
        APPLY_PACKED(x, x86 "pd" mode, neon, name##_f64);                                          \
        return x;                                                                                  \
    }                                                                                              \
    HOOK doubles WIDE(name##_f64)(doubles x) {                                                     \
        return BY_REGISTER(packed_##name(REGISTER(x)));                                            \
    }

INSTRUCTION(sqrt, "sqrt", "", "fsqrt", __builtin_sqrt)
INSTRUCTION(round, X86_ROUND, " $8,", "frintn", __builtin_rint)
INSTRUCTION(floor, X86_ROUND, " $9,", "frintm", __builtin_floor)
INSTRUCTION(ceil, X86_ROUND, " $10,", "frintp", __builtin_ceil)

/* x * 2^power, for a whole number. The result may be subnormal or overflow. */
#if defined(__AVX512VL__)
#define SCALES_PACKED
HOOK packed packed_scale(packed x, packed power) {
    __asm__("vscalefpd %2, %1, %0" : "=v"(x) : "v"(x), "v"(power));
    return x;
}
#endif

/* ---- Narrow integers. Left to themselves, compilers change their widths a lane at a time. ---- */

#if defined(USES_AVX) && WIDTH >= 8
#define WIDENING(from, to, x86)                                                                    \
    HOOK VECTOR(to) WIDE(cast_##from##_##to)(VECTOR(from) x) {                                     \
        VECTOR(to) result;                                                                         \
        __asm__(x86 " %1, %0" : "=v"(result) : "vm"(x));                                           \
        return result;                                                                             \
    }
#elif defined(USES_AVX) /* Four narrow lanes are only a part of the smallest register. */
#define WIDENING(from, to, x86)                                                                    \
    HOOK VECTOR(to) WIDE(cast_##from##_##to)(VECTOR(from) x) {                                     \
        u64 bits = 0;                                                                              \
        __builtin_memcpy(&bits, &x, sizeof x);                                                     \
        LANES(u64, 2) whole = {bits};                                                              \
        VECTOR(to) result;                                                                         \
        __asm__(x86 " %1, %0" : "=v"(whole) : "v"(whole));                                         \
        COPY_BITS(result, whole);                                                                  \
        return result;                                                                             \
    }
#else
#define WIDENING(from, to, x86)                                                                    \
    UNARY(WIDE(cast_##from##_##to), VECTOR(from), VECTOR(to), CONVERT(a, to))
#endif
WIDENING(i8, i16, "vpmovsxbw")
WIDENING(u8, i16, "vpmovzxbw")
WIDENING(i8, i32, "vpmovsxbd")
WIDENING(u8, i32, "vpmovzxbd")
WIDENING(i16, i32, "vpmovsxwd")
WIDENING(u16, i32, "vpmovzxwd")

HOOK VECTOR(u8) low_bytes(integers x) {
#if defined(USES_AVX) && WIDTH == 8 && !defined(__AVX512VL__)
    const integers picks = {0x0c080400, -1, -1, -1, -1, 0x0c080400, -1, -1};
    LANES(u64, 2) bytes; /* clang gives no register to a shorter vector */
    __asm__("vpshufb %2, %1, %1; vextracti128 $1, %1, %0; vpor %x1, %0, %0"
            : "=x"(bytes), "+x"(x)
            : "xm"(picks));
    return (VECTOR(u8))bytes[0];
#elif defined(USES_AVX) && WIDTH == 4
    __asm__("vpshufb %2, %1, %0" : "=x"(x) : "x"(x), "xm"((integers){0x0c080400}));
    return (VECTOR(u8))x[0];
#else
    return CONVERT(x, u8);
#endif
}

/* ---- Between 32 and 64 bits. gcc would take several shuffles for each. ---- */

#if defined(USES_AVX) && WIDTH == 4
#define LENGTHENING(from, to, x86)                                                                 \
    HOOK VECTOR(to) WIDE(cast_##from##_##to)(VECTOR(from) x) {                                     \
        VECTOR(to) result;                                                                         \
        __asm__(x86 " %1, %0" : "=v"(result) : "v"(x));                                            \
        return result;                                                                             \
    }
#else
#define LENGTHENING(from, to, x86) WIDE_UNARY(cast_##from##_##to, from, to, CONVERT(a, to))
#endif
LENGTHENING(i32, i64, "vpmovsxdq")
LENGTHENING(i32, f64, "vcvtdq2pd")
LENGTHENING(f32, f64, "vcvtps2pd")

HOOK integers WIDE(cast_i64_i32)(VECTOR(i64) x) {
#if defined(USES_AVX) && WIDTH == 4
    integers result;
    __asm__("vextracti128 $1, %1, %0; vshufps $0x88, %0, %x1, %0" : "=&x"(result) : "x"(x));
    return result;
#elif defined(USES_AVX) && WIDTH == 8 && PACKED_WIDTH == 4
    const packed_doubles wide = {(doubles)x};
    integers result;
    __asm__("vshufps $0x88, %2, %1, %0; vpermq $0xd8, %0, %0"
            : "=x"(result)
            : "x"(wide.at[0]), "x"(wide.at[1]));
    return result;
#else
    return CONVERT(x, i32);
#endif
}

/* ---- Dot products: each lane's sum gains those of the elements in its two words. Only those that
 * cannot saturate are used. ---- */

typedef LANES(i16, 2 * WIDTH) short_pairs;

/* `A` is the type of a's lanes, which says whether its elements have a sign. */
#define FIELD(word, bits, number) ((word) << (32 - (bits) * ((number) + 1)) >> (32 - (bits)))
#define PLAIN_DOT(sum, a, b, A, bits)                                                              \
    for (int i = 0; i < 32 / (bits); i++) {                                                        \
        (sum) += (integers)FIELD((A)(a), bits, i) * FIELD(b, bits, i);                             \
    }

HOOK integers dot_i16(integers sum, integers a, integers b) {
#if defined(USES_AVX)
    integers products;
    __asm__ volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                     : "+v"(sum), "=&v"(products)
                     : "v"(a), "v"(b));
#elif defined(USES_SSE)
    __asm__("pmaddwd %1, %0" : "+x"(a) : "x"(b));
    sum += a;
#elif defined(USES_NEON)
    integers low, high;
    __asm__("smull %0.4s, %2.4h, %3.4h; smull2 %1.4s, %2.8h, %3.8h; addp %0.4s, %0.4s, %1.4s"
            : "=&w"(low), "=&w"(high)
            : "w"(a), "w"(b));
    sum += low;
#else
    PLAIN_DOT(sum, a, b, integers, 16)
#endif
    return sum;
}

/* Words of two i8, as words of two i16. */
HOOK integers widen_pairs(halves x) {
#if defined(USES_AVX)
    integers result;
    __asm__("vpmovsxbw %1, %0" : "=v"(result) : "vm"(x));
    return result;
#else
    return (integers) __builtin_convertvector((LANES(i8, 2 * WIDTH)) x, short_pairs);
#endif
}

HOOK integers dot_u8(integers sum, integers a, integers b) {
#if defined(__AVX512VNNI__)
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(__AVXVNNI__) && WIDTH <= 8
    __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#else
    PLAIN_DOT(sum, a, b, words, 8)
#endif
    return sum;
}

HOOK integers dot_i8(integers sum, integers a, integers b) {
#if defined(USES_NEON) && defined(__ARM_FEATURE_DOTPROD)
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#else
    PLAIN_DOT(sum, a, b, integers, 8)
#endif
    return sum;
}

/* ---- Without those, bytes are multiplied in pairs: each 16-bit lane gets the sum of its two
 * products. The bytes of `b` have a sign, and are never -128, so nothing saturates. ---- */

typedef LANES(i8, 4 * WIDTH) byte_quads;

/* Those of `a` are from 0 to 127; on x86, to 128. */
HOOK short_pairs small_pair_products(integers a, integers b) {
    short_pairs result;
#if defined(USES_AVX)
    __asm__ volatile("vpmaddubsw %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
#elif defined(USES_SSE)
    __asm__ volatile("pmaddubsw %2, %0" : "=x"(result) : "0"(a), "x"(b));
#elif defined(USES_NEON)
    short_pairs high;
    __asm__("smull %0.8h, %2.8b, %3.8b; smull2 %1.8h, %2.16b, %3.16b; addp %0.8h, %0.8h, %1.8h"
            : "=&w"(result), "=&w"(high)
            : "w"(a), "w"(b));
#else
    short_pairs x = (short_pairs)a, y = (short_pairs)b;
    result = (x << 8 >> 8) * (y << 8 >> 8) + (x >> 8) * (y >> 8);
#endif
    return result;
}

/* Those of `a` have a sign too, which x86 must first move to `b`. */
HOOK short_pairs signed_pair_products(integers a, integers b) {
#if defined(USES_AVX) && WIDTH <= 8
    __asm__("vpsignb %2, %1, %0" : "=x"(b) : "x"(b), "x"(a));
    __asm__("vpabsb %1, %0" : "=x"(a) : "x"(a));
#elif defined(USES_AVX) || defined(USES_SSE)
    byte_quads is_negative = (byte_quads)((byte_quads)a < 0);
    a = (integers)(((byte_quads)a ^ is_negative) - is_negative);
    b = (integers)(((byte_quads)b ^ is_negative) - is_negative);
#endif
    return small_pair_products(a, b);
}

/* Left to itself, gcc puts a tile's additions off, and runs out of registers for their terms. */
HOOK integers added_by_now(integers sum) {
#if defined(USES_AVX) || defined(USES_SSE)
    __asm__ volatile("" : "+v"(sum));
#endif
    return sum;
}

/* The sum of each lane's two halves. */
HOOK integers add_pairs(short_pairs pairs) {
    integers result;
#if defined(USES_AVX)
    __asm__("vpmaddwd %2, %1, %0" : "=v"(result) : "v"(pairs), "vm"(SPLAT(i32, 0x10001)));
#elif defined(USES_NEON)
    __asm__("saddlp %0.4s, %1.8h" : "=w"(result) : "w"(pairs));
#else
    result = dot_i16((integers){0}, (integers)pairs, SPLAT(i32, 0x10001));
#endif
    return result;
}

/* ---- 16-bit floats ---- */

/* The instruction takes subnormal numbers as 0. */
HOOK floats dot_bf16(floats sum, floats a, floats b) {
#if defined(__AVX512BF16__)
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    sum = multiply_add((floats)((words)a & 0xffff0000), (floats)((words)b & 0xffff0000), sum);
    return multiply_add((floats)((words)a << 16), (floats)((words)b << 16), sum);
#endif
}

/* gcc would convert half of a register at a time. */
HOOK words widen_halves(halves x) {
#if defined(USES_AVX) && WIDTH >= 8
    words result;
    __asm__("vpmovzxwd %1, %0" : "=v"(result) : "vm"(x));
    return result;
#else
    return CONVERT(x, u32);
#endif
}

HOOK floats WIDE(cast_f16_f32)(halves x) {
    floats result;
#if defined(USES_AVX) && WIDTH >= 8
    __asm__("vcvtph2ps %1, %0" : "=v"(result) : "v"(x));
#elif defined(USES_NEON)
    __asm__("fcvtl %0.4s, %1.4h" : "=w"(result) : "w"(x));
#else
    words bits = CONVERT(x, u32);
    integers magnitude = (integers)(bits & 0x7fff);
    integers exponent_shift = ((127 - 15) << 23) + ((magnitude >= 0x7c00) & ((128 - 16) << 23));
    floats normal = (floats)((magnitude << 13) + exponent_shift);
    floats subnormal = CONVERT(magnitude, f32) * 0x1p-24f;
    result = (floats)((words)choose(magnitude < 0x400, subnormal, normal) | (bits & 0x8000) << 16);
#endif
    return result;
}

HOOK halves WIDE(cast_f32_f16)(floats x) {
    halves result;
#if defined(USES_AVX) && WIDTH >= 8
    __asm__("vcvtps2ph $0, %1, %0" : "=v"(result) : "v"(x));
#elif defined(USES_NEON)
    __asm__("fcvtn %0.4h, %1.4s" : "=w"(result) : "w"(x));
#else
    /* The last place of 0.5f is that of a subnormal f16, so the adder does their rounding. */
    words magnitude = (words)x & 0x7fffffff;
    floats size = (floats)magnitude;
    words subnormal = (words)(size + 0.5f) - (words)splat(0.5f);
    words normal = (magnitude - ((127 - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    words beyond = 0x7c00 | ((words)(x != x) & 0x200);
    floats bits = choose(size < 0x1p-14f, (floats)subnormal,
                         choose(size < 0x1p16f, (floats)normal, (floats)beyond));
    result = CONVERT((words)bits | ((words)x >> 16 & 0x8000), u16);
#endif
    return result;
}

#endif
