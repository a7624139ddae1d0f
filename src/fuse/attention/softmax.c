/* Recognises the algebra of softmax.h. A walk down from the weight finds the exponential and the
 * possible scores. A walk up from one of those then gives each of its users a role. */
#include "fuse/attention/softmax.h"

#include <math.h>

enum {
    LONGEST_PATH = 32,   /* a softmax of a softmax's exponent, with its casts and views */
    DEEPEST_FACTOR = 16, /* steps from a row's reductions to what a weight takes of them */
    MOST_SINKS = 4,      /* each repeats a reduction's operand in the kernel's source */
};

/* Two spellings of one rate, such as 1 / sqrt(d) and sqrt(1 / d), differ by their roundings. */
static const double rate_tolerance = 1e-7;

typedef enum role_kind {
    NO_ROLE,
    LINEAR,      /* slope * score, plus a term of the row. The slope is positive */
    EXPONENTIAL, /* exp(rate * score), times a factor of the row */
    NAN_TEST,    /* whether a softmax is NaN, which it is for a whole row or not at all */
    FALSE_TEST,  /* whether a softmax is infinite */
} role_kind;

typedef struct role {
    pb_element element;
    role_kind kind;
    double slope;
    int64_t sinks; /* elements that a concatenation has put beside the keys */
} role;

typedef struct walker {
    const pb_fusion_input *input;
    const pb_graph *graph;
    const pb_axes *keys;
    pb_type operand_type;

    pb_weight_path path;
    pb_attention *match;
    PB_VECTOR(role) roles;
    pb_element_vector row_operands;
    pb_value_vector *leaves;
} walker;

/* ---- Elements ---- */

const pb_element *pb_find_inside(const pb_attention *match, pb_value value) {
    PB_EACH (known, match->inside) {
        if (known->value == value) {
            return known;
        }
    }
    return NULL;
}

bool pb_is_private(const pb_fusion_input *input, const pb_attention *match, pb_value value) {
    int32_t use_count = match->weight.value == value;
    PB_EACH (user, match->inside) {
        const pb_node *node = pb_node_at(input->graph, user->value);
        for (int32_t i = 0; i < node->input_count; i++) {
            use_count += node->inputs[i] == value;
        }
    }
    return use_count == input->use_counts[value];
}

static bool is_plain_view(const pb_node *node) {
    return node->kind == PB_NODE_VIEW && node->guard.count == 0;
}

pb_element pb_past_view(const pb_graph *graph, pb_element at) {
    const pb_node *node = pb_node_at(graph, at.value);
    return is_plain_view(node)
               ? (pb_element){node->inputs[0], pb_source_point(graph, node, &at.point)}
               : at;
}

bool pb_point_uses(pb_index_pool *indices, const pb_tuple *point, const pb_axes *axes) {
    bool found = false;
    for (int32_t i = 0; i < point->rank; i++) {
        found |= pb_uses_axes(indices, point->at[i], axes);
    }
    return found;
}

static const pb_node *node_of(const walker *state, pb_element at) {
    return pb_node_at(state->graph, at.value);
}

static pb_element operand(const walker *state, pb_element map, int32_t input) {
    return (pb_element){node_of(state, map)->inputs[input], map.point};
}

static bool uses_key(const walker *state, pb_element at) {
    pb_tuple point = pb_past_view(state->graph, at).point;
    return pb_point_uses(state->input->indices, &point, state->keys);
}

/* NaN unless the value is one number throughout. */
static double constant_of(const walker *state, pb_value value) {
    pb_bits bits;
    return pb_node_is_splat(state->graph, value, &bits)
               ? pb_bits_to_real(pb_node_at(state->graph, value)->type, bits)
               : NAN;
}

/* The axis along which `point` has the key, if just one does; else -1. */
static int32_t key_axis(const walker *state, const pb_tuple *point) {
    int32_t found = -1;
    int32_t count = 0;
    for (int32_t axis = 0; axis < point->rank; axis++) {
        if (pb_uses_axes(state->input->indices, point->at[axis], state->keys)) {
            found = axis;
            count++;
        }
    }
    return count == 1 ? found : -1;
}

/* ---- The rules of one node ---- */

/* The kernel rounds weights as its operands' type demands, so such casts can go. */
static bool changes_nothing(const walker *state, const pb_node *node) {
    return pb_node_is_map(node, PB_COPY) || pb_node_is_map(node, PB_NARROW) ||
           (pb_node_is_map(node, PB_CAST) &&
            (node->type == state->operand_type || node->type == PB_F32));
}

