/* All that is not attention treats a step's tokens alike, as rows. Attention runs twice: for the
 * singles as a batch with one query each, and for the chunk as many queries on one list of keys. So
 * nothing is padded to the chunk's length, and a step that lacks either skips that launch. */
#include "import/checkpoint/batch.h"

#include <math.h>

#include "import/settings.h"
#include "ops/linalg/product.h"

typedef enum dimension {
    NO_DIMENSION,
    TOKENS,
    SINGLES,
    KEYS,
    CHUNK_KEYS,
    CHOSEN,
    DRAWN,
    DIMENSION_END
} dimension;

static const struct {
    const char *name;
    pb_size_range range;
} dimensions[] = {
    [TOKENS] = {"tokens", {1, 128, PB_UNBOUNDED, 1, 4096}},
    [SINGLES] = {"singles", {0, 1, PB_UNBOUNDED, 0, 256}},
    [KEYS] = {"keys", {1, 512, PB_UNBOUNDED, 1, 1 << 17}},
    [CHUNK_KEYS] = {"chunk_keys", {0, 512, PB_UNBOUNDED, 1, 1 << 17}},
    [CHOSEN] = {"chosen", {0, 1, PB_UNBOUNDED, 1, 256}},
    [DRAWN] = {"drawn", {0, 1, PB_UNBOUNDED, 0, 256}},
};

static const struct {
    const char *name;
    pb_type type;
    dimension axes[2];
} inputs[] = {
    [PB_DECODER_TOKENS] = {"tokens", PB_I32, {TOKENS}},
    [PB_DECODER_LENGTHS] = {"lengths", PB_I32, {TOKENS}},
    [PB_DECODER_POSITIONS] = {"positions", PB_I32, {SINGLES}},
    [PB_DECODER_SLOTS] = {"slots", PB_I32, {SINGLES, KEYS}},
    [PB_DECODER_CHUNK_SLOTS] = {"chunk_slots", PB_I32, {CHUNK_KEYS}},
    [PB_DECODER_CHOSEN] = {"chosen", PB_I32, {CHOSEN}},
    [PB_DECODER_TEMPERATURE] = {"temperature", PB_F32, {DRAWN}},
    [PB_DECODER_TOP_K] = {"top_k", PB_I32, {DRAWN}},
    [PB_DECODER_TOP_P] = {"top_p", PB_F32, {DRAWN}},
    [PB_DECODER_SEEDS] = {"seeds", PB_U64, {DRAWN}},
};

/* ---- The inputs ---- */

static void add_inputs(pb_batch_values *batch, const pb_options *options) {
    pb_graph *graph = batch->graph;
    pb_name_vector names = {0};
    for (int32_t i = TOKENS; i < DIMENSION_END; i++) {
        PB_PUSH(graph->arena, names, dimensions[i].name);
    }
    pb_setting_vector settings = pb_settings_read(graph->arena, options, "dim", names, "dimension");
    pb_index sizes[DIMENSION_END];
    for (int32_t i = TOKENS; i < DIMENSION_END; i++) {
        const pb_setting *given = pb_setting_find(settings, dimensions[i].name);
        pb_size_range range = given ? pb_setting_range(given) : dimensions[i].range;
        sizes[i] = pb_dimension_declare(
            graph, (pb_symbol){dimensions[i].name, PB_SYMBOL_DIMENSION, range.minimum,
                               range.typical, range.maximum, .usual_minimum = range.usual_minimum,
                               .usual_maximum = range.usual_maximum});
    }
    for (int32_t i = 0; i < PB_DECODER_INPUT_COUNT; i++) {
        pb_tuple shape = {0};
        for (int32_t axis = 0; axis < PB_COUNT(inputs[i].axes) && inputs[i].axes[axis]; axis++) {
            append(graph, &shape, sizes[inputs[i].axes[axis]]);
        }
        batch->inputs[i] = pb_node_input(graph, inputs[i].name, inputs[i].type, &shape);
    }
}

static pb_type read_cache_type(pb_graph *graph, const pb_options *options) {
    const char *name = pb_options_get(options, "kv_cache", "f32");
    pb_type type = pb_type_find(name);
    if (pb_type_widened(type) != PB_F32) {
        pb_fail(graph->arena, PB_INVALID, "the option 'kv_cache' is f32, f16 or bf16, not '%s'",
                name);
    }
    return type;
}

