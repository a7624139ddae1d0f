/* Index expressions: every dimension, subscript, guard, grid size and offset in the compiler.
 *
 * An expression is interned in a pool in one canonical form, a sum of products of atoms, so equal
 * ids mean equal values and a static size is just a constant. Constructors simplify, using the
 * range and the divisor that each expression carries. Division rounds down, and a modulo is never
 * negative. A divisor must not be negative. Where it is zero both evaluate to 0, but simplification
 * takes it to be positive: (3*n)/n is 3. Arithmetic that leaves 64 bits is a PB_LIMIT failure in
 * the pool's arena; ranges saturate.
 */
#ifndef PB_INDEX_INDEX_H
#define PB_INDEX_INDEX_H

#include "base/map.h"
#include "base/text.h"
#include "base/type.h"
#include "base/vector.h"

typedef int32_t pb_index;
enum {
    PB_NO_INDEX = 0
};
typedef PB_VECTOR(pb_index) pb_index_vector;

typedef enum pb_index_kind {
    PB_INDEX_CONSTANT,
    PB_INDEX_SUM,
    /* The atoms. */
    PB_INDEX_SYMBOL,   /* a size that is known at run time, and is fixed while a kernel runs */
    PB_INDEX_VARIABLE, /* a coordinate, from 0 up to its extent */
    PB_INDEX_DIV,
    PB_INDEX_MOD,
    PB_INDEX_MIN,
    PB_INDEX_MAX,
} pb_index_kind;

/* A coefficient times one or more atoms. */
typedef struct pb_product {
    int64_t coefficient;
    int32_t factor_count;
    const pb_index *factors;
} pb_product;

typedef struct pb_index_node {
    pb_index_kind kind;
    int64_t low, high; /* inclusive */
    int64_t divisor;   /* divides every value; 0 only for the constant 0 */
    bool has_variables, has_symbols;
    int32_t complexity; /* how many divisions, modulos, minima and maxima it has, written out */

    int64_t constant; /* CONSTANT; and SUM, which adds it to its products */
    int32_t product_count;
    const pb_product *products;
    int32_t number;       /* SYMBOL: its place in the pool's symbols. VARIABLE: its name */
    pb_index extent;      /* VARIABLE */
    pb_index left, right; /* DIV, MOD, MIN and MAX */
    pb_index ceiling;     /* DIV: none, or an expression in symbols that it stays below */
} pb_index_node;

typedef enum pb_symbol_kind {
    PB_SYMBOL_DIMENSION, /* set by the shapes of inputs, before a run */
    PB_SYMBOL_DATA,      /* read from a tensor during a run */
    PB_SYMBOL_COUNTER,   /* of a loop */
    PB_SYMBOL_CAPACITY,  /* room for a data size: a dimension that the context sets, and raises */
} pb_symbol_kind;

typedef struct pb_symbol {
    const char *name;
    pb_symbol_kind kind;
    int64_t minimum, typical, maximum;
    pb_index bound; /* DATA and COUNTER: none, or a tighter maximum in terms of dimensions */

    /* The part of the range to tune for. pb_index_symbol fills it in, if the maximum is 0: it is
     * all of a range that has an end. Lesser sizes, but for 0, count as usual too. */
    int64_t usual_minimum, usual_maximum;

    pb_index operands[2]; /* of a DIMENSION that no input has: it is what these broadcast to */
} pb_symbol;

typedef PB_VECTOR(const pb_index_node *) pb_index_nodes;

/* Start one as `pb_index_pool pool = {.arena = arena}`. */
typedef struct pb_index_pool {
    pb_arena *arena;
    pb_index_nodes nodes;
    PB_VECTOR(pb_symbol) symbols;
    pb_map interned; /* expressions, and the answers to questions that take a search */

    bool assumes_usual;
    pb_index_nodes
        other_nodes; /* the first of `nodes`, with their ranges under the other assumption */
} pb_index_pool;

/* An independent pool with the same ids. It shares memory with `pool`, which must outlive it. */
pb_index_pool pb_index_pool_clone(pb_arena *arena, const pb_index_pool *pool);

/* While this is on, ranges, proofs and simplifications take each symbol to be in its usual range.
 * Ids keep their meaning, but what is built then is right only where pb_index_usual_margin allows.
 */
void pb_index_assume_usual(pb_index_pool *pool, bool assumes);

/* An expression that is negative unless all that these depend on is in its usual range. */
pb_index pb_index_usual_margin(pb_index_pool *pool, pb_index_vector indices);

/* The pointer lives as long as the pool. */
const pb_index_node *pb_index_at(const pb_index_pool *pool, pb_index index);

/* ---- Constructors ---- */

pb_index pb_index_constant(pb_index_pool *pool, int64_t value);

