/* The op table, and a typed helper for each of its rows. Include pb.h, not this file.
 *
 * An op has the inputs, attributes and meaning of its namesake in the newest ONNX opset; a few
 * have none. A row is
 *
 *     X(form, name, ONNX name, (inputs), "results", "attributes", "summary")
 *
 * The form gives the helper's parameters. Every helper returns the op's first result.
 *
 *     PLAIN       pb_matmul(graph, a, b)
 *     TUNED       pb_softmax(graph, x, "axis=-1")               attributes may be NULL
 *     SEVERAL     pb_top_k(graph, x, k, "axis=1", results, 2)   writes that many results
 *     PLAIN_LIST  pb_sum(graph, inputs, 3)                      any number of inputs
 *     TUNED_LIST  pb_concat(graph, inputs, 3, "axis=1")
 *
 * An input named *_or_none may be PB_NONE. One named known_* gives a shape or an axis, and must be
 * a constant or computed from shapes alone, as by pb_dims. pb_op gives any op's further results.
 *
 * Attributes are listed as `name=default`, as `name=default|other|other` for a choice of words, as
 * `name` where the default depends on the inputs, and with a `!` after the name where one must be
 * given.
 *
 * Define PB_NO_OP_HELPERS to leave the helpers out.
 */
#ifndef PB_OPS_H
#define PB_OPS_H

/* clang-format off */
#define PB_BLOCK_ATTRIBUTES "format=q8_0|q4_0|q4_1|q5_0|q5_1|q4_k|q5_k|q6_k"
#define PB_WINDOW_ATTRIBUTES                                                                       \
    "strides dilations pads auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID"
#define PB_CONV_ATTRIBUTES "group=1 kernel_shape " PB_WINDOW_ATTRIBUTES
#define PB_POOL_ATTRIBUTES "kernel_shape! ceil_mode=0 " PB_WINDOW_ATTRIBUTES
#define PB_REDUCE_ATTRIBUTES "keepdims=1 noop_with_empty_axes=0"
#define PB_RECURRENT_ATTRIBUTES                                                                    \
    "hidden_size direction=forward|reverse|bidirectional layout=0 activations activation_alpha "   \
    "activation_beta clip"

