/* Elementary functions of one f64.
 *
 * Networks hardly use them, so they are written to be accurate and plain rather than fast: exact
 * argument reduction, then a Taylor series. Where 53 bits are not enough, a value is a pair of
 * doubles whose sum it is. */
#ifndef PB_CPU_KERNELS_MATH_F64_H
#define PB_CPU_KERNELS_MATH_F64_H

#define INFINITY_F64 __builtin_inf()
#define NAN_F64 __builtin_nan("")
#define PI_F64 0x1.921fb54442d18p+1
#define HALF_PI_LOW_F64 0x1.1a62633145c07p-54 /* what PI_F64 / 2 leaves out */
#define LN2_F64 0x1.62e42fefa39efp-1
#define LN2_HIGH_F64 0x1.62e42feep-1 /* short, so that its product with an exponent is exact */
#define LN2_LOW_F64 0x1.a39ef35793c76p-33

static const f64 inverse_factorials[] = {
    1.0,
    1.0,
    1.0 / 2,
    1.0 / 6,
    1.0 / 24,
    1.0 / 120,
    1.0 / 720,
    1.0 / 5040,
    1.0 / 40320,
    1.0 / 362880,
    1.0 / 3628800,
    1.0 / 39916800,
    1.0 / 479001600,
    1.0 / 6227020800,
    1.0 / 87178291200,
    1.0 / 1307674368000,
    1.0 / 20922789888000,
    1.0 / 355687428096000,
};

BIT_COPY(bits_of_f64, f64, u64)
UNARY(abs_f64, f64, f64, __builtin_fabs(a))

/* x * 2^power, in two steps so that the result may be subnormal or overflow. */
HOOK f64 scale_f64(f64 x, int power) {
    return x * bits_f64((u64)(power / 2 + 1023) << 52) *
           bits_f64((u64)(power - power / 2 + 1023) << 52);
}

/* A finite, positive x = result * 2^power, where the result has exactly 53 bits. */
HOOK u64 split_digits(f64 x, int *power) {
    bool subnormal = x < 0x1p-1022;
    u64 bits = bits_of_f64(subnormal ? x * 0x1p54 : x);
    *power = (int)(bits >> 52) - 1075 - (subnormal ? 54 : 0);
    return bits << 12 >> 12 | 1ull << 52;
}

/* ---- Pairs ---- */

typedef struct pair {
    f64 high, low;
} pair;

HOOK pair exact_sum(f64 a, f64 b) {
    f64 sum = a + b;
    f64 taken = sum - a;
    return (pair){sum, (a - (sum - taken)) + (b - taken)};
}

/* The leading 26 bits, rounded. Products of such halves are exact. */
HOOK f64 upper_half(f64 x) {
    f64 spread = x * (0x1p27 + 1);
    return spread - (spread - x);
}

HOOK pair pair_product(pair a, pair b) {
    f64 a_upper = upper_half(a.high);
    f64 b_upper = upper_half(b.high);
    f64 a_lower = a.high - a_upper;
    f64 b_lower = b.high - b_upper;
    f64 product = a.high * b.high;
    f64 lost =
        a_upper * b_upper - product + a_upper * b_lower + a_lower * b_upper + a_lower * b_lower;
    return (pair){product, lost + (a.high * b.low + a.low * b.high)};
}

HOOK pair pair_sum(pair a, pair b) {
    pair sum = exact_sum(a.high, b.high);
    return exact_sum(sum.high, sum.low + a.low + b.low);
}

/* ---- Exponentials and logarithms ---- */

/* e^x = 2^power * (1 + result). */
OUT_OF_LINE f64 split_exp_f64(pair x, int *power) {
    f64 whole = round_f64(x.high * (1 / LN2_F64));
    f64 rest = (x.high - whole * LN2_HIGH_F64) + (x.low - whole * LN2_LOW_F64);
    f64 series = 0;
    UNROLLED for (int k = 14; k >= 2; k--) {
        series = series * rest + inverse_factorials[k];
    }
    *power = (int)whole;
    return rest + rest * rest * series;
}

