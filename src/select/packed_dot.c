/* An operand in memory is read through an alias of its storage, and a constant is made of words
 * when it is prepared. Any other is copied first. */
#include "select/packed_dot.h"

typedef struct packer {
    pb_schedule *schedule;
    pb_index_pool *indices;
    pb_plan plan;
    int64_t elements, words; /* that are the same bytes: one of them is 1 */
    pb_packed_dot result;
} packer;

pb_number_format pb_operand_format(const pb_term_pool *terms, const pb_operand *operand) {
    return operand->format ? operand->format
                           : pb_format_of_type(pb_term_at(terms, operand->term)->type);
}

static const pb_axes *free_axes(const pb_plan *plan, int32_t side) {
    return side == 0 ? &plan->rows : &plan->columns;
}

static pb_type unsigned_of_size(size_t bytes) {
    return bytes == 1 ? PB_U8 : bytes == 2 ? PB_U16 : PB_U32;
}

static pb_index in_words(const packer *work, pb_index elements) {
    return pb_index_div(work->indices, pb_index_times(work->indices, elements, work->words),
                        pb_index_constant(work->indices, work->elements));
}

static bool is_whole(const packer *work, pb_index elements) {
    return pb_index_at(work->indices, elements)->divisor % work->elements == 0;
}

static pb_index last_of(const pb_tuple *tuple) {
    return tuple->at[tuple->rank - 1];
}

/* Whether an operand lies in memory as whole words along the last sum. `access` gets the start of
 * that run. */
static bool lies_in_words(const packer *work, pb_term term, pb_access *access) {
    pb_index along = last_of(&work->plan.inner.variables);
    if (!pb_term_is_access(&work->schedule->terms, term, access) ||
        pb_index_stride(work->indices, access->offset, along) !=
            pb_index_constant(work->indices, 1)) {
        return false;
    }
    for (int32_t i = 0; i < access->guard.count; i++) {
        if (pb_index_uses(work->indices, access->guard.conditions[i], along)) {
            return false;
        }
    }
    access->offset = pb_index_sub(work->indices, access->offset, along);
    return is_whole(work, access->offset) && is_whole(work, last_of(&work->plan.inner.extents));
}

/* The batch's axes that an operand differs along, and then its free ones. */
static pb_axes outer_axes(const packer *work, int32_t side) {
    const pb_plan *plan = &work->plan;
    pb_axes outer = {0};
    for (int32_t axis = 0; axis < plan->batch.variables.rank; axis++) {
        if (pb_term_uses(&work->schedule->terms, plan->operands[side].term,
                         plan->batch.variables.at[axis])) {
            pb_tuple_append(work->indices, &outer.variables, plan->batch.variables.at[axis]);
            pb_tuple_append(work->indices, &outer.extents, plan->batch.extents.at[axis]);
        }
    }
    return (pb_axes){
        pb_tuple_join(work->indices, &outer.variables, &free_axes(plan, side)->variables),
        pb_tuple_join(work->indices, &outer.extents, &free_axes(plan, side)->extents)};
}

static pb_index position_in(const packer *work, const pb_axes *axes) {
    return pb_flatten(work->indices, &axes->variables, &axes->extents);
}

/* Adds the map that stores an operand as [outer axes][sum], and gives where each row starts. */
static pb_access copy_out(packer *work, int32_t side) {
    pb_index_pool *indices = work->indices;
    const pb_axes *inner = &work->plan.inner;
    pb_term term = work->plan.operands[side].term;
    pb_axes outer = outer_axes(work, side);
    pb_plan *copy = PB_NEW(work->schedule->arena, pb_plan, 1);
    *copy = (pb_plan){PB_SKELETON_MAP, work->plan.label,
                      .rows = {pb_tuple_join(indices, &outer.variables, &inner->variables),
                               pb_tuple_join(indices, &outer.extents, &inner->extents)}};
    pb_storage storage =
        pb_storage_temporary(work->schedule, pb_term_at(&work->schedule->terms, term)->type,
                             pb_axes_size(indices, &copy->rows));
    PB_PUSH(work->schedule->arena, copy->stores,
            (pb_store){storage, position_in(work, &copy->rows), term});
    pb_plan_normalize(&work->schedule->terms, copy);
    PB_PUSH(work->schedule->arena, work->result.copies, copy);
    return (pb_access){
        storage, pb_index_mul(indices, position_in(work, &outer), pb_axes_size(indices, inner))};
}

static pb_term load_words(const packer *work, pb_access access, pb_type word, pb_index position) {
    pb_schedule *schedule = work->schedule;
    pb_storage_info alias = schedule->storages.items[access.storage];
    alias.type = word;
    alias.size = in_words(work, alias.size);
    alias.aliased = access.storage;
    pb_term load =
        pb_term_load(&schedule->terms, word, pb_storage_add(schedule, alias),
                     pb_index_add(work->indices, in_words(work, access.offset), position));
    return pb_term_guard(&schedule->terms, access.guard, load,
                         pb_term_constant(&schedule->terms, word, 0));
}

