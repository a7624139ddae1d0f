/* Constructors fold what they can see, then intern. Walks recurse on a term's depth, which fusion
 * bounds. */
#include "plan/term.h"

static pb_term intern(pb_term_pool *terms, pb_term_node node) {
    pb_arena *arena = terms->indices->arena;
    pb_guard guard = node.guard;
    int64_t conditions = 0;
    if (guard.count > 0) {
        size_t size = (size_t)guard.count * sizeof *guard.conditions;
        conditions =
            pb_map_get(&terms->guards, guard.conditions, size, (int64_t)terms->guards.count);
        pb_map_set(arena, &terms->guards, guard.conditions, size, conditions);
    }
    int64_t key[] = {node.kind,          node.type,        node.op,    node.operands[0],
                     node.operands[1],   node.operands[2], node.index, node.number,
                     (int64_t)node.bits, conditions};
    pb_term term = (pb_term)pb_map_get(&terms->interned, key, sizeof key, PB_NO_TERM);
    if (term != PB_NO_TERM) {
        return term;
    }
    if (terms->nodes.count == 0) {
        PB_PUSH(arena, terms->nodes, NULL);
    }
    term = terms->nodes.count;
    PB_PUSH(arena, terms->nodes, pb_duplicate(arena, &node, 1, sizeof node));
    pb_map_set(arena, &terms->interned, key, sizeof key, term);
    return term;
}

pb_term pb_term_constant(pb_term_pool *terms, pb_type type, pb_bits bits) {
    return intern(terms, (pb_term_node){PB_TERM_CONSTANT, type, .bits = bits});
}

pb_term pb_term_real(pb_term_pool *terms, pb_type type, double value) {
    return pb_term_constant(terms, type, pb_bits_from_real(type, value));
}

pb_term pb_term_index(pb_term_pool *terms, pb_index index) {
    int64_t value;
    if (pb_index_is_constant(terms->indices, index, &value)) {
        return pb_term_constant(terms, PB_I64, (pb_bits)value);
    }
    return intern(terms, (pb_term_node){PB_TERM_INDEX, PB_I64, .index = index});
}

pb_index pb_term_as_index(pb_term_pool *terms, pb_term term) {
    const pb_term_node *node = pb_term_at(terms, term);
    if (node->kind == PB_TERM_CONSTANT && node->type == PB_I64) {
        return pb_index_constant(terms->indices, (int64_t)node->bits);
    }
    return node->kind == PB_TERM_INDEX ? node->index : PB_NO_INDEX;
}

pb_term pb_term_load(pb_term_pool *terms, pb_type type, pb_storage storage, pb_index offset) {
    return intern(terms, (pb_term_node){PB_TERM_LOAD, type, .index = offset, .number = storage});
}

pb_term pb_term_given(pb_term_pool *terms, pb_type type, int32_t number) {
    return intern(terms, (pb_term_node){PB_TERM_GIVEN, type, .number = number});
}

static bool is_constant(const pb_term_pool *terms, pb_term term) {
    return pb_term_at(terms, term)->kind == PB_TERM_CONSTANT;
}

static pb_term apply(pb_term_pool *terms, pb_scalar_op op, pb_type type, const pb_term *operands);

/* Masks are often built in steps from a choice of two constants. Where that choice is an
 * operation's only operand that varies, the operation moves into it. */
static pb_term apply_to_choices(pb_term_pool *terms, pb_term_node node, int32_t varying) {
    const pb_term_node *choice = pb_term_at(terms, node.operands[varying]);
    if (choice->kind != PB_TERM_OP || choice->op != PB_SELECT ||
        !is_constant(terms, choice->operands[1]) || !is_constant(terms, choice->operands[2])) {
        return intern(terms, node);
    }
    pb_term results[2];
    for (int32_t i = 0; i < 2; i++) {
        node.operands[varying] = choice->operands[1 + i];
        results[i] = apply(terms, node.op, node.type, node.operands);
    }
    return pb_term_op(terms, PB_SELECT, choice->operands[0], results[0], results[1]);
}

static pb_term apply(pb_term_pool *terms, pb_scalar_op op, pb_type type, const pb_term *operands) {
    pb_term_node node = {PB_TERM_OP, type, op};
    pb_bits values[PB_MAX_OPERANDS] = {0};
    pb_type operand_type = 0;
    int32_t varying_count = 0;
    int32_t varying = 0;
    for (int32_t i = 0; i < pb_scalar_infos[op].operand_count; i++) {
        node.operands[i] = operands[i];
        values[i] = pb_term_at(terms, operands[i])->bits;
        operand_type = pb_term_at(terms, operands[i])->type;
        if (!is_constant(terms, operands[i])) {
            varying = i;
            varying_count++;
        }
    }
    if (varying_count == 0) {
        return pb_term_constant(terms, type, pb_scalar_evaluate(op, type, operand_type, values));
    }
    return varying_count == 1 ? apply_to_choices(terms, node, varying) : intern(terms, node);
}

