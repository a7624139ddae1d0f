/* Strings to numbers, as tokenizers need: fill it, sort it, and then look up. */
#ifndef PB_EXAMPLES_DICTIONARY_H
#define PB_EXAMPLES_DICTIONARY_H

#include <stddef.h>
#include <stdint.h>

typedef struct dictionary {
    struct definition *items;
    size_t count;
} dictionary;

dictionary dictionary_create(size_t capacity);
void dictionary_free(dictionary *words);

/* The text is not copied. */
void dictionary_add(dictionary *words, const char *text, int64_t number);
void dictionary_sort(dictionary *words);

/* -1 if the text is not there. */
int64_t dictionary_find(const dictionary *words, const char *text);

#endif
