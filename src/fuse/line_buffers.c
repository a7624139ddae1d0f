/* Line buffers: a value that a map kernel needs at several neighbouring places is computed once for
 * each place, a line at a time, and its last few lines are kept for its readers.
 *
 * Lowering the kernel with everything recomputed shows at which shifts from the kernel's own point
 * each value is needed. Their bounding box is its window. A value is kept if it is needed at more
 * places than the kept values that it feeds, and is dear enough. Those with windows of one size
 * share a line buffer, and their work. A producer's window holds its consumer's, so they fill from
 * the largest window to the smallest. */
#include "fuse/lowering.h"

#include <stdlib.h>

#include "base/integer.h"

enum {
    ROW,
    COLUMN,

    LEAST_KEPT_TERMS = 8, /* a store and the loads after it cost about half as much */
    SHORTEST_LINE = 64,   /* a line's ends are done in partial vectors */
    /* Rows or columns of a window beyond the first, and buffers: more would not stay in cache. */
    MOST_EXTRA = 32,
    MOST_LINE_BUFFERS = 8,
};

/* What the kernel needs of one value. */
typedef struct need {
    pb_value value;
    pb_tuple point;  /* one of the places */
    int32_t axes[2]; /* of the value, that follow the kernel's rows and columns */
    int64_t low[2], high[2];
    bool is_window; /* every place is a shift of `point` along those axes */
    int32_t places;
    int32_t inherited; /* the most places of any kept value that it feeds */
} need;

typedef PB_VECTOR(need) need_vector;

typedef struct builder {
    pb_lowering *recomputing;
    pb_schedule *schedule;
    pb_index_pool *indices;
    pb_index variables[2];
    need_vector needs;
    pb_map places; /* in `needs`, by value */
} builder;

static need *need_of(const builder *state, pb_value value) {
    int64_t place = pb_map_get(&state->places, &value, sizeof value, -1);
    return place < 0 ? NULL : &state->needs.items[place];
}

static int64_t extra_of(const need *wanted, int32_t direction) {
    return wanted->high[direction] - wanted->low[direction];
}

/* ---- Windows ---- */

/* The one axis whose subscript uses the variable, if that is the variable plus something; or -1. */
static int32_t following_axis(pb_index_pool *indices, const pb_tuple *point, pb_index variable) {
    int32_t found = -1;
    for (int32_t axis = 0; axis < point->rank; axis++) {
        if (pb_index_uses(indices, point->at[axis], variable)) {
            if (found >= 0 || pb_index_stride(indices, point->at[axis], variable) !=
                                  pb_index_constant(indices, 1)) {
                return -1;
            }
            found = axis;
        }
    }
    return found;
}

static void add_place(builder *state, const pb_element *element) {
    pb_index_pool *indices = state->indices;
    if (!need_of(state, element->value)) {
        need first = {element->value, element->point, .inherited = 1};
        first.axes[ROW] = following_axis(indices, &first.point, state->variables[ROW]);
        first.axes[COLUMN] = following_axis(indices, &first.point, state->variables[COLUMN]);
        first.is_window = first.axes[ROW] >= 0 && first.axes[COLUMN] >= 0 &&
                          first.axes[ROW] != first.axes[COLUMN];
        pb_map_set(indices->arena, &state->places, &first.value, sizeof first.value,
                   state->needs.count);
        PB_PUSH(indices->arena, state->needs, first);
    }
    need *wanted = need_of(state, element->value);
    wanted->places++;
    for (int32_t axis = 0; wanted->is_window && axis < element->point.rank; axis++) {
        int64_t shift = 0;
        pb_index distance = pb_index_sub(indices, element->point.at[axis], wanted->point.at[axis]);
        int32_t direction = axis == wanted->axes[ROW] ? ROW : COLUMN;
        wanted->is_window = pb_index_is_constant(indices, distance, &shift) &&
                            (shift == 0 || axis == wanted->axes[direction]);
        wanted->low[direction] = pb_smaller(wanted->low[direction], shift);
        wanted->high[direction] = pb_larger(wanted->high[direction], shift);
    }
}

static bool is_worth_keeping(const builder *state, const need *wanted) {
    if (!wanted->is_window || wanted->places <= wanted->inherited ||
        pb_node_at(state->schedule->graph, wanted->value)->kind != PB_NODE_MAP ||
        pb_larger(extra_of(wanted, ROW), extra_of(wanted, COLUMN)) > MOST_EXTRA) {
        return false;
    }
    pb_term term = pb_lower(state->recomputing, wanted->value, &wanted->point);
    pb_term_pool *terms = &state->schedule->terms;
    return pb_term_at(terms, term)->type != PB_BOOL && /* those are stored lane by lane */
           pb_term_closure(terms, &term, 1).count >= LEAST_KEPT_TERMS;
}

static int compare_values_downwards(const void *a, const void *b) {
    return ((const pb_element *)b)->value - ((const pb_element *)a)->value;
}

/* From consumers to producers. */
static need_vector choose_values(builder *state) {
    size_t count = (size_t)state->recomputing->elements.count;
    pb_element *elements = pb_duplicate(state->indices->arena, state->recomputing->elements.items,
                                        count, sizeof *elements);
    qsort(elements, count, sizeof *elements, compare_values_downwards);
    for (size_t i = 0; i < count; i++) {
        add_place(state, &elements[i]);
    }
    need_vector kept = {0};
    PB_EACH (wanted, state->needs) {
        const pb_node *node = pb_node_at(state->schedule->graph, wanted->value);
        bool is_kept = is_worth_keeping(state, wanted);
        if (is_kept) {
            PB_PUSH(state->indices->arena, kept, *wanted);
        }
        for (int32_t i = 0; i < node->input_count; i++) {
            need *source = need_of(state, node->inputs[i]);
            if (source) {
                source->inherited = (int32_t)pb_larger(
                    source->inherited, is_kept ? wanted->places : wanted->inherited);
            }
        }
    }
    return kept;
}

