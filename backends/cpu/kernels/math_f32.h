/* Elementary functions of f32 vectors.
 *
 * Each reduces its argument to a short interval, evaluates a minimax polynomial there, and selects
 * the special cases in at the end. The only branches are for huge angles and huge quotients.
 * tests/cpu/math_test.c holds the bound on each one's error. */
#ifndef PB_CPU_KERNELS_MATH_F32_H
#define PB_CPU_KERNELS_MATH_F32_H

#define INFINITY_F32 __builtin_inff()
#define NAN_F32 __builtin_nanf("")

/* Adding this rounds a float of less than 2^22 to an integer, which its low bits then hold. */
#define ROUNDER_F32 0x1.8p23f

#define LOG2_E_F32 1.44269504f

/* ln 2 in two parts; the first is short, so that its product with an exponent is exact. */
#define LN2_HIGH_F32 0x1.62e4p-1f
#define LN2_LOW_F32 0x1.7f7d1cp-20f

/* The coefficients start with the constant one. */
#define POLYNOMIAL(x, ...)                                                                         \
    horner(x, (const f32[]){__VA_ARGS__}, sizeof((f32[]){__VA_ARGS__}) / sizeof(f32))

HOOK floats horner(floats x, const f32 *coefficients, int count) {
    floats sum = splat(coefficients[count - 1]);
    UNROLLED for (int i = count - 2; i >= 0; i--) {
        sum = multiply_add(sum, x, splat(coefficients[i]));
    }
    return sum;
}

/* NaN stays NaN. */
HOOK floats clamp(floats x, f32 lowest, f32 highest) {
    return lesser_of(splat(highest), greater_of(splat(lowest), x));
}

HOOK floats with_sign_of(floats magnitude, floats x) {
    return (floats)((words)magnitude | ((words)x & 0x80000000));
}

/* ---- Exponentials ---- */

/* x = power * ln 2 + rest, where |rest| is at most half of ln 2. */
HOOK floats split_exponent(floats x, integers *power) {
    floats shifted = multiply_add(x, splat(LOG2_E_F32), splat(ROUNDER_F32));
    floats whole = shifted - ROUNDER_F32;
    *power = (integers)shifted - (integers)splat(ROUNDER_F32);
    return multiply_add(whole, splat(-LN2_LOW_F32), multiply_add(whole, splat(-LN2_HIGH_F32), x));
}

/* e^rest - 1, for such a rest. */
HOOK floats small_expm1(floats rest) {
    floats curve =
        POLYNOMIAL(rest, 0.49999997f, 0.166665465f, 0.0416674353f, 0.00836625881f, 0.00138706458f);
    return multiply_add(rest * rest, curve, rest);
}

/* From 2^-126 to 2^127; a power of -127 gives zero. */
HOOK floats power_of_two(integers power) {
    return (floats)((words)(power + 127) << 23);
}

/* In two steps, so that the result may be subnormal or overflow. */
HOOK floats scale(floats x, integers power) {
    return x * power_of_two(power >> 1) * power_of_two(power - (power >> 1));
}

HOOK floats WIDE(exp_f32)(floats x) {
    /* Many processors are slow to underflow, and masked scores would do it in every lane. */
    mask vanishes = x < -104.0f;
    integers power;
    floats rest = split_exponent(lesser_of(splat(89), (floats)((mask)x & ~vanishes)), &power);
    return (floats)((mask)scale(small_expm1(rest) + 1, power) & ~vanishes);
}

HOOK floats WIDE(exp2_f32)(floats x) {
    mask vanishes = x < -151.0f;
    floats bounded = lesser_of(splat(129), (floats)((mask)x & ~vanishes));
    floats shifted = bounded + ROUNDER_F32;
    floats fraction = POLYNOMIAL(bounded - (shifted - ROUNDER_F32), 1, 0.693147204f, 0.240226481f,
                                 0.0555033161f, 0.00961841465f, 0.00133991184f, 0.00015359525f);
    return (floats)((mask)scale(fraction, (integers)shifted - (integers)splat(ROUNDER_F32)) &
                    ~vanishes);
}

