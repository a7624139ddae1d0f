/* Needs constants to have been folded, and wants that again afterwards. Keeps results exactly.
 *
 * Most frameworks write a loop over a range as `while i < n`, with `i` among the carried values.
 * Such a loop becomes a counted one, and `i` an expression of its counter, so that the host knows
 * its length and its slices are views. Any loop also stops carrying what never changes, and what
 * nothing reads. */
#include "graph/loop.h"
#include "graph/shorthand.h"
#include "graph/symbolic.h"
#include "passes/passes.h"
#include "passes/rewrite.h"

enum {
    DROPPED = -1,
    MOST_CONJUNCTS = 8, /* in a condition; frameworks write up to three */
};

/* A carried integer that goes from `start` in constant steps. */
typedef struct induction {
    pb_index start; /* PB_NO_INDEX for any other carried value */
    int64_t step;
} induction;

/* What becomes of one loop. The lists are by carried value. */
typedef struct outcome {
    const pb_node *loop;
    pb_carries carries;
    induction *inductions;
    pb_index trips; /* PB_NO_INDEX unless it is counted */
    pb_index counter;
    int32_t *places; /* among those that are left, or DROPPED */
} outcome;

static bool never_changes(const pb_rewrite *rewrite, pb_carries carries, int32_t place) {
    pb_value initial = carries.initial[place];
    bool comes_first = initial < carries.parameters[place] || rewrite->is_constant[initial];
    return comes_first &&
           (carries.next[place] == carries.parameters[place] || carries.next[place] == initial);
}

/* A scalar of the body or from before it, if sizes give it and it is the same in every iteration.
 */
static pb_index steady_scalar(const pb_graph *graph, const outcome *found, pb_value value) {
    int32_t place = pb_carry_place(found->loop, value);
    if (place < found->carries.count && found->carries.next[place] == value) {
        value = found->carries.initial[place];
    }
    pb_index known = pb_scalar_as_index(graph, value);
    return known && !pb_varies_in_loop(graph->indices, found->loop, known) ? known : PB_NO_INDEX;
}

static induction find_induction(const pb_graph *graph, const outcome *found, int32_t place) {
    const pb_node *next = pb_node_at(graph, found->carries.next[place]);
    pb_value parameter = found->carries.parameters[place];
    bool adds = pb_node_is_map(next, PB_ADD) &&
                (next->inputs[0] == parameter || next->inputs[1] == parameter);
    bool subtracts = pb_node_is_map(next, PB_SUB) && next->inputs[0] == parameter;
    pb_index step = adds || subtracts
                        ? steady_scalar(graph, found, next->inputs[next->inputs[0] == parameter])
                        : PB_NO_INDEX;
    pb_index start = steady_scalar(graph, found, found->carries.initial[place]);
    int64_t amount = 0;
    bool is_small = step && start && pb_index_is_constant(graph->indices, step, &amount) &&
                    amount != 0 && amount > -INT32_MAX && amount < INT32_MAX &&
                    pb_scalar_symbolic(graph->indices, PB_CAST, PB_I32, &start);
    return is_small ? (induction){start, subtracts ? -amount : amount} : (induction){0};
}

/* ---- Conditions ---- */

/* A comparison that holds while `margin` is positive, which shrinks by `step` in each iteration. */
typedef struct limit {
    pb_index margin;
    int64_t step;
} limit;

typedef PB_VECTOR(limit) limits;

/* One side of a comparison, as it would be before the first iteration. */
static induction side_of(const pb_graph *graph, const outcome *found, pb_value value) {
    for (int32_t i = 0; i < found->carries.count; i++) {
        if (found->carries.next[i] == value && found->inductions[i].start) {
            return found->inductions[i];
        }
    }
    pb_index steady = steady_scalar(graph, found, value);
    return (induction){steady ? pb_scalar_symbolic(graph->indices, PB_CAST, PB_I32, &steady) : 0};
}