#define PB_OPS(X)                                                                                  \
    /* Arithmetic. Operands share a type, and broadcast as in NumPy. */                            \
    X(PLAIN, add, Add, (a, b), "y", "", "a + b")                                                   \
    X(PLAIN, sub, Sub, (a, b), "y", "", "a - b")                                                   \
    X(PLAIN, mul, Mul, (a, b), "y", "", "a * b")                                                   \
    X(PLAIN, div, Div, (a, b), "y", "", "a / b; integers truncate")                                \
    X(PLAIN, floor_div, , (a, b), "y", "", "a / b, rounded down")                                  \
    X(TUNED, mod, Mod, (a, b), "y", "fmod=0", "The remainder, with b's sign (a's, with fmod)")     \
    X(PLAIN, pow, Pow, (base, exponent), "y", "", "A power, of the base's type")                   \
    X(PLAIN, neg, Neg, (x), "y", "", "-x")                                                         \
    X(PLAIN, abs, Abs, (x), "y", "", "The absolute value")                                         \
    X(PLAIN, sign, Sign, (x), "y", "", "-1, 0 or 1")                                               \
    X(PLAIN, reciprocal, Reciprocal, (x), "y", "", "1 / x")                                        \
    X(PLAIN, floor, Floor, (x), "y", "", "Rounds down")                                            \
    X(PLAIN, ceil, Ceil, (x), "y", "", "Rounds up")                                                \
    X(PLAIN, trunc, , (x), "y", "", "Rounds towards 0")                                            \
    X(PLAIN, round, Round, (x), "y", "", "Rounds to the nearest integer, ties to even")            \
    X(PLAIN, clip, Clip, (x, low_or_none, high_or_none), "y", "", "Limits x to a range")           \
    X(PLAIN_LIST, sum, Sum, (inputs), "y", "", "The sum of the inputs")                            \
    X(PLAIN_LIST, mean, Mean, (inputs), "y", "", "The mean of the inputs")                         \
    X(PLAIN_LIST, max, Max, (inputs), "y", "", "The greatest of the inputs")                       \
    X(PLAIN_LIST, min, Min, (inputs), "y", "", "The least of the inputs")                          \
                                                                                                   \
    /* Functions of floats. */                                                                     \
    X(PLAIN, sqrt, Sqrt, (x), "y", "", "The square root")                                          \
    X(PLAIN, exp, Exp, (x), "y", "", "e to the power x")                                           \
    X(PLAIN, expm1, Expm1, (x), "y", "", "exp(x) - 1, accurate near 0")                            \
    X(PLAIN, log, Log, (x), "y", "", "The natural logarithm")                                      \
    X(PLAIN, log1p, Log1p, (x), "y", "", "log(1 + x), accurate near 0")                            \
    X(PLAIN, log2, , (x), "y", "", "The logarithm to base 2, exact at its powers")                 \
    X(PLAIN, log10, , (x), "y", "", "The logarithm to base 10, exact at its powers")               \
    X(PLAIN, erf, Erf, (x), "y", "", "The error function")                                         \
    X(PLAIN, erfc, , (x), "y", "", "1 - erf(x), accurate for large x")                             \
    X(PLAIN, erf_inv, , (x), "y", "", "The inverse of erf")                                        \
    X(PLAIN, sin, Sin, (x), "y", "", "The sine")                                                   \
    X(PLAIN, cos, Cos, (x), "y", "", "The cosine")                                                 \
    X(PLAIN, tan, Tan, (x), "y", "", "The tangent")                                                \
    X(PLAIN, asin, Asin, (x), "y", "", "The inverse sine")                                         \
    X(PLAIN, acos, Acos, (x), "y", "", "The inverse cosine")                                       \
    X(PLAIN, atan, Atan, (x), "y", "", "The inverse tangent")                                      \
    X(PLAIN, atan2, , (y, x), "angle", "", "The angle of the point (x, y)")                        \
    X(PLAIN, sinh, Sinh, (x), "y", "", "The hyperbolic sine")                                      \
    X(PLAIN, cosh, Cosh, (x), "y", "", "The hyperbolic cosine")                                    \
    X(PLAIN, tanh, Tanh, (x), "y", "", "The hyperbolic tangent")                                   \
    X(PLAIN, asinh, Asinh, (x), "y", "", "The inverse hyperbolic sine")                            \
    X(PLAIN, acosh, Acosh, (x), "y", "", "The inverse hyperbolic cosine")                          \
    X(PLAIN, atanh, Atanh, (x), "y", "", "The inverse hyperbolic tangent")                         \
                                                                                                   \
    /* Special functions. */                                                                       \
    X(PLAIN, erfcx, , (x), "y", "", "exp(x * x) * erfc(x)")                                        \
    X(PLAIN, ndtr, , (x), "y", "", "The standard normal distribution function")                    \
    X(PLAIN, log_ndtr, , (x), "y", "", "Its logarithm, accurate in both tails")                    \
    X(PLAIN, ndtri, , (p), "x", "", "Its inverse")                                                 \
    X(PLAIN, lgamma, , (x), "y", "", "The logarithm of the gamma function's magnitude")            \
    X(PLAIN, digamma, , (x), "y", "", "The derivative of lgamma")                                  \
    X(PLAIN, polygamma, , (n, x), "y", "", "Derivative number n of digamma")                       \
    X(PLAIN, zeta, , (s, q), "y", "", "Hurwitz's zeta function: the sum of pow(q + k, -s)")        \
    X(TUNED, incomplete_gamma, , (a, x), "y slope", "upper=0",                                     \
      "The regularised incomplete gamma function, and its derivative by a")                        \
    X(PLAIN, incomplete_beta, , (a, b, x), "y", "", "The regularised incomplete beta function")    \
    X(TUNED, bessel_j, , (x), "y", "order=0", "Bessel's function J, of order 0 or 1")              \
    X(TUNED, bessel_y, , (x), "y", "order=0", "Bessel's function Y, of order 0 or 1")              \
    X(TUNED, bessel_i, , (x), "y", "order=0 scaled=0",                                             \
      "The modified Bessel function I, of order 0 or 1. Scaling multiplies it by exp(-abs(x))")    \
    X(TUNED, bessel_k, , (x), "y", "order=0 scaled=0",                                             \
      "The modified Bessel function K, of order 0 or 1. Scaling multiplies it by exp(x)")          \
    X(PLAIN, airy_ai, , (x), "y", "", "Airy's function Ai")                                        \
    X(TUNED, orthogonal_polynomial, , (x, degree), "y",                                            \
      "family!=chebyshev_t|chebyshev_u|chebyshev_v|chebyshev_w|hermite_h|hermite_he|laguerre|"     \
      "legendre", "A family's polynomial of that degree, or 0 for a negative one")                 \
                                                                                                   \
    /* Comparisons, logic and types. */                                                            \
    X(PLAIN, equal, Equal, (a, b), "y", "", "a == b")                                              \
    X(PLAIN, less, Less, (a, b), "y", "", "a < b")                                                 \
    X(PLAIN, less_or_equal, LessOrEqual, (a, b), "y", "", "a <= b")                                \
    X(PLAIN, greater, Greater, (a, b), "y", "", "a > b")                                           \
    X(PLAIN, greater_or_equal, GreaterOrEqual, (a, b), "y", "", "a >= b")                          \
    X(PLAIN, is_nan, IsNaN, (x), "y", "", "Whether x is NaN")                                      \
    X(TUNED, is_inf, IsInf, (x), "y", "detect_negative=1 detect_positive=1",                       \
      "Whether x is infinite")                                                                     \
    X(PLAIN, where, Where, (condition, a, b), "y", "", "a where the condition holds, else b")      \
    X(TUNED, require, , (condition), "y", "message",                                               \
      "The condition itself. Even if that goes unused, the run fails unless all of it is true")    \
    X(PLAIN, not, Not, (x), "y", "", "Logical not")                                                \
    X(PLAIN, and, And, (a, b), "y", "", "Logical and")                                             \
    X(PLAIN, or, Or, (a, b), "y", "", "Logical or")                                                \
    X(PLAIN, xor, Xor, (a, b), "y", "", "Logical exclusive or")                                    \
    X(PLAIN, bitwise_not, BitwiseNot, (x), "y", "", "~x")                                          \
    X(PLAIN, bitwise_and, BitwiseAnd, (a, b), "y", "", "a & b")                                    \
    X(PLAIN, bitwise_or, BitwiseOr, (a, b), "y", "", "a | b")                                      \
    X(PLAIN, bitwise_xor, BitwiseXor, (a, b), "y", "", "a ^ b")                                    \
    X(TUNED, bit_shift, BitShift, (x, amount), "y", "direction!=LEFT|RIGHT", "Shifts bits")        \
    X(PLAIN, population_count, , (x), "y", "", "The number of bits that are set")                  \
    X(PLAIN, count_leading_zeros, , (x), "y", "", "The number of bits above the highest set one")  \
    X(PLAIN, next_after, , (x, target), "y", "", "The neighbouring float, towards a target")       \
    X(TUNED, cast, Cast, (x), "y", "to! saturate=1 round_mode=up|down|nearest",                    \
      "Converts to another type")                                                                  \
    X(TUNED, cast_like, CastLike, (x, like), "y", "saturate=1 round_mode=up|down|nearest",         \
      "Converts to another value's type")                                                          \
    X(TUNED, bit_cast, BitCast, (x), "y", "to!", "Reads the bits as another type of that width")   \
                                                                                                   \
    /* Activations. */                                                                             \
    X(PLAIN, relu, Relu, (x), "y", "", "max(x, 0)")                                                \
    X(TUNED, leaky_relu, LeakyRelu, (x), "y", "alpha=0.01", "x, times alpha below 0")              \
    X(PLAIN, prelu, PRelu, (x, slope), "y", "", "x, times the slope below 0")                      \
    X(TUNED, thresholded_relu, ThresholdedRelu, (x), "y", "alpha=1", "x above alpha, else 0")      \
    X(TUNED, elu, Elu, (x), "y", "alpha=1", "x, or alpha * (exp(x) - 1) below 0")                  \
    X(TUNED, celu, Celu, (x), "y", "alpha=1", "x, or alpha * (exp(x / alpha) - 1) below 0")        \
    X(TUNED, selu, Selu, (x), "y", "alpha=1.67326319 gamma=1.05070102", "gamma * elu(x)")          \
    X(TUNED, gelu, Gelu, (x), "y", "approximate=none|tanh", "x times the normal distribution")     \
    X(PLAIN, sigmoid, Sigmoid, (x), "y", "", "1 / (1 + exp(-x))")                                  \
    X(TUNED, hard_sigmoid, HardSigmoid, (x), "y", "alpha=0.2 beta=0.5",                            \
      "alpha * x + beta, limited to [0, 1]")                                                       \
    X(TUNED, swish, Swish, (x), "y", "alpha=1", "x * sigmoid(alpha * x), also called SiLU")        \
    X(PLAIN, hard_swish, HardSwish, (x), "y", "", "x * clip(x / 6 + 1 / 2, 0, 1)")                 \
    X(PLAIN, softplus, Softplus, (x), "y", "", "log(1 + exp(x))")                                  \
    X(PLAIN, softsign, Softsign, (x), "y", "", "x / (1 + abs(x))")                                 \
    X(PLAIN, mish, Mish, (x), "y", "", "x * tanh(softplus(x))")                                    \
    X(TUNED, shrink, Shrink, (x), "y", "lambd=0.5 bias=0", "0 near 0, else x moved towards it")    \
    X(TUNED, swiglu, SwiGLU, (gate, x), "y", "alpha=1", "swish(gate) * x")                         \
    X(TUNED, geglu, GeGLU, (gate, x), "y", "approximate=none|tanh", "gelu(gate) * x")              \
                                                                                                   \
    /* Training. An integer key and `seed` decide the random numbers. */                           \
    X(PLAIN, stop_gradient, , (x), "y", "", "x itself, which counts as a constant in gradients")   \
    X(TUNED, dropout, Dropout, (x, ratio_or_none, training_mode_or_none, key_or_none), "y mask",   \
      "seed", "With a key, zeroes that share of x and scales up the rest; else x itself")          \
    X(TUNED, random_bits, , (key, known_shape), "y", "seed", "Random u32")                         \
    X(TUNED, random_uniform, , (key, known_shape), "y", "seed dtype", "Random floats in [0, 1)")   \
    X(TUNED, random_normal, , (key, known_shape), "y", "seed dtype",                               \
      "Random floats, normal with a mean of 0 and a variance of 1")                                \
    X(TUNED, random_gamma, , (key, concentration), "y", "seed",                                    \
      "A draw from each element's gamma distribution, with a scale of 1")                          \
    X(TUNED, random_poisson, , (key, rate), "y", "seed", "A Poisson draw for each rate")           \
    X(TUNED, random_binomial, , (key, count, probability), "y", "seed",                            \
      "The number of successes in each count of trials")                                           \
    X(SEVERAL, threefry, , (key0, key1, x0, x1), "y0 y1", "", "Threefry-2x32-20 of u32 words")     \
    X(SEVERAL, philox, , (key0, key1, x0, x1, x2, x3), "y0 y1 y2 y3", "",                          \
      "Philox-4x32-10 of u32 words")                                                               \
                                                                                                   \
    /* Shapes. */                                                                                  \
    X(PLAIN, identity, Identity, (x), "y", "", "x itself")                                         \
    X(TUNED, shape, Shape, (x), "shape", "start=0 end", "The shape, as an i64 vector")             \
    X(PLAIN, size, Size, (x), "size", "", "The number of elements, as an i64 scalar")              \
    X(TUNED, reshape, Reshape, (x, known_shape), "y", "allowzero=0",                               \
      "The same elements in another shape, where -1 is inferred and 0 is copied")                  \
    X(TUNED, flatten, Flatten, (x), "y", "axis=1", "A matrix whose columns start at an axis")      \
    X(PLAIN, squeeze, Squeeze, (x, known_axes_or_none), "y", "", "Drops axes of size 1")           \
    X(PLAIN, unsqueeze, Unsqueeze, (x, known_axes), "y", "", "Inserts axes of size 1")             \
    X(TUNED, transpose, Transpose, (x), "y", "perm", "Reorders axes; by default, reverses them")   \
    X(PLAIN, expand, Expand, (x, known_shape), "y", "", "Broadcasts against a shape")              \
    X(PLAIN, tile, Tile, (x, known_repeats), "y", "", "Repeats along each axis")                   \
    X(TUNED, depth_to_space, DepthToSpace, (x), "y", "blocksize! mode=DCR|CRD",                    \
      "Spreads channels into square blocks")                                                       \
    X(TUNED, space_to_depth, SpaceToDepth, (x), "y", "blocksize! mode=DCR|CRD",                    \
      "Folds square blocks into channels")                                                         \
                                                                                                   \
    /* Cutting and joining. */                                                                     \
    X(PLAIN, slice, Slice,                                                                         \
      (x, known_starts, known_ends, known_axes_or_none, known_steps_or_none), "y", "",             \
      "A range of each given axis")                                                                \
    X(SEVERAL, split, Split, (x, known_sizes_or_none), "parts...", "axis=0 num_outputs",           \
      "Cuts into parts of given or equal sizes")                                                   \
    X(TUNED_LIST, concat, Concat, (inputs), "y", "axis!", "Joins along an axis")                   \
    X(TUNED, pad, Pad, (x, known_pads, value_or_none, known_axes_or_none), "y",                    \
      "mode=constant|reflect|edge|wrap", "Extends or crops at both ends of axes")                  \
    X(TUNED, center_crop_pad, CenterCropPad, (x, known_shape), "y", "axes",                        \
      "Crops or pads evenly to a shape")                                                           \
    X(TUNED, trilu, Trilu, (x, diagonal_or_none), "y", "upper=1", "Keeps a triangle of matrices")  \
    X(PLAIN, dynamic_slice, , (x, starts, known_sizes), "y", "",                                   \
      "A region whose starts may be data. They move so that it lies within x")                     \
    X(PLAIN, dynamic_update_slice, , (x, update, starts), "y", "", "Replaces such a region")       \
    X(TUNED, dilate, , (x, value_or_none), "y", "factors!",                                        \
      "Spaces the elements out along each axis, with a value or zeros between them")               \
    X(TUNED, windows, , (x, known_sizes), "y", "strides dilations",                                \
      "Sliding windows over all axes, as [positions..., sizes...]")                                \
                                                                                                   \
    /* New tensors. */                                                                             \
    X(PLAIN, constant_of_shape, ConstantOfShape, (known_shape, value_or_none), "y", "",            \
      "One value, by default an f32 zero, throughout a shape")                                     \
    X(TUNED, range, Range, (known_start, known_limit, known_step), "y", "stash_type",              \
      "Evenly spaced numbers, short of the limit")                                                 \
    X(TUNED, eye_like, EyeLike, (x), "y", "k=0 dtype", "Ones on a diagonal, in x's shape")         \
    X(TUNED, one_hot, OneHot, (indices, known_depth, values), "y", "axis=-1",                      \
      "values[1] at each index of a new axis, and values[0] elsewhere")                            \
                                                                                                   \
    /* Indexing. A negative index counts from the end. */                                          \
    X(TUNED, gather, Gather, (x, indices), "y", "axis=0", "The indexed slices along an axis")      \
    X(TUNED, gather_elements, GatherElements, (x, indices), "y", "axis=0",                         \
      "An element for each index along an axis")                                                   \
    X(TUNED, gather_nd, GatherND, (x, indices), "y", "batch_dims=0",                               \
      "A slice for each tuple of indices")                                                         \
    X(TUNED, scatter_elements, ScatterElements, (x, indices, updates), "y",                        \
      "axis=0 reduction=none|add|mul|max|min|mean", "Updates what gather_elements would read")     \
    X(TUNED, scatter_nd, ScatterND, (x, indices, updates), "y",                                    \
      "reduction=none|add|mul|max|min|mean", "Updates what gather_nd would read")                  \
    X(TUNED, tensor_scatter, TensorScatter, (cache, update, starts_or_none), "y",                  \
      "axis=-2 mode=linear|circular", "Writes a run of positions into each batch of a cache")      \
    X(TUNED, reverse_sequence, ReverseSequence, (x, lengths), "y", "batch_axis=1 time_axis=0",     \
      "Reverses the start of each sequence")                                                       \
                                                                                                   \
    /* Reductions and scans. */                                                                    \
    X(TUNED, reduce_sum, ReduceSum, (x, known_axes_or_none), "y", PB_REDUCE_ATTRIBUTES,            \
      "The sum over axes, by default all")                                                         \
    X(TUNED, reduce_mean, ReduceMean, (x, known_axes_or_none), "y", PB_REDUCE_ATTRIBUTES,          \
      "The mean")                                                                                  \
    X(TUNED, reduce_prod, ReduceProd, (x, known_axes_or_none), "y", PB_REDUCE_ATTRIBUTES,          \
      "The product")                                                                               \
    X(TUNED, reduce_max, ReduceMax, (x, known_axes_or_none), "y", PB_REDUCE_ATTRIBUTES,            \
      "The greatest element")                                                                      \
    X(TUNED, reduce_min, ReduceMin, (x, known_axes_or_none), "y", PB_REDUCE_ATTRIBUTES,            \
      "The least element")                                                                         \
    X(TUNED, reduce_l1, ReduceL1, (x, known_axes_or_none), "y", PB_REDUCE_ATTRIBUTES,              \
      "The sum of absolute values")                                                                \
    X(TUNED, reduce_l2, ReduceL2, (x, known_axes_or_none), "y", PB_REDUCE_ATTRIBUTES,              \
      "The Euclidean norm")                                                                        \
    X(TUNED, reduce_sum_square, ReduceSumSquare, (x, known_axes_or_none), "y",                     \
      PB_REDUCE_ATTRIBUTES, "The sum of squares")                                                  \
    X(TUNED, reduce_log_sum, ReduceLogSum, (x, known_axes_or_none), "y", PB_REDUCE_ATTRIBUTES,     \
      "The logarithm of the sum")                                                                  \
    X(TUNED, reduce_log_sum_exp, ReduceLogSumExp, (x, known_axes_or_none), "y",                    \
      PB_REDUCE_ATTRIBUTES, "The logarithm of the sum of exponentials")                            \
    X(TUNED, arg_max, ArgMax, (x), "indices", "axis=0 keepdims=1 select_last_index=0",             \
      "The position of the greatest element")                                                      \
    X(TUNED, arg_min, ArgMin, (x), "indices", "axis=0 keepdims=1 select_last_index=0",             \
      "The position of the least element")                                                         \
    X(TUNED, hardmax, Hardmax, (x), "y", "axis=-1", "1 at the first greatest element, else 0")     \
    X(TUNED, cum_sum, CumSum, (x, known_axis), "y", "exclusive=0 reverse=0", "Running sums")       \
    X(TUNED, cum_prod, CumProd, (x, known_axis), "y", "exclusive=0 reverse=0", "Running products") \
    X(TUNED, cum_max, , (x, known_axis), "y", "exclusive=0 reverse=0", "Running maxima")           \
    X(TUNED, cum_min, , (x, known_axis), "y", "exclusive=0 reverse=0", "Running minima")           \
    X(TUNED, log_cum_sum_exp, LogCumSumExp, (x), "y", "axis=0", "Running log-sum-exp")             \
    X(SEVERAL, top_k, TopK, (x, known_k), "values indices", "axis=-1 largest=1 sorted=1",          \
      "The k greatest or least elements, in order")                                                \
    X(TUNED, search_sorted, , (sorted, values), "indices", "side=left|right",                      \
      "Where each value belongs in a sorted vector, or in its own sorted row")                     \
    X(PLAIN, bin_count, , (indices, known_count, weights_or_none), "y", "",                        \
      "How often each index below the count occurs, or the sum of its weights")                    \
    X(SEVERAL, mode, , (x), "values indices", "axis=-1 keepdims=1",                                \
      "The least of the most frequent elements, and its last position")                            \
                                                                                                   \
    /* Products. */                                                                                \
    X(PLAIN, matmul, MatMul, (a, b), "y", "", "The matrix product, as in NumPy")                   \
    X(TUNED, gemm, Gemm, (a, b, c_or_none), "y", "alpha=1 beta=1 transA=0 transB=0",               \
      "alpha * a * b + beta * c")                                                                  \
    X(TUNED_LIST, einsum, Einsum, (inputs), "y", "equation!", "Sums of products, by subscripts")   \
    X(TUNED, grouped_matmul, GroupedMatMul, (x, w, groups, bias_or_none), "y", "transB=0",         \
      "Each row times the matrices that it selects")                                               \
    X(PLAIN, ragged_matmul, , (x, w, ends), "y", "",                                               \
      "The rows from ends[i - 1] up to ends[i] times w[i]. Any later rows give zeros")             \
                                                                                                   \
    /* Linear algebra, on the last two axes. The others broadcast. */                              \
    X(TUNED, triangular_solve, , (a, b), "x", "upper=0 unit_diagonal=0",                           \
      "The x for which a x = b, where a is one triangle of a matrix")                              \
    X(PLAIN, tridiagonal_solve, , (below, diagonal, above, b), "x", "",                            \
      "The same for a tridiagonal a, of which each row has an element in each vector")             \
    X(PLAIN, solve, , (a, b), "x", "", "The x for which a x = b")                                  \
    X(PLAIN, inverse, , (a), "y", "", "The inverse")                                               \
    X(TUNED, pseudo_inverse, , (a, relative_or_none, absolute_or_none), "y", "symmetric=0",        \
      "The pseudo-inverse, without the singular values that are within a tolerance of 0")          \
    X(PLAIN, det, Det, (x), "y", "", "The determinant of each matrix")                             \
    X(SEVERAL, log_det, , (a), "sign logarithm", "",                                               \
      "The determinant's sign, and the logarithm of its magnitude")                                \
    X(PLAIN, matrix_exp, , (a), "y", "", "The matrix exponential")                                 \
    X(PLAIN, cholesky, , (a), "l", "", "The lower triangular l for which l l' = a")                \
    X(PLAIN, cholesky_solve, , (l, b), "x", "", "The x for which l l' x = b")                      \
    X(SEVERAL, lu, , (a), "factors permutation pivots", "",                                        \
      "Triangular factors of a's permuted rows, packed in one matrix")                             \
    X(TUNED, lu_solve, , (factors, permutation, b), "x", "transposed=0",                           \
      "What solve gives, from the results of lu")                                                  \
    X(SEVERAL, qr, , (a), "q r", "complete=0", "An orthonormal and an upper triangular factor")    \
    X(SEVERAL, householder_qr, , (a), "factors scales", "",                                        \
      "The r of qr, with the reflections that make up q below it")                                 \
    X(TUNED, householder_product, , (factors, scales, b_or_none), "y", "transposed=0",             \
      "The product of those reflections, times b or the identity's first columns")                 \
    X(SEVERAL, eigh, , (a), "values vectors", "",                                                  \
      "A symmetric matrix's ascending eigenvalues, and its eigenvectors")                          \
    X(SEVERAL, svd, , (a), "values u v", "complete=0",                                             \
      "The descending singular values, and vectors for which a = u diag(values) v'")               \
                                                                                                   \
    /* Windows, over [batch, channels, any number of spatial axes]. */                             \
    X(TUNED, conv, Conv, (x, w, bias_or_none), "y", PB_CONV_ATTRIBUTES,                            \
      "Convolution with w[outputs, channels / group, kernel...]")                                  \
    X(TUNED, conv_transpose, ConvTranspose, (x, w, bias_or_none), "y",                             \
      PB_CONV_ATTRIBUTES " output_padding output_shape",                                           \
      "Transposed convolution with w[channels, outputs / group, kernel...]")                       \
    X(TUNED, deform_conv, DeformConv, (x, w, offsets, bias_or_none, mask_or_none), "y",            \
      "group=1 offset_group=1 kernel_shape strides dilations pads", "Convolution with moved taps") \
    X(TUNED, max_pool, MaxPool, (x), "y indices", PB_POOL_ATTRIBUTES " storage_order=0",           \
      "The greatest element of each window")                                                       \
    X(TUNED, average_pool, AveragePool, (x), "y", PB_POOL_ATTRIBUTES " count_include_pad=0",       \
      "The mean of each window")                                                                   \
    X(TUNED, lp_pool, LpPool, (x), "y", PB_POOL_ATTRIBUTES " p=2", "The p-norm of each window")    \
    X(PLAIN, global_max_pool, GlobalMaxPool, (x), "y", "", "The greatest element of each channel") \
    X(PLAIN, global_average_pool, GlobalAveragePool, (x), "y", "", "The mean of each channel")     \
    X(TUNED, global_lp_pool, GlobalLpPool, (x), "y", "p=2", "The p-norm of each channel")          \
    X(TUNED, max_unpool, MaxUnpool, (x, indices, known_shape_or_none), "y",                        \
      "kernel_shape! strides pads", "Puts maxima back where max_pool found them")                  \
    X(TUNED, col2im, Col2Im, (x, known_image_shape, known_block_shape), "y",                       \
      "strides dilations pads", "Adds sliding blocks back into an image")                          \
                                                                                                   \
    /* Normalisation. */                                                                           \
    X(TUNED, softmax, Softmax, (x), "y", "axis=-1", "Exponentials that sum to 1")                  \
    X(TUNED, log_softmax, LogSoftmax, (x), "y", "axis=-1", "The logarithm of softmax")             \
    X(TUNED, batch_normalization, BatchNormalization, (x, scale, bias, mean, variance),            \
      "y running_mean running_variance", "epsilon=1e-5 momentum=0.9 training_mode=0",              \
      "Standardises each channel by given statistics")                                             \
    X(TUNED, layer_normalization, LayerNormalization, (x, scale, bias_or_none),                    \
      "y mean inverse_deviation", "axis=-1 epsilon=1e-5 stash_type=f32",                           \
      "Standardises over the axes from one on")                                                    \
    X(TUNED, rms_normalization, RMSNormalization, (x, scale), "y",                                 \
      "axis=-1 epsilon=1e-5 stash_type=f32", "Divides by the root mean square")                    \
    X(TUNED, instance_normalization, InstanceNormalization, (x, scale, bias), "y", "epsilon=1e-5", \
      "Standardises each channel of each sample")                                                  \
    X(TUNED, group_normalization, GroupNormalization, (x, scale, bias), "y",                       \
      "num_groups! epsilon=1e-5 stash_type=f32", "Standardises each group of channels")            \
    X(TUNED, mean_variance_normalization, MeanVarianceNormalization, (x), "y",                     \
      "axes=0,2,3 epsilon=1e-9", "Standardises over axes")                                         \
    X(TUNED, lp_normalization, LpNormalization, (x), "y", "axis=-1 p=2", "Divides by the p-norm")  \
    X(TUNED, lrn, LRN, (x), "y", "size! alpha=0.0001 beta=0.75 bias=1",                            \
      "Normalises by neighbouring channels")                                                       \
                                                                                                   \
    /* Sequence models. */                                                                         \
    X(TUNED, attention, Attention,                                                                 \
      (q, k, v, mask_or_none, past_k_or_none, past_v_or_none, lengths_or_none),                    \
      "y present_k present_v scores",                                                              \
      "is_causal=0 scale softcap=0 q_num_heads kv_num_heads left_window_size=-1 "                  \
      "right_window_size=-1 qk_matmul_output_mode=0 softmax_precision",                            \
      "Scaled dot-product attention over [batch, heads, positions, head size]")                    \
    X(TUNED, rotary_embedding, RotaryEmbedding, (x, cosines, sines, positions_or_none), "y",       \
      "interleaved=0 rotary_embedding_dim=0 num_heads", "Rotates pairs of elements by position")   \
    X(SEVERAL, rnn, RNN, (x, w, r, bias_or_none, lengths_or_none, initial_h_or_none), "y h",       \
      PB_RECURRENT_ATTRIBUTES, "A simple recurrent layer")                                         \
    X(SEVERAL, gru, GRU, (x, w, r, bias_or_none, lengths_or_none, initial_h_or_none), "y h",       \
      PB_RECURRENT_ATTRIBUTES " linear_before_reset=0", "A layer of gated recurrent units")        \
    X(SEVERAL, lstm, LSTM,                                                                         \
      (x, w, r, bias_or_none, lengths_or_none, initial_h_or_none, initial_c_or_none,               \
       peepholes_or_none),                                                                         \
      "y h c", PB_RECURRENT_ATTRIBUTES " input_forget=0", "A long short-term memory layer")        \
    X(SEVERAL, linear_attention, LinearAttention,                                                  \
      (q, k, v, state_or_none, decay_or_none, beta_or_none), "y state states",                     \
      "q_num_heads! kv_num_heads! v_num_heads=0 update_rule=gated_delta|linear|gated|delta "       \
      "scale=0 chunk_size", "Attention through a recurrent matrix")                                \
    X(SEVERAL, causal_conv_with_state, CausalConvWithState, (x, w, bias_or_none, state_or_none),   \
      "y state", "dilation=1 activation=none|silu|swish",                                          \
      "A depthwise convolution over the past, a chunk at a time")                                  \
                                                                                                   \
    /* Resampling. */                                                                              \
    X(TUNED, resize, Resize, (x, region_or_none, known_scales_or_none, known_sizes_or_none), "y",  \
      "mode=nearest|linear|cubic axes antialias=0 cubic_coeff_a=-0.75 exclude_outside=0 "          \
      "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|"         \
      "align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize extrapolation_value=0 "    \
      "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil "                              \
      "keep_aspect_ratio_policy=stretch|not_larger|not_smaller float32_coordinates=0",                                   \
      "Resamples by scales, or to sizes")                                                          \
    X(TUNED, grid_sample, GridSample, (x, grid), "y",                                              \
      "mode=linear|nearest|cubic padding_mode=zeros|border|reflection align_corners=0",            \
      "Samples images at the places of a grid")                                                    \
    X(TUNED, affine_grid, AffineGrid, (theta, known_size), "grid", "align_corners=0",              \
      "The grid of an affine transformation")                                                      \
    X(TUNED, roi_align, RoiAlign, (x, regions, batch_indices), "y",                                \
      "output_height=1 output_width=1 mode=avg|max sampling_ratio=0 spatial_scale=1 "              \
      "coordinate_transformation_mode=half_pixel|output_half_pixel",                               \
      "Pools interpolated samples of regions")                                                     \
    X(TUNED, max_roi_pool, MaxRoiPool, (x, regions), "y", "pooled_shape! spatial_scale=1",         \
      "Pools the pixels of regions")                                                               \
                                                                                                   \
    /* Signals. A last axis of size 2 holds real and imaginary parts. */                           \
    X(TUNED, dft, DFT, (x, known_length_or_none, known_axis_or_none), "y", "inverse=0 onesided=0", \
      "The discrete Fourier transform")                                                            \
    X(TUNED, stft, STFT, (x, known_step, window_or_none, known_length_or_none), "y", "onesided=1", \
      "The Fourier transform of each frame")                                                       \
    X(TUNED, hann_window, HannWindow, (known_size), "y", "periodic=1 output_datatype=f32",         \
      "A Hann window")                                                                             \
    X(TUNED, hamming_window, HammingWindow, (known_size), "y",                                     \
      "periodic=1 output_datatype=f32 alpha=0.54 beta=0.46", "A Hamming window")                   \
    X(TUNED, blackman_window, BlackmanWindow, (known_size), "y", "periodic=1 output_datatype=f32", \
      "A Blackman window")                                                                         \
    X(TUNED, mel_weight_matrix, MelWeightMatrix,                                                   \
      (known_bands, known_length, sample_rate, low_hertz, high_hertz), "y", "output_datatype=f32", \
      "The matrix from a spectrum to mel bands")                                                   \
                                                                                                   \
    /* Quantisation. */                                                                            \
    X(TUNED, quantize_linear, QuantizeLinear, (x, scale, zero_point_or_none), "y",                 \
      "axis=1 block_size=0 output_dtype precision saturate=1", "round(x / scale) + zero point")    \
    X(TUNED, dequantize_linear, DequantizeLinear, (x, scale, zero_point_or_none), "y",             \
      "axis=1 block_size=0 output_dtype", "(x - zero point) * scale")                              \
    X(SEVERAL, dynamic_quantize_linear, DynamicQuantizeLinear, (x), "y scale zero_point", "",      \
      "Quantises to u8 by x's own range")                                                          \
    X(PLAIN, matmul_integer, MatMulInteger, (a, b, a_zero_point_or_none, b_zero_point_or_none),    \
      "y", "", "The i32 matrix product of quantised operands")                                     \
    X(TUNED, conv_integer, ConvInteger, (x, w, x_zero_point_or_none, w_zero_point_or_none), "y",   \
      PB_CONV_ATTRIBUTES, "The i32 convolution of quantised operands")                             \
    X(PLAIN, qlinear_matmul, QLinearMatMul,                                                        \
      (a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point), "y", "",        \
      "A matrix product with quantised operands and result")                                       \
    X(TUNED, qlinear_conv, QLinearConv,                                                            \
      (x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale, y_zero_point, bias_or_none),   \
      "y", PB_CONV_ATTRIBUTES, "A convolution with quantised operands and result")                 \
    X(TUNED, matmul_nbits, , (a, b, scales, zero_points_or_none, bias_or_none), "y",               \
      "k! n! bits=4 block_size! accuracy_level=0",                                                 \
      "a times [n, k] weights of 4 or 8 bits, scaled in blocks")                                   \
    X(TUNED, matmul_blocks, , (a, blocks), "y", PB_BLOCK_ATTRIBUTES " accuracy_level=0",           \
      "a times [n, k] weights, whose rows are GGUF's blocks")                                      \
    X(TUNED, unpack_blocks, , (blocks), "y", PB_BLOCK_ATTRIBUTES,                                  \
      "The f32 weights that rows of GGUF's blocks stand for")                                      \
    X(TUNED, pack, Pack, (x), "y", "axis=-1 bits radix group_size output_type=u8",                 \
      "Packs small codes into words")                                                              \
    X(TUNED, unpack, Unpack, (x, known_count), "y", "axis=-1 bits radix group_size",               \
      "Unpacks words into u8 codes")                                                               \
                                                                                                   \
    /* Losses. */                                                                                  \
    X(TUNED, negative_log_likelihood_loss, NegativeLogLikelihoodLoss,                              \
      (x, labels, weights_or_none), "loss", "reduction=mean|sum|none ignore_index",                \
      "Minus the weighted score of each label")                                                    \
    X(TUNED, softmax_cross_entropy_loss, SoftmaxCrossEntropyLoss, (x, labels, weights_or_none),    \
      "loss log_probabilities", "reduction=mean|sum|none ignore_index",                            \
      "That loss, of log_softmax(x)")                                                              \
    X(TUNED, ctc_loss, , (log_probabilities, labels, lengths, label_lengths), "loss", "blank=0",   \
      "Connectionist temporal classification of [time, batch, classes], for each sequence")        \
                                                                                                   \
    /* Results whose size depends on data. */                                                      \
    X(TUNED, read_size, , (x), "size", "typical=256",                                              \
      "An integer, not negative, that the run reads so that it can be used as a size")             \
    X(PLAIN, non_zero, NonZero, (x), "indices", "", "The coordinates of nonzero elements")         \
    X(TUNED, compress, Compress, (x, condition), "y", "axis",                                      \
      "The slices where a condition holds")                                                        \
    X(SEVERAL, unique, Unique, (x), "y first_indices inverse_indices counts", "axis sorted=1",     \
      "The distinct elements or slices")                                                           \
    X(TUNED, non_max_suppression, NonMaxSuppression,                                               \
      (boxes, scores, most_per_class_or_none, iou_threshold_or_none, score_threshold_or_none),     \
      "selected", "center_point_box=0", "The best boxes that do not overlap better ones")