/* x = n + result for an integer n from -127 to 0, and *factor is 2^n, or zero for -127. */
HOOK floats split_power(floats x, floats *factor) {
    floats shifted = x + (ROUNDER_F32 + 127);
    *factor = (floats)((words)shifted << 23);
    return x - (shifted - (ROUNDER_F32 + 127));
}

/* e^x for x <= 0, as a weight: its error is small beside 1, though not beside itself. */
HOOK floats decay(floats x) {
    floats factor;
    floats rest = split_power(greater_of(splat(-127), x * LOG2_E_F32), &factor);
    return factor * POLYNOMIAL(rest, 1, 0.693147004f, 0.240222469f, 0.0555071123f, 0.00967129413f,
                               0.0013269406f);
}

HOOK floats WIDE(expm1_f32)(floats x) {
    integers power;
    floats rest = split_exponent(clamp(x, -20, 89), &power);
    floats half = power_of_two(power - 1); /* the whole factor may overflow */
    floats result = multiply_add(small_expm1(rest), half, half - 0.5f) * 2;
    return choose(WIDE(abs_f32)(x) < 0x1p-24f, x, result);
}

HOOK floats WIDE(tanh_f32)(floats x) {
    integers power;
    floats rest = split_exponent(lesser_of(splat(20), WIDE(abs_f32)(x) * 2), &power);
    floats factor = power_of_two(power);
    floats grown = multiply_add(small_expm1(rest), factor, factor - 1);
    return with_sign_of(grown / (grown + 2), x);
}

/* 1 - 2^(x p(x)), where p fits the logarithm of erfc. Every GELU waits for this, so its polynomials
 * are in halves that can run side by side. p's constant is added last, to be rounded only once, and
 * its product with the second polynomial's is the slope at 0, which decides both. */
HOOK floats WIDE(erf_f32)(floats x) {
    floats size = lesser_of(splat(4), WIDE(abs_f32)(x));
    floats square = size * size;
    floats low = POLYNOMIAL(size, -0.918449521f, -0.148288041f, 0.02778247f);
    floats high =
        POLYNOMIAL(size, -0.000215823486f, -0.00182695314f, 0.000544705661f, -5.66012859e-05f);
    floats curve = multiply_add(high, square * size, low) * square;
    floats factor;
    floats rest = split_power(multiply_add(size, splat(-1.62790728f), curve), &factor);
    low = POLYNOMIAL(rest, -0.693147063f, -0.240226671f);
    high = POLYNOMIAL(rest, -0.0555044226f, -0.00962008722f, -0.00133826223f, -0.000147034254f);
    floats slope = multiply_add(high, rest * rest, low);
    return with_sign_of(multiply_add(slope, rest * factor, 1 - factor), x);
}

/* ---- Logarithms ---- */

/* A positive x = 2^power * fraction, with the fraction between the square roots of 1/2 and 2. */
HOOK floats split_logarithm(floats x, integers *power) {
    mask subnormal = x < 0x1p-126f;
    integers bits = (integers)choose(subnormal, x * 0x1p24f, x);
    integers shift = (bits - (integers)splat(0.70710678f)) >> 23;
    *power = shift - (subnormal & 24);
    return (floats)((words)bits - ((words)shift << 23));
}

/* ln x + nudge, for a nudge that is small beside the result. */
HOOK floats nudged_log(floats x, floats nudge) {
    integers power;
    floats rest = split_logarithm(x, &power) - 1;
    floats whole = CONVERT(power, f32);
    floats curve =
        POLYNOMIAL(rest, -0.499999881f, 0.333333254f, -0.250016093f, 0.200020134f, -0.166084304f,
                   0.141805962f, -0.132475004f, 0.129147291f, -0.0762317032f);
    floats low = multiply_add(rest * rest, curve, multiply_add(whole, splat(LN2_LOW_F32), nudge));
    floats result = multiply_add(whole, splat(LN2_HIGH_F32), rest + low);
    floats special = choose(x == 0, splat(-INFINITY_F32), (floats)((mask)x | (x < 0)));
    return choose((x > 0) & (x < INFINITY_F32), result, special);
}

