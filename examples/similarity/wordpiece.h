/* The tokenizer of uncased BERT models. */
#ifndef PB_EXAMPLES_WORDPIECE_H
#define PB_EXAMPLES_WORDPIECE_H

#include <stddef.h>
#include <stdint.h>

typedef struct wordpiece wordpiece;

/* `path` is the model's vocab.txt, with one token a line. */
wordpiece *wordpiece_load(const char *path);
void wordpiece_free(wordpiece *tokenizer);

/* Writes the ids of UTF-8 text between [CLS] and [SEP], and returns their number. Text that does
 * not fit in `capacity`, which is at least 2, is cut. "[MASK]" and its like are ordinary text. */
size_t wordpiece_encode(const wordpiece *tokenizer, const char *text, int64_t *ids,
                        size_t capacity);

#endif
