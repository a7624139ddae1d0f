/* Shapes, coordinates in them, and guards. */
#ifndef PB_INDEX_SHAPE_H
#define PB_INDEX_SHAPE_H

#include "index/index.h"

/* One expression for each axis: the sizes of a shape, or the coordinates of a point. Entries past
 * the rank are zero. */
typedef struct pb_tuple {
    int32_t rank;
    pb_index at[PB_MAX_RANK];
} pb_tuple;

enum {
    /* Divisions and modulos in a point that views are composed into. Shuffles that do not cancel
     * multiply them with each step; real chains, such as shifted windows of patches, stay under a
     * third of this. */
    PB_MOST_COMPOSED_COMPLEXITY = 96
};

/* Holds where each of its conditions is at least 0. With none, it always holds. */
typedef struct pb_guard {
    int32_t count;
    const pb_index *conditions;
} pb_guard;

/* Fails with PB_LIMIT past PB_MAX_RANK. */
void pb_tuple_append(pb_index_pool *pool, pb_tuple *tuple, pb_index index);

pb_tuple pb_tuple_of_constants(pb_index_pool *pool, const int64_t *values, int32_t rank);
pb_tuple pb_tuple_slice(const pb_tuple *tuple, int32_t first, int32_t count);
pb_tuple pb_tuple_join(pb_index_pool *pool, const pb_tuple *a, const pb_tuple *b);
bool pb_tuple_equal(const pb_tuple *a, const pb_tuple *b);
int64_t pb_tuple_complexity(const pb_index_pool *pool, const pb_tuple *tuple); /* in all */
pb_tuple pb_tuple_substitute(pb_index_pool *pool, const pb_tuple *tuple, const pb_tuple *from,
                             const pb_tuple *to);
const char *pb_tuple_format(const pb_index_pool *pool, const pb_tuple *tuple); /* "[2, n, 3]" */

/* The two sizes that `index` is the pb_index_broadcast of, or none. */
pb_tuple pb_index_broadcast_operands(const pb_index_pool *pool, pb_index index);

/* The number of elements. */
pb_index pb_shape_size(pb_index_pool *pool, const pb_tuple *shape);
bool pb_shape_is_static(const pb_index_pool *pool, const pb_tuple *shape);

/* A shape's own coordinates: for axis k, variable number k with that axis's extent. */
pb_tuple pb_shape_coordinates(pb_index_pool *pool, const pb_tuple *shape);

/* The axes of `shape`, a bit for each, whose coordinates occur in any of the expressions. */
uint32_t pb_axes_used(pb_index_pool *pool, const pb_tuple *shape, const pb_index *indices,
                      int32_t count);

/* Between a point and its position in row-major order, which must lie within the shape. */
pb_index pb_flatten(pb_index_pool *pool, const pb_tuple *point, const pb_tuple *shape);
pb_tuple pb_unflatten(pb_index_pool *pool, pb_index position, const pb_tuple *shape);

/* `subscripts` maps the coordinates of `shape` to points of `source_shape`. If that is provably one
 * to one and onto (reshapes, transposes and chains of them), gives the map back: a point of `shape`
 * in the coordinates of `source_shape`. */
bool pb_invert(pb_index_pool *pool, const pb_tuple *subscripts, const pb_tuple *shape,
               const pb_tuple *source_shape, pb_tuple *inverse);

/* The elements of a view that read each element of its source. `shape` is the source's, followed by
 * axes that tell its readers apart. Where `guard` holds, `point` is one, and each comes once. */
typedef struct pb_readers {
    pb_tuple shape;
    pb_tuple point;
    pb_guard guard;
} pb_readers;

/* For any view. False if that would take too many axes, or if it broadcasts in only some runs. */
bool pb_find_readers(pb_index_pool *pool, const pb_tuple *subscripts, pb_guard guard,
                     const pb_tuple *shape, const pb_tuple *source_shape, pb_readers *readers);

/* Adds `condition >= 0`, unless it is already there or provably true. */
pb_guard pb_guard_require(pb_index_pool *pool, pb_guard guard, pb_index condition);

/* Adds `0 <= index < extent`. */
pb_guard pb_guard_require_within(pb_index_pool *pool, pb_guard guard, pb_index index,
                                 pb_index extent);

pb_guard pb_guard_substitute(pb_index_pool *pool, pb_guard guard, const pb_index *from,
                             const pb_index *to, int32_t count);

/* Whether it holds for these values, which are as for pb_index_evaluate. */
bool pb_guard_evaluate(const pb_index_pool *pool, pb_guard guard, const int64_t *symbols,
                       const int64_t *variables);

/* Whether one of its conditions is provably false. */
bool pb_guard_never_holds(pb_index_pool *pool, pb_guard guard);

#endif