HOOK floats WIDE(log_f32)(floats x) {
    return nudged_log(x, splat(0));
}

HOOK floats WIDE(log1p_f32)(floats x) {
    floats sum = x + 1;
    floats lost = x - (sum - 1);
    return choose(x == 0, x, nudged_log(sum, lost / sum));
}

/* size^y, with y ln size in f64 because the exponential magnifies its error. */
HOOK floats positive_power(floats size, floats y) {
    integers power;
    doubles fraction = CONVERT(split_logarithm(size, &power), f64);
    doubles ratio = (fraction - 1) / (fraction + 1);
    doubles square = ratio * ratio;
    doubles series = SPLAT(f64, 2.0 / 13);
    UNROLLED for (int k = 11; k >= 1; k -= 2) {
        series = series * square + 2.0 / k;
    }
    doubles exponent = (CONVERT(power, f64) * LN2_F64 + ratio * series) * CONVERT(y, f64);

    floats rough = CONVERT(exponent, f32);
    split_exponent(clamp(rough, -105, 90), &power);
    floats rest = CONVERT(exponent - CONVERT(power, f64) * LN2_F64, f32);
    floats result = scale(small_expm1(clamp(rest, -0.5f, 0.5f)) + 1, power);

    floats limit = choose((size == 0) ^ (y < 0), splat(0), splat(INFINITY_F32));
    result = choose((size == 0) | (size == INFINITY_F32), limit, result);
    return choose((size != size) | (y != y), splat(NAN_F32), result);
}

HOOK floats WIDE(pow_f32)(floats x, floats y) {
    floats size = WIDE(abs_f32)(x);
    mask whole = WIDE(floor_f32)(y) == y;
    mask odd = whole & (WIDE(floor_f32)(y * 0.5f) != y * 0.5f);
    floats result =
        choose(((size == 1) & (y == y)) | (x == 1) | (y == 0), splat(1), positive_power(size, y));
    result = with_sign_of(result, (floats)((mask)x & odd));
    return choose((x < 0) & (size < INFINITY_F32) & ~whole, splat(NAN_F32), result);
}

/* ---- Trigonometry ---- */

/* An angle, as a number of quarter turns and the sine and cosine of the rest. */
typedef struct turned_angle {
    words quarters; /* only the low bits count */
    floats sine, cosine;
} turned_angle;

/* For a size from 0 up to HUGE_ANGLE, where pi/2 in three floats or two doubles has bits to spare.
 */
#define HUGE_ANGLE 0x1p17f
HOOK turned_angle remove_quarters(floats size) {
    floats shifted = multiply_add(size, splat(2 / PI_F64), splat(ROUNDER_F32));
    floats whole = shifted - ROUNDER_F32;
#if defined(FUSES_FLOATS)
    floats rest = multiply_add(whole, splat(-0x1.921fb6p+0f), size);
    rest = multiply_add(whole, splat(0x1.777a5cp-25f), rest);
    rest = multiply_add(whole, splat(0x1.ee59dap-50f), rest);
#else
    doubles turns = CONVERT(whole, f64);
    floats rest =
        CONVERT(CONVERT(size, f64) - turns * 0x1.921fb54p+0 - turns * 0x1.10b4611a62633p-30, f32);
#endif
    floats square = rest * rest;
    floats odd = POLYNOMIAL(square, -0.166666531f, 0.00833206297f, -0.000195020411f);
    return (turned_angle){
        (words)shifted, multiply_add(rest * square, odd, rest),
        POLYNOMIAL(square, 1, -0.5f, 0.0416666232f, -0.00138867637f, 2.43904487e-05f)};
}

HOOK floats turned_sine(turned_angle angle, u32 more_quarters) {
    words quarters = angle.quarters + more_quarters;
    floats size = choose((mask)(quarters << 31) >> 31, angle.cosine, angle.sine);
    return (floats)((words)size ^ (quarters >> 1 << 31));
}

