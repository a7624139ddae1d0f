/* Interning, and ring arithmetic. Monomials are interned too, so a sum is a sorted list of pairs of
 * numbers, and that list is its key. Ranges and divisors are worked out once, when a node is new.
 */
#include "index/polynomial.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

enum {
    INLINE_SUMMANDS = 24,          /* longer sums spill into the arena */
    MAX_DEGREE = 3 * PB_MAX_RANK,  /* a size times a size times a stride */
    MAX_COMPLEXITY = INT32_MAX / 4 /* where the count saturates */
};

/* The keys of one map are told apart by length: 12 bytes for an answer, 20 for an atom, a multiple
 * of 16 for a sum, and 4 * MAX_DEGREE + 4 for a monomial. */
typedef struct monomial_key {
    int32_t count;
    pb_index factors[MAX_DEGREE];
} monomial_key;

typedef struct sum_builder {
    pb_index_pool *pool;
    pb_summand *items;
    int32_t count, capacity;
    bool overflowed;
    pb_summand first_items[INLINE_SUMMANDS];
} sum_builder;

/* The constant 1 is every pool's first expression. */
enum {
    ONE = 1
};

pb_index_pool pb_index_pool_clone(pb_arena *arena, const pb_index_pool *pool) {
    pb_index_pool clone = *pool;
    clone.arena = arena;
    clone.nodes.items = pb_duplicate(arena, pool->nodes.items, (size_t)pool->nodes.count,
                                     sizeof(const pb_index_node *));
    clone.nodes.capacity = clone.nodes.count;
    clone.symbols.items =
        pb_duplicate(arena, pool->symbols.items, (size_t)pool->symbols.count, sizeof(pb_symbol));
    clone.symbols.capacity = clone.symbols.count;
    clone.interned = pb_map_clone(arena, &pool->interned);
    clone.other_nodes = (pb_index_nodes){0};
    return clone;
}

const pb_index_node *pb_index_at(const pb_index_pool *pool, pb_index index) {
    return pool->nodes.items[index];
}

int32_t pb_recall(const pb_index_pool *pool, pb_question question, pb_index a, pb_index b) {
    int32_t key[] = {2 * (int32_t)question + pool->assumes_usual, a, b};
    return (int32_t)pb_map_get(&pool->interned, key, sizeof key, 0);
}

int32_t pb_remember(pb_index_pool *pool, pb_question question, pb_index a, pb_index b,
                    int32_t answer) {
    int32_t key[] = {2 * (int32_t)question + pool->assumes_usual, a, b};
    pb_map_set(pool->arena, &pool->interned, key, sizeof key, answer);
    return answer;
}

pb_index pb_polynomial_checked(pb_index_pool *pool, pb_index index) {
    if (index == PB_NO_INDEX) {
        pb_fail(pool->arena, PB_LIMIT,
                "a size or position does not fit in 64 bits; use smaller tensors or ranges");
    }
    return index;
}

/* ---- Order ---- */

static int compare_atoms(const pb_index_pool *pool, pb_index a, pb_index b) {
    const pb_index_node *x = pb_index_at(pool, a);
    const pb_index_node *y = pb_index_at(pool, b);
    int order = pb_compare(x->has_variables, y->has_variables);
    order = order ? order : pb_compare(x->complexity, y->complexity);
    order = order ? order : pb_compare(x->kind, y->kind);
    order = order ? order : pb_compare(x->number, y->number);
    order = order ? order : pb_polynomial_compare(pool, x->extent, y->extent);
    order = order ? order : pb_polynomial_compare(pool, x->left, y->left);
    return order ? order : pb_polynomial_compare(pool, x->right, y->right);
}

/* Lexicographic from the greatest factor. Multiplying both by a monomial keeps this order, which is
 * why long division ends. */
static int compare_monomials(const pb_index_pool *pool, pb_index a, pb_index b) {
    const pb_polynomial *x = pb_polynomial_at(pool, a);
    const pb_polynomial *y = pb_polynomial_at(pool, b);
    for (int32_t i = x->factor_count - 1, j = y->factor_count - 1; i >= 0 && j >= 0; i--, j--) {
        if (x->factors[i] != y->factors[j]) {
            return compare_atoms(pool, x->factors[i], y->factors[j]);
        }
    }
    return pb_compare(x->factor_count, y->factor_count);
}

