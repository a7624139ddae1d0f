/* Text is split into words as GPT-2 does it, but with each digit on its own. A word starts as its
 * bytes, and the neighbouring pair that comes first in the list of merges is joined until none is
 * listed. The vocabulary spells each byte as a printable character. */
#include "bpe.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "common.h"
#include "dictionary.h"
#include "json_file.h"

enum {
    BYTE_VALUES = 256,
    MAX_SPELLING = 2 /* bytes of UTF-8 that spell one byte */
};

struct bpe {
    cJSON *file;
    dictionary ids;
    dictionary ranks;   /* of merges, which are spelled "left right" */
    const char **texts; /* by id */
    int32_t spellings[BYTE_VALUES];
};

static void choose_spellings(int32_t spellings[BYTE_VALUES]) {
    int32_t spare = BYTE_VALUES;
    for (int32_t byte = 0; byte < BYTE_VALUES; byte++) {
        bool is_printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        spellings[byte] = is_printable ? byte : spare++;
    }
}

bpe *bpe_load(const char *path) {
    bpe *tokenizer = allocate(1, sizeof *tokenizer);
    tokenizer->file = read_json(path);
    const cJSON *vocabulary = member(member(tokenizer->file, "model"), "vocab");
    const cJSON *merges = member(member(tokenizer->file, "model"), "merges");
    int count = cJSON_GetArraySize(vocabulary);
    tokenizer->ids = dictionary_create(count);
    tokenizer->ranks = dictionary_create(cJSON_GetArraySize(merges));
    tokenizer->texts = allocate(count, sizeof(char *));

    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, vocabulary) {
        if (!item->string || item->valueint < 0 || item->valueint >= count) {
            die("%s has a damaged vocabulary", path);
        }
        dictionary_add(&tokenizer->ids, item->string, item->valueint);
        tokenizer->texts[item->valueint] = item->string;
    }
    cJSON_ArrayForEach(item, merges) {
        if (!cJSON_IsString(item)) {
            die("%s does not list its merges as SmolLM2's own tokenizer.json does", path);
        }
        dictionary_add(&tokenizer->ranks, item->valuestring, (int64_t)tokenizer->ranks.count);
    }
    dictionary_sort(&tokenizer->ids);
    dictionary_sort(&tokenizer->ranks);
    choose_spellings(tokenizer->spellings);
    return tokenizer;
}

void bpe_free(bpe *tokenizer) {
    dictionary_free(&tokenizer->ids);
    dictionary_free(&tokenizer->ranks);
    cJSON_Delete(tokenizer->file);
    free(tokenizer->texts);
    free(tokenizer);
}

int64_t bpe_special(const bpe *tokenizer, const char *name) {
    int64_t id = dictionary_find(&tokenizer->ids, name);
    if (id < 0) {
        die("the tokenizer lacks %s", name);
    }
    return id;
}

/* ---- Words ---- */

typedef enum kind {
    END,
    SPACE,
    DIGIT,
    LETTER,
    OTHER
} kind;

static kind kind_at(const char *text) {
    int32_t character = 0;
    utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &character);
    if (character < 0) {
        die("the text is not UTF-8");
    }
    const int32_t next_line = 0x85;
    char category = utf8proc_category_string(character)[0];
    if (category == 'Z' || (character >= '\t' && character <= '\r') || character == next_line) {
        return SPACE;
    }
    return character == 0 ? END : category == 'N' ? DIGIT : category == 'L' ? LETTER : OTHER;
}

static const char *next_character(const char *text) {
    return text + utf8proc_utf8class[(unsigned char)*text];
}

static bool starts_word(const char *text) {
    return kind_at(text) == LETTER || kind_at(text) == OTHER;
}

static const char *end_of_word(const char *text) {
    static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; i < sizeof contractions / sizeof *contractions; i++) {
        if (strncmp(text, contractions[i], strlen(contractions[i])) == 0) {
            return text + strlen(contractions[i]);
        }
    }
    if (text[0] == ' ' && starts_word(text + 1)) {
        text++;
    }

    kind run = kind_at(text);
    const char *last = text;
    const char *end = next_character(text);
    for (; run != DIGIT && kind_at(end) == run; end = next_character(end)) {
        last = end;
    }
    /* A run of spaces leaves its last one to the next word. */
    return run == SPACE && last != text && starts_word(end) ? last : end;
}

/* ---- Merging. A word's pieces are kept in one string, each followed by a space. ---- */

static int64_t find_between(const dictionary *words, char *start, char *end) {
    *end = '\0';
    int64_t number = dictionary_find(words, start);
    *end = ' ';
    return number;
}

/* The space between the pair that merges first, or NULL. */
static char *best_gap(const bpe *tokenizer, char *pieces) {
    char *best = NULL;
    int64_t best_rank = INT64_MAX;
    for (char *gap = strchr(pieces, ' '); gap && gap[1]; gap = strchr(pieces, ' ')) {
        int64_t rank = find_between(&tokenizer->ranks, pieces, strchr(gap + 1, ' '));
        if (rank >= 0 && rank < best_rank) {
            best = gap;
            best_rank = rank;
        }
        pieces = gap + 1;
    }
    return best;
}

static size_t encode_word(const bpe *tokenizer, const char *word, size_t length, int64_t *ids) {
    char *pieces = allocate(length + 1, MAX_SPELLING + 1);
    char *end = pieces;
    for (size_t i = 0; i < length; i++) {
        char *start = end;
        int32_t spelling = tokenizer->spellings[(unsigned char)word[i]];
        end += utf8proc_encode_char(spelling, (utf8proc_uint8_t *)end);
        /* The vocabulary lacks a few control bytes, which the model has never seen. */
        end = find_between(&tokenizer->ids, start, end) >= 0 ? end + 1 : start;
    }
    *end = '\0';

    for (char *gap; (gap = best_gap(tokenizer, pieces));) {
        memmove(gap, gap + 1, strlen(gap));
    }
    size_t count = 0;
    for (char *piece = pieces; *piece; piece = strchr(piece, ' ') + 1) {
        ids[count++] = find_between(&tokenizer->ids, piece, strchr(piece, ' '));
    }
    free(pieces);
    return count;
}

size_t bpe_encode(const bpe *tokenizer, const char *text, int64_t *ids) {
    size_t count = 0;
    while (*text) {
        const char *end = end_of_word(text);
        count += encode_word(tokenizer, text, end - text, ids + count);
        text = end;
    }
    return count;
}

void bpe_print(const bpe *tokenizer, int64_t id, FILE *stream) {
    if (id < 0 || (size_t)id >= tokenizer->ids.count || !tokenizer->texts[id]) {
        die("the model gave a token that the tokenizer lacks; are they of the same model?");
    }
    for (const char *text = tokenizer->texts[id]; *text; text = next_character(text)) {
        int32_t character = 0;
        if (utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &character) < 0) {
            die("the tokenizer's vocabulary is not UTF-8");
        }
        for (int byte = 0; byte < BYTE_VALUES; byte++) {
            if (tokenizer->spellings[byte] == character) {
                fputc(byte, stream);
            }
        }
    }
}