/* The role that a node has, if what it tests is a softmax. */
static role_kind test_of(const walker *state, const pb_node *node) {
    if ((pb_node_is_map(node, PB_EQ) || pb_node_is_map(node, PB_NE)) &&
        node->inputs[0] == node->inputs[1]) {
        return NAN_TEST;
    }
    bool is_infinity = pb_node_is_map(node, PB_EQ) && isinf(constant_of(state, node->inputs[1]));
    return is_infinity ? FALSE_TEST : NO_ROLE;
}

static role_kind condition_of(const walker *state, const pb_node *node) {
    return pb_node_is_map(node, PB_SELECT)
               ? test_of(state, pb_node_at(state->graph, node->inputs[0]))
               : NO_ROLE;
}

/* The one operand of a map that depends on the key, besides a select's condition; else -1. */
static int32_t keyed_operand(const walker *state, pb_element map) {
    const pb_node *node = node_of(state, map);
    int32_t found = -1;
    for (int32_t i = node->op == PB_SELECT || test_of(state, node) == NAN_TEST;
         i < node->input_count; i++) {
        if (uses_key(state, operand(state, map, i))) {
            if (found >= 0) {
                return -1;
            }
            found = i;
        }
    }
    return found;
}

/* The slope of a map that is linear in that operand; else NaN. */
static double slope_of(const walker *state, const pb_node *map, int32_t keyed) {
    if (changes_nothing(state, map) || map->op == PB_ADD || (map->op == PB_SUB && keyed == 0)) {
        return 1;
    }
    return map->op == PB_MUL                 ? constant_of(state, map->inputs[!keyed])
           : map->op == PB_DIV && keyed == 0 ? 1 / constant_of(state, map->inputs[1])
                                             : NAN;
}

/* The rate of a map that is exp(rate * operand); else NaN. */
static double rate_of(const walker *state, const pb_node *map, int32_t keyed) {
    return map->op == PB_EXP                 ? 1
           : map->op == PB_EXP2              ? log(2)
           : map->op == PB_POW && keyed == 1 ? log(constant_of(state, map->inputs[0]))
                                             : NAN;
}

/* Whether a map is that operand times something. `condition` is the role of a select's. */
static bool is_proportional(const walker *state, const pb_node *map, int32_t keyed,
                            role_kind condition) {
    return changes_nothing(state, map) || map->op == PB_MUL || (map->op == PB_DIV && keyed == 0) ||
           (map->op == PB_SELECT && keyed > 0 && constant_of(state, map->inputs[3 - keyed]) == 0) ||
           (map->op == PB_SELECT && keyed == 2 && condition == FALSE_TEST);
}

static bool is_positive(double number) {
    return number > 0 && isfinite(number);
}

/* ---- Down ---- */

/* The piece of a concatenation that holds all the keys, or none. */
static pb_element piece_with_keys(const walker *state, pb_element at) {
    pb_index_pool *indices = state->input->indices;
    const pb_node *node = node_of(state, at);
    pb_index *position = &at.point.at[node->axis];
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_index extent = pb_node_at(state->graph, node->inputs[i])->shape.at[node->axis];
        if (*position == state->keys->variables.at[0] && extent == state->keys->extents.at[0]) {
            return (pb_element){node->inputs[i], at.point};
        }
        *position = pb_index_sub(indices, *position, extent);
    }
    return (pb_element){PB_NONE};
}

/* The next step, whose value is none at the end. */
static pb_weight_step step_down(const walker *state, pb_weight_step from) {
    const pb_node *node = node_of(state, from.element);
    if (is_plain_view(node)) {
        return (pb_weight_step){pb_past_view(state->graph, from.element), from.rate};
    }
    if (node->kind == PB_NODE_CONCAT) {
        return (pb_weight_step){piece_with_keys(state, from.element), from.rate};
    }
    int32_t keyed = node->kind == PB_NODE_MAP ? keyed_operand(state, from.element) : -1;
    if (keyed < 0) {
        return (pb_weight_step){0};
    }
    pb_element next = operand(state, from.element, keyed);
    if (from.rate == 0 && is_proportional(state, node, keyed, condition_of(state, node))) {
        return (pb_weight_step){next};
    }
    double rate =
        from.rate == 0 ? rate_of(state, node, keyed) : from.rate * slope_of(state, node, keyed);
    return is_positive(rate) ? (pb_weight_step){next, rate} : (pb_weight_step){0};
}

