/* Chebyshev series of the smooth parts of special functions, each accurate enough for f64. */
#ifndef PB_OPS_MATH_FITS_H
#define PB_OPS_MATH_FITS_H

typedef struct pb_fit {
    double low, high; /* of its argument */
    int count;
    const double *coefficients;
} pb_fit;

/* lgamma(1 + t) / (t (t - 1)), of t up to 2; and digamma(x) / (x - its root), of x from 1 to 3. */
extern const pb_fit pb_fit_near_log_gamma, pb_fit_near_digamma;

/* z / sqrt(d), of log(d), where d = -log(4 p (1 - p)) is from 15 up and z is the normal quantile.
 */
extern const pb_fit pb_fit_normal_tail;

/* ---- Of 1 / x. A first index is the order. A pair is a real part and an imaginary one. ---- */

extern const pb_fit pb_fit_stirling_error; /* x (lgamma(x) - Stirling's formula) */
extern const pb_fit pb_fit_far_digamma;    /* x (log(x) - digamma(x)) */
extern const pb_fit pb_fit_bessel_i[2];    /* I(x) exp(-x) sqrt(x) */
extern const pb_fit pb_fit_bessel_k[2];    /* K(x) exp(x) sqrt(x) */
extern const pb_fit pb_fit_hankel[2][2];   /* (J(x) + i Y(x)) exp(-i x) sqrt(x) */

/* Here x is 2/3 t^(3/2). */
extern const pb_fit pb_fit_airy_decay;   /* Ai(t) exp(x) t^(1/4) */
extern const pb_fit pb_fit_airy_wave[2]; /* (Ai(-t) - i Bi(-t)) exp(-i x) t^(1/4) */

#endif
