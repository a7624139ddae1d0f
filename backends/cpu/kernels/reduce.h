/* What the two reduce skeletons share. REDUCTIONS(X) lists X(number, type, identity, STEP), and
 * GIVEN(r) the fields of a `results`. STEP is one of these two, which take a chunk into a total;
 * their last arguments are those of the hooks. */
#ifndef PB_CPU_KERNELS_REDUCE_H
#define PB_CPU_KERNELS_REDUCE_H

#define COMBINE(k, total, is_tail, ...)                                                            \
    ((total) = combine_##k(a, total, ON_CHUNK(operand_##k, is_tail, __VA_ARGS__)))

#define ADD_PRODUCT(k, total, is_tail, ...)                                                        \
    ((total) = multiply_add(ON_CHUNK(operand_##k, is_tail, __VA_ARGS__),                           \
                            ON_CHUNK(factor_##k, is_tail, __VA_ARGS__), total))

#endif
