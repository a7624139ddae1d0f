/* A kernel while it is being written: what kernel.c and the printers share. */
#ifndef PB_CODEGEN_SOURCE_H
#define PB_CODEGEN_SOURCE_H

#include "codegen/kernel.h"

/* Each gives the argument's field, such as "a->size0", and adds it on first use. */
const char *pb_symbol_argument(pb_kernel *kernel, pb_index symbol);
const char *pb_index_argument(pb_kernel *kernel, pb_index index); /* which has no variables */
const char *pb_fault_argument(pb_kernel *kernel, int32_t fault);
const char *pb_status_argument(pb_kernel *kernel);

/* Likewise a constant term of up to 32 bits, as its own type. */
const char *pb_constant_argument(pb_kernel *kernel, pb_term term);

/* Likewise a pointer into a storage, from which it makes *offset count. */
const char *pb_array_argument(pb_kernel *kernel, pb_storage storage, pb_use use, pb_index *offset);

/* Puts a line, once, between the prelude and the hooks. */
void pb_kernel_helper(pb_kernel *kernel, const char *line);

/* Spells the variables of an expression. */
typedef struct pb_variable_names {
    const char *(*spell)(void *state, pb_index variable);
    void *state;
} pb_variable_names;

/* Source of type index_t, or an integer literal. Nothing binds more loosely in it than a sum. */
const char *pb_print_index(pb_kernel *kernel, pb_index index, pb_variable_names names);

/* Source of type bool. */
const char *pb_print_guard(pb_kernel *kernel, pb_guard guard, pb_variable_names names);

/* Source for `op` on operands that are source themselves. `type` is the last operand's, and
 * `suffix` is "" or names the lanes of a vector form. */
const char *pb_print_op(pb_kernel *kernel, pb_scalar_op op, pb_type type, pb_type result_type,
                        const char *suffix, const char *const *operands);

#endif
