/* What the two reduce skeletons share. REDUCTIONS(X) lists X(number, type, identity, STEP), and
 * GIVEN(r) the fields of a `results`. STEP is one of these, which take a chunk into a total;
 * their last arguments are those of the hooks. */
#ifndef PB_CPU_KERNELS_REDUCE_H
#define PB_CPU_KERNELS_REDUCE_H

#define COMBINE(k, total, is_tail, ...)                                                            \
    ((total) = combine_##k(a, total, ON_CHUNK(operand_##k, is_tail, __VA_ARGS__)))

#define ADD_PRODUCT(k, total, is_tail, ...)                                                        \
    ((total) = multiply_add(ON_CHUNK(operand_##k, is_tail, __VA_ARGS__),                           \
                            ON_CHUNK(factor_##k, is_tail, __VA_ARGS__), total))

#define ADD_SQUARE(k, total, is_tail, ...)                                                         \
    ({                                                                                             \
        const floats root = ON_CHUNK(operand_##k, is_tail, __VA_ARGS__);                           \
        (total) = multiply_add(root, root, total);                                                 \
    })

/* IS_LONG_k says whether reduction k adds too many floats for one accumulator. Every SPILL_STEPS
 * steps, such a sum moves into a second one. What that addition rounds away stays behind, unless
 * the total is no longer finite, so the error does not grow with the length. */
#define SPILL_STEPS 32
#define SPILL(T, recent, total)                                                                    \
    {                                                                                              \
        VECTOR(T) grown = (total) + (recent);                                                      \
        VECTOR(T) lost = (recent) - (grown - (total));                                             \
        __auto_type is_finite = lost - lost == 0;                                                  \
        (recent) = (VECTOR(T))((__typeof__(is_finite))lost & is_finite);                           \
        (total) = grown;                                                                           \
    }

#endif