HOOK floats turned_tangent(turned_angle angle) {
    mask is_odd = (mask)(angle.quarters << 31) >> 31;
    return choose(is_odd, -angle.cosine, angle.sine) / choose(is_odd, angle.sine, angle.cosine);
}

/* `value` is the function of |x|, from `angle`. Huge angles go to the function of doubles, which
 * takes far longer to compile than the rest, and so is not inlined. */
#define TRIGONOMETRIC(name, is_odd, value)                                                         \
    OUT_OF_LINE void name##_in_doubles(floats *x) {                                                \
        *x = CONVERT(WIDE(name##_f64)(CONVERT(*x, f64)), f32);                                     \
    }                                                                                              \
    HOOK floats WIDE(name##_f32)(floats x) {                                                       \
        turned_angle angle = remove_quarters(WIDE(abs_f32)(x));                                    \
        floats result = (floats)((words)(value) ^ ((words)x & (u32)(is_odd) << 31));               \
        mask is_huge = WIDE(abs_f32)(x) >= HUGE_ANGLE;                                             \
        if (__builtin_expect(is_any_set(is_huge), 0)) {                                            \
            floats exact = x;                                                                      \
            name##_in_doubles(&exact);                                                             \
            result = choose(is_huge, exact, result);                                               \
        }                                                                                          \
        return result;                                                                             \
    }
TRIGONOMETRIC(sin, true, turned_sine(angle, 0))
TRIGONOMETRIC(cos, false, turned_sine(angle, 1))
TRIGONOMETRIC(tan, true, turned_tangent(angle))

/* Above 1, atan x is pi/2 - atan(1/x). */
HOOK floats WIDE(atan_f32)(floats x) {
    floats size = WIDE(abs_f32)(x);
    mask steep = size > 1;
    floats slope = choose(steep, 1 / size, size);
    floats square = slope * slope;
    floats curve = POLYNOMIAL(square, -0.333331674f, 0.199941471f, -0.142142847f, 0.106792226f,
                              -0.0758115426f, 0.0435600914f, -0.0165850837f, 0.00297553698f);
    floats angle = multiply_add(slope * square, curve, slope);
    return with_sign_of(choose(steep, 1.57079637f - (angle + 4.371139e-08f), angle), x);
}

/* ---- Remainders ---- */

BINARY(rem_f32, f32, f32, rem_f64(a, b))

/* Below 2^24, the rounded quotient's whole part is right or one too many, and what either leaves is
 * a float. Zeros, infinities and NaN leave a NaN or a huge quotient, and so go lane by lane too. */
HOOK floats WIDE(rem_f32)(floats x, floats y) {
#if defined(FUSES_FLOATS)
    floats divisor = WIDE(abs_f32)(y);
    floats whole = WIDE(floor_f32)(WIDE(abs_f32)(x) / divisor);
    floats rest = multiply_add(-whole, divisor, WIDE(abs_f32)(x));
    if (__builtin_expect(!is_any_set((whole >= 0x1p24f) | (rest != rest)), 1)) {
        return with_sign_of(rest + (floats)((mask)divisor & (rest < 0)), x);
    }
#endif
    floats result;
    EACH_LANE_ROLLED(WIDTH) {
        result[lane] = rem_f32(x[lane], y[lane]);
    }
    return result;
}

ONE_LANE(exp_f32, f32, f32)
ONE_LANE(exp2_f32, f32, f32)
ONE_LANE(expm1_f32, f32, f32)
ONE_LANE(tanh_f32, f32, f32)
ONE_LANE(erf_f32, f32, f32)
ONE_LANE(log_f32, f32, f32)
ONE_LANE(log1p_f32, f32, f32)
ONE_LANE(sin_f32, f32, f32)
ONE_LANE(cos_f32, f32, f32)
ONE_LANE(tan_f32, f32, f32)
ONE_LANE(atan_f32, f32, f32)
BINARY(pow_f32, f32, f32, WIDE(pow_f32)(splat(a), splat(b))[0])

#endif
