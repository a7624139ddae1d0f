/* SmolLM2's tokenizer: byte-level byte-pair encoding. */
#ifndef PB_EXAMPLES_BPE_H
#define PB_EXAMPLES_BPE_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

typedef struct bpe bpe;

/* `path` is the model's tokenizer.json. */
bpe *bpe_load(const char *path);
void bpe_free(bpe *tokenizer);

/* The id of a token such as "<|im_end|>". */
int64_t bpe_special(const bpe *tokenizer, const char *name);

/* Writes the ids of UTF-8 text, at most one for each of its bytes, and returns their number. The
 * name of a special token is ordinary text here. */
size_t bpe_encode(const bpe *tokenizer, const char *text, int64_t *ids);

void bpe_print(const bpe *tokenizer, int64_t id, FILE *stream);

#endif
