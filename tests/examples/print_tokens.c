/* Prints the token ids of each text on standard input, for test_tokenizers.py. A text ends with
 * NUL. A vocab.txt chooses WordPiece, and a tokenizer.json byte-pair encoding. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "chat/bpe.h"
#include "common.h"
#include "similarity/wordpiece.h"

enum {
    WORDPIECE_CAPACITY = 64
};

int main(int count, char **arguments) {
    if (count != 2) {
        die("usage: print_tokens VOCAB.txt|TOKENIZER.json");
    }
    bpe *pairs = strstr(arguments[1], "tokenizer.json") ? bpe_load(arguments[1]) : NULL;
    wordpiece *pieces = pairs ? NULL : wordpiece_load(arguments[1]);
    char *text = NULL;
    size_t room = 0;
    while (getdelim(&text, &room, '\0', stdin) > 0) {
        int64_t *ids = allocate(room + WORDPIECE_CAPACITY, sizeof *ids);
        size_t length = pairs ? bpe_encode(pairs, text, ids)
                              : wordpiece_encode(pieces, text, ids, WORDPIECE_CAPACITY);
        for (size_t i = 0; i < length; i++) {
            printf("%" PRId64 " ", ids[i]);
        }
        putchar('\n');
        free(ids);
    }
    free(text);
    if (pairs) {
        bpe_free(pairs);
    } else {
        wordpiece_free(pieces);
    }
    return 0;
}
