/* Elementary functions of f64, each written once, for the doubles that are packed in a register.
 *
 * Each reduces its argument to a short interval, evaluates a fitted polynomial there, and selects
 * the special cases in at the end. Where 53 bits are not enough, a value is a pair of doubles whose
 * sum it is. Powers of two are held as doubles, since few processors convert 64-bit integers.
 * tests/cpu/math_test.c holds the bound on each function's error. */
#ifndef PB_CPU_KERNELS_MATH_F64_H
#define PB_CPU_KERNELS_MATH_F64_H

#define INFINITY_F64 __builtin_inf()
#define NAN_F64 __builtin_nan("")
#define SIGN_BIT_F64 (1ull << 63)
#define PI_F64 0x1.921fb54442d18p+1
#define HALF_PI_LOW_F64 0x1.1a62633145c07p-54 /* what PI_F64 / 2 leaves out */
#define LN2_F64 0x1.62e42fefa39efp-1
#define LN2_HIGH_F64 0x1.62e42feep-1 /* short, so that its product with an exponent is exact */
#define LN2_LOW_F64 0x1.a39ef35793c76p-33

/* Adding this rounds a double of less than 2^51 to an integer, which its low bits then hold. */
#define ROUNDER_F64 0x1.8p52

/* The coefficients start with the constant one. */
#define PACKED_POLYNOMIAL(x, ...)                                                                  \
    estrin(x, (const f64[]){__VA_ARGS__}, sizeof((f64[]){__VA_ARGS__}) / sizeof(f64))

/* x * factor + addend. */
HOOK packed plus_multiple(packed addend, packed x, f64 factor) {
    return packed_multiply_add(x, packed_splat(factor), addend);
}

/* Estrin's scheme, of up to 17 coefficients: neighbouring terms are combined side by side, since a
 * processor overlaps few iterations of so long a chain. The constant is added last, to be rounded
 * only once. */
HOOK packed estrin(packed x, const f64 *coefficients, int count) {
    packed terms[17];
    UNROLLED for (int i = 0; i < count; i++) {
        terms[i] = packed_splat(coefficients[i]);
    }
    packed power = x;
    UNROLLED for (int level = 0; level < 4; level++) {
        UNROLLED for (int i = 1; i < count; i++) {
            if ((i - 1) % (2 << level) == 0 && i + (1 << level) < count) {
                terms[i] = packed_multiply_add(terms[i + (1 << level)], power, terms[i]);
            }
        }
        power *= power;
    }
    return packed_multiply_add(terms[1], x, terms[0]);
}

HOOK packed packed_abs(packed x) {
    return (packed)((packed_words)x & ~SIGN_BIT_F64);
}

/* Negated where `sign` has its sign bit set. */
HOOK packed times_sign_of(packed x, packed sign) {
    return (packed)((packed_words)x ^ ((packed_words)sign & SIGN_BIT_F64));
}

HOOK packed where_or_zero(packed_mask condition, packed x) {
    return (packed)((packed_mask)x & condition);
}

/* NaN stays NaN. */
HOOK packed packed_at_most(packed x, f64 highest) {
    return packed_lesser_of(packed_splat(highest), x);
}

HOOK packed packed_clamp(packed x, f64 lowest, f64 highest) {
    return packed_at_most(packed_greater_of(packed_splat(lowest), x), highest);
}

/* ---- Pairs ---- */

typedef struct pair {
    packed high, low;
} pair;

HOOK pair pair_of(f64 high, f64 low) {
    return (pair){packed_splat(high), packed_splat(low)};
}

HOOK pair exact_sum(packed a, packed b) {
    packed sum = a + b;
    packed taken = sum - a;
    return (pair){sum, (a - (sum - taken)) + (b - taken)};
}

/* The leading 26 bits, rounded. Products of such halves are exact. */
HOOK packed upper_half(packed x) {
    packed spread = x * (0x1p27 + 1);
    return spread - (spread - x);
}

HOOK pair exact_product(packed a, packed b) {
    packed product = a * b;
#if defined(FUSES_PRODUCTS)
    return (pair){product, packed_multiply_add(a, b, -product)};
#else
    packed a_upper = upper_half(a);
    packed b_upper = upper_half(b);
    packed a_lower = a - a_upper;
    packed b_lower = b - b_upper;
    return (pair){product, a_upper * b_upper - product + a_upper * b_lower + a_lower * b_upper +
                               a_lower * b_lower};
#endif
}

