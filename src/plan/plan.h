/* A kernel plan: the kind of work, its axes, and the terms that a skeleton's hooks will compute.
 *
 * Terms use the plan's axis variables and symbols. Each group of axes is in row-major order. Axes
 * of extent 1 are dropped, so a group may be empty; axes are split to remove divisions from
 * addresses and merged where every address allows it. Only a plan's sums, and a reduction's inner
 * axes, can have a static extent of 0. */
#ifndef PB_PLAN_PLAN_H
#define PB_PLAN_PLAN_H

#include "graph/dequantization.h"
#include "plan/axes.h"
#include "plan/term.h"

enum {
    /* Bounds a kernel's source, and so the time that its compiler takes. */
    PB_MOST_FUSED_TERMS = 768,
    PB_MOST_GATES = 4,
    PB_MOST_CARRIED = 4, /* by each column of a recurrence */
};

/* Where `guard` holds, element `offset` of `storage` becomes `value`, which has its type. The value
 * is evaluated either way, and before any store of the same point. */
typedef struct pb_store {
    pb_storage storage;
    pb_index offset;
    pb_term value;
    pb_guard guard;
} pb_store;

typedef PB_VECTOR(pb_store) pb_store_vector;
typedef PB_VECTOR(pb_storage) pb_storage_vector;

typedef enum pb_plan_kind {
    /* For each point of `rows`, in any order, and each of `inner`, in order: the stores. `inner` is
     * empty except where a method has made it of a scatter, whose terms load what earlier points
     * have stored. */
    PB_PLAN_MAP,

    /* For each point of `rows`: each reduction in turn, over `inner`; reduction k's result is given
     * value k. Then `row_stores`, and `stores` for each point of `inner`. */
    PB_PLAN_REDUCE,

    /* For each point of `rows`, and each of `inner`, which has at most one axis: the one reduction,
     * over `inner` up to and including that point, is given value 0. Then the stores. */
    PB_PLAN_SCAN,

    /* For each point of `rows`, and each of `inner`: the one reduction's operand is an update for
     * the point of `columns`, its place, whose flat position is operand 0, an index. For each point
     * of `rows` and each place that has any: the reduction over its updates is given value 0, where
     * PB_COPY takes the last. Then the one store, which loads only the element that it replaces. It
     * may as well be made several times, for a part of the updates each. Its guard leaves out the
     * places of indices that are out of range. */
    PB_PLAN_SCATTER,

    /* For each point of `batch`, `rows` and `columns`: the sum over `inner` of operand 0 (batch,
     * rows, inner) times operand 1 (batch, inner, columns) is given value 0. Then the stores. */
    PB_PLAN_CONTRACT,

    /* For each point of `batch` and `rows` (a query), and each of `inner` (a key): the sum over
     * `depth` of operand 0 (batch, rows, depth) times operand 1 (batch, inner, depth) is given
     * value 0, from which `score` is computed. For each point of `columns`: the sum over the keys
     * of softmax(score) times operand 2 (batch, inner, columns) is given value 1. Then the stores,
     * which may also use the row's PB_GIVEN_GREATEST and PB_GIVEN_TOTAL.
     * The extents of `depth` and `columns` are static. */
    PB_PLAN_ATTENTION,

    /* For each point of `rows`: a stable sort of operand 0 along `inner`, which has at most one
     * axis. NaN is the greatest. Then the stores for each point of `columns`, which are the
     * `rank_count` sorted elements from `first_rank` on. Given value 1 is the element, and given
     * value 0, an i64, the position that it came from; or operand 1 there, if there is one. */
    PB_PLAN_SORT,

    /* For each point of `rows`: PB_NODE_SUPPRESS of the three operands along `inner`, where `depth`
     * counts a box's edges. Then the stores for each point of `inner`, with given value 0, a bool.
     */
    PB_PLAN_SUPPRESS,

    /* For each point of `rows`, and each of `inner`, a tree: PB_NODE_DESCEND of the three operands,
     * where `depth` counts the features and `columns` the slots, is given value 0. Then the stores.
     */
    PB_PLAN_DESCEND,

    /* For each point of `rows`: the transform, in some `form`, of operands 0 and 1 along `inner`.
     * Then the stores for each point of `columns`, which may be fewer than the results, with its
     * parts as given values 0 and 1. A real input or result has only the first. plan/fourier.h says
     * which lengths there are. */
    PB_PLAN_FOURIER,

    /* For each point of `rows`: PB_NODE_FACTOR, by Cholesky or LU, of operand 0, a matrix of
     * `inner` by `depth`. Then the stores for each point of `inner` and `columns`, with that
     * element of the result as given value 0. The extents of `depth` are static. */
    PB_PLAN_FACTOR,

    /* For each point of `rows`: PB_NODE_SOLVE of operand 0, a matrix of `inner` by `depth`, and
     * operand 1, a vector along `inner`, whose extents are static. Then the stores for each point
     * of `inner`, with that element of the solution as given value 0. */
    PB_PLAN_SOLVE,

    /* A contraction whose columns are several *gates* side by side, which its stores combine.
     * `depth` is the one axis that counts them. For each point of `batch`, `rows` and `columns`,
     * and each gate g: the sum over `inner` of operand 0 (batch, rows, inner) times operand 1
     * (batch, inner, depth, columns) is given value g. Then the stores. */
    PB_PLAN_GATES,

    /* A whole loop over a plan of gates, whose operand 0 is what it gave its columns the step
     * before. For each point of `batch` and `rows`, and each of `steps` in order: as for gates, but
     * that `depth` may be empty. Each column also carries some f32 from one step to the next, which
     * are the given values from PB_MOST_GATES on. Operand 0 is a function of those alone: of the
     * column whose number is the place in `inner`. Nothing that is stored is loaded, but to start
     * the carried values. */
    PB_PLAN_RECURRENCE,

    /* The user's own source, on `storages`: the inputs and then the results, each dense. */
    PB_PLAN_CUSTOM,

    PB_PLAN_KIND_COUNT
} pb_plan_kind;