/* Declares a new symbol. One whose minimum is its maximum is just that constant. */
pb_index pb_index_symbol(pb_index_pool *pool, pb_symbol symbol);

/* The symbol that has this number. */
pb_index pb_index_symbol_at(pb_index_pool *pool, int32_t number);

/* A new dimension with the name and the range of another. Users know them as one, and an input
 * whose shape is not given follows the other, but a run may give each its own size. */
pb_index pb_index_namesake(pb_index_pool *pool, pb_index dimension);

/* A dimension that is `b` where `a` is 1, and otherwise `a`. Neither may change during a run. */
pb_index pb_index_broadcast(pb_index_pool *pool, pb_index a, pb_index b);

/* Whether a symbol is a dimension that users know: no broadcast, and the first of its name. */
bool pb_is_public_dimension(const pb_index_pool *pool, int32_t number);

/* The first dimension, or the capacity, of this name; or PB_NO_INDEX. */
pb_index pb_index_find_dimension(pb_index_pool *pool, const char *name);
pb_index pb_index_find_capacity(pb_index_pool *pool, const char *name);

/* The same number and extent give the same variable. An extent of at most 1 gives the constant 0.
 * The extent holds no variables. */
pb_index pb_index_variable(pb_index_pool *pool, int32_t number, pb_index extent);

pb_index pb_index_add(pb_index_pool *pool, pb_index a, pb_index b);
pb_index pb_index_sub(pb_index_pool *pool, pb_index a, pb_index b);
pb_index pb_index_mul(pb_index_pool *pool, pb_index a, pb_index b);
pb_index pb_index_div(pb_index_pool *pool, pb_index a, pb_index b);
pb_index pb_index_mod(pb_index_pool *pool, pb_index a, pb_index b);
pb_index pb_index_min(pb_index_pool *pool, pb_index a, pb_index b);
pb_index pb_index_max(pb_index_pool *pool, pb_index a, pb_index b);

pb_index pb_index_plus(pb_index_pool *pool, pb_index a, int64_t constant);
pb_index pb_index_times(pb_index_pool *pool, pb_index a, int64_t constant);
pb_index pb_index_ceiling_div(pb_index_pool *pool, pb_index a, int64_t constant);

/* Replaces the variables or symbols `from`, all at once. Entries of `from` that are constants
 * (coordinates of extent 1) are skipped. */
pb_index pb_index_substitute(pb_index_pool *pool, pb_index index, const pb_index *from,
                             const pb_index *to, int32_t count);

/* ---- Questions ---- */

/* `value` may be NULL. */
bool pb_index_is_constant(const pb_index_pool *pool, pb_index index, int64_t *value);
bool pb_index_equals(const pb_index_pool *pool, pb_index index, int64_t value);

/* The symbol that `index` is, or NULL. The pointer lasts until another is declared. */
const pb_symbol *pb_index_as_symbol(const pb_index_pool *pool, pb_index index);
bool pb_index_is_capacity(const pb_index_pool *pool, pb_index index);

/* True only where it can be proved, with symbolic extents too: i < n holds for i in [0, n). */
bool pb_index_proves_nonnegative(pb_index_pool *pool, pb_index index);
bool pb_index_proves_less(pb_index_pool *pool, pb_index a, pb_index b);

/* Whether a variable or symbol occurs in `index`. False if `atom` is a constant. */
bool pb_index_uses(const pb_index_pool *pool, pb_index index, pb_index atom);

/* Appends each atom of this kind in `index`, at any depth, unless `atoms` has it already. */
void pb_index_collect(pb_index_pool *pool, pb_index index, pb_index_kind kind,
                      pb_index_vector *atoms);

/* s, where `index` is s * variable + r and neither s nor r uses the variable; else PB_NO_INDEX. */
pb_index pb_index_stride(pb_index_pool *pool, pb_index index, pb_index variable);

/* An expression in dimensions and capacities alone that `index` never exceeds. */
pb_index pb_index_upper_bound(pb_index_pool *pool, pb_index index);

/* A tighter one, which keeps the data symbols, and so holds only once they are read. */
pb_index pb_index_data_bound(pb_index_pool *pool, pb_index index);

/* The value with symbols at their typical sizes and variables at 0. */
int64_t pb_index_typical(const pb_index_pool *pool, pb_index index);

/* The value with symbols and variables taken from these arrays, by number. An array that is NULL
 * stands for the typical values. */
int64_t pb_index_evaluate(const pb_index_pool *pool, pb_index index, const int64_t *symbols,
                          const int64_t *variables);

/* For people and for the text form, such as "4*batch + i1/2". */
const char *pb_index_format(const pb_index_pool *pool, pb_index index);

/* The same, with `names`, if not NULL, in place of the symbols' own. */
void pb_index_print(pb_text *text, const pb_index_pool *pool, pb_index index,
                    const char *const *names);

#endif