HOOK pair pair_product(pair a, pair b) {
    pair product = exact_product(a.high, b.high);
    return (pair){product.high, product.low + packed_multiply_add(a.high, b.low, a.low * b.high)};
}

HOOK pair pair_sum(pair a, pair b) {
    pair sum = exact_sum(a.high, b.high);
    return exact_sum(sum.high, sum.low + a.low + b.low);
}

/* ---- Exponentials ---- */

/* Of a whole number from -1022 to 1023. */
HOOK packed two_to_the(packed power) {
    return (packed)((packed_words)(power + (ROUNDER_F64 + 1023)) << 52);
}

/* e^rest - 1, where |rest| is at most half of ln 2. */
HOOK packed packed_small_expm1(packed rest) {
    packed curve = PACKED_POLYNOMIAL(
        rest, 0.5000000000000006, 0.16666666666666677, 0.04166666666657356, 0.008333333333321445,
        0.0013888888932413069, 0.00019841269886556326, 2.4801504394191404e-05,
        2.7557243805098436e-06, 2.762635044701696e-07, 2.510917043630334e-08);
    return packed_multiply_add(rest * rest, curve, rest);
}

/* e^(x + nudge) = 2^power * (1 + result), for a small nudge. One of -0 costs nothing. */
HOOK packed split_exp(packed x, packed nudge, packed *power) {
    *power = plus_multiple(packed_splat(ROUNDER_F64), x, 1 / LN2_F64) - ROUNDER_F64;
    packed rest = plus_multiple(plus_multiple(x, *power, -LN2_HIGH_F64), *power, -LN2_LOW_F64);
    return packed_small_expm1(rest + nudge);
}

#if !defined(SCALES_PACKED)
/* As instructions.h has it, in two steps. */
HOOK packed packed_scale(packed x, packed power) {
    packed half = plus_multiple(packed_splat(ROUNDER_F64), power, 0.5) - ROUNDER_F64;
    return x * two_to_the(half) * two_to_the(power - half);
}
#endif

/* Many processors are slow to underflow, and masked scores would do it in every lane. */
HOOK packed nudged_exp(packed x, packed nudge) {
    packed power;
    packed excess = split_exp(packed_clamp(x, -746, 710), nudge, &power);
    return packed_scale(where_or_zero(~(x < -746), excess + 1), power);
}

HOOK packed packed_exp(packed x) {
    return nudged_exp(x, packed_splat(-0.0));
}

HOOK packed packed_exp2(packed x) {
    packed bounded = packed_clamp(x, -1076, 1025);
    packed power = packed_round(bounded);
    packed excess = packed_small_expm1((bounded - power) * LN2_F64);
    return packed_scale(where_or_zero(~(x < -1076), excess + 1), power);
}

HOOK packed packed_expm1(packed x) {
    packed power;
    packed excess = split_exp(packed_clamp(x, -40, 710), packed_splat(-0.0), &power);
    packed half = two_to_the(power - 1); /* the whole factor may overflow */
    return packed_choose(packed_abs(x) < 0x1p-54, x,
                         packed_multiply_add(excess, half, half - 0.5) * 2);
}

HOOK packed packed_tanh(packed x) {
    packed power;
    packed excess = split_exp(packed_at_most(packed_abs(x), 20) * 2, packed_splat(-0.0), &power);
    packed factor = two_to_the(power);
    packed grown = packed_multiply_add(excess, factor, factor - 1);
    return times_sign_of(grown / (grown + 2), x);
}

HOOK bool packed_any(packed_mask condition) {
    i64 any = 0;
    EACH_LANE (PACKED_WIDTH) {
        any |= condition[lane];
    }
    return any != 0;
}

/* Above 1, erfc x is e^(-x^2) times a smooth function of (x - 2) / (x + 2). */
OUT_OF_LINE packed packed_erf(packed x) {
    packed size = packed_at_most(packed_abs(x), 6);
    packed square = size * size;
    packed excess =
        PACKED_POLYNOMIAL(square, 0.12837916709551256, -0.3761263890318347, 0.11283791670943219,
                          -0.026866170643026568, 0.005223977605728959, -0.0008548325919647471,
                          0.00012055293465100817, -1.4924712507297618e-05, 1.6447154840687233e-06,
                          -1.6206608148777194e-07, 1.3712627928136303e-08, -7.783070422855495e-10);
    packed small = packed_multiply_add(size, excess, size);
    if (!packed_any(~(size < 1))) {
        return times_sign_of(small, x);
    }
    packed smooth = PACKED_POLYNOMIAL(
        (size - 2) / (size + 2), 0.25539567631050697, -0.42718584741395244, 0.24165819424099752,
        -0.07897858103385828, 0.0037328925367372, 0.006997464485506136, -0.0008471373090135941,
        -0.0009820638029022469, 4.305843307732383e-05, 0.00017425492643727443,
        3.316759937812631e-05, -1.1584191766530023e-05);
    return times_sign_of(packed_choose(size < 1, small, 1 - packed_exp(-square) * smooth), x);
}