/* False unless the condition is a conjunction of such comparisons. */
static bool find_limits(const pb_graph *graph, const outcome *found, pb_value condition,
                        limits *list) {
    pb_value pending[MOST_CONJUNCTS] = {condition};
    for (int32_t next = 0, count = 1; next < count; next++) {
        const pb_node *node = pb_node_at(graph, pending[next]);
        pb_index known = pb_scalar_as_index(graph, pending[next]);
        if (pending[next] == found->carries.parameters[0] ||
            (known && is_fixed_at(graph, known, 1))) {
            continue;
        }
        if (pb_node_is_map(node, PB_AND) && count + 2 <= MOST_CONJUNCTS) {
            pending[count++] = node->inputs[0];
            pending[count++] = node->inputs[1];
            continue;
        }
        if (!pb_node_is_map(node, PB_LT) && !pb_node_is_map(node, PB_LE)) {
            return false;
        }
        induction low = side_of(graph, found, node->inputs[0]);
        induction high = side_of(graph, found, node->inputs[1]);
        if (!low.start || !high.start) {
            return false;
        }
        pb_index margin = pb_index_sub(graph->indices, high.start, low.start);
        PB_PUSH(graph->arena, *list,
                {pb_index_plus(graph->indices, margin, node->op == PB_LE), low.step - high.step});
    }
    return true;
}

/* Whether all of `others` hold before the first iteration, if all of `given` do. */
static bool imply(const pb_graph *graph, limits given, limits others) {
    bool all = true;
    PB_EACH (other, others) {
        bool holds = pb_index_proves_less(graph->indices, fixed(graph, 0), other->margin);
        PB_EACH (known, given) {
            holds |= known->margin == other->margin;
        }
        all &= holds;
    }
    return all;
}

static pb_index find_trips(const pb_graph *graph, const outcome *found) {
    pb_index_pool *pool = graph->indices;
    pb_index trips = steady_scalar(graph, found, found->loop->inputs[0]);
    limits before = {0};
    limits after = {0};
    if (!trips || !find_limits(graph, found, found->carries.initial[0], &before) ||
        !find_limits(graph, found, found->carries.next[0], &after) ||
        !imply(graph, before, after) || !imply(graph, after, before)) {
        return PB_NO_INDEX;
    }
    PB_EACH (comparison, after) {
        if (comparison->step <= 0) {
            return PB_NO_INDEX;
        }
        pb_index most = pb_index_ceiling_div(pool, comparison->margin, comparison->step);
        bool is_less = pb_index_at(pool, most)->high <= pb_index_at(pool, trips)->low;
        trips = is_less ? most : pb_index_min(pool, trips, most);
    }
    return pb_index_typical(pool, trips) <= INT32_MAX ? at_least_zero(graph, trips) : PB_NO_INDEX;
}

/* ---- Deciding ---- */

static pb_index value_after(const pb_graph *graph, induction variable, pb_index iterations) {
    return pb_index_add(graph->indices, variable.start,
                        pb_index_times(graph->indices, iterations, variable.step));
}

/* An induction variable that wrapped would not be its expression. */
static bool stay_in_range(const pb_graph *graph, const outcome *found, pb_index trips) {
    bool all = true;
    for (int32_t i = 0; i < found->carries.count; i++) {
        if (found->inductions[i].start) {
            pb_index last = value_after(graph, found->inductions[i], trips);
            all &= pb_scalar_symbolic(graph->indices, PB_CAST,
                                      type_of(graph, found->carries.initial[i]), &last) != 0;
        }
    }
    return all;
}

static bool is_result_read(const pb_rewrite *rewrite, const pb_node *loop, int32_t place) {
    const pb_graph *graph = rewrite->from;
    for (pb_value value = loop->inputs[0]; value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        if (rewrite->live[value] && node->kind == PB_NODE_RESULT && node->position == place &&
            pb_node_at(graph, node->inputs[0]) == loop) {
            return true;
        }
    }
    return false;
}

/* A new counter has the range of the trips, by which slices are proved to be in range. */
static pb_index choose_counter(const pb_rewrite *rewrite, const outcome *found) {
    const pb_graph *graph = rewrite->from;
    pb_index counter = found->loop->expression;
    bool is_kept = !found->trips;
    for (pb_value value = 1; !is_kept && value < graph->nodes.count; value++) {
        const pb_node *node = pb_node_at(graph, value);
        is_kept = rewrite->live[value] && node != found->loop && pb_node_uses(graph, node, counter);
    }
    return is_kept ? counter : pb_loop_counter_below(graph->indices, found->trips);
}