/* ---- Line buffers ---- */

static pb_buffered_value buffer_value(const builder *state, const need *kept) {
    pb_index_pool *indices = state->indices;
    pb_buffered_value buffered = {kept->value, .line_count = extra_of(kept, ROW) + 1};
    pb_storage_info lines = {
        .type = pb_type_widened(pb_node_at(state->schedule->graph, kept->value)->type),
        .size = pb_index_constant(indices,
                                  buffered.line_count * state->schedule->target->line_buffer_width),
        .is_line_buffer = true,
    };
    buffered.storage = pb_storage_add(state->schedule, lines);
    for (int32_t direction = ROW; direction <= COLUMN; direction++) {
        buffered.axes[direction] = kept->axes[direction];
        pb_index first =
            pb_index_plus(indices, kept->point.at[kept->axes[direction]], kept->low[direction]);
        buffered.origins[direction] = pb_index_sub(indices, first, state->variables[direction]);
    }
    return buffered;
}

/* A window may reach past the value, where its readers pad it. Those places hold zeros. */
static pb_store store_in_lines(pb_lowering *lowering, const need *kept,
                               const pb_buffered_value *buffered, const pb_line_buffer *buffer) {
    pb_schedule *schedule = lowering->schedule;
    const pb_node *node = pb_node_at(schedule->graph, kept->value);
    pb_tuple point = kept->point;
    for (int32_t direction = ROW; direction <= COLUMN; direction++) {
        point.at[kept->axes[direction]] = pb_index_add(
            schedule->indices, buffered->origins[direction], buffer->axes.variables.at[direction]);
    }
    pb_guard exists = {0};
    for (int32_t axis = 0; axis < point.rank; axis++) {
        exists = pb_guard_require_within(schedule->indices, exists, point.at[axis],
                                         node->shape.at[axis]);
    }
    pb_term value = pb_lower(lowering, kept->value, &point);
    return (pb_store){buffered->storage, pb_buffered_offset(schedule, buffered, &point),
                      pb_term_or_zero(&schedule->terms, exists, value)};
}

static int compare_windows(const need *a, const need *b) {
    int order = pb_compare(extra_of(b, ROW), extra_of(a, ROW));
    return order ? order : pb_compare(extra_of(b, COLUMN), extra_of(a, COLUMN));
}

static int largest_window_first(const void *a, const void *b) {
    int order = compare_windows(a, b);
    return order ? order : ((const need *)b)->value - ((const need *)a)->value;
}

static pb_line_buffer new_line_buffer(pb_index_pool *indices, const pb_plan *plan,
                                      const need *kept) {
    pb_line_buffer buffer = {extra_of(kept, ROW), extra_of(kept, COLUMN)};
    pb_tuple wider = pb_tuple_slice(&plan->rows.extents, plan->rows.extents.rank - 2, 2);
    wider.at[ROW] = pb_index_plus(indices, wider.at[ROW], buffer.extra_rows);
    wider.at[COLUMN] = pb_index_plus(indices, wider.at[COLUMN], buffer.extra_columns);
    buffer.axes = pb_axes_make(indices, PB_FIRST_PLAN_VARIABLE + PB_MAX_RANK, &wider);
    return buffer;
}

static bool has_subscripts(pb_term_pool *terms, const pb_plan *plan) {
    pb_term_vector all = pb_plan_terms(terms, plan);
    bool found = false;
    PB_EACH (term, all) {
        found |= pb_term_at(terms, *term)->kind == PB_TERM_SUBSCRIPT;
    }
    return found;
}

pb_buffered_vector pb_add_line_buffers(pb_lowering *recomputing, pb_plan *plan) {
    pb_schedule *schedule = recomputing->schedule;
    int32_t rank = plan->rows.extents.rank;
    /* A line buffer holds a few places that nothing reads, where an index must not fail the run. */
    if (schedule->target->line_buffer_width == 0 || rank < 2 ||
        pb_index_typical(schedule->indices, plan->rows.extents.at[rank - 1]) < SHORTEST_LINE ||
        recomputing->elements.count == 0 || has_subscripts(&schedule->terms, plan)) {
        return (pb_buffered_vector){0};
    }
    const pb_index *variables = &plan->rows.variables.at[rank - 2];
    builder state = {recomputing, schedule, schedule->indices, {variables[ROW], variables[COLUMN]}};
    need_vector all_kept = choose_values(&state);
    if (all_kept.items) {
        qsort(all_kept.items, (size_t)all_kept.count, sizeof(need), largest_window_first);
    }
    pb_buffered_vector values = {0};
    pb_lowering lowering = {0}; /* of the last buffer, which loads the values of those before it */
    PB_EACH (kept, all_kept) {
        if (kept == all_kept.items || compare_windows(kept - 1, kept) != 0) {
            PB_PUSH(schedule->arena, plan->line_buffers,
                    new_line_buffer(state.indices, plan, kept));
            lowering = pb_lowering_with_buffers(recomputing, values);
        }
        pb_line_buffer *buffer = &plan->line_buffers.items[plan->line_buffers.count - 1];
        pb_buffered_value buffered = buffer_value(&state, kept);
        PB_PUSH(schedule->arena, buffer->stores,
                store_in_lines(&lowering, kept, &buffered, buffer));
        PB_PUSH(schedule->arena, values, buffered);
    }
    return plan->line_buffers.count <= MOST_LINE_BUFFERS ? values : (pb_buffered_vector){0};
}
