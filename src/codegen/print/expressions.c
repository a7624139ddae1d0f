/* Prints indices, guards, constants and single operations, in the C that every dialect shares. */
#include "codegen/source.h"

#include <inttypes.h>
#include <math.h>

#include "codegen/sharing.h"

static double magnitude(const pb_index_node *node) {
    return fmax(fabs((double)node->low), fabs((double)node->high));
}

void pb_kernel_reach(pb_kernel *kernel, pb_index value) {
    kernel->reach = fmax(kernel->reach, magnitude(pb_index_at(kernel->indices, value)));
}

static const char *print_integer(pb_arena *arena, int64_t value) {
    if (value == INT64_MIN) { /* its magnitude is no literal */
        return pb_format(arena, "(%" PRId64 " - 1)", value + 1);
    }
    return pb_format(arena, "%" PRId64, value);
}

static const char *print_sum(pb_kernel *kernel, const pb_index_node *sum, pb_variable_names names) {
    pb_text text = {.arena = kernel->arena};
    double partial_sums = fabs((double)sum->constant);
    for (int32_t i = 0; i <= sum->product_count; i++) {
        pb_product product =
            i < sum->product_count ? sum->products[i] : (pb_product){sum->constant};
        if (product.coefficient == 0) {
            continue;
        }
        bool subtracts = i > 0 && product.coefficient < 0 && product.coefficient != INT64_MIN;
        int64_t coefficient = subtracts ? -product.coefficient : product.coefficient;
        pb_print(&text, "%s", i == 0 ? "" : subtracts ? " - " : " + ");
        const char *separator = "";
        if (coefficient != 1 || product.factor_count == 0) {
            pb_print(&text, "%s", print_integer(text.arena, coefficient));
            separator = " * ";
        }
        double largest = fabs((double)coefficient);
        for (int32_t k = 0; k < product.factor_count; k++) {
            pb_print(&text, "%s%s", separator, pb_print_index(kernel, product.factors[k], names));
            separator = " * ";
            largest *= magnitude(pb_index_at(kernel->indices, product.factors[k]));
        }
        partial_sums += product.factor_count > 0 ? largest : 0;
    }
    kernel->reach = fmax(kernel->reach, partial_sums);
    return pb_text_string(&text);
}

/* A sum of which a part is an argument: a variable's stride, or all that has no variable. NULL if
 * there is no such part. */
static const char *print_with_argument(pb_kernel *kernel, pb_index sum, pb_variable_names names) {
    pb_index_pool *indices = kernel->indices;
    pb_index_vector variables = {0};
    pb_index_collect(indices, sum, PB_INDEX_VARIABLE, &variables);
    pb_index start = sum;
    pb_index zero = pb_index_constant(indices, 0);
    PB_EACH (variable, variables) {
        pb_index stride = pb_index_stride(indices, sum, *variable);
        if (stride && pb_passes_index(kernel, stride)) {
            const char *factor = pb_index_argument(kernel, stride);
            const char *position = pb_print_index(kernel, *variable, names);
            pb_index rest = pb_index_sub(indices, sum, pb_index_mul(indices, stride, *variable));
            return pb_format(kernel->arena, "%s * %s + %s", factor, position,
                             pb_print_index(kernel, rest, names));
        }
        start = pb_index_substitute(indices, start, variable, &zero, 1);
    }
    pb_index rest = pb_index_sub(indices, sum, start);
    if (!pb_passes_index(kernel, start) ||
        pb_index_at(indices, rest)->product_count >= pb_index_at(indices, sum)->product_count) {
        return NULL;
    }
    const char *first = pb_index_argument(kernel, start);
    return pb_format(kernel->arena, "%s + %s", first, pb_print_index(kernel, rest, names));
}

/* A position is divided by 0 only in an empty tensor, where the result is not used. Testing for
 * that would keep the division's work in the loops. */
static pb_index divisor_of(pb_index_pool *indices, const pb_index_node *node) {
    bool divides_position = (node->kind == PB_INDEX_DIV || node->kind == PB_INDEX_MOD) &&
                            pb_index_at(indices, node->left)->has_variables &&
                            !pb_index_at(indices, node->right)->has_variables;
    return divides_position ? pb_index_max(indices, node->right, pb_index_constant(indices, 1))
                            : node->right;
}

static const char *function_of(pb_index_pool *indices, const pb_index_node *node) {
    if (node->kind == PB_INDEX_MIN || node->kind == PB_INDEX_MAX) {
        return node->kind == PB_INDEX_MIN ? "smaller" : "larger";
    }
    bool is_plain = pb_index_at(indices, divisor_of(indices, node))->low > 0 &&
                    pb_index_proves_nonnegative(indices, node->left);
    if (node->kind == PB_INDEX_DIV) {
        return is_plain ? "quotient" : "floor_quotient";
    }
    return is_plain ? "residue" : "floor_residue";
}