HOOK f64 exp_of_pair(pair x) {
    if (!(abs_f64(x.high) < 750)) {
        return x.high < 0 ? 0 : x.high * INFINITY_F64;
    }
    int power;
    f64 excess = split_exp_f64(x, &power);
    return scale_f64(1 + excess, power);
}

HOOK f64 exp_f64(f64 x) {
    return exp_of_pair((pair){x, 0});
}

OUT_OF_LINE f64 expm1_f64(f64 x) {
    if (!(abs_f64(x) < 40) || x == 0) {
        return x == 0 ? x : exp_f64(x) - 1;
    }
    int power;
    f64 excess = split_exp_f64((pair){x, 0}, &power);
    f64 factor = scale_f64(1, power);
    return excess * factor + (factor - 1);
}

OUT_OF_LINE f64 tanh_f64(f64 x) {
    f64 grown = expm1_f64(2 * min_f64(abs_f64(x), 20));
    return __builtin_copysign(grown / (grown + 2), x);
}

/* Of a finite, positive x = 2^power * m: ln m = 2 (s + s^3/3 + ...), where s = (m - 1) / (m + 1).
 */
OUT_OF_LINE pair log_as_pair(f64 x) {
    int power;
    f64 fraction = (f64)(i64)split_digits(x, &power) * 0x1p-52;
    bool halves_it = fraction > 1.4142135623730951;
    fraction *= halves_it ? 0.5 : 1;
    power += 52 + halves_it;

    pair divisor = exact_sum(fraction, 1);
    pair ratio = {(fraction - 1) / divisor.high, 0};
    pair check = pair_product(ratio, divisor);
    ratio.low = (fraction - 1 - check.high - check.low) / divisor.high;

    pair square = pair_product(ratio, ratio);
    f64 tail = 0;
    UNROLLED for (int k = 27; k >= 5; k -= 2) {
        tail = (tail + 2.0 / k) * square.high;
    }
    pair series = pair_sum((pair){2.0 / 3, 0x1.5555555555555p-55}, (pair){tail, 0});
    series = pair_product(ratio, pair_sum((pair){2, 0}, pair_product(square, series)));
    return pair_sum(exact_sum(power * LN2_HIGH_F64, power * LN2_LOW_F64), series);
}

HOOK f64 log_f64(f64 x) {
    if (x > 0 && x < INFINITY_F64) {
        return log_as_pair(x).high;
    }
    return x == 0 ? -INFINITY_F64 : x < 0 ? NAN_F64 : x;
}

OUT_OF_LINE f64 log1p_f64(f64 x) {
    if (x == 0 || !(x > -1 && x < INFINITY_F64)) {
        return x == 0 ? x : log_f64(x + 1);
    }
    pair sum = exact_sum(x, 1);
    return pair_sum(log_as_pair(sum.high), (pair){sum.low / sum.high, 0}).high;
}

OUT_OF_LINE f64 pow_f64(f64 x, f64 y) {
    if (x == 1 || y == 0 || x != x || y != y) {
        return x == 1 || y == 0 ? 1 : NAN_F64;
    }
    f64 size = abs_f64(x);
    bool whole = floor_f64(y) == y;
    if (x < 0 && size < INFINITY_F64 && !whole) {
        return NAN_F64;
    }
    f64 result = 1;
    if (size == 0 || size == INFINITY_F64 || (size != 1 && abs_f64(y) > 0x1p64)) {
        result = (size > 1) == (y > 0) ? INFINITY_F64 : 0;
    } else if (size != 1) {
        result = exp_of_pair(pair_product(log_as_pair(size), (pair){y, 0}));
    }
    return whole && floor_f64(y / 2) != y / 2 ? __builtin_copysign(result, x) : result;
}

/* Below 1, the Taylor series; above, the continued fraction of erfc, which needs fewer terms as x
 * grows. Both are summed from their small ends. */
