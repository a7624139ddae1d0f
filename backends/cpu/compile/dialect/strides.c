/* Prints accesses whose lanes are not plain neighbours, but lie within a few vectors: reversed or
 * interleaved ones, with the shuffles of kernels/strides.h, those that wrap or stop at an edge, and
 * those of a tail. */
#include <inttypes.h>
#include <stdlib.h>

#include "cpu/compile/dialect/lane_printers.h"
#include "cpu/compile/machine.h"

/* Compilers shuffle lane by lane what does not fit a register. Lanes of truths are not as they are
 * in memory. */
static bool shuffles_well(const pb_printer *state, pb_type type) {
    int64_t register_bytes =
        pb_cpu_machine_of(state->kernel->schedule->target)->width * (int64_t)sizeof(float);
    return type != PB_BOOL && state->lanes.count * (int64_t)pb_type_size(type) <= register_bytes;
}

/* 0 unless it is a constant. */
static int64_t stride_of(pb_printer *state, pb_index index) {
    pb_index stride = pb_lane_stride(&state->lanes, index);
    int64_t value;
    return stride && pb_index_is_constant(state->indices, stride, &value) ? value : 0;
}

bool pb_cpu_print_strided_load(pb_printer *state, pb_term term, pb_local *result) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    int64_t stride = node->kind == PB_TERM_LOAD ? stride_of(state, node->index) : 0;
    if (stride == 0 || stride == 1 || llabs(stride) > PB_CPU_LONGEST_SHUFFLED_STRIDE ||
        !shuffles_well(state, node->type)) {
        return false;
    }
    const char *first =
        pb_element_source(state, node->number, pb_at_lane(&state->lanes, node->index, 0), PB_READS);
    const char *source = pb_format(state->arena, "LOAD_STRIDED(%s, &%s, %" PRId64 ")",
                                   pb_type_name(node->type), first, stride);
    *result = pb_print_local(state, term, node->type, true, source);
    return true;
}

static const char *first_place(pb_printer *state, const pb_store *store) {
    return pb_element_source(state, store->storage, pb_at_lane(&state->lanes, store->offset, 0),
                             PB_WRITES);
}

/* What comes before a store whose guard is the same for all lanes. */
static const char *condition_of(pb_printer *state, const pb_store *store) {
    return store->guard.count > 0
               ? pb_format(state->arena, "if (%s) ", pb_guard_source(state, store->guard))
               : "";
}

static int32_t reverse_store(pb_printer *state, const pb_store *store) {
    const char *value = pb_vector_source(state, store->value);
    pb_print_line(state, "%sSTORE_REVERSED(%s, &%s, %s);", condition_of(state, store),
                  pb_type_name(pb_term_type(state->terms, store->value)), first_place(state, store),
                  value);
    return 1;
}

static bool are_equal(pb_guard a, pb_guard b) {
    bool agree = a.count == b.count;
    for (int32_t i = 0; agree && i < a.count; i++) {
        agree = a.conditions[i] == b.conditions[i];
    }
    return agree;
}

static int32_t interleave_stores(pb_printer *state, const pb_store *stores, int32_t stride) {
    for (int32_t i = 0; i < stride; i++) {
        if (stores[i].storage != stores[0].storage ||
            !are_equal(stores[i].guard, stores[0].guard) ||
            stores[i].offset != pb_index_plus(state->indices, stores[0].offset, i)) {
            return 0;
        }
    }
    pb_text values = {.arena = state->arena};
    for (int32_t i = 0; i < stride; i++) {
        pb_print(&values, ", %s", pb_vector_source(state, stores[i].value));
    }
    pb_print_line(state, "%sSTORE_INTERLEAVED(%s, &%s%s);", condition_of(state, stores),
                  pb_type_name(pb_term_type(state->terms, stores->value)),
                  first_place(state, stores), pb_text_string(&values));
    return stride;
}

int32_t pb_cpu_print_strided_stores(pb_printer *state, const pb_store *stores, int32_t count) {
    int64_t stride = stride_of(state, stores->offset);
    if (!pb_guard_is_uniform(&state->lanes, stores->guard) ||
        !shuffles_well(state, pb_term_type(state->terms, stores->value))) {
        return 0;
    }
    if (stride == -1) {
        return reverse_store(state, stores);
    }
    bool may_fill = stride > 1 && stride <= count && stride <= PB_CPU_LONGEST_SHUFFLED_STRIDE;
    return may_fill ? interleave_stores(state, stores, (int32_t)stride) : 0;
}

/* ---- Addresses that are linear in pieces ---- */

/* An index that is linear in the lane, and equals `index` under the conditions that it adds to
 * *where; or PB_NO_INDEX. */
static pb_index straighten(pb_printer *state, pb_index index, pb_guard *where);

static pb_index straighten_sum(pb_printer *state, pb_index index, pb_guard *where) {
    pb_index_pool *indices = state->indices;
    const pb_index_node *sum = pb_index_at(indices, index);
    pb_index total = index;
    for (int32_t i = 0; i < sum->product_count; i++) {
        pb_index before = pb_index_constant(indices, sum->products[i].coefficient);
        pb_index after = before;
        for (int32_t k = 0; k < sum->products[i].factor_count; k++) {
            pb_index factor = straighten(state, sum->products[i].factors[k], where);
            if (factor == PB_NO_INDEX) {
                return PB_NO_INDEX;
            }
            before = pb_index_mul(indices, before, sum->products[i].factors[k]);
            after = pb_index_mul(indices, after, factor);
        }
        if (after != before) {
            total = pb_index_add(indices, total, pb_index_sub(indices, after, before));
        }
    }
    return pb_lane_stride(&state->lanes, total) ? total : PB_NO_INDEX;
}