int pb_polynomial_compare(const pb_index_pool *pool, pb_index a, pb_index b) {
    if (a == b) {
        return 0;
    }
    const pb_polynomial *x = pb_polynomial_at(pool, a);
    const pb_polynomial *y = pb_polynomial_at(pool, b);
    for (int32_t i = x->summand_count - 1, j = y->summand_count - 1; i >= 0 && j >= 0; i--, j--) {
        int order = compare_monomials(pool, x->summands[i].monomial, y->summands[j].monomial);
        if (order || x->summands[i].coefficient != y->summands[j].coefficient) {
            return order ? order
                         : pb_compare(x->summands[i].coefficient, y->summands[j].coefficient);
        }
    }
    return pb_compare(x->summand_count, y->summand_count);
}

pb_index pb_polynomial_last_atom(const pb_index_pool *pool, pb_index index) {
    const pb_polynomial *sum = pb_polynomial_at(pool, index);
    const pb_polynomial *last =
        pb_polynomial_at(pool, sum->summands[sum->summand_count - 1].monomial);
    return last->factors[last->factor_count - 1];
}

/* ---- New nodes ---- */

/* The lowest number has no magnitude, and 1 divides it too. */
static int64_t magnitude(int64_t value) {
    return value == INT64_MIN ? 1 : llabs(value);
}

/* A number that divides a product, from those that divide its factors. */
static int64_t product_divisor(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? 1 : product;
}

static void inherit(pb_polynomial *whole, const pb_polynomial *part) {
    whole->leaves |= part->leaves;
    whole->varies_in_a_run |= part->varies_in_a_run;
    whole->node.has_variables |= part->node.has_variables;
    whole->node.has_symbols |= part->node.has_symbols;
    whole->node.complexity =
        (int32_t)pb_smaller(whole->node.complexity + part->node.complexity, MAX_COMPLEXITY);
}

static pb_index publish(pb_index_pool *pool, pb_polynomial *made, const void *key, size_t size) {
    PB_PUSH(pool->arena, pool->nodes, &made->node);
    pb_map_set(pool->arena, &pool->interned, key, size, pool->nodes.count - 1);
    return pool->nodes.count - 1;
}

/* The next node, as the sum of itself alone. */
static pb_polynomial *new_monomial(pb_index_pool *pool, const pb_index *factors, int32_t count) {
    pb_polynomial *made = PB_NEW(pool->arena, pb_polynomial, 1);
    pb_summand itself = {1, pool->nodes.count};
    made->summand_count = 1;
    made->summands = pb_duplicate(pool->arena, &itself, 1, sizeof itself);
    made->factor_count = count;
    made->factors = pb_duplicate(pool->arena, factors, (size_t)count, sizeof *factors);
    return made;
}

static void start_pool(pb_index_pool *pool) {
    if (pool->nodes.count == 0) {
        PB_PUSH(pool->arena, pool->nodes, NULL);
    }
    if (pool->nodes.count == ONE) {
        pb_polynomial *one = new_monomial(pool, NULL, 0);
        one->node = (pb_index_node){
            .kind = PB_INDEX_CONSTANT, .low = 1, .high = 1, .divisor = 1, .constant = 1};
        PB_PUSH(pool->arena, pool->nodes, &one->node);
    }
}

pb_index pb_atom(pb_index_pool *pool, pb_index_node atom) {
    if (atom.low == atom.high) {
        return pb_index_constant(pool, atom.low);
    }
    start_pool(pool);
    int32_t key[] = {(int32_t)atom.kind, atom.number, atom.extent, atom.left, atom.right};
    pb_index index = (pb_index)pb_map_get(&pool->interned, key, sizeof key, PB_NO_INDEX);
    if (index) {
        return index;
    }
    index = pool->nodes.count;
    pb_polynomial *made = new_monomial(pool, &index, 1);
    made->node = atom;
    made->node.divisor = 1;
    if (atom.left) {
        const pb_polynomial *left = pb_polynomial_at(pool, atom.left);
        const pb_polynomial *right = pb_polynomial_at(pool, atom.right);
        made->node.complexity = 1;
        inherit(made, left);
        inherit(made, right);
        if (atom.kind != PB_INDEX_DIV) {
            made->node.divisor =
                pb_greatest_common_divisor(left->node.divisor, right->node.divisor);
        }
    } else {
        made->leaves = UINT64_C(1) << (index % 64);
        made->varies_in_a_run = atom.kind == PB_INDEX_VARIABLE ||
                                pool->symbols.items[atom.number].kind == PB_SYMBOL_DATA ||
                                pool->symbols.items[atom.number].kind == PB_SYMBOL_COUNTER;
        made->node.has_variables = atom.kind == PB_INDEX_VARIABLE;
        made->node.has_symbols = atom.kind == PB_INDEX_SYMBOL;
    }
    return publish(pool, made, key, sizeof key);
}