/* ---- Logarithms ----
 *
 * With s = (m - 1) / (m + 1), ln m = 2 s + s^3 (2/3 + 2/5 s^2 + ...). */

/* A positive x = 2^power * m, with m between the square roots of 1/2 and 2. */
HOOK packed packed_split_logarithm(packed x, packed *power) {
    const u64 bias = 1023ull << 52;
    packed_mask is_subnormal = x < 0x1p-1022;
    packed_words bits = (packed_words)packed_choose(is_subnormal, x * 0x1p54, x);
    packed_words exponent = (bits - (packed_words)packed_splat(0.7071067811865476) + bias) >> 52;
    *power = (packed)(exponent | (packed_words)packed_splat(0x1p52)) - (0x1p52 + 1023) -
             where_or_zero(is_subnormal, packed_splat(54));
    return (packed)(bits - (exponent << 52) + bias);
}

/* ln x + nudge, for a nudge that is small beside the result. With f = m - 1, which is exact, 2 s is
 * f - f^2/2 + s f^2/2. So the rounding of s reaches only the small terms. */
HOOK packed packed_nudged_log(packed x, packed nudge) {
    packed power;
    packed rest = packed_split_logarithm(x, &power) - 1;
    packed ratio = rest / (rest + 2);
    packed square = ratio * ratio;
    packed curve = PACKED_POLYNOMIAL(square, 0.6666666666666736, 0.3999999999940539,
                                     0.28571428744097693, 0.22222198421269437, 0.18183571364371845,
                                     0.15313886674600352, 0.14797464976237118);
    packed bend = 0.5 * rest * rest;
    packed low = packed_multiply_add(ratio, packed_multiply_add(square, curve, bend),
                                     plus_multiple(nudge, power, LN2_LOW_F64));
    packed result = plus_multiple(rest + (low - bend), power, LN2_HIGH_F64);
    packed special =
        packed_choose(x == 0, packed_splat(-INFINITY_F64), (packed)((packed_mask)x | (x < 0)));
    return packed_choose((x > 0) & (x < INFINITY_F64), result, special);
}

HOOK packed packed_log(packed x) {
    return packed_nudged_log(x, packed_splat(-0.0));
}

HOOK packed packed_log1p(packed x) {
    pair sum = exact_sum(x, packed_splat(1));
    return packed_choose(x == 0, x, packed_nudged_log(sum.high, sum.low / sum.high));
}

/* Of a finite, positive x. */
HOOK pair log_as_pair(packed x) {
    packed power;
    packed fraction = packed_split_logarithm(x, &power);
    pair divisor = exact_sum(fraction, packed_splat(1));
    pair ratio = {(fraction - 1) / divisor.high};
    pair check = pair_product(ratio, divisor);
    ratio.low = (fraction - 1 - check.high - check.low) / divisor.high;

    pair square = pair_product(ratio, ratio);
    packed tail = PACKED_POLYNOMIAL(square.high, 0.39999999999999974, 0.2857142857144668,
                                    0.22222222217218018, 0.18181818903897307, 0.153845548618155,
                                    0.13336386263372443, 0.1167355850175313, 0.11998569101708285);
    pair series =
        pair_sum(pair_of(2.0 / 3, 0x1.5555555555555p-55), pair_product(square, (pair){tail}));
    series = pair_product(ratio, pair_sum(pair_of(2, 0), pair_product(square, series)));
    return pair_sum((pair){power * LN2_HIGH_F64, power * LN2_LOW_F64}, series);
}

/* y ln |x| is a pair, because the exponential magnifies its error. */
OUT_OF_LINE packed packed_pow(packed x, packed y) {
    const packed one = packed_splat(1);
    packed size = packed_abs(x);
    pair exponent = pair_product(log_as_pair(size), (pair){y});
    packed result =
        nudged_exp(exponent.high, where_or_zero(packed_abs(exponent.high) < 750, exponent.low));

    packed limit = where_or_zero((size > 1) == (y > 0), packed_splat(INFINITY_F64));
    result = packed_choose((size == 0) | (size == INFINITY_F64) | (packed_abs(y) > 0x1p64), limit,
                           result);
    result = packed_choose(size == 1, one, result);

    packed_mask is_whole = packed_floor(y) == y;
    packed_mask is_odd = is_whole & (packed_floor(y * 0.5) != y * 0.5);
    packed_mask is_undefined = (x != x) | (y != y) | ((x < 0) & (size < INFINITY_F64) & ~is_whole);
    result = packed_choose(is_undefined, packed_splat(NAN_F64),
                           times_sign_of(result, where_or_zero(is_odd, x)));
    return packed_choose((x == 1) | (y == 0), one, result);
}

