/* Answers a question with SmolLM2-Instruct, linked only with the runtime:
 *
 *     chat_run ARTIFACT TOKENIZER.json QUESTION
 *
 * "prefill" reads the whole prompt in one run, and "decode" then takes one token a run, always the
 * likeliest, until the model ends its turn or the cache is full. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bpe.h"
#include "chat.h"
#include "common.h"

static const char instructions[] =
    "You are a helpful AI assistant named SmolLM, trained by Hugging Face";

typedef struct prompt {
    const bpe *tokenizer;
    int64_t *tokens;
    int64_t length;
} prompt;

/* With no text, the turn is left open for the model. */
static void add_turn(prompt *p, const char *role, const char *text) {
    size_t size = strlen(role) + sizeof "\n" + (text ? strlen(text) : 0);
    char *turn = allocate(size, 1);
    snprintf(turn, size, "%s\n%s", role, text ? text : "");
    p->tokens[p->length++] = bpe_special(p->tokenizer, "<|im_start|>");
    p->length += (int64_t)bpe_encode(p->tokenizer, turn, p->tokens + p->length);
    free(turn);
    if (text) {
        p->tokens[p->length++] = bpe_special(p->tokenizer, "<|im_end|>");
        p->length += (int64_t)bpe_encode(p->tokenizer, "\n", p->tokens + p->length);
    }
}

static prompt make_prompt(const bpe *tokenizer, const char *question) {
    /* No byte makes more than one token, and all but the question is far shorter than CONTEXT. */
    prompt p = {tokenizer, allocate(strlen(question) + CONTEXT, sizeof(int64_t)), 0};
    add_turn(&p, "system", instructions);
    add_turn(&p, "user", question);
    add_turn(&p, "assistant", NULL);
    return p;
}

static int64_t next_token(pb_context *context, int32_t entry, const int64_t *tokens, int64_t length,
                          int64_t start) {
    const pb_bytes inputs[] = {{tokens, length * sizeof *tokens}, {&start, sizeof start}};
    int64_t next = 0;
    require(pb_run(context, entry, inputs, 2, &(pb_buffer){&next, sizeof next}, 1));
    return next;
}

static double seconds_now(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int main(int count, char **arguments) {
    if (count != 4) {
        die("usage: chat_run ARTIFACT TOKENIZER.json QUESTION");
    }
    pb_program *program = NULL;
    pb_context *context = NULL;
    require(pb_load(arguments[1], NULL, &program));
    require(pb_context_create(program, NULL, &context));
    int32_t prefill = pb_entry_find(program, "prefill");
    int32_t decode = pb_entry_find(program, "decode");
    if (prefill < 0 || decode < 0) {
        die("%s did not come from chat_compile", arguments[1]);
    }
    bpe *tokenizer = bpe_load(arguments[2]);
    int64_t end_of_turn = bpe_special(tokenizer, "<|im_end|>");
    prompt p = make_prompt(tokenizer, arguments[3]);

    double started = seconds_now();
    require(pb_set_shape(context, prefill, 0, &p.length, 1));
    int64_t token = next_token(context, prefill, p.tokens, p.length, 0);
    double prefilled = seconds_now();
    int64_t position = p.length;
    for (; token != end_of_turn && position < CONTEXT; position++) {
        bpe_print(tokenizer, token, stdout);
        fflush(stdout);
        token = next_token(context, decode, &token, 1, position);
    }
    putchar('\n');
    fflush(stdout);
    fprintf(stderr, "read %d tokens in %.2f s, and wrote %d in %.2f s%s\n", (int)p.length,
            prefilled - started, (int)(position - p.length), seconds_now() - prefilled,
            token == end_of_turn ? "" : ", until the cache was full");

    free(p.tokens);
    bpe_free(tokenizer);
    pb_context_free(context);
    pb_program_free(program);
    return 0;
}