/* The position of the chunk's first token. */
static pb_index chunk_start(const pb_batch_values *batch) {
    pb_graph *graph = batch->graph;
    pb_index end = extent_of(graph, batch->inputs[PB_DECODER_CHUNK_SLOTS], 0);
    return pb_nonnegative_size(graph, pb_index_sub(graph->indices, end, batch->chunk),
                               "the chunk has more tokens than slots");
}

/* The singles' rows, and then the chunk's. */
static pb_value join_rows(const pb_batch_values *batch, pb_value singles, pb_value chunk) {
    pb_graph *graph = batch->graph;
    pb_index tokens = extent_of(graph, batch->inputs[PB_DECODER_TOKENS], 0);
    pb_value both_parts = pb_node_concat(graph, (pb_value[]){singles, chunk}, 2, 0);
    return pb_node_slice(graph, both_parts, 0, fixed(graph, 0), tokens);
}

/* A generator never gives two tokens one slot, but any caller may. Settling that once for all
 * layers lets each write its cache in one launch, in any order. */
static pb_value find_writers(pb_graph *graph, pb_value slots) {
    pb_value is_shared = equal(graph, unsqueezed(graph, slots, 1), slots);
    pb_value others = cast(graph, positions(graph, shape_of(graph, is_shared), 1), PB_I32);
    return reduce(graph, PB_MAX, masked(graph, is_shared, others), axis_bit(1));
}

pb_batch_values pb_begin_batch(pb_graph *graph, const pb_options *options) {
    pb_index_pool *pool = graph->indices;
    pb_batch_values batch = {graph, .cache_type = read_cache_type(graph, options)};
    graph->origin = "batch";
    pb_add_entry(graph, PB_DECODER_ENTRY);
    add_inputs(&batch, options);
    batch.cache_slots = pb_add_capacity(graph, "cache_slots", PB_FIRST_CACHE_SLOTS);

    pb_value own = batch.inputs[PB_DECODER_POSITIONS];
    batch.singles = extent_of(graph, own, 0);
    pb_index tokens = extent_of(graph, batch.inputs[PB_DECODER_TOKENS], 0);
    batch.chunk = pb_nonnegative_size(graph, pb_index_sub(pool, tokens, batch.singles),
                                      "there are more positions than tokens");
    pb_index start = chunk_start(&batch);
    pb_tuple chunk = TUPLE(batch.chunk);
    pb_value counted =
        indexed(graph, chunk, pb_index_add(pool, start, coordinates(graph, chunk).at[0]));
    batch.positions = join_rows(&batch, own, cast(graph, counted, PB_I32));

    pb_value single_slots =
        pb_look_up(graph, batch.inputs[PB_DECODER_SLOTS],
                   (pb_value[]){positions(graph, TUPLE(batch.singles), 0), own}, 2);
    pb_value chunk_slots =
        pb_node_slice(graph, batch.inputs[PB_DECODER_CHUNK_SLOTS], 0, start, batch.chunk);
    pb_value slots = join_rows(&batch, single_slots, chunk_slots);
    pb_value size =
        pb_size_value(graph, batch.cache_slots, PB_I32); /* an index may count from it */
    slots = choose(graph, is_negative(graph, slots), add(graph, slots, size), slots);
    batch.slots = unary(graph, PB_COPY, slots); /* stored, for all layers */
    batch.writers = find_writers(graph, batch.slots);
    return batch;
}

/* ---- Attention ---- */

pb_value pb_soft_cap(pb_graph *graph, pb_value x, double cap) {
    return cap > 0 ? times(graph, unary(graph, PB_TANH, times(graph, x, 1 / cap)), cap) : x;
}

/* The cache is [2 * kv_heads, slots, D], keys first, so that one scatter writes both, and what a
 * head reads of a page lies together. Gives it as it is after the step. */
static pb_value write_cache(const pb_batch_values *batch, const char *name, pb_value keys,
                            pb_value values) {
    pb_graph *graph = batch->graph;
    pb_value entries = pb_node_concat(graph, (pb_value[]){keys, values}, 2, 1);
    entries = pb_take(graph, cast(graph, entries, batch->cache_type), batch->writers, 0);
    entries = pb_move_axis(graph, entries, 1, 0);
    pb_tuple shape = replaced(shape_of(graph, entries), 1, batch->cache_slots);
    pb_value cache = pb_node_variable(graph, name, batch->cache_type, &shape, NULL);
    pb_tuple places = part(shape_of(graph, entries), 0, 2);
    pb_value indices[] = {positions(graph, places, 0), pb_stretch(graph, batch->slots, places)};
    pb_node scatter =
        *pb_node_at(graph, pb_node_scatter(graph, PB_COPY, cache, entries, indices, 2));
    scatter.axes = axis_bit(1);
    pb_value written = pb_node_add(graph, &scatter);
    pb_add_assignment(graph, cache, written);
    return written;
}