/* clang-format on */

#ifndef PB_NO_OP_HELPERS

/* PB_OP_PARAMETERS(a, b) is `pb_value a, pb_value b`. */
#define PB_OP_PARAMETERS_1(first) pb_value first
#define PB_OP_PARAMETERS_2(first, ...) pb_value first, PB_OP_PARAMETERS_1(__VA_ARGS__)
#define PB_OP_PARAMETERS_3(first, ...) pb_value first, PB_OP_PARAMETERS_2(__VA_ARGS__)
#define PB_OP_PARAMETERS_4(first, ...) pb_value first, PB_OP_PARAMETERS_3(__VA_ARGS__)
#define PB_OP_PARAMETERS_5(first, ...) pb_value first, PB_OP_PARAMETERS_4(__VA_ARGS__)
#define PB_OP_PARAMETERS_6(first, ...) pb_value first, PB_OP_PARAMETERS_5(__VA_ARGS__)
#define PB_OP_PARAMETERS_7(first, ...) pb_value first, PB_OP_PARAMETERS_6(__VA_ARGS__)
#define PB_OP_PARAMETERS_8(first, ...) pb_value first, PB_OP_PARAMETERS_7(__VA_ARGS__)
#define PB_OP_PARAMETERS_9(first, ...) pb_value first, PB_OP_PARAMETERS_8(__VA_ARGS__)
#define PB_OP_PICK(a, b, c, d, e, f, g, h, i, count, ...) PB_OP_PARAMETERS_##count
#define PB_OP_PARAMETERS(...) PB_OP_PICK(__VA_ARGS__, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)(__VA_ARGS__)