static pb_index intern_monomial(pb_index_pool *pool, const monomial_key *key) {
    if (key->count <= 1) {
        return key->count ? key->factors[0] : ONE;
    }
    pb_index index = (pb_index)pb_map_get(&pool->interned, key, sizeof *key, PB_NO_INDEX);
    if (index) {
        return index;
    }
    pb_polynomial *made = new_monomial(pool, key->factors, key->count);
    pb_product product = {1, key->count, made->factors};
    made->node = (pb_index_node){.kind = PB_INDEX_SUM, .divisor = 1};
    made->node.product_count = 1;
    made->node.products = pb_duplicate(pool->arena, &product, 1, sizeof product);
    for (int32_t i = 0; i < key->count; i++) {
        const pb_polynomial *factor = pb_polynomial_at(pool, key->factors[i]);
        inherit(made, factor);
        made->node.divisor = product_divisor(made->node.divisor, factor->node.divisor);
    }
    made->node = pb_with_range(pool, made->node);
    return publish(pool, made, key, sizeof *key);
}

static pb_polynomial *new_sum(pb_index_pool *pool, const pb_summand *items, int32_t count) {
    pb_polynomial *made = PB_NEW(pool->arena, pb_polynomial, 1);
    pb_product *products = PB_NEW(pool->arena, pb_product, count);
    for (int32_t i = 0; i < count; i++) {
        int64_t coefficient = items[i].coefficient;
        const pb_polynomial *monomial = pb_polynomial_at(pool, items[i].monomial);
        made->node.divisor = pb_greatest_common_divisor(
            made->node.divisor, product_divisor(monomial->node.divisor, magnitude(coefficient)));
        inherit(made, monomial);
        if (items[i].monomial == ONE) {
            made->node.constant = coefficient;
        } else {
            products[made->node.product_count++] =
                (pb_product){coefficient, monomial->factor_count, monomial->factors};
        }
    }
    made->node.kind = made->node.product_count ? PB_INDEX_SUM : PB_INDEX_CONSTANT;
    made->node.products = products;
    made->node = pb_with_range(pool, made->node);
    made->summand_count = count;
    made->summands = pb_duplicate(pool->arena, items, (size_t)count, sizeof *items);
    return made;
}

/* ---- Sums ---- */

static void begin_sum(sum_builder *sum, pb_index_pool *pool) {
    start_pool(pool);
    sum->pool = pool;
    sum->items = sum->first_items;
    sum->count = 0;
    sum->capacity = INLINE_SUMMANDS;
    sum->overflowed = false;
}

/* Adds a * b * monomial. */
static void add_summand(sum_builder *sum, int64_t a, int64_t b, pb_index monomial) {
    int64_t coefficient;
    sum->overflowed |= __builtin_mul_overflow(a, b, &coefficient) || monomial == PB_NO_INDEX;
    if (sum->overflowed || coefficient == 0) {
        return;
    }
    /* Summands mostly come in order, and then a long sum needs no search. */
    bool comes_last =
        sum->count >= INLINE_SUMMANDS &&
        compare_monomials(sum->pool, sum->items[sum->count - 1].monomial, monomial) < 0;
    for (pb_summand *item = sum->items; !comes_last && item < sum->items + sum->count; item++) {
        if (item->monomial == monomial) {
            sum->overflowed =
                __builtin_add_overflow(item->coefficient, coefficient, &item->coefficient);
            if (item->coefficient == 0) {
                sum->count--;
                memmove(item, item + 1, (size_t)(sum->items + sum->count - item) * sizeof *item);
            }
            return;
        }
    }
    sum->items = pb_vector_make_room(sum->pool->arena, sum->items, sum->count, &sum->capacity,
                                     sizeof *sum->items);
    int32_t place = sum->count++;
    while (place > 0 &&
           compare_monomials(sum->pool, sum->items[place - 1].monomial, monomial) > 0) {
        sum->items[place] = sum->items[place - 1];
        place--;
    }
    sum->items[place] = (pb_summand){coefficient, monomial};
}