static pb_term choose(pb_term_pool *terms, pb_term condition, pb_term yes, pb_term no) {
    const pb_term_node *test = pb_term_at(terms, condition);
    pb_type type = pb_term_at(terms, yes)->type;
    if (test->kind == PB_TERM_CONSTANT || yes == no) {
        return test->bits ? yes : no;
    }
    if (test->kind == PB_TERM_OP && test->op == PB_NOT) {
        return choose(terms, test->operands[0], no, yes);
    }
    if (type == PB_BOOL && is_constant(terms, yes) && is_constant(terms, no)) {
        return pb_term_at(terms, yes)->bits ? condition
                                            : pb_term_op(terms, PB_NOT, condition, 0, 0);
    }
    return intern(terms, (pb_term_node){PB_TERM_OP, type, PB_SELECT, {condition, yes, no}});
}

pb_term pb_term_op(pb_term_pool *terms, pb_scalar_op op, pb_term a, pb_term b, pb_term c) {
    if (op == PB_COPY || op == PB_SELECT) {
        return op == PB_COPY ? a : choose(terms, a, b, c);
    }
    pb_term operands[PB_MAX_OPERANDS] = {a, b, c};
    return apply(terms, op, pb_scalar_compares(op) ? PB_BOOL : pb_term_at(terms, a)->type,
                 operands);
}

pb_term pb_term_bitcast(pb_term_pool *terms, pb_term term, pb_type type) {
    pb_term operands[PB_MAX_OPERANDS] = {term};
    return pb_term_at(terms, term)->type == type ? term : apply(terms, PB_BITCAST, type, operands);
}

static bool is_short_float(pb_type type) {
    return pb_type_widened(type) != type;
}

static bool is_widened(const pb_term_pool *terms, const pb_term_node *node) {
    return node->kind == PB_TERM_OP && node->op == PB_CAST &&
           is_short_float(pb_term_at(terms, node->operands[0])->type);
}

pb_term pb_term_cast(pb_term_pool *terms, pb_term term, pb_type type) {
    const pb_term_node *node = pb_term_at(terms, term);
    if (node->type == type) {
        return term;
    }
    if (is_widened(terms, node) && pb_term_at(terms, node->operands[0])->type == type) {
        return node->operands[0];
    }
    bool needs_f32 = is_short_float(type) || is_short_float(node->type);
    if (needs_f32 && type != PB_F32 && node->type != PB_F32) {
        return pb_term_cast(terms, pb_term_cast(terms, term, PB_F32), type);
    }
    pb_term operands[PB_MAX_OPERANDS] = {term};
    return apply(terms, PB_CAST, type, operands);
}

pb_term pb_term_guard(pb_term_pool *terms, pb_guard guard, pb_term inside, pb_term outside) {
    const pb_term_node *inner = pb_term_at(terms, inside);
    if (guard.count == 0 || inside == outside) {
        return inside;
    }
    if (pb_guard_never_holds(terms->indices, guard)) {
        return outside;
    }
    if (is_widened(terms, inner) && is_constant(terms, outside)) {
        pb_term narrow = pb_term_cast(terms, outside, pb_term_at(terms, inner->operands[0])->type);
        if (pb_term_cast(terms, narrow, inner->type) == outside) {
            return pb_term_cast(terms, pb_term_guard(terms, guard, inner->operands[0], narrow),
                                inner->type);
        }
    }
    if (inner->kind == PB_TERM_GUARD && inner->operands[1] == outside) {
        pb_term_vector subscripts = {0};
        pb_guard both = guard;
        for (int32_t i = 0; i < inner->guard.count; i++) {
            pb_index_subscripts(terms, inner->guard.conditions[i], &subscripts);
            both = pb_guard_require(terms->indices, both, inner->guard.conditions[i]);
        }
        if (subscripts.count == 0) { /* else the inner conditions read memory, and must wait */
            guard = both;
            inside = inner->operands[0];
        }
    }
    return intern(terms, (pb_term_node){PB_TERM_GUARD, inner->type, .operands = {inside, outside},
                                        .guard = guard});
}

pb_term pb_term_or_zero(pb_term_pool *terms, pb_guard guard, pb_term inside) {
    pb_term zero = pb_term_constant(terms, pb_term_type(terms, inside), 0);
    return pb_term_guard(terms, guard, inside, zero);
}

