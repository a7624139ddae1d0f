#include "quantize/prompts.h"

#include <string.h>

#include "base/integer.h"
#include "generate/interface.h"

static const pb_node *input_at(const pb_graph *graph, int32_t number) {
    return pb_node_at(graph, graph->entries.items[0].inputs.items[number]);
}

static bool has_only_prompts(const pb_graph *graph, const pb_options *options) {
    const pb_graph_entry_point *entry = graph->entries.items;
    bool has =
        strcmp(entry->name, PB_DECODER_ENTRY) == 0 && entry->inputs.count == PB_DECODER_INPUT_COUNT;
    PB_EACH (sample, options->samples) {
        has = has && strcmp(sample->input, input_at(graph, PB_DECODER_TOKENS)->name) == 0;
    }
    return has;
}

/* One chunk, and no singles. Every token is chosen, so that the head meets them all. */
static void add_step(const pb_graph *graph, pb_options *completed, const pb_constant_option *prompt,
                     int64_t first, int64_t count) {
    pb_arena *arena = graph->arena;
    int32_t *tokens = PB_NEW(arena, int32_t, count);
    int32_t *lengths = PB_NEW(arena, int32_t, count);
    int32_t *order = PB_NEW(arena, int32_t, count);
    for (int32_t i = 0; i < count; i++) {
        pb_bits bits = pb_bits_load(prompt->type, prompt->data.data, first + i);
        int64_t id = pb_bits_to_integer(prompt->type, bits);
        if (id < 0 || id > INT32_MAX) {
            pb_fail(arena, PB_INVALID, "a sample has the token id %lld", (long long)id);
        }
        tokens[i] = (int32_t)id;
        lengths[i] = (int32_t)count;
        order[i] = i;
    }
    const int32_t *given[PB_DECODER_INPUT_COUNT] = {[PB_DECODER_TOKENS] = tokens,
                                                    [PB_DECODER_LENGTHS] = lengths,
                                                    [PB_DECODER_CHUNK_SLOTS] = order,
                                                    [PB_DECODER_CHOSEN] = order};
    for (int32_t i = 0; i < PB_DECODER_INPUT_COUNT; i++) {
        const pb_node *input = input_at(graph, i);
        const int64_t shape[] = {given[i] ? count : 0, 1};
        PB_PUSH(arena, completed->samples,
                {input->name,
                 input->type,
                 (size_t)input->shape.rank,
                 pb_duplicate(arena, shape, PB_COUNT(shape), sizeof *shape),
                 {given[i], (size_t)shape[0] * sizeof(int32_t)}});
    }
}

const pb_options *pb_complete_prompts(const pb_graph *graph, const pb_options *options) {
    if (!has_only_prompts(graph, options)) {
        return options;
    }
    pb_options *completed = pb_duplicate(graph->arena, options, 1, sizeof *options);
    completed->samples = (pb_options){0}.samples;
    PB_EACH (prompt, options->samples) {
        if (!pb_type_is(prompt->type, PB_INTEGER) || prompt->rank == 0) {
            pb_fail(graph->arena, PB_INVALID,
                    "a language model's sample is an array of token ids, not of %s",
                    prompt->rank ? pb_type_name(prompt->type) : "rank 0");
        }
        int64_t count = (int64_t)(prompt->data.size / pb_type_size(prompt->type));
        int64_t length = prompt->shape[prompt->rank - 1];
        for (int64_t first = 0, taken = 0; first < count; first += taken) {
            taken = pb_smaller(PB_FIRST_CACHE_SLOTS, length - first % length);
            add_step(graph, completed, prompt, first, taken);
        }
    }
    return completed;
}
