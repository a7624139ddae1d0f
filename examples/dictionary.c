/* A sorted array, searched by bisection. */
#include "dictionary.h"

#include <stdlib.h>
#include <string.h>

#include "common.h"

typedef struct definition {
    const char *text;
    int64_t number;
} definition;

static int compare_texts(const void *left, const void *right) {
    return strcmp(((const definition *)left)->text, ((const definition *)right)->text);
}

dictionary dictionary_create(size_t capacity) {
    return (dictionary){allocate(capacity, sizeof(definition)), 0};
}

void dictionary_free(dictionary *words) {
    free(words->items);
}

void dictionary_add(dictionary *words, const char *text, int64_t number) {
    words->items[words->count++] = (definition){text, number};
}

void dictionary_sort(dictionary *words) {
    qsort(words->items, words->count, sizeof(definition), compare_texts);
}

int64_t dictionary_find(const dictionary *words, const char *text) {
    const definition *found =
        bsearch(&(definition){text}, words->items, words->count, sizeof(definition), compare_texts);
    return found ? found->number : -1;
}