static outcome decide(const pb_rewrite *rewrite, const pb_node *loop) {
    const pb_graph *graph = rewrite->from;
    pb_carries carries = pb_carries_of(loop);
    outcome found = {loop, carries, PB_NEW(graph->arena, induction, carries.count),
                     .places = PB_NEW(graph->arena, int32_t, carries.count)};
    for (int32_t i = 1; i < carries.count; i++) {
        found.inductions[i] = find_induction(graph, &found, i);
    }
    pb_index trips = find_trips(graph, &found);
    /* The loop's own last condition would be lost. */
    bool stays_true = carries.next[0] == carries.parameters[0];
    if (trips && stay_in_range(graph, &found, trips) &&
        (stays_true || !is_result_read(rewrite, loop, 0))) {
        found.trips = trips;
    }
    found.counter = choose_counter(rewrite, &found);
    for (int32_t i = 1, count = 1; i < carries.count; i++) {
        bool is_unread =
            rewrite->use_counts[carries.parameters[i]] == 1 && !is_result_read(rewrite, loop, i);
        bool is_dropped = is_unread || never_changes(rewrite, carries, i) ||
                          (found.trips && found.inductions[i].start);
        found.places[i] = is_dropped ? DROPPED : count++;
    }
    return found;
}

/* By block. */
static outcome *decide_all(const pb_rewrite *rewrite) {
    const pb_graph *graph = rewrite->from;
    const pb_node **loops = pb_loops_by_block(graph, rewrite->live, graph->nodes.count);
    outcome *outcomes = PB_NEW(graph->arena, outcome, graph->block_parents.count);
    for (int32_t block = 1; block < graph->block_parents.count; block++) {
        if (loops[block]) {
            outcomes[block] = decide(rewrite, loops[block]);
        }
    }
    return outcomes;
}

/* ---- Rewriting ---- */

/* What a value that is no longer carried is after so many iterations. */
static pb_value stand_in(const pb_rewrite *rewrite, const outcome *found, int32_t place,
                         pb_index iterations) {
    pb_graph *graph = rewrite->to;
    if (never_changes(rewrite, found->carries, place)) {
        return rewrite->moved[found->carries.initial[place]];
    }
    pb_value scalar =
        indexed(graph, (pb_tuple){0}, value_after(graph, found->inductions[place], iterations));
    return cast(graph, scalar, type_of(rewrite->from, found->carries.initial[place]));
}

static pb_value rewrite_loop(const pb_rewrite *rewrite, const outcome *found, const pb_node *node) {
    pb_graph *graph = rewrite->to;
    pb_carries old = pb_carries_of(node);
    pb_value_vector initial = {0};
    pb_value_vector parameters = {0};
    pb_value_vector next = {0};
    for (int32_t i = 0; i < old.count; i++) {
        bool is_counting = i == 0 && found->trips;
        if (found->places[i] != DROPPED) {
            PB_PUSH(graph->arena, initial,
                    is_counting ? pb_node_splat(graph, PB_BOOL, &(pb_tuple){0}, 1)
                                : old.initial[i]);
            PB_PUSH(graph->arena, parameters, old.parameters[i]);
            PB_PUSH(graph->arena, next, is_counting ? old.parameters[i] : old.next[i]);
        }
    }
    pb_value trips = found->trips ? indexed(graph, (pb_tuple){0}, found->trips) : node->inputs[0];
    return pb_node_loop(graph, trips, node->blocks[0], found->counter, initial.items,
                        parameters.items, next.items, initial.count);
}

static pb_value rewrite_node(pb_rewrite *rewrite, pb_value original, const pb_node *node) {
    const pb_node *old = pb_node_at(rewrite->from, original);
    if (!rewrite->entry_state) {
        rewrite->entry_state = decide_all(rewrite);
    }
    const outcome *outcomes = rewrite->entry_state;
    if (node->kind == PB_NODE_LOOP) {
        return rewrite_loop(rewrite, &outcomes[old->blocks[0]], node);
    }
    bool is_result = node->kind == PB_NODE_RESULT;
    const outcome *found =
        &outcomes[is_result ? pb_node_at(rewrite->from, old->inputs[0])->blocks[0] : old->block];
    if (!found->loop || (!is_result && node->kind != PB_NODE_PARAMETER)) {
        return PB_NONE;
    }
    int32_t place = is_result ? node->position : pb_carry_place(found->loop, original);
    if (found->places[place] != DROPPED) {
        pb_node renumbered = *node;
        renumbered.position = found->places[place];
        return pb_node_add(rewrite->to, &renumbered);
    }
    bool is_read = is_result || rewrite->use_counts[original] > 1;
    return is_read ? stand_in(rewrite, found, place, is_result ? found->trips : found->counter)
                   : pb_node_splat(rewrite->to, node->type, &node->shape, 0);
}

pb_graph *pb_count_loops(const pb_graph *graph) {
    return pb_rewrite_graph(graph->arena, graph->indices, graph, rewrite_node, NULL);
}