static pb_index multiply_monomials(pb_index_pool *pool, pb_index a, pb_index b) {
    if (a == ONE || b == ONE) {
        return a == ONE ? b : a;
    }
    const pb_polynomial *x = pb_polynomial_at(pool, a);
    const pb_polynomial *y = pb_polynomial_at(pool, b);
    if (x->factor_count + y->factor_count > MAX_DEGREE) {
        return PB_NO_INDEX;
    }
    monomial_key key = {0};
    for (int32_t i = 0, j = 0; i < x->factor_count || j < y->factor_count;) {
        bool from_x =
            j == y->factor_count ||
            (i < x->factor_count && compare_atoms(pool, x->factors[i], y->factors[j]) < 0);
        key.factors[key.count++] = from_x ? x->factors[i++] : y->factors[j++];
    }
    return intern_monomial(pool, &key);
}

/* Adds scale * monomial * index. */
static void add_multiple(sum_builder *sum, int64_t scale, pb_index monomial, pb_index index) {
    if (index == PB_NO_INDEX) {
        sum->overflowed = true;
        return;
    }
    const pb_polynomial *added = pb_polynomial_at(sum->pool, index);
    for (int32_t i = 0; i < added->summand_count; i++) {
        add_summand(sum, scale, added->summands[i].coefficient,
                    multiply_monomials(sum->pool, monomial, added->summands[i].monomial));
    }
}

static pb_index finish_sum(sum_builder *sum) {
    if (sum->overflowed) {
        return PB_NO_INDEX;
    }
    if (sum->count == 1 && sum->items[0].coefficient == 1) {
        return sum->items[0].monomial;
    }
    pb_index_pool *pool = sum->pool;
    size_t size = (size_t)sum->count * sizeof *sum->items;
    pb_index index = (pb_index)pb_map_get(&pool->interned, sum->items, size, PB_NO_INDEX);
    return index ? index : publish(pool, new_sum(pool, sum->items, sum->count), sum->items, size);
}

pb_index pb_index_constant(pb_index_pool *pool, int64_t value) {
    sum_builder sum;
    begin_sum(&sum, pool);
    add_summand(&sum, 1, value, ONE);
    return finish_sum(&sum);
}

pb_index pb_polynomial_add(pb_index_pool *pool, pb_index a, int64_t scale, pb_index b) {
    sum_builder sum;
    begin_sum(&sum, pool);
    add_multiple(&sum, 1, ONE, a);
    add_multiple(&sum, scale, ONE, b);
    return finish_sum(&sum);
}

pb_index pb_polynomial_map_factors(pb_index_pool *pool, const pb_index_node *node,
                                   pb_index (*change)(void *data, pb_index factor), void *data) {
    sum_builder sum;
    begin_sum(&sum, pool);
    add_summand(&sum, 1, node->constant, ONE);
    for (const pb_product *product = node->products; product < node->products + node->product_count;
         product++) {
        pb_index value = change(data, product->factors[0]);
        for (int32_t i = 1; i < product->factor_count; i++) {
            value = pb_polynomial_mul(pool, value, change(data, product->factors[i]));
        }
        add_multiple(&sum, product->coefficient, ONE, value);
    }
    return finish_sum(&sum);
}

pb_index pb_polynomial_plus(pb_index_pool *pool, pb_index a, int64_t constant) {
    return constant ? pb_polynomial_add(pool, a, constant, ONE) : a;
}

pb_index pb_polynomial_mul(pb_index_pool *pool, pb_index a, pb_index b) {
    if (a == PB_NO_INDEX || b == ONE) {
        return a;
    }
    const pb_polynomial *x = pb_polynomial_at(pool, a);
    sum_builder sum;
    begin_sum(&sum, pool);
    for (int32_t i = 0; i < x->summand_count; i++) {
        add_multiple(&sum, x->summands[i].coefficient, x->summands[i].monomial, b);
    }
    return finish_sum(&sum);
}

/* ---- Division ---- */