static walker walker_of(const pb_fusion_input *input, const pb_attention *match) {
    const pb_node *root = pb_node_at(input->graph, match->root);
    return (walker){input, input->graph, &match->space.inner,
                    pb_operand_type(input->graph, input->target, root, 0)};
}

pb_weight_path pb_descend_from_weight(const pb_fusion_input *input, const pb_attention *match) {
    walker state = walker_of(input, match);
    pb_weight_path path = {0};
    for (pb_weight_step at = {match->weight}; at.element.value && path.count < LONGEST_PATH;
         at = step_down(&state, at)) {
        PB_PUSH(input->arena, path, at);
    }
    return path;
}

/* ---- The usual softmax ---- */

static pb_value past_casts(const walker *state, pb_value value) {
    const pb_node *node = pb_node_at(state->graph, value);
    return is_plain_view(node) || changes_nothing(state, node) ? past_casts(state, node->inputs[0])
                                                               : value;
}

/* Whether a value combines `operand` over just the keys. */
static bool is_reduction_of(const walker *state, pb_value value, pb_scalar_op op,
                            pb_value operand) {
    PB_EACH (known, state->match->reductions) {
        if (known->value == pb_under_views(state->graph, value)) {
            return pb_node_at(state->graph, known->value)->op == op && known->sinks == 0 &&
                   past_casts(state, known->operand.value) == past_casts(state, operand);
        }
    }
    return false;
}

/* Whether it is select(the greatest score == -inf, 0, p). */
static bool filters_empty_rows(const walker *state, const pb_node *node) {
    if (!pb_node_is_map(node, PB_SELECT) || constant_of(state, node->inputs[1]) != 0) {
        return false;
    }
    const pb_node *test = pb_node_at(state->graph, pb_under_views(state->graph, node->inputs[0]));
    return pb_node_is_map(test, PB_EQ) && constant_of(state, test->inputs[1]) == -INFINITY &&
           is_reduction_of(state, test->inputs[0], PB_MAX, state->match->score.value);
}

/* Whether it is exp(x) over their sum, perhaps with empty rows zeroed. */
static bool is_softmax(const walker *state, pb_value value, bool *zeroes_empty_rows) {
    const pb_node *node = pb_node_at(state->graph, past_casts(state, value));
    *zeroes_empty_rows = filters_empty_rows(state, node);
    if (*zeroes_empty_rows) {
        node = pb_node_at(state->graph, past_casts(state, node->inputs[2]));
    }
    return pb_node_is_map(node, PB_DIV) &&
           is_reduction_of(state, node->inputs[1], PB_ADD, node->inputs[0]) &&
           pb_node_is_map(pb_node_at(state->graph, past_casts(state, node->inputs[0])), PB_EXP);
}

/* Skeletons finish that by themselves, also under select(p != p, 0, p), as exporters write a row
 * that may be wholly masked. */
static void find_usual_form(const walker *state) {
    pb_attention *match = state->match;
    pb_value value = past_casts(state, match->weight.value);
    const pb_node *node = pb_node_at(state->graph, value);
    bool zeroes_nan = condition_of(state, node) == NAN_TEST &&
                      pb_node_at(state->graph, node->inputs[0])->op == PB_NE &&
                      pb_node_at(state->graph, node->inputs[0])->inputs[0] == node->inputs[2];
    bool zeroes_empty;
    match->is_softmax = is_softmax(state, zeroes_nan ? node->inputs[2] : value, &zeroes_empty);
    if (match->is_softmax) {
        match->zeroed_rows = zeroes_nan     ? PB_ZEROES_NAN_ROWS
                             : zeroes_empty ? PB_ZEROES_EMPTY_ROWS
                                            : PB_ZEROES_NO_ROWS;
    }
}

/* ---- Up ---- */

static role role_of(const walker *state, pb_value value) {
    PB_EACH (known, state->roles) {
        if (known->element.value == value) {
            return *known;
        }
    }
    return (role){0};
}

static const pb_element *find_on_path(const walker *state, pb_value value) {
    PB_EACH (step, state->path) {
        if (step->element.value == value) {
            return &step->element;
        }
    }
    return NULL;
}

/* Whether a select zeroes just the keys that the score's own select hides. They have no weight
 * anyway, unless the whole row is hidden. */