enum {
    PB_GIVEN_GREATEST = 2, /* of an attention's scores. It may pass over NaN */
    PB_GIVEN_TOTAL = 3,    /* of exp(score - the greatest); 0 where every score is minus infinity */
};

typedef struct pb_reduction {
    pb_scalar_op combiner;
    pb_term operand; /* of the accumulator's type */
} pb_reduction;

typedef struct pb_operand {
    pb_term term;
    /* Of a contraction: the graph's node for the operand if it depends only on weights, which lets
     * a back end pack it; else PB_NONE. */
    pb_value constant;
    pb_number_format format; /* 0 if its type says all */
    /* What `term` computes, if it has codes; a back end may do so itself */
    pb_dequantization dequantization;
    bool may_be_rounded, may_be_split; /* as a contraction says of its left one */

    pb_storage packed; /* where a method has put it, for its own emitter to read */
} pb_operand;

/* The last few lines of some intermediate values of a stencil, and the stores that add a line. Its
 * two axes stand in for the last two of the plan's rows, and are longer by the extra rows and
 * columns: a point of the plan needs those from its own to that many beyond. */
typedef struct pb_line_buffer {
    int64_t extra_rows, extra_columns;
    pb_axes axes;
    pb_store_vector stores;
} pb_line_buffer;

/* Which queries of an attention give 0 where their softmax is NaN. Each includes the one before. */
typedef enum pb_zeroed_rows {
    PB_ZEROES_NO_ROWS,
    PB_ZEROES_EMPTY_ROWS, /* every score is minus infinity */
    PB_ZEROES_NAN_ROWS,
} pb_zeroed_rows;

/* Sets `alarm`, an i32, if `size` is NaN or reaches `limit` at any point. `size` is an f32 that is
 * never negative; neighbouring points' may count together. */
typedef struct pb_watch {
    pb_term size;
    double limit;
    pb_storage alarm;
} pb_watch;

typedef struct pb_recurrence {
    pb_index runs; /* 1, or 0 at the sizes where it must do nothing */
    pb_axes steps;
    int32_t count;
    pb_term initial[PB_MOST_CARRIED], next[PB_MOST_CARRIED];
} pb_recurrence;