/* Sorts the factors of `a` into those that `b` has too and the others. */
static void share_factors(const pb_index_pool *pool, pb_index a, pb_index b, monomial_key *shared,
                          monomial_key *others) {
    const pb_polynomial *x = pb_polynomial_at(pool, a);
    const pb_polynomial *y = pb_polynomial_at(pool, b);
    int32_t next = 0;
    for (int32_t i = 0; i < x->factor_count; i++) {
        int32_t j = next;
        while (j < y->factor_count && y->factors[j] != x->factors[i]) {
            j++;
        }
        monomial_key *key = j < y->factor_count ? shared : others;
        key->factors[key->count++] = x->factors[i];
        next = j < y->factor_count ? j + 1 : next;
    }
}

/* False unless it goes exactly, or gives a number other than 0, which is rounded down. */
static bool divide_summand(pb_index_pool *pool, pb_summand a, pb_summand b, pb_summand *quotient) {
    if (a.coefficient == INT64_MIN) {
        return false;
    }
    if (a.monomial == b.monomial && b.coefficient > 0) {
        *quotient = (pb_summand){pb_floor_divide(a.coefficient, b.coefficient), ONE};
        return quotient->coefficient != 0;
    }
    if (a.coefficient % b.coefficient != 0) {
        return false;
    }
    *quotient = (pb_summand){a.coefficient / b.coefficient, a.monomial};
    if (b.monomial == ONE) {
        return true;
    }
    monomial_key shared = {0};
    monomial_key others = {0};
    share_factors(pool, quotient->monomial, b.monomial, &shared, &others);
    if (shared.count < pb_polynomial_at(pool, b.monomial)->factor_count) {
        return false;
    }
    quotient->monomial = intern_monomial(pool, &others);
    return true;
}

pb_division pb_polynomial_divide(pb_index_pool *pool, pb_index dividend, pb_index divisor) {
    const pb_polynomial *by = pb_polynomial_at(pool, divisor);
    sum_builder quotient;
    sum_builder remainder;
    begin_sum(&quotient, pool);
    begin_sum(&remainder, pool);
    add_multiple(&remainder, 1, ONE, dividend);
    /* A step changes only the summand that it removes and smaller ones. */
    for (int32_t kept = 0; kept < remainder.count && !remainder.overflowed;) {
        pb_summand step;
        if (by->summand_count > 0 &&
            divide_summand(pool, remainder.items[remainder.count - 1 - kept],
                           by->summands[by->summand_count - 1], &step)) {
            add_summand(&quotient, 1, step.coefficient, step.monomial);
            add_multiple(&remainder, -step.coefficient, step.monomial, divisor);
        } else {
            kept++;
        }
    }
    if (quotient.overflowed || remainder.overflowed) {
        return (pb_division){pb_index_constant(pool, 0), dividend};
    }
    return (pb_division){finish_sum(&quotient), finish_sum(&remainder)};
}

pb_division pb_polynomial_carry(pb_index_pool *pool, pb_division parts, pb_index divisor,
                                int64_t count) {
    pb_division moved = {pb_polynomial_plus(pool, parts.quotient, count),
                         pb_polynomial_add(pool, parts.remainder, -count, divisor)};
    return moved.quotient && moved.remainder ? moved : parts;
}

pb_index pb_polynomial_common_divisor(pb_index_pool *pool, pb_index a, pb_index b) {
    const pb_index both[] = {a, b};
    int64_t coefficient = 0;
    pb_index monomial = PB_NO_INDEX;
    for (int32_t side = 0; side < 2; side++) {
        const pb_polynomial *sum = pb_polynomial_at(pool, both[side]);
        if (sum->summand_count > 1 &&
            pb_index_equals(pool, pb_polynomial_divide(pool, both[!side], both[side]).remainder,
                            0)) {
            return both[side];
        }
        for (int32_t i = 0; i < sum->summand_count; i++) {
            pb_summand summand = sum->summands[i];
            coefficient = pb_greatest_common_divisor(coefficient, magnitude(summand.coefficient));
            if (monomial != ONE) {
                monomial_key shared = {0};
                monomial_key others = {0};
                share_factors(pool, summand.monomial, monomial ? monomial : summand.monomial,
                              &shared, &others);
                monomial = intern_monomial(pool, &shared);
            }
        }
    }
    return pb_polynomial_mul(pool, pb_index_constant(pool, coefficient), monomial);
}
