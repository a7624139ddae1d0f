/* Terms: the scalar expressions that a kernel's hooks compute, interned so that equal ids mean
 * equal expressions. Arithmetic is never in a 16-bit float: such a term is only loaded, cast,
 * selected or stored. */
#ifndef PB_PLAN_TERM_H
#define PB_PLAN_TERM_H

#include "graph/scalar.h"
#include "index/shape.h"

typedef int32_t pb_term;
enum {
    PB_NO_TERM = 0
};

/* A place in the schedule's list of storages. */
typedef int32_t pb_storage;
enum {
    PB_NO_STORAGE = 0
};

typedef enum pb_term_kind {
    PB_TERM_CONSTANT, /* `bits` */
    PB_TERM_INDEX,    /* `index`, as an i64 */
    PB_TERM_LOAD,     /* element `index` of storage `number` */
    PB_TERM_OP,       /* `op` on the operands */
    PB_TERM_GUARD,    /* operand 0 where `guard` holds, else operand 1. Only one is evaluated */
    PB_TERM_GIVEN,    /* value `number` of those that the skeleton computes: an accumulator */
    /* Operand 0, an i64, as a position along an axis of extent `index`. A negative one counts from
     * the end. One that is out of range records fault `number` and gives 0; or, if `bits` is 1,
     * the extent. */
    PB_TERM_SUBSCRIPT,
} pb_term_kind;

typedef struct pb_term_node {
    pb_term_kind kind;
    pb_type type;
    pb_scalar_op op;
    pb_term operands[PB_MAX_OPERANDS]; /* PB_NO_TERM past the last */
    pb_index index;
    int32_t number;
    pb_bits bits;
    pb_guard guard;
} pb_term_node;

/* Start one as `pb_term_pool terms = {.indices = indices}`. */
typedef struct pb_term_pool {
    pb_index_pool *indices;
    PB_VECTOR(const pb_term_node *) nodes;
    pb_map interned;
    pb_map guards;              /* numbers each list of conditions */
    PB_VECTOR(bool) is_reached; /* by term; all false between calls of pb_term_closure */
} pb_term_pool;

/* Who may use which numbers for index variables. Below these are nodes' own coordinates. */
enum {
    PB_FIRST_PLAN_VARIABLE = 32,
    PB_FIRST_BACKEND_VARIABLE = 512,
    PB_FIRST_PRINTER_VARIABLE = 1000,
    PB_FIRST_SUBSCRIPT_VARIABLE = 1024, /* plus the id of the subscript term that it stands for */
};

static inline const pb_term_node *pb_term_at(const pb_term_pool *terms, pb_term term) {
    return terms->nodes.items[term];
}

static inline pb_type pb_term_type(const pb_term_pool *terms, pb_term term) {
    return pb_term_at(terms, term)->type;
}

pb_term pb_term_constant(pb_term_pool *terms, pb_type type, pb_bits bits);
pb_term pb_term_real(pb_term_pool *terms, pb_type type, double value);
pb_term pb_term_index(pb_term_pool *terms, pb_index index);
pb_term pb_term_load(pb_term_pool *terms, pb_type type, pb_storage storage, pb_index offset);
pb_term pb_term_given(pb_term_pool *terms, pb_type type, int32_t number);
pb_term pb_term_op(pb_term_pool *terms, pb_scalar_op op, pb_term a, pb_term b, pb_term c);
pb_term pb_term_bitcast(pb_term_pool *terms, pb_term term, pb_type type);

/* Where it can, it widens a 16-bit float outside the guard, which is then a plain masked load. */
pb_term pb_term_guard(pb_term_pool *terms, pb_guard guard, pb_term inside, pb_term outside);
pb_term pb_term_or_zero(pb_term_pool *terms, pb_guard guard, pb_term inside);

/* Drops a round trip through a wider float. */
pb_term pb_term_cast(pb_term_pool *terms, pb_term term, pb_type type);

/* Makes a subscript term, and returns the variable through which index expressions use it. */
pb_index pb_term_subscript(pb_term_pool *terms, pb_term position, pb_index extent, int32_t fault);

/* The same, but one that is out of range gives the extent, which a guard can leave out. */
pb_index pb_term_subscript_or_extent(pb_term_pool *terms, pb_term position, pb_index extent,
                                     int32_t fault);

/* The subscript term that a variable stands for, or PB_NO_TERM for an ordinary coordinate. */
pb_term pb_term_of_variable(const pb_term_pool *terms, pb_index variable);

typedef PB_VECTOR(pb_term) pb_term_vector;

/* Appends the subscript terms whose variables occur in `index`. */
void pb_index_subscripts(pb_term_pool *terms, pb_index index, pb_term_vector *subscripts);

/* Replaces variables, all at once, in any number of terms and expressions, and does what they share
 * only once. Start one as `pb_substitution substitution = {terms, from, to, count}`. */
typedef struct pb_substitution {
    pb_term_pool *terms;
    const pb_index *from, *to;
    int32_t count;
    pb_map done;
} pb_substitution;

pb_term pb_substitute_term(pb_substitution *substitution, pb_term term);
pb_index pb_substitute_index(pb_substitution *substitution, pb_index index);
pb_guard pb_substitute_guard(pb_substitution *substitution, pb_guard guard);

/* Has it put `value` in the place of a term, or of given value `number`, too. */
void pb_substitute_whole(pb_substitution *substitution, pb_term term, pb_term value);
void pb_substitute_given(pb_substitution *substitution, int32_t number, pb_term value);

/* A substitution in one term. */
pb_term pb_term_substitute(pb_term_pool *terms, pb_term term, const pb_index *from,
                           const pb_index *to, int32_t count);

/* A term's operands, and then the subscripts in its own expressions. */
pb_term_vector pb_term_dependencies(pb_term_pool *terms, pb_term term);

/* The roots and all that they depend on, subscripts included, each once and operands first. */
pb_term_vector pb_term_closure(pb_term_pool *terms, const pb_term *roots, int32_t count);

/* Whether a variable occurs in a term's own expressions, or in any that it depends on. */
bool pb_term_mentions(const pb_term_pool *terms, pb_term term, pb_index variable);
bool pb_term_uses(pb_term_pool *terms, pb_term term, pb_index variable);

/* Whether it depends on a value that the skeleton gives. */
bool pb_term_uses_given(pb_term_pool *terms, pb_term term);

/* The expression that an index term or an i64 constant is; else PB_NO_INDEX. */
pb_index pb_term_as_index(pb_term_pool *terms, pb_term term);

/* A term that only reads memory, perhaps with zeros outside a guard. */
typedef struct pb_access {
    pb_storage storage;
    pb_index offset;
    pb_guard guard;
} pb_access;

/* False for a term that computes anything, or whose address depends on data. */
bool pb_term_is_access(pb_term_pool *terms, pb_term term, pb_access *access);

#endif