static pb_index straighten(pb_printer *state, pb_index index, pb_guard *where) {
    pb_index_pool *indices = state->indices;
    const pb_index_node *node = pb_index_at(indices, index);
    if (pb_lane_stride(&state->lanes, index)) {
        return index;
    }
    if (node->kind == PB_INDEX_SUM) {
        return straighten_sum(state, index, where);
    }
    bool has_pieces =
        node->kind == PB_INDEX_MOD || node->kind == PB_INDEX_MIN || node->kind == PB_INDEX_MAX;
    pb_index left = has_pieces ? straighten(state, node->left, where) : PB_NO_INDEX;
    pb_index right = left ? straighten(state, node->right, where) : PB_NO_INDEX;
    if (right == PB_NO_INDEX) {
        return PB_NO_INDEX;
    }
    if (node->kind == PB_INDEX_MOD) { /* as far as it goes on from the first lane */
        pb_index first = pb_at_lane(&state->lanes, left, 0);
        pb_index start = pb_index_mod(indices, first, pb_at_lane(&state->lanes, right, 0));
        pb_index rest = pb_index_add(indices, start, pb_index_sub(indices, left, first));
        *where = pb_guard_require_within(indices, *where, rest, right);
        return pb_has_lane_stride(&state->lanes, right, 0) ? rest : PB_NO_INDEX;
    }
    /* The piece that moves forwards is the interior, and the other is a border. */
    pb_index chosen = stride_of(state, left) > stride_of(state, right) ? left : right;
    pb_index lead = pb_index_sub(indices, chosen, chosen == left ? right : left);
    *where = pb_guard_require(indices, *where,
                              pb_index_times(indices, lead, node->kind == PB_INDEX_MAX ? 1 : -1));
    return chosen;
}

/* As a guard, which the printer tests once for all lanes. Only where some lane fails that test is
 * the original address found for each. */
bool pb_cpu_print_straightened_load(pb_printer *state, pb_term term, pb_local *result) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    if (node->kind != PB_TERM_LOAD || state->hook->tail_margin) {
        return false;
    }
    pb_guard where = {0};
    pb_guard all;
    pb_index straight = straighten(state, node->index, &where);
    if (straight == PB_NO_INDEX || pb_guard_is_uniform(&state->lanes, where) ||
        !pb_guard_all_lanes(&state->lanes, where, &all)) {
        return false;
    }
    pb_term inside = pb_term_load(state->terms, node->type, node->number, straight);
    *result = pb_print_term(state, pb_term_guard(state->terms, where, inside, term));
    return true;
}

/* ---- Tails ---- */

static bool is_only_real_lanes(const pb_printer *state, pb_guard guard) {
    return guard.count == 1 && guard.conditions[0] == state->hook->tail_margin;
}

/* The address of a tail's first lane, if its real lanes are neighbours; otherwise NULL. */
static const char *start_of_tail(pb_printer *state, pb_storage storage, pb_index offset,
                                 pb_use use) {
    pb_guard where = {0};
    pb_index straight = state->hook->tail_margin ? straighten(state, offset, &where) : PB_NO_INDEX;
    bool is_contiguous = straight && is_only_real_lanes(state, where) &&
                         pb_has_lane_stride(&state->lanes, straight, 1);
    return is_contiguous
               ? pb_element_source(state, storage, pb_at_lane(&state->lanes, straight, 0), use)
               : NULL;
}

static const char *count_of_tail(pb_printer *state) {
    pb_index first = pb_at_lane(&state->lanes, state->hook->tail_margin, 0);
    return pb_index_source(state, pb_index_plus(state->indices, first, 1));
}

bool pb_cpu_print_tail_load(pb_printer *state, pb_term term, pb_local *result) {
    const pb_term_node *node = pb_term_at(state->terms, term);
    bool has_words = node->kind == PB_TERM_LOAD && pb_type_size(node->type) == sizeof(uint32_t);
    const char *first =
        has_words ? start_of_tail(state, node->number, node->index, PB_READS) : NULL;
    if (first) {
        const char *source = pb_format(state->arena, "LOAD_FIRST(%s, &%s, %s)",
                                       pb_type_name(node->type), first, count_of_tail(state));
        *result = pb_print_local(state, term, node->type, true, source);
    }
    return first != NULL;
}

bool pb_cpu_print_tail_store(pb_printer *state, const pb_store *store) {
    pb_type type = pb_term_type(state->terms, store->value);
    const char *first = type != PB_BOOL && is_only_real_lanes(state, store->guard)
                            ? start_of_tail(state, store->storage, store->offset, PB_WRITES)
                            : NULL;
    if (first) {
        const char *value = pb_vector_source(state, store->value);
        pb_print_line(state, "STORE_FIRST(%s, &%s, %s, %s);", pb_type_name(type), first,
                      count_of_tail(state), value);
    }
    return first != NULL;
}