OUT_OF_LINE f64 erf_f64(f64 x) {
    const f64 two_over_root_pi = 1.1283791670955126;
    f64 size = abs_f64(x);
    if (!(size >= 1)) {
        f64 series = 0;
        UNROLLED for (int k = 17; k >= 1; k--) {
            series = (series + inverse_factorials[k] / (2 * k + 1)) * -(x * x);
        }
        return x + x * (0.12837916709551257 + two_over_root_pi * series);
    }
    size = min_f64(size, 6);
    f64 fraction = size;
    for (int k = 8 + (int)(200 / (size * size)); k >= 1; k--) {
        fraction = size + 0.5 * k / fraction;
    }
    f64 bell = exp_of_pair(pair_product((pair){-size, 0}, (pair){size, 0}));
    return __builtin_copysign(1 - two_over_root_pi / 2 * bell / fraction, x);
}

/* ---- Trigonometry ---- */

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

/* A finite x > pi/4 is quarters * pi/2 + result, modulo whole turns. The digits of 2/pi that would
 * only add whole turns are skipped, and the next 192 give the quarters in fixed point. */
HOOK pair split_angle(f64 x, int *quarters) {
    int power;
    u64 digits = split_digits(x, &power);
    int position = power + 62;
    unsigned __int128 fixed = (digits * two_over_pi_digits(position) << 64) +
                              digits * two_over_pi_digits(position + 64) +
                              (digits * two_over_pi_digits(position + 128) >> 64);
    __int128 rest = (__int128)(fixed << 2);
    *quarters = (int)(fixed >> 126) + (rest < 0);

    const u64 piece = (1ull << 43) - 1;
    pair fraction = exact_sum((f64)(i64)(rest >> 86) * 0x1p-42,
                              (f64)(i64)((u64)(rest >> 43) & piece) * 0x1p-85);
    fraction = pair_sum(fraction, (pair){(f64)(i64)((u64)rest & piece) * 0x1p-128, 0});
    return pair_product(fraction, (pair){PI_F64 / 2, HALF_PI_LOW_F64});
}

/* sin(x + shift * pi/2). */
OUT_OF_LINE f64 shifted_sine_f64(f64 x, int shift) {
    if (!(abs_f64(x) < INFINITY_F64) || x == 0) {
        return x != 0 ? NAN_F64 : shift == 0 ? x : 1;
    }
    int quarters = 0;
    pair rest =
        abs_f64(x) > PI_F64 / 4 ? split_angle(abs_f64(x), &quarters) : (pair){abs_f64(x), 0};
    quarters += shift + (x < 0 && shift == 0 ? 2 : 0);

    bool is_cosine = quarters % 2;
    f64 square = rest.high * rest.high;
    f64 series = 0;
    for (int k = 17 - is_cosine; k >= 2; k -= 2) {
        series = (series + inverse_factorials[k]) * -square;
    }
    f64 result = is_cosine ? 1 + (series - rest.high * rest.low)
                           : rest.high + (rest.high * series + rest.low * (1 - square / 2));
    return quarters & 2 ? -result : result;
}

UNARY(sin_f64, f64, f64, shifted_sine_f64(a, 0))
UNARY(cos_f64, f64, f64, shifted_sine_f64(a, 1))

/* The angle of the quarter below the slope, plus the small one that remains. */
OUT_OF_LINE f64 atan_f64(f64 x) {
    static const f64 angles[] = {0, 0.24497866312686414, 0.4636476090008061, 0.6435011087932844,
                                 PI_F64 / 4};
    if (x != x) {
        return x;
    }
    bool steep = abs_f64(x) > 1;
    f64 slope = steep ? 1 / abs_f64(x) : abs_f64(x);
    int step = (int)(4 * slope);
    f64 rest = (slope - step / 4.0) / (1 + slope * (step / 4.0));
    f64 series = 0;
    UNROLLED for (int k = 27; k >= 3; k -= 2) {
        series = (series + 1.0 / k) * -(rest * rest);
    }
    f64 angle = angles[step] + (rest + rest * series);
    return __builtin_copysign(steep ? PI_F64 / 2 - (angle - HALF_PI_LOW_F64) : angle, x);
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