/* From slots[B, K], [B, heads, K, D]. */
static pb_value read_cache(pb_graph *graph, pb_value cache, pb_value slots, pb_index first_head,
                           pb_index heads) {
    pb_tuple shape = TUPLE(extent_of(graph, slots, 0), heads, extent_of(graph, slots, 1));
    pb_index head = pb_index_add(graph->indices, first_head, coordinates(graph, shape).at[1]);
    pb_value indices[] = {indexed(graph, shape, head),
                          pb_place(graph, slots, shape, axis_bit(0) | axis_bit(2))};
    return widen(graph, pb_node_gather(graph, cache, indices, 2));
}

/* Queries are [B, Q, kv_heads, sharing, D], and `slots` [B, K]. The queries' positions are [B], or
 * with PB_NONE the last Q of the keys'. */
static pb_value attend(pb_graph *graph, pb_attention_settings settings, pb_value cache,
                       pb_value queries, pb_value slots, pb_value query_positions) {
    pb_index_pool *pool = graph->indices;
    pb_index heads = extent_of(graph, queries, 2);
    pb_value keys = read_cache(graph, cache, slots, fixed(graph, 0), heads);
    pb_value scores = pb_sum_products(graph, queries, "bqhgd", keys, "bhkd", "bhgqk", PB_F32);
    scores = pb_soft_cap(graph, times(graph, scores, settings.scale), settings.cap);

    pb_tuple shape = shape_of(graph, scores);
    pb_tuple at = coordinates(graph, shape);
    pb_index start = pb_index_sub(pool, shape.at[4], shape.at[3]);
    pb_value own = query_positions
                       ? pb_place(graph, cast(graph, query_positions, PB_I64), shape, axis_bit(0))
                       : indexed(graph, shape, pb_index_add(pool, start, at.at[3]));
    pb_value hidden = number(graph, scores, -INFINITY);
    scores = choose(graph, at_most(graph, indexed(graph, shape, at.at[4]), own), scores, hidden);
    if (settings.window > 0) {
        pb_value expiry = indexed(graph, shape, pb_index_plus(pool, at.at[4], settings.window));
        scores = choose(graph, less(graph, own, expiry), scores, hidden);
    }
    return pb_sum_products(graph, pb_softmax_along(graph, scores, 4), "bhgqk",
                           read_cache(graph, cache, slots, heads, heads), "bhkd", "bqhgd", PB_F32);
}

pb_value pb_attend_to_cache(const pb_batch_values *batch, pb_attention_settings settings,
                            pb_value queries, pb_value keys, pb_value values) {
    pb_graph *graph = batch->graph;
    pb_value cache = write_cache(batch, settings.cache_name, keys, values);
    pb_index width = volume(graph, rest(shape_of(graph, queries), 1));
    queries = pb_split_axis(graph, queries, 1, extent_of(graph, keys, 1), "the number of heads");

    pb_value singles = pb_node_slice(graph, queries, 0, fixed(graph, 0), batch->singles);
    singles = attend(graph, settings, cache, unsqueezed(graph, singles, 1),
                     batch->inputs[PB_DECODER_SLOTS], batch->inputs[PB_DECODER_POSITIONS]);
    pb_value chunk = pb_node_slice(graph, queries, 0, batch->singles, batch->chunk);
    chunk = attend(graph, settings, cache, unsqueezed(graph, chunk, 0),
                   unsqueezed(graph, batch->inputs[PB_DECODER_CHUNK_SLOTS], 0), PB_NONE);
    return join_rows(batch, reshape(graph, singles, TUPLE(batch->singles, width)),
                     reshape(graph, chunk, TUPLE(batch->chunk, width)));
}

/* ---- The outputs ---- */

/* Reading a size makes a GPU wait for the host, so the step leaves that to another entry point. */
void pb_end_batch(const pb_batch_values *batch, pb_value logits) {
    pb_graph *graph = batch->graph;
    graph->origin = "sampling";
    pb_add_output(graph, "next", pb_choose_next(batch, logits));
    pb_add_output(graph, "logits", logits);

    graph->origin = "cache";
    pb_add_entry(graph, PB_RESERVE_ENTRY);
    pb_value wanted = pb_node_input(graph, "slots", PB_I64, &(pb_tuple){0});
    pb_index reserved = pb_add_size(graph, wanted, batch->cache_slots);
    pb_add_output(graph, "reserved", pb_size_value(graph, reserved, PB_I64));
}