static pb_index variable_of(pb_term_pool *terms, pb_term subscript) {
    pb_index_pool *indices = terms->indices;
    const pb_term_node *node = pb_term_at(terms, subscript);
    /* It must come out the same in every variant, so its extent is simplified for all sizes. */
    bool assumes_usual = indices->assumes_usual;
    pb_index_assume_usual(indices, false);
    /* A variable of extent 1 would be the constant 0, and take the range check with it. */
    pb_index extent =
        pb_index_max(indices, pb_index_plus(indices, node->index, (int64_t)node->bits),
                     pb_index_constant(indices, 2));
    pb_index_assume_usual(indices, assumes_usual);
    return pb_index_variable(indices, PB_FIRST_SUBSCRIPT_VARIABLE + subscript, extent);
}

pb_index pb_term_subscript(pb_term_pool *terms, pb_term position, pb_index extent, int32_t fault) {
    pb_term_node node = {PB_TERM_SUBSCRIPT, PB_I64, .operands = {position}, .index = extent,
                         .number = fault};
    return variable_of(terms, intern(terms, node));
}

pb_index pb_term_subscript_or_extent(pb_term_pool *terms, pb_term position, pb_index extent,
                                     int32_t fault) {
    pb_term_node node = {PB_TERM_SUBSCRIPT, PB_I64,          .operands = {position},
                         .index = extent,   .number = fault, .bits = 1};
    return variable_of(terms, intern(terms, node));
}

pb_term pb_term_of_variable(const pb_term_pool *terms, pb_index variable) {
    const pb_index_node *node = pb_index_at(terms->indices, variable);
    bool stands_for_term =
        node->kind == PB_INDEX_VARIABLE && node->number > PB_FIRST_SUBSCRIPT_VARIABLE;
    return stands_for_term ? node->number - PB_FIRST_SUBSCRIPT_VARIABLE : PB_NO_TERM;
}

void pb_index_subscripts(pb_term_pool *terms, pb_index index, pb_term_vector *subscripts) {
    pb_index_vector variables = {0};
    pb_index_collect(terms->indices, index, PB_INDEX_VARIABLE, &variables);
    PB_EACH (variable, variables) {
        pb_term subscript = pb_term_of_variable(terms, *variable);
        if (subscript != PB_NO_TERM) {
            PB_PUSH(terms->indices->arena, *subscripts, subscript);
        }
    }
}

/* ---- Substitution ---- */

pb_index pb_substitute_index(pb_substitution *substitution, pb_index index) {
    pb_term_pool *terms = substitution->terms;
    pb_arena *arena = terms->indices->arena;
    pb_term_vector subscripts = {0};
    pb_index_subscripts(terms, index, &subscripts);
    if (subscripts.count == 0) {
        return pb_index_substitute(terms->indices, index, substitution->from, substitution->to,
                                   substitution->count);
    }
    /* A subscript that changes is another term, and so has another variable. */
    pb_index_vector from = {0};
    pb_index_vector to = {0};
    for (int32_t i = 0; i < substitution->count; i++) {
        PB_PUSH(arena, from, substitution->from[i]);
        PB_PUSH(arena, to, substitution->to[i]);
    }
    PB_EACH (subscript, subscripts) {
        PB_PUSH(arena, from, variable_of(terms, *subscript));
        PB_PUSH(arena, to, variable_of(terms, pb_substitute_term(substitution, *subscript)));
    }
    return pb_index_substitute(terms->indices, index, from.items, to.items, from.count);
}

pb_guard pb_substitute_guard(pb_substitution *substitution, pb_guard guard) {
    pb_guard result = {0};
    for (int32_t i = 0; i < guard.count; i++) {
        result = pb_guard_require(substitution->terms->indices, result,
                                  pb_substitute_index(substitution, guard.conditions[i]));
    }
    return result;
}

static pb_term rebuild(pb_substitution *substitution, pb_term term) {
    pb_term_pool *terms = substitution->terms;
    pb_term_node node = *pb_term_at(terms, term);
    for (int32_t i = 0; i < PB_MAX_OPERANDS; i++) {
        node.operands[i] = pb_substitute_term(substitution, node.operands[i]);
    }
    switch (node.kind) {
    case PB_TERM_INDEX:
        return pb_term_index(terms, pb_substitute_index(substitution, node.index));
    case PB_TERM_LOAD:
        node.index = pb_substitute_index(substitution, node.index);
        return intern(terms, node);
    case PB_TERM_GUARD:
        return pb_term_guard(terms, pb_substitute_guard(substitution, node.guard), node.operands[0],
                             node.operands[1]);
    default:
        return intern(terms, node);
    }
}