/* As [batch][free][sum]. */
static pb_value constant_words(const packer *work, int32_t side, pb_type word) {
    pb_graph *graph = work->schedule->graph;
    pb_index_pool *indices = work->indices;
    const pb_plan *plan = &work->plan;
    pb_type element = pb_term_at(&work->schedule->terms, plan->operands[side].term)->type;
    pb_index batch = pb_axes_size(indices, &plan->batch);
    pb_index free = pb_axes_size(indices, free_axes(plan, side));
    pb_index depth = pb_axes_size(indices, &plan->inner);
    graph->origin = pb_node_at(graph, plan->operands[side].constant)->origin;
    pb_value flat =
        pb_node_reshape(graph, pb_node_cast(graph, plan->operands[side].constant, element),
                        &(pb_tuple){3, {batch, side ? depth : free, side ? free : depth}});
    flat = pb_node_transpose(graph, flat, (const int32_t[]){0, 1 + side, 2 - side});
    flat = pb_node_bitcast(graph, flat, unsigned_of_size(pb_type_size(element)));

    pb_tuple shape = {3, {batch, free, in_words(work, depth)}};
    pb_tuple at = pb_shape_coordinates(indices, &shape);
    pb_index position = at.at[2];
    pb_type bits = unsigned_of_size(pb_type_size(word));
    pb_value fields[sizeof(uint32_t)] = {0};
    for (int32_t i = 0; i < work->elements; i++) {
        at.at[2] = pb_index_div(
            indices, pb_index_plus(indices, pb_index_times(indices, position, work->elements), i),
            pb_index_constant(indices, work->words));
        fields[i] = pb_node_view(graph, flat, &shape, &at);
    }
    if (work->words > 1) {
        pb_index shift = pb_index_times(
            indices, pb_index_mod(indices, position, pb_index_constant(indices, work->words)),
            pb_type_bits(word));
        fields[0] =
            pb_node_map(graph, PB_SHR, fields[0],
                        pb_node_cast(graph, pb_node_index(graph, &shape, shift), PB_U32), PB_NONE);
    }
    return pb_node_bitcast(graph, pb_pack_fields(graph, fields, (int32_t)work->elements, bits),
                           word);
}

static pb_operand constant_operand(const packer *work, int32_t side, pb_type word,
                                   const pb_axes *inner) {
    pb_schedule *schedule = work->schedule;
    const pb_plan *plan = &work->plan;
    pb_value words = constant_words(work, side, word);
    pb_tuple point = {3,
                      {position_in(work, &plan->batch), position_in(work, free_axes(plan, side)),
                       position_in(work, inner)}};
    pb_index offset = pb_flatten(work->indices, &point, &pb_node_at(schedule->graph, words)->shape);
    for (int32_t axis = 0; axis < plan->batch.variables.rank; axis++) {
        const pb_index *variable = &plan->batch.variables.at[axis];
        pb_index zero = pb_index_constant(work->indices, 0);
        if (!pb_term_uses(&schedule->terms, plan->operands[side].term, *variable)) {
            offset = pb_index_substitute(work->indices, offset, variable, &zero, 1);
        }
    }
    return (pb_operand){
        pb_term_load(&schedule->terms, word, pb_storage_constant(schedule, words, word), offset),
        pb_node_transpose(schedule->graph, words, (const int32_t[]){0, 1 + side, 2 - side})};
}

/* The plan's own inner axes with the last in words; or, if that is not whole words, a single one.
 */
static pb_axes inner_in_words(const packer *work) {
    pb_axes inner = work->plan.inner;
    if (!is_whole(work, last_of(&inner.extents))) {
        inner = (pb_axes){{1}, {1, {pb_axes_size(work->indices, &inner)}}};
    }
    int32_t last = inner.extents.rank - 1;
    inner.extents.at[last] = in_words(work, inner.extents.at[last]);
    inner.variables.at[last] =
        pb_index_variable(work->indices, PB_FIRST_BACKEND_VARIABLE, inner.extents.at[last]);
    return inner;
}

pb_packed_dot pb_plan_with_copy(pb_schedule *schedule, const pb_plan *plan, int32_t side) {
    packer work = {schedule, schedule->indices, *plan};
    pb_access copy = copy_out(&work, side);
    pb_plan *result = pb_duplicate(schedule->arena, plan, 1, sizeof *plan);
    result->operands[side] = (pb_operand){
        pb_term_load(&schedule->terms, schedule->storages.items[copy.storage].type, copy.storage,
                     pb_index_add(work.indices, copy.offset, position_in(&work, &plan->inner)))};
    pb_plan_normalize(&schedule->terms, result);
    work.result.plan = result;
    return work.result;
}

pb_packed_dot pb_plan_packed_dot(pb_schedule *schedule, const pb_plan *plan,
                                 const pb_type words[2]) {
    int64_t word_bytes = (int64_t)pb_type_size(words[0]);
    int64_t element_bytes =
        (int64_t)pb_type_size(pb_term_at(&schedule->terms, plan->operands[0].term)->type);
    bool splits = element_bytes > word_bytes;
    packer work = {schedule, schedule->indices, *plan, splits ? 1 : word_bytes / element_bytes,
                   splits ? element_bytes / word_bytes : 1};
    if (plan->inner.extents.rank == 0 ||
        !is_whole(&work, pb_axes_size(work.indices, &plan->inner))) {
        return work.result;
    }
    pb_plan *result = pb_duplicate(schedule->arena, plan, 1, sizeof *plan);
    result->inner = inner_in_words(&work);
    for (int32_t side = 0; side < 2; side++) {
        const pb_operand *operand = &plan->operands[side];
        pb_access access;
        if (operand->constant != PB_NONE) {
            result->operands[side] = constant_operand(&work, side, words[side], &result->inner);
        } else if (lies_in_words(&work, operand->term, &access)) {
            result->operands[side].term =
                load_words(&work, access, words[side], last_of(&result->inner.variables));
        } else {
            result->operands[side].term = load_words(&work, copy_out(&work, side), words[side],
                                                     position_in(&work, &result->inner));
        }
        result->operands[side].format = pb_operand_format(&schedule->terms, operand);
    }
    pb_plan_normalize(&schedule->terms, result);
    work.result.plan = result;
    return work.result;
}