/* ---- Trigonometry ---- */

BIT_COPY(bits_of_f64, f64, u64)
UNARY(abs_f64, f64, f64, __builtin_fabs(a))

/* A finite, positive x = result * 2^power, where the result has exactly 53 bits. */
HOOK u64 split_digits(f64 x, int *power) {
    bool subnormal = x < 0x1p-1022;
    u64 bits = bits_of_f64(subnormal ? x * 0x1p54 : x);
    *power = (int)(bits >> 52) - 1075 - (subnormal ? 54 : 0);
    return bits << 12 >> 12 | 1ull << 52;
}

/* The binary digits of 2/pi, after a word of zeros for those before the point. */
static const u64 two_over_pi[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
    0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
    0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
    0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
};

/* The 64 digits of that table from `position` on. */
HOOK unsigned __int128 two_over_pi_digits(int position) {
    const u64 *word = two_over_pi + position / 64;
    return (u64)(((unsigned __int128)word[0] << 64 | word[1]) >> (64 - position % 64));
}

/* Each finite x above 1 is quarters * pi/2 + result, modulo whole turns. The digits of 2/pi that
 * would only add whole turns are skipped, and the next 192 give the quarters in fixed point. */
OUT_OF_LINE pair split_huge_angle(packed x, packed_words *quarters) {
    const u64 piece = (1ull << 43) - 1;
    packed pieces[3];
    EACH_LANE_ROLLED(PACKED_WIDTH) {
        int power;
        u64 digits = split_digits(x[lane], &power);
        int position = power + 62;
        unsigned __int128 fixed = (digits * two_over_pi_digits(position) << 64) +
                                  digits * two_over_pi_digits(position + 64) +
                                  (digits * two_over_pi_digits(position + 128) >> 64);
        __int128 rest = (__int128)(fixed << 2);
        (*quarters)[lane] = (u64)(fixed >> 126) + (rest < 0);
        pieces[0][lane] = (f64)(i64)(rest >> 86) * 0x1p-42;
        pieces[1][lane] = (f64)(i64)((u64)(rest >> 43) & piece) * 0x1p-85;
        pieces[2][lane] = (f64)(i64)((u64)rest & piece) * 0x1p-128;
    }
    pair fraction = pair_sum(exact_sum(pieces[0], pieces[1]), (pair){pieces[2]});
    return pair_product(fraction, pair_of(PI_F64 / 2, HALF_PI_LOW_F64));
}

/* The same for any x from 0 on. Below 2^20, products with 33 bits of pi/2 at a time are exact. */
HOOK pair split_angle(packed x, packed_words *quarters) {
    packed shifted = plus_multiple(packed_splat(ROUNDER_F64), x, 2 / PI_F64);
    packed whole = shifted - ROUNDER_F64;
    pair first = exact_sum(plus_multiple(x, whole, -0x1.921fb544p+0), whole * -0x1.0b4611a6p-34);
    pair rest = exact_sum(first.high, whole * -0x1.3198a2ep-69);
    rest.low = plus_multiple(rest.low + first.low, whole, -0x1.b839a252049c1p-104);
    *quarters = (packed_words)shifted;

    packed_mask is_huge = (x >= 0x1p20) & (x < INFINITY_F64);
    if (__builtin_expect(packed_any(is_huge), 0)) {
        packed_words counted;
        pair exact = split_huge_angle(packed_choose(is_huge, x, packed_splat(2)), &counted);
        *quarters = (packed_words)packed_choose(is_huge, (packed)counted, shifted);
        rest = (pair){packed_choose(is_huge, exact.high, rest.high),
                      packed_choose(is_huge, exact.low, rest.low)};
    }
    return rest;
}