pb_term pb_substitute_term(pb_substitution *substitution, pb_term term) {
    pb_term result = (pb_term)pb_map_get(&substitution->done, &term, sizeof term, PB_NO_TERM);
    if (term != PB_NO_TERM && result == PB_NO_TERM) {
        result = rebuild(substitution, term);
        pb_map_set(substitution->terms->indices->arena, &substitution->done, &term, sizeof term,
                   result);
    }
    return result;
}

void pb_substitute_whole(pb_substitution *substitution, pb_term term, pb_term value) {
    pb_map_set(substitution->terms->indices->arena, &substitution->done, &term, sizeof term, value);
}

void pb_substitute_given(pb_substitution *substitution, int32_t number, pb_term value) {
    pb_term_pool *terms = substitution->terms;
    pb_substitute_whole(substitution, pb_term_given(terms, pb_term_type(terms, value), number),
                        value);
}

pb_term pb_term_substitute(pb_term_pool *terms, pb_term term, const pb_index *from,
                           const pb_index *to, int32_t count) {
    pb_substitution substitution = {terms, from, to, count};
    return pb_substitute_term(&substitution, term);
}

/* ---- Questions ---- */

pb_term_vector pb_term_dependencies(pb_term_pool *terms, pb_term term) {
    const pb_term_node *node = pb_term_at(terms, term);
    pb_term_vector dependencies = {0};
    for (int32_t i = 0; i < PB_MAX_OPERANDS && node->operands[i] != PB_NO_TERM; i++) {
        PB_PUSH(terms->indices->arena, dependencies, node->operands[i]);
    }
    if (node->index != PB_NO_INDEX) {
        pb_index_subscripts(terms, node->index, &dependencies);
    }
    for (int32_t i = 0; i < node->guard.count; i++) {
        pb_index_subscripts(terms, node->guard.conditions[i], &dependencies);
    }
    return dependencies;
}

bool pb_term_mentions(const pb_term_pool *terms, pb_term term, pb_index variable) {
    const pb_term_node *node = pb_term_at(terms, term);
    bool found = node->index != PB_NO_INDEX && pb_index_uses(terms->indices, node->index, variable);
    for (int32_t i = 0; i < node->guard.count; i++) {
        found |= pb_index_uses(terms->indices, node->guard.conditions[i], variable);
    }
    return found;
}

static void visit(pb_term_pool *terms, pb_term term, pb_term_vector *order) {
    if (term == PB_NO_TERM || terms->is_reached.items[term]) {
        return;
    }
    terms->is_reached.items[term] = true;
    pb_term_vector dependencies = pb_term_dependencies(terms, term);
    PB_EACH (dependency, dependencies) {
        visit(terms, *dependency, order);
    }
    PB_PUSH(terms->indices->arena, *order, term);
}

pb_term_vector pb_term_closure(pb_term_pool *terms, const pb_term *roots, int32_t count) {
    while (terms->is_reached.count < terms->nodes.count) {
        PB_PUSH(terms->indices->arena, terms->is_reached, false);
    }
    pb_term_vector order = {0};
    for (int32_t i = 0; i < count; i++) {
        visit(terms, roots[i], &order);
    }
    PB_EACH (term, order) {
        terms->is_reached.items[*term] = false;
    }
    return order;
}

bool pb_term_uses(pb_term_pool *terms, pb_term term, pb_index variable) {
    pb_term_vector closure = pb_term_closure(terms, &term, 1);
    PB_EACH (part, closure) {
        if (pb_term_mentions(terms, *part, variable)) {
            return true;
        }
    }
    return false;
}

bool pb_term_uses_given(pb_term_pool *terms, pb_term term) {
    pb_term_vector all = pb_term_closure(terms, &term, 1);
    PB_EACH (part, all) {
        if (pb_term_at(terms, *part)->kind == PB_TERM_GIVEN) {
            return true;
        }
    }
    return false;
}

bool pb_term_is_access(pb_term_pool *terms, pb_term term, pb_access *access) {
    const pb_term_node *node = pb_term_at(terms, term);
    pb_guard guard = node->guard;
    if (node->kind == PB_TERM_GUARD) {
        bool fills_with_zero = node->operands[1] == pb_term_constant(terms, node->type, 0);
        if (!fills_with_zero || pb_term_dependencies(terms, term).count > 2) {
            return false;
        }
        term = node->operands[0];
        node = pb_term_at(terms, term);
    }
    *access = (pb_access){node->number, node->index, guard};
    return node->kind == PB_TERM_LOAD && pb_term_dependencies(terms, term).count == 0;
}
