/* pb's side of generation.py. Like llama-bench it is a small program over its engine's library, so
 * that the two peaks of memory compare.
 *
 *     generation ARTIFACT THREADS REPETITIONS NEW_TOKENS PROMPT_TOKEN...
 *
 * For each repetition it prints the tokens a second of the prompt and of decoding, and the first
 * token that was made. One more comes before them, to warm up. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "pb.h"

enum {
    ARTIFACT = 1,
    THREADS,
    REPETITIONS,
    NEW_TOKENS,
    PROMPT,
};

static void require(const pb_error *error) {
    if (error) {
        fprintf(stderr, "%s\n", pb_error_message(error));
        exit(EXIT_FAILURE);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static pb_token next_token(pb_generator *generator) {
    const pb_token *tokens;
    for (size_t count = 0; count == 0;) {
        require(pb_generator_step(generator, &tokens, &count));
    }
    require(tokens->error);
    return *tokens;
}

int main(int count, char **words) {
    if (count <= PROMPT) {
        fputs("usage: generation ARTIFACT THREADS REPETITIONS NEW_TOKENS PROMPT_TOKEN...\n",
              stderr);
        return EXIT_FAILURE;
    }
    int length = count - PROMPT;
    int32_t prompt[length];
    for (int i = 0; i < length; i++) {
        prompt[i] = atoi(words[PROMPT + i]);
    }
    pb_sampling greedy = {.max_tokens = 1 + atoi(words[NEW_TOKENS])};

    pb_program *program;
    pb_generator *generator;
    pb_options *options = pb_options_create();
    pb_options_set(options, "threads", words[THREADS]);
    require(pb_load(words[ARTIFACT], NULL, &program));
    require(pb_generator_create(program, options, &generator));

    for (int repetition = 0; repetition <= atoi(words[REPETITIONS]); repetition++) {
        double start = now();
        require(pb_generator_add(generator, prompt, (size_t)length, &greedy, NULL));
        pb_token first = next_token(generator);
        double middle = now();
        int decoded = 0;
        for (; pb_generator_count(generator) > 0; decoded++) {
            next_token(generator);
        }
        if (repetition > 0) {
            printf("%g %g %d\n", length / (middle - start), decoded / (now() - middle), first.id);
        }
    }
    pb_generator_free(generator);
    pb_program_free(program);
    pb_options_free(options);
    return EXIT_SUCCESS;
}
