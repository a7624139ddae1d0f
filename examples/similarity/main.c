/* Ranks sentences by how close their meaning is to a query's, linked only with the runtime:
 *
 *     similarity ARTIFACT VOCAB.txt QUERY SENTENCE...
 *
 * The artifact is all-MiniLM-L6-v2 with its symbolic length, so each sentence runs at its own size.
 * A sentence's embedding is the mean of its tokens', and closeness is the cosine of two of them. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common.h"
#include "wordpiece.h"

enum {
    ENTRY = 0,
    INPUT_COUNT = 3,
    WIDTH = 384,
    MAX_TOKENS = 256 /* the model's authors cut text here */
};

typedef struct model {
    pb_program *program;
    pb_context *context;
    wordpiece *tokenizer;
} model;

typedef struct ranked {
    double cosine;
    const char *sentence;
} ranked;

static void bind(const model *m, const char *name, const int64_t *data, size_t length,
                 pb_bytes inputs[INPUT_COUNT]) {
    int32_t input = pb_tensor_find(m->program, ENTRY, PB_INPUT, name);
    if (input < 0 || input >= INPUT_COUNT) {
        die("the artifact is not all-MiniLM-L6-v2: it lacks the input %s", name);
    }
    require(pb_set_shape(m->context, ENTRY, input, (int64_t[]){1, (int64_t)length}, 2));
    inputs[input] = (pb_bytes){data, length * sizeof *data};
}

/* The embedding has length 1. */
static void embed(const model *m, const char *sentence, double embedding[WIDTH]) {
    int64_t ids[MAX_TOKENS];
    int64_t mask[MAX_TOKENS];
    const int64_t segments[MAX_TOKENS] = {0};
    size_t length = wordpiece_encode(m->tokenizer, sentence, ids, MAX_TOKENS);
    for (size_t token = 0; token < length; token++) {
        mask[token] = 1;
    }

    pb_bytes inputs[INPUT_COUNT];
    bind(m, "input_ids", ids, length, inputs);
    bind(m, "attention_mask", mask, length, inputs);
    bind(m, "token_type_ids", segments, length, inputs);
    static float states[MAX_TOKENS][WIDTH];
    require(pb_run(m->context, ENTRY, inputs, INPUT_COUNT, &(pb_buffer){states, sizeof states}, 1));

    double norm = 0;
    for (int i = 0; i < WIDTH; i++) {
        embedding[i] = 0;
        for (size_t token = 0; token < length; token++) {
            embedding[i] += states[token][i];
        }
        norm = hypot(norm, embedding[i]);
    }
    for (int i = 0; i < WIDTH; i++) {
        embedding[i] /= norm;
    }
}

static int closest_first(const void *left, const void *right) {
    double a = ((const ranked *)left)->cosine;
    double b = ((const ranked *)right)->cosine;
    return (a < b) - (a > b);
}

int main(int count, char **arguments) {
    if (count < 5) {
        die("usage: similarity ARTIFACT VOCAB.txt QUERY SENTENCE...");
    }
    model m = {.tokenizer = wordpiece_load(arguments[2])};
    require(pb_load(arguments[1], NULL, &m.program));
    require(pb_context_create(m.program, NULL, &m.context));

    double query[WIDTH];
    embed(&m, arguments[3], query);
    size_t sentence_count = count - 4;
    ranked *ranking = allocate(sentence_count, sizeof *ranking);
    for (size_t s = 0; s < sentence_count; s++) {
        double embedding[WIDTH];
        ranking[s].sentence = arguments[4 + s];
        embed(&m, ranking[s].sentence, embedding);
        for (int i = 0; i < WIDTH; i++) {
            ranking[s].cosine += query[i] * embedding[i];
        }
    }
    qsort(ranking, sentence_count, sizeof *ranking, closest_first);
    for (size_t s = 0; s < sentence_count; s++) {
        printf("%8.5f  %s\n", ranking[s].cosine, ranking[s].sentence);
    }

    free(ranking);
    pb_context_free(m.context);
    pb_program_free(m.program);
    wordpiece_free(m.tokenizer);
    return 0;
}