/* sin(x + shift * pi/2), for a shift of 0 or 1. */
OUT_OF_LINE packed packed_shifted_sine(packed x, int shift) {
    packed_words quarters;
    pair rest = split_angle(packed_abs(x), &quarters);
    quarters += (u64)shift;

    packed square = rest.high * rest.high;
    packed odd = PACKED_POLYNOMIAL(square, -0.1666666666666663, 0.008333333333321974,
                                   -0.00019841269829522971, 2.7557313608084133e-06,
                                   -2.505074664055189e-08, 1.589620197328211e-10);
    packed even = PACKED_POLYNOMIAL(square, 0.041666666666666595, -0.001388888888887346,
                                    2.4801587289117598e-05, -2.7557314257867077e-07,
                                    2.087571157873861e-09, -1.1359089941247983e-11);
    packed sine =
        rest.high + packed_multiply_add(rest.high * square, odd, rest.low * (1 - 0.5 * square));
    packed cosine =
        1 + plus_multiple(packed_multiply_add(square * square, even, -rest.high * rest.low), square,
                          -0.5);
    packed result = packed_choose((packed_mask) - (quarters & 1), cosine, sine);
    result = times_sign_of(result, (packed)(quarters << 62));
    return shift == 0 ? times_sign_of(result, x) : result;
}

UNARY(packed_sin, packed, packed, packed_shifted_sine(a, 0))
UNARY(packed_cos, packed, packed, packed_shifted_sine(a, 1))
UNARY(packed_tan, packed, packed, packed_sin(a) / packed_cos(a))

/* The nearest of 0, pi/4 and pi/2, plus the small angle that remains. */
OUT_OF_LINE packed packed_atan(packed x) {
    const packed one = packed_splat(1);
    packed size = packed_abs(x);
    packed_mask is_steep = size > 2;
    packed_mask is_flat = size < 0.5;
    packed rest = packed_choose(is_flat, size, packed_choose(is_steep, -one, size - 1)) /
                  packed_choose(is_flat, one, packed_choose(is_steep, size, size + 1));
    packed square = rest * rest;
    packed curve = PACKED_POLYNOMIAL(
        square, -0.33333333333332965, 0.19999999999899948, -0.1428571427616201, 0.11111110651424842,
        -0.09090896065646527, 0.0769207141899716, -0.06663787631750576, 0.058581569380647826,
        -0.05121424457866797, 0.04184990467435689, -0.027412249967929514, 0.010101927399101669);
    packed quarters = where_or_zero(~is_flat, packed_choose(is_steep, one, packed_splat(0.5)));
    packed low = packed_multiply_add(rest * square, curve, quarters * HALF_PI_LOW_F64);
    return times_sign_of(plus_multiple(rest + low, quarters, PI_F64 / 2), x);
}

/* ---- The forms that hooks call. A scalar is one lane, and so gives the same bits. ---- */

#define FROM_PACKED(name)                                                                          \
    UNARY(WIDE(name##_f64), doubles, doubles, BY_REGISTER(packed_##name(REGISTER(a))))             \
    UNARY(name##_f64, f64, f64, packed_##name(packed_splat(a))[0])

FROM_PACKED(exp)
FROM_PACKED(exp2)
FROM_PACKED(expm1)
FROM_PACKED(tanh)
FROM_PACKED(erf)
FROM_PACKED(log)
FROM_PACKED(log1p)
FROM_PACKED(sin)
FROM_PACKED(cos)
FROM_PACKED(tan)
FROM_PACKED(atan)
BINARY(WIDE(pow_f64), doubles, doubles, BY_REGISTER(packed_pow(REGISTER(a), REGISTER(b))))
BINARY(pow_f64, f64, f64, packed_pow(packed_splat(a), packed_splat(b))[0])

/* ---- Remainders, which only scalars have ---- */

/* x * 2^power, in two steps so that the result may be subnormal or overflow. */
HOOK f64 scale_f64(f64 x, int power) {
    return x * bits_f64((u64)(power / 2 + 1023) << 52) *
           bits_f64((u64)(power - power / 2 + 1023) << 52);
}

/* Exact, by long division of the significands, as many digits at a time as fit. */
OUT_OF_LINE f64 rem_f64(f64 x, f64 y) {
    if (!(abs_f64(x) < INFINITY_F64 && abs_f64(y) > 0)) {
        return NAN_F64;
    }
    if (abs_f64(x) < abs_f64(y)) {
        return x;
    }
    int x_power;
    int y_power;
    u64 divisor = split_digits(abs_f64(y), &y_power);
    u64 rest = split_digits(abs_f64(x), &x_power) % divisor;
    for (int digits = x_power - y_power; digits > 0; digits -= 11) {
        rest = (rest << min_i32(digits, 11)) % divisor;
    }
    return __builtin_copysign(scale_f64((f64)(i64)rest, y_power), x);
}

#endif