static bool repeats_mask(const walker *state, pb_element select, int32_t keyed) {
    pb_attention *match = state->match;
    const pb_element *own = pb_find_inside(match, past_casts(state, match->score.value));
    if (!own || node_of(state, select)->op != PB_SELECT ||
        !pb_node_is_map(node_of(state, *own), PB_SELECT) || match->rate != 1) {
        return false;
    }
    const pb_value *inputs = node_of(state, *own)->inputs;
    bool repeats = inputs[0] == node_of(state, select)->inputs[0] &&
                   pb_tuple_equal(&own->point, &select.point) &&
                   constant_of(state, inputs[3 - keyed]) <= PB_LOWEST_F16;
    match->repeated_mask = repeats ? *own : match->repeated_mask;
    return repeats;
}

static role role_of_map(walker *state, pb_value value, role from) {
    const pb_node *node = pb_node_at(state->graph, value);
    role next = {{value, from.element.point}, NO_ROLE, from.slope, from.sinks};
    int32_t keyed = keyed_operand(state, next.element);
    if (keyed < 0 || node->inputs[keyed] != from.element.value) {
        return next;
    }
    for (int32_t i = 0; i < node->input_count; i++) {
        if (role_of(state, node->inputs[i]).kind ||
            (i == 0 && repeats_mask(state, next.element, keyed))) {
            continue;
        }
        if (uses_key(state, operand(state, next.element, i))) {
            return next;
        }
        PB_PUSH(state->input->arena, state->row_operands, operand(state, next.element, i));
    }
    if (from.kind == EXPONENTIAL && test_of(state, node)) {
        next.kind =
            is_softmax(state, from.element.value, &(bool){0}) ? test_of(state, node) : NO_ROLE;
    } else if (from.kind == EXPONENTIAL) {
        role_kind condition = role_of(state, node->inputs[0]).kind;
        next.kind = is_proportional(state, node, keyed, condition) ? EXPONENTIAL : NO_ROLE;
    } else if (from.kind == LINEAR && is_positive(slope_of(state, node, keyed))) {
        next.kind = LINEAR;
        next.slope *= slope_of(state, node, keyed);
    } else if (from.kind == LINEAR) {
        double ratio = from.slope * rate_of(state, node, keyed) / state->match->rate;
        next.kind = fabs(ratio - 1) <= rate_tolerance ? EXPONENTIAL : NO_ROLE;
    }
    return next;
}

static role role_of_view(const walker *state, pb_value value, role from) {
    pb_index_pool *indices = state->input->indices;
    const pb_element *known = find_on_path(state, value);
    pb_tuple inverse;
    if (known) {
        from.element = *known;
    } else if (pb_invert_view(state->graph, pb_node_at(state->graph, value), &inverse)) {
        pb_tuple own = pb_shape_coordinates(indices, &node_of(state, from.element)->shape);
        from.element =
            (pb_element){value, pb_tuple_substitute(indices, &inverse, &own, &from.element.point)};
    } else {
        from.kind = NO_ROLE;
    }
    return from;
}

/* Its other pieces are sinks: scores of keys that have no values. */
static role role_of_concat(walker *state, pb_value value, role from) {
    pb_index_pool *indices = state->input->indices;
    const pb_node *node = pb_node_at(state->graph, value);
    role next = from;
    next.element.value = value;
    pb_index *position = &next.element.point.at[node->axis];
    bool is_before = true;
    for (int32_t i = 0; i < node->input_count; i++) {
        pb_index extent = pb_node_at(state->graph, node->inputs[i])->shape.at[node->axis];
        int64_t sinks;
        if (is_before && node->inputs[i] == from.element.value) {
            is_before = false;
        } else if (pb_index_is_constant(indices, extent, &sinks)) {
            next.sinks += sinks;
            *position = pb_index_plus(indices, *position, is_before ? sinks : 0);
            PB_PUSH(state->input->arena, *state->leaves, node->inputs[i]);
        } else {
            return (role){0};
        }
    }
    bool fits = key_axis(state, &from.element.point) == node->axis && next.sinks <= MOST_SINKS &&
                piece_with_keys(state, next.element).value == from.element.value;
    return fits ? next : (role){0};
}

static void take_row_value(walker *state, pb_element at) {
    PB_PUSH(state->input->arena, state->match->inside, at);
    PB_PUSH(state->input->arena, state->match->row_values, at.value);
}

