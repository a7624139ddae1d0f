/* An operand in memory is read through an alias of its storage, and a constant is made of words
 * when it is prepared. Any other is copied first. */
#include "select/packed_dot.h"

#include "base/integer.h"
#include "layout/dequantize.h"
#include "select/packing.h"

typedef struct packer {
    pb_schedule *schedule;
    pb_index_pool *indices;
    const pb_plan *plan;
    int64_t elements, words; /* that are the same bytes: one of them is 1 */
} packer;

pb_number_format pb_operand_format(const pb_term_pool *terms, const pb_operand *operand) {
    return operand->format ? operand->format
                           : pb_format_of_type(pb_term_at(terms, operand->term)->type);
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

/* Whether an operand lies in memory as whole words along the last axis of the sum. */
static bool lies_in_words(const packer *work, const pb_matrix *matrix) {
    return matrix->run.extents.rank > 0 && is_whole(work, last_of(&matrix->sum->extents)) &&
           is_whole(work, pb_index_sub(work->indices, matrix->access.offset,
                                       last_of(&matrix->sum->variables)));
}

/* `access` runs along a sum whose position is `along`, or `position` in words. */
static pb_term load_words(const packer *work, pb_access access, pb_index along, pb_type word,
                          pb_index position) {
    pb_schedule *schedule = work->schedule;
    pb_storage_info alias = schedule->storages.items[access.storage];
    alias.type = word;
    alias.size = in_words(work, alias.size);
    alias.aliased = access.storage;
    pb_index start = in_words(work, pb_index_sub(work->indices, access.offset, along));
    pb_term load = pb_term_load(&schedule->terms, word, pb_storage_add(schedule, alias),
                                pb_index_add(work->indices, start, position));
    return pb_term_guard(&schedule->terms, access.guard, load,
                         pb_term_constant(&schedule->terms, word, 0));
}

/* As [batch][free][sum]. */
static pb_value constant_words(const packer *work, const pb_matrix *matrix, pb_type word) {
    pb_graph *graph = work->schedule->graph;
    pb_index_pool *indices = work->indices;
    int32_t side = matrix->number;
    pb_index batch = pb_axes_size(indices, &work->plan->batch);
    pb_index free = pb_axes_size(indices, matrix->free);
    pb_index depth = pb_axes_size(indices, matrix->sum);
    graph->origin = pb_node_at(graph, matrix->operand->constant)->origin;
    pb_value flat =
        pb_node_reshape(graph, pb_node_cast(graph, matrix->operand->constant, matrix->type),
                        &(pb_tuple){3, {batch, side ? depth : free, side ? free : depth}});
    flat = pb_node_transpose(graph, flat, (const int32_t[]){0, 1 + side, 2 - side});
    flat = pb_node_bitcast(graph, flat, unsigned_of_size(pb_type_size(matrix->type)));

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

static pb_operand constant_operand(const packer *work, const pb_matrix *matrix, pb_type word,
                                   const pb_axes *inner) {
    pb_schedule *schedule = work->schedule;
    pb_index_pool *indices = work->indices;
    const pb_plan *plan = work->plan;
    int32_t side = matrix->number;
    pb_value words = constant_words(work, matrix, word);
    pb_tuple point = {3,
                      {pb_axes_position(indices, &plan->batch),
                       pb_axes_position(indices, matrix->free), pb_axes_position(indices, inner)}};
    pb_index offset = pb_flatten(indices, &point, &pb_node_at(schedule->graph, words)->shape);
    for (int32_t axis = 0; axis < plan->batch.variables.rank; axis++) {
        const pb_index *variable = &plan->batch.variables.at[axis];
        pb_index zero = pb_index_constant(indices, 0);
        if (!pb_term_uses(&schedule->terms, matrix->operand->term, *variable)) {
            offset = pb_index_substitute(indices, offset, variable, &zero, 1);
        }
    }
    return (pb_operand){
        pb_term_load(&schedule->terms, word, pb_storage_constant(schedule, words, word), offset),
        pb_node_transpose(schedule->graph, words, (const int32_t[]){0, 1 + side, 2 - side})};
}

/* The plan's own inner axes with the last in words; or, if that is not whole words, a single one.
 */
static pb_axes inner_in_words(const packer *work) {
    pb_axes inner = work->plan->inner;
    if (!is_whole(work, last_of(&inner.extents))) {
        inner = (pb_axes){{1}, {1, {pb_axes_size(work->indices, &inner)}}};
    }
    int32_t last = inner.extents.rank - 1;
    inner.extents.at[last] = in_words(work, inner.extents.at[last]);
    inner.variables.at[last] =
        pb_index_variable(work->indices, PB_FIRST_BACKEND_VARIABLE, inner.extents.at[last]);
    return inner;
}

static packer packer_for(pb_schedule *schedule, const pb_plan *plan, pb_type word) {
    int64_t word_bytes = (int64_t)pb_type_size(word);
    int64_t bytes = (int64_t)pb_type_size(pb_term_type(&schedule->terms, plan->operands[0].term));
    return (packer){schedule, schedule->indices, plan, pb_larger(word_bytes / bytes, 1),
                    pb_larger(bytes / word_bytes, 1)};
}

bool pb_can_pack_dot(pb_schedule *schedule, const pb_plan *plan, pb_type word) {
    packer work = packer_for(schedule, plan, word);
    return plan->inner.extents.rank > 0 &&
           is_whole(&work, pb_axes_size(work.indices, &plan->inner));
}

const pb_plan *pb_pack_dot(pb_selection *selection, const pb_plan *plan, const pb_type words[2]) {
    pb_schedule *schedule = selection->schedule;
    packer work = packer_for(schedule, plan, words[0]);
    pb_plan *result = pb_plan_copy(schedule->arena, plan);
    result->inner = inner_in_words(&work);
    for (int32_t side = 0; side < 2; side++) {
        pb_matrix matrix = pb_matrix_of(schedule, plan, side);
        pb_operand *operand = &result->operands[side];
        if (matrix.is_weights) {
            *operand = constant_operand(&work, &matrix, words[side], &result->inner);
        } else if (lies_in_words(&work, &matrix)) {
            operand->term = load_words(&work, matrix.access, last_of(&plan->inner.variables),
                                       words[side], last_of(&result->inner.variables));
        } else {
            pb_access copy;
            pb_term_is_access(&schedule->terms, pb_select_copy_along_sum(selection, &matrix),
                              &copy);
            operand->term = load_words(&work, copy, pb_axes_position(work.indices, &plan->inner),
                                       words[side], pb_axes_position(work.indices, &result->inner));
        }
        operand->format = pb_operand_format(&schedule->terms, matrix.operand);
    }
    pb_plan_normalize(&schedule->terms, result);
    return result;
}