const char *pb_print_index(pb_kernel *kernel, pb_index index, pb_variable_names names) {
    pb_arena *arena = kernel->arena;
    const pb_index_node *node = pb_index_at(kernel->indices, index);
    pb_kernel_reach(kernel, index);
    if (pb_passes_index(kernel, index)) {
        return pb_index_argument(kernel, index);
    }
    switch (node->kind) {
    case PB_INDEX_CONSTANT:
        return print_integer(arena, node->constant);
    case PB_INDEX_SUM: {
        const char *shortened = node->has_symbols && node->product_count > PB_LONGEST_PRINTED_SUM
                                    ? print_with_argument(kernel, index, names)
                                    : NULL;
        return shortened ? shortened : print_sum(kernel, node, names);
    }
    case PB_INDEX_SYMBOL:
        return pb_format(arena, "(index_t)%s", pb_symbol_argument(kernel, index));
    case PB_INDEX_VARIABLE:
        PB_ASSERT(arena, names.spell != NULL);
        return names.spell(names.state, index);
    default:
        break;
    }
    const char *left = pb_print_index(kernel, node->left, names);
    const char *right = pb_print_index(kernel, divisor_of(kernel->indices, node), names);
    return pb_format(arena, "%s(%s, %s)", function_of(kernel->indices, node), left, right);
}

/* With & in place of &&, a device compiler makes one predicate of it and not a chain of branches.
 */
const char *pb_print_guard(pb_kernel *kernel, pb_guard guard, pb_variable_names names) {
    pb_text text = {.arena = kernel->arena};
    for (int32_t i = 0; i < guard.count; i++) {
        pb_print(&text, guard.count > 1 ? "%s(%s >= 0)" : "%s%s >= 0", i > 0 ? " & " : "",
                 pb_print_index(kernel, guard.conditions[i], names));
    }
    return guard.count > 0 ? pb_text_string(&text) : "1";
}

const char *pb_kernel_literal(pb_kernel *kernel, pb_type type, pb_bits bits) {
    pb_arena *arena = kernel->arena;
    if (type == PB_F32 || type == PB_F64) {
        return pb_format(arena, "bits_%s(0x%" PRIx64 "u)", pb_type_name(type), bits);
    }
    if (pb_type_is(type, PB_SIGNED)) {
        return pb_format(arena, "(%s)%s", pb_type_name(type),
                         print_integer(arena, pb_bits_to_integer(type, bits)));
    }
    return pb_format(arena, "(%s)0x%" PRIx64 "u", pb_type_name(type), bits);
}

/* Casts are defined on demand: see "Casts" in kernels/scalar.h. */
static void define_cast(pb_kernel *kernel, pb_scalar_op op, pb_type from, pb_type to) {
    pb_arena *arena = kernel->arena;
    const char *types = pb_format(arena, "%s, %s", pb_type_name(from), pb_type_name(to));
    bool is_predefined = from == PB_BOOL || to == PB_BOOL || pb_type_widened(from) != from ||
                         pb_type_widened(to) != to;
    if (op == PB_BITCAST) {
        pb_kernel_helper(kernel, pb_format(arena, "BITCAST(%s)", types));
    } else if (is_predefined) {
        return;
    } else if (pb_type_is(from, PB_FLOAT) && pb_type_is(to, PB_INTEGER)) {
        const char *lowest = pb_kernel_literal(kernel, to, pb_bits_from_real(to, -INFINITY));
        const char *highest = pb_kernel_literal(kernel, to, pb_bits_from_real(to, INFINITY));
        pb_kernel_helper(kernel,
                         pb_format(arena, "SATURATING_CAST(%s, %s, %s)", types, lowest, highest));
    } else {
        pb_kernel_helper(kernel, pb_format(arena, "PLAIN_CAST(%s)", types));
    }
}

const char *pb_print_op(pb_kernel *kernel, pb_scalar_op op, pb_type type, pb_type result_type,
                        const char *suffix, const char *const *operands) {
    pb_text text = {.arena = kernel->arena};
    pb_print(&text, "%s_%s", pb_scalar_infos[op].name, pb_type_name(type));
    if (op == PB_CAST || op == PB_BITCAST) {
        define_cast(kernel, op, type, result_type);
        pb_print(&text, "_%s", pb_type_name(result_type));
    }
    pb_print(&text, "%s(", suffix);
    for (int32_t i = 0; i < pb_scalar_infos[op].operand_count; i++) {
        pb_print(&text, "%s%s", i > 0 ? ", " : "", operands[i]);
    }
    pb_print(&text, ")");
    return pb_text_string(&text);
}