/* Takes in the maximum of what is linear, or the sum of what is exponential, over all the keys. */
static bool take_reduction(walker *state, pb_value value, role from) {
    pb_index_pool *indices = state->input->indices;
    const pb_node *node = pb_node_at(state->graph, value);
    pb_key_reduction found = {value, from.element, key_axis(state, &from.element.point)};
    if (found.axis < 0 || node->axes != 1U << found.axis ||
        !(node->op == PB_MAX ? from.kind == LINEAR
                             : node->op == PB_ADD && from.kind == EXPONENTIAL)) {
        return false;
    }
    pb_index start =
        pb_index_sub(indices, from.element.point.at[found.axis], state->keys->variables.at[0]);
    pb_index sinks = pb_index_sub(indices, node_of(state, from.element)->shape.at[found.axis],
                                  state->keys->extents.at[0]);
    if (!pb_index_is_constant(indices, start, &found.sinks_before) ||
        !pb_index_is_constant(indices, sinks, &found.sinks) || found.sinks > from.sinks) {
        return false;
    }
    pb_element at = {value};
    for (int32_t axis = 0; axis < from.element.point.rank; axis++) {
        if (axis != found.axis) {
            pb_tuple_append(indices, &at.point, from.element.point.at[axis]);
        }
    }
    take_row_value(state, at);
    PB_PUSH(state->input->arena, state->match->reductions, found);
    return true;
}

/* Takes in a user of `from`. */
static bool take_user(walker *state, pb_value value, role from) {
    const pb_node *node = pb_node_at(state->graph, value);
    if (node->kind == PB_NODE_REDUCE) {
        return take_reduction(state, value, from);
    }
    role next = node->kind == PB_NODE_MAP      ? role_of_map(state, value, from)
                : node->kind == PB_NODE_CONCAT ? role_of_concat(state, value, from)
                : is_plain_view(node)          ? role_of_view(state, value, from)
                                               : (role){0};
    const pb_element *expected = find_on_path(state, value);
    if (!next.kind || (expected && !pb_tuple_equal(&expected->point, &next.element.point))) {
        return false;
    }
    PB_PUSH(state->input->arena, state->roles, next);
    PB_PUSH(state->input->arena, state->match->inside, next.element);
    if (changes_nothing(state, node)) {
        PB_PUSH(state->input->arena, state->match->dropped_casts, next.element);
    }
    return true;
}

static bool has_all_users(const walker *state) {
    PB_EACH (known, state->roles) {
        if (!pb_is_private(state->input, state->match, known->element.value)) {
            return false;
        }
    }
    return true;
}

/* A late sum may come after the root. */
static bool take_users(walker *state) {
    const pb_fusion_input *input = state->input;
    for (pb_value value = state->match->score.value + 1; value < input->value_count; value++) {
        const pb_node *node = pb_node_at(state->graph, value);
        role from = {0};
        for (int32_t i = 0; input->live[value] && i < node->input_count; i++) {
            role known = role_of(state, node->inputs[i]);
            from = known.kind ? known : from;
        }
        if (from.kind && value != state->match->root && !take_user(state, value, from)) {
            return false;
        }
        if (from.kind && value >= state->match->root && has_all_users(state)) {
            return true;
        }
    }
    return false;
}

/* Takes in the maps between the reductions and `at`, and says whether it depends on one. What does
 * not, or is read at a second point, is a leaf. */
static bool take_row_operand(walker *state, pb_element given, int32_t depth) {
    pb_element at = pb_past_view(state->graph, given);
    const pb_node *node = node_of(state, at);
    const pb_element *known = pb_find_inside(state->match, at.value);
    if (known && pb_tuple_equal(&known->point, &at.point) && !role_of(state, at.value).kind) {
        return true;
    }
    bool may_depend = !known && node->kind == PB_NODE_MAP && depth < DEEPEST_FACTOR &&
                      at.value > state->match->score.value;
    bool depends = false;
    for (int32_t i = 0; may_depend && i < node->input_count; i++) {
        depends |= take_row_operand(state, operand(state, at, i), depth + 1);
    }
    if (depends) {
        take_row_value(state, at);
    } else {
        PB_PUSH(state->input->arena, *state->leaves, at.value);
    }
    return depends;
}

bool pb_match_softmax(const pb_fusion_input *input, pb_weight_path path, pb_attention *match,
                      pb_value_vector *leaves) {
    walker state = walker_of(input, match);
    state.path = path;
    state.match = match;
    state.leaves = leaves;
    PB_PUSH(input->arena, state.roles, {match->score, LINEAR, 1});
    if (!take_users(&state) || role_of(&state, match->weight.value).kind != EXPONENTIAL) {
        return false;
    }
    PB_EACH (at, state.row_operands) {
        take_row_operand(&state, *at, 0);
    }
    find_usual_form(&state);
    return true;
}
