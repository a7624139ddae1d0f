/* Answers a question with SmolLM2-Instruct, linked only with the runtime:
 *
 *     chat_run ARTIFACT TOKENIZER.json QUESTION
 *
 * It prints the likeliest token of each step, until the model ends its turn. */
#include <stdlib.h>
#include <string.h>

#include "bpe.h"
#include "common.h"

enum {
    LONGEST_ANSWER = 512,
    FRAME_TOKENS = 256 /* more than a prompt has beside its question */
};

static const char instructions[] =
    "You are a helpful AI assistant named SmolLM, trained by Hugging Face";

typedef struct prompt {
    const bpe *tokenizer;
    int64_t *tokens;
    size_t length;
} prompt;

/* With no text, the turn is left open for the model. */
static void add_turn(prompt *p, const char *role, const char *text) {
    size_t size = strlen(role) + sizeof "\n" + (text ? strlen(text) : 0);
    char *turn = allocate(size, 1);
    snprintf(turn, size, "%s\n%s", role, text ? text : "");
    p->tokens[p->length++] = bpe_special(p->tokenizer, "<|im_start|>");
    p->length += bpe_encode(p->tokenizer, turn, p->tokens + p->length);
    free(turn);
    if (text) {
        p->tokens[p->length++] = bpe_special(p->tokenizer, "<|im_end|>");
        p->length += bpe_encode(p->tokenizer, "\n", p->tokens + p->length);
    }
}

static prompt make_prompt(const bpe *tokenizer, const char *question) {
    /* No byte makes more than one token. */
    prompt p = {tokenizer, allocate(strlen(question) + FRAME_TOKENS, sizeof(int64_t)), 0};
    add_turn(&p, "system", instructions);
    add_turn(&p, "user", question);
    add_turn(&p, "assistant", NULL);
    return p;
}

int main(int count, char **arguments) {
    if (count != 4) {
        die("usage: chat_run ARTIFACT TOKENIZER.json QUESTION");
    }
    pb_program *program = NULL;
    pb_generator *generator = NULL;
    require(pb_load(arguments[1], NULL, &program));
    require(pb_generator_create(program, NULL, &generator));
    bpe *tokenizer = bpe_load(arguments[2]);
    prompt p = make_prompt(tokenizer, arguments[3]);
    int32_t *ids = allocate(p.length, sizeof *ids);
    for (size_t i = 0; i < p.length; i++) {
        ids[i] = (int32_t)p.tokens[i];
    }

    require(pb_generator_add(generator, ids, p.length, &(pb_sampling){LONGEST_ANSWER}, NULL));
    while (pb_generator_count(generator) > 0) {
        const pb_token *token = NULL;
        size_t made = 0;
        require(pb_generator_step(generator, &token, &made));
        if (made > 0 && token->error) {
            die("%s", pb_error_message(token->error));
        }
        if (made > 0 && token->ending != PB_END_TOKEN) {
            bpe_print(tokenizer, token->id, stdout);
            fflush(stdout);
        }
    }
    putchar('\n');

    free(ids);
    free(p.tokens);
    bpe_free(tokenizer);
    pb_generator_free(generator);
    pb_program_free(program);
    return 0;
}
