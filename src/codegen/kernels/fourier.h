/* The arithmetic of a Stockham transform, which the CPU's and the GPU's skeletons share.
 *
 * A transform of POINTS complex numbers is a pass for each radix. With `done` the product of the
 * earlier radices, a pass has POINTS / radix butterflies. Number j reads the points
 * j + leg * POINTS / radix, and with k = j % done writes (j - k) * radix + k + leg * done. So the
 * last pass leaves the points in order.
 *
 * pb_kernel_fourier defines:
 *   ELEMENT, POINTS, SIGN            f32 or f64; the length; the sign of the exponent
 *   PASSES(X), LARGEST_RADIX         X(number, radix, done) for each pass
 *   FROM_REAL, TO_REAL               each point of that signal is two real samples, and its
 *                                    spectrum has POINTS + 1 bins
 *   INPUT_IS_PAIRED, LOADS_ACROSS, INPUT_LENGTH, and the same for the output: a pb_transform_side
 * The skeleton defines:
 *   PART, SPREAD(element)            an ELEMENT or a vector of them, and one made from an ELEMENT
 *   multiply_add(a, b, c)            on those
 *   TABLE, UNROLLED                  the qualifiers of constant data, and of a loop to unroll */
#ifndef PB_KERNELS_FOURIER_H
#define PB_KERNELS_FOURIER_H

typedef struct __attribute__((aligned(2 * sizeof(ELEMENT)))) root {
    ELEMENT real, imaginary;
} root;

typedef struct __attribute__((aligned(2 * sizeof(ELEMENT)))) point {
    PART real, imaginary;
} point;

TABLE root twiddles[] = {TWIDDLES};                      /* at leg * done + k, for every pass */
TABLE root radix_roots[][LARGEST_RADIX] = {RADIX_ROOTS}; /* by pass: those of its radix */
TABLE root packing_roots[] = {PACKING_ROOTS};            /* the first of those of 2 * POINTS */

HOOK point point_of(PART real, PART imaginary) {
    point z = {real, imaginary};
    return z;
}

HOOK point plus(point y, point z) {
    return point_of(y.real + z.real, y.imaginary + z.imaginary);
}

HOOK point minus(point y, point z) {
    return point_of(y.real - z.real, y.imaginary - z.imaginary);
}

HOOK point conjugate(point z) {
    return point_of(z.real, -z.imaginary);
}

HOOK point scaled(point z, ELEMENT factor) {
    return point_of(z.real * factor, z.imaginary * factor);
}

HOOK point plus_scaled(point sum, point z, ELEMENT factor) {
    return point_of(multiply_add(z.real, SPREAD(factor), sum.real),
                    multiply_add(z.imaginary, SPREAD(factor), sum.imaginary));
}

HOOK point times_i(point z) {
    return point_of(-z.imaginary, z.real);
}

HOOK point turned(point z, root by) {
    return plus_scaled(times_i(scaled(z, by.imaginary)), z, by.real);
}

/* In the transform's direction. */
HOOK point quarter_turned(point z) {
    return SIGN > 0 ? times_i(z) : point_of(z.imaginary, -z.real);
}

/* The same by a constant number of sixteenths, up to 11. */
HOOK point sixteenths_turned(point z, int count) {
    const ELEMENT cosine = (ELEMENT)0.92387953251128675613; /* of one sixteenth */
    const ELEMENT sine = (ELEMENT)0.38268343236508977173;
    const root one = {cosine, SIGN * sine};
    const root three = {sine, SIGN * cosine};
    z = count >= 4 ? quarter_turned(z) : z;
    z = count >= 8 ? quarter_turned(z) : z;
    if (count % 4 == 2) {
        return scaled(plus(z, quarter_turned(z)), (ELEMENT)0.70710678118654752440);
    }
    return count % 4 == 0 ? z : count % 4 == 1 ? turned(z, one) : turned(z, three);
}

/* ---- Butterflies: transforms of a few points, in place and in registers ---- */

HOOK void butterfly_2(point *x) {
    point first = x[0];
    x[0] = plus(first, x[1]);
    x[1] = minus(first, x[1]);
}