typedef struct pb_plan {
    pb_plan_kind kind;
    const char *label; /* the user's layers */
    pb_axes batch, rows, columns, inner, depth;
    pb_store_vector stores;

    /* Of a map, if the target has a `line_buffer_width`. Each reads only those before it. */
    PB_VECTOR(pb_line_buffer) line_buffers;

    pb_store_vector row_stores;
    PB_VECTOR(pb_reduction) reductions;

    /* A contraction's or attention's float operands share a type, which may have 16 bits. */
    pb_operand operands[3];
    pb_type accumulator; /* f32, f64 or an integer type */

    pb_term score;
    pb_guard visible;      /* of batch, rows and inner: elsewhere a key has no weight */
    pb_term visible_score; /* what `score` comes to where `visible` holds */
    pb_zeroed_rows zeroed_rows;

    bool descending;
    pb_index first_rank, rank_count;
    pb_fourier_form form;
    int64_t length; /* of a transform */
    pb_factorization factorization;

    const pb_recurrence *recurrence;

    /* Of a contraction or of gates, if the target `joins_neighbours`: a reduce plan that comes
     * first, with variables of its own. Its one store is operand 0, whose rows and sum are its rows
     * and inner axes. Nothing else loads that, so it need not reach memory. */
    const struct pb_plan *prologue;

    const struct pb_custom_call *custom;
    pb_storage_vector storages; /* a custom kernel's; or what a method's launches pass on */

    /* Only a GPU's methods set and honour this. A contraction's last column axis counts gates, as
     * in PB_PLAN_GATES, so the stores are made once for all of it. */
    bool has_gates;

    /* Only the CPU's methods set and honour these. */
    pb_watch watch;     /* of a map without inner axes */
    pb_storage only_if; /* if there is one, nothing is done unless this i32 is set */
} pb_plan;

const char *pb_plan_kind_name(pb_plan_kind kind);

/* Whether the extents of all its axes are constants. */
bool pb_plan_is_static(pb_index_pool *indices, const pb_plan *plan);

/* It shares the original's lists. */
pb_plan *pb_plan_copy(pb_arena *arena, const pb_plan *plan);

/* Axes whose variables the plan does not have, skipping `taken` more such variables. Those of
 * extent 1 are dropped. */
pb_axes pb_plan_fresh_axes(pb_index_pool *indices, const pb_plan *plan, const pb_tuple *extents,
                           int32_t taken);

/* The operand of each reduction. */
pb_term_vector pb_reduced_terms(pb_arena *arena, const pb_plan *plan);

/* Whether an attention's stores use PB_GIVEN_GREATEST or PB_GIVEN_TOTAL. */
bool pb_uses_row_statistics(pb_term_pool *terms, const pb_plan *plan);

/* The stores' values, after `others`. */
pb_term_vector pb_stored_values(pb_arena *arena, pb_term_vector others, pb_store_vector stores);

/* The arithmetic of one point's stores, in simple instructions. */
double pb_store_instructions(pb_term_pool *terms, pb_store_vector stores);

pb_store_vector pb_substitute_stores(pb_substitution *substitution, pb_store_vector stores);

/* Replaces the variables `from` in all of the plan's terms, addresses and guards, but not its axes.
 */
void pb_plan_substitute(pb_term_pool *terms, pb_plan *plan, const pb_index *from,
                        const pb_index *to, int32_t count);

/* Every index expression in the plan. */
pb_index_vector pb_plan_indices(pb_term_pool *terms, const pb_plan *plan);

/* Splits, merges and renumbers the axes, as described above. */
void pb_plan_normalize(pb_term_pool *terms, pb_plan *plan);

/* Puts a normalised map's axes in the order of its first store, which splitting may have upset. */
void pb_plan_follow_store(pb_term_pool *terms, pb_plan *plan);

/* Whether an accumulator that takes up to `steps` of the reduction's terms, one after another,
 * would lose digits that a pairwise sum keeps. The skeleton must then keep track of what it loses.
 */
bool pb_is_long_sum(const pb_term_pool *terms, const pb_reduction *reduction, pb_index steps);

/* Every term that the plan and its prologue evaluate, operands first. */
pb_term_vector pb_plan_terms(pb_term_pool *terms, const pb_plan *plan);

#endif