#define PB_OP_ITEMS(...) __VA_ARGS__
#define PB_OP_CALL(name, inputs, attributes, results, result_count)                                \
    const pb_value pb_inputs[] = {PB_OP_ITEMS inputs};                                             \
    return pb_op(graph, name, pb_inputs, sizeof pb_inputs / sizeof(pb_value), attributes, results, \
                 result_count)

#ifdef __cplusplus
#define PB_OP_NULL nullptr
#else
#define PB_OP_NULL NULL
#endif

#define PB_OP_PLAIN(helper, name, inputs)                                                          \
    static inline pb_value helper(pb_graph *graph, PB_OP_PARAMETERS inputs) {                      \
        PB_OP_CALL(name, inputs, PB_OP_NULL, PB_OP_NULL, 0);                                       \
    }
#define PB_OP_TUNED(helper, name, inputs)                                                          \
    static inline pb_value helper(pb_graph *graph, PB_OP_PARAMETERS inputs,                        \
                                  const char *attributes) {                                        \
        PB_OP_CALL(name, inputs, attributes, PB_OP_NULL, 0);                                       \
    }
#define PB_OP_SEVERAL(helper, name, inputs)                                                        \
    static inline pb_value helper(pb_graph *graph, PB_OP_PARAMETERS inputs,                        \
                                  const char *attributes, pb_value *results,                       \
                                  size_t result_count) {                                           \
        PB_OP_CALL(name, inputs, attributes, results, result_count);                               \
    }
#define PB_OP_PLAIN_LIST(helper, name, list)                                                       \
    static inline pb_value helper(pb_graph *graph, const pb_value *inputs, size_t input_count) {   \
        return pb_op(graph, name, inputs, input_count, PB_OP_NULL, PB_OP_NULL, 0);                 \
    }
#define PB_OP_TUNED_LIST(helper, name, list)                                                       \
    static inline pb_value helper(pb_graph *graph, const pb_value *inputs, size_t input_count,     \
                                  const char *attributes) {                                        \
        return pb_op(graph, name, inputs, input_count, attributes, PB_OP_NULL, 0);                 \
    }

#define PB_OP_HELPER(form, name, onnx_name, inputs, results, attributes, summary)                  \
    PB_OP_##form(pb_##name, #name, inputs)
PB_OPS(PB_OP_HELPER)

#endif
#endif