HOOK void butterfly_4(point *x, int step) {
    point even_sum = plus(x[0], x[2 * step]);
    point even_difference = minus(x[0], x[2 * step]);
    point odd_sum = plus(x[step], x[3 * step]);
    point odd_difference = quarter_turned(minus(x[step], x[3 * step]));
    x[0] = plus(even_sum, odd_sum);
    x[step] = plus(even_difference, odd_difference);
    x[2 * step] = minus(even_sum, odd_sum);
    x[3 * step] = minus(even_difference, odd_difference);
}

/* 8 or 16 points, as a matrix of four rows: down its columns, and then along its rows. */
HOOK void butterfly_in_two_steps(point *x, int radix) {
    const int width = radix / 4;
    point matrix[16];
    UNROLLED for (int column = 0; column < width; column++) {
        butterfly_4(x + column, width);
        UNROLLED for (int row = 0; row < 4; row++) {
            matrix[row * width + column] =
                sixteenths_turned(x[row * width + column], row * column * (16 / radix));
        }
    }
    UNROLLED for (int row = 0; row < 4; row++) {
        if (width == 2) {
            butterfly_2(matrix + row * width);
        } else {
            butterfly_4(matrix + row * width, 1);
        }
        UNROLLED for (int column = 0; column < width; column++) {
            x[column * 4 + row] = matrix[row * width + column];
        }
    }
}

/* Opposite points have conjugate roots, so their sums meet only cosines and their differences only
 * sines. Opposite results share both. */
HOOK void butterfly_odd(point *x, int radix, const root *roots) {
    const point first = x[0];
    point sums[LARGEST_RADIX / 2 + 1];
    point differences[LARGEST_RADIX / 2 + 1];
    UNROLLED for (int j = 1; j <= radix / 2; j++) {
        sums[j] = plus(x[j], x[radix - j]);
        differences[j] = minus(x[j], x[radix - j]);
        x[0] = plus(x[0], sums[j]);
    }
    UNROLLED for (int k = 1; k <= radix / 2; k++) {
        point even = plus_scaled(first, sums[1], roots[k].real);
        point odd = scaled(differences[1], roots[k].imaginary);
        UNROLLED for (int j = 2; j <= radix / 2; j++) {
            even = plus_scaled(even, sums[j], roots[j * k % radix].real);
            odd = plus_scaled(odd, differences[j], roots[j * k % radix].imaginary);
        }
        x[k] = plus(even, times_i(odd));
        x[radix - k] = minus(even, times_i(odd));
    }
}

/* One of a pass's butterflies, with its twiddle factors. Only `k` is not a constant. */
HOOK void butterfly(point *x, int pass, int radix, int done, int k) {
    if (done > 1) {
        UNROLLED for (int leg = 1; leg < radix; leg++) {
            x[leg] = turned(x[leg], (twiddles + k)[leg * done]);
        }
    }
    if (radix % 2 == 1) {
        butterfly_odd(x, radix, radix_roots[pass]);
    } else if (radix == 2) {
        butterfly_2(x);
    } else if (radix == 4) {
        butterfly_4(x, 1);
    } else {
        butterfly_in_two_steps(x, radix);
    }
}

/* ---- Real signals ---- */

/* Between the spectrum of the points that a real signal is packed in and the signal's own, in the
 * transform's direction. `low` is bin k, for k up to POINTS / 2, and `high` is bin POINTS - k. */
HOOK void repack(point *low, point *high, int k) {
    const PART zero = SPREAD(0);
    if (k == 0) { /* both bins of the signal are real, and the points have one bin for the two */
        PART other = FROM_REAL ? low->imaginary : high->real;
        PART difference = low->real - other;
        *low = point_of(low->real + other, FROM_REAL ? zero : difference);
        *high = point_of(difference, zero);
        return;
    }
    const ELEMENT share = FROM_REAL ? 0.5f : 1.0f;
    point even = scaled(plus(*low, conjugate(*high)), share);
    point odd = quarter_turned(turned(minus(*low, conjugate(*high)), packing_roots[k]));
    *low = plus_scaled(even, odd, share);
    *high = conjugate(plus_scaled(even, odd, -share));
}

#endif
