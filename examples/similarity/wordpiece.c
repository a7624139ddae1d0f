/* Text loses its control characters, its accents and its case, and is split into words at spaces,
 * at punctuation and around Chinese characters. Each word is then cut greedily into the longest
 * pieces that the vocabulary has, where a piece that continues a word is spelled with "##" in
 * front. utf8proc supplies Unicode's tables. */
#include "wordpiece.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "common.h"
#include "dictionary.h"

enum {
    MAX_WORD = 100, /* characters; BERT treats a longer word as unknown */
    MAX_UTF8 = 4    /* bytes of a character */
};

struct wordpiece {
    char *file;
    dictionary tokens;
    int64_t first, last, unknown;
};

wordpiece *wordpiece_load(const char *path) {
    wordpiece *tokenizer = allocate(1, sizeof *tokenizer);
    char *line = tokenizer->file = read_file(path).data;
    size_t line_count = 1;
    for (const char *end = strchr(line, '\n'); end; end = strchr(end + 1, '\n')) {
        line_count++;
    }
    tokenizer->tokens = dictionary_create(line_count);
    for (int64_t id = 0; *line; id++) {
        dictionary_add(&tokenizer->tokens, line, id);
        size_t length = strcspn(line, "\n");
        char *next = line + length + (line[length] != '\0');
        line[strcspn(line, "\r\n")] = '\0';
        line = next;
    }
    dictionary_sort(&tokenizer->tokens);

    tokenizer->first = dictionary_find(&tokenizer->tokens, "[CLS]");
    tokenizer->last = dictionary_find(&tokenizer->tokens, "[SEP]");
    tokenizer->unknown = dictionary_find(&tokenizer->tokens, "[UNK]");
    if (tokenizer->first < 0 || tokenizer->last < 0 || tokenizer->unknown < 0) {
        die("%s lacks [CLS], [SEP] or [UNK]; give the model's vocab.txt", path);
    }
    return tokenizer;
}

void wordpiece_free(wordpiece *tokenizer) {
    dictionary_free(&tokenizer->tokens);
    free(tokenizer->file);
    free(tokenizer);
}

static bool is_between(utf8proc_category_t first, utf8proc_category_t last, int32_t character) {
    return utf8proc_category(character) >= first && utf8proc_category(character) <= last;
}

static bool is_space(int32_t character) {
    return character == '\t' || character == '\n' || character == '\r' ||
           is_between(UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP, character);
}

static bool is_dropped(int32_t character) {
    const int32_t replacement = 0xfffd;
    return character == replacement || utf8proc_category(character) == UTF8PROC_CATEGORY_MN ||
           is_between(UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO, character);
}

static bool stands_alone(int32_t character) {
    static const int32_t ideographs[][2] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},
                                            {0xf900, 0xfaff},   {0x20000, 0x2a6df},
                                            {0x2a700, 0x2ceaf}, {0x2f800, 0x2fa1f}};
    for (size_t i = 0; i < sizeof ideographs / sizeof *ideographs; i++) {
        if (character >= ideographs[i][0] && character <= ideographs[i][1]) {
            return true;
        }
    }
    /* Unicode calls $, + and a few others symbols, but BERT takes them as punctuation. */
    return character < 0x80 ? ispunct(character)
                            : is_between(UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO, character);
}

static bool joins_word(int32_t character) {
    return !is_space(character) && !stands_alone(character);
}

/* The characters that count, in lower case and followed by a 0. The caller frees them. */
static int32_t *normalize(const char *text) {
    const utf8proc_uint8_t *bytes = (const utf8proc_uint8_t *)text;
    const utf8proc_option_t options = UTF8PROC_NULLTERM | UTF8PROC_DECOMPOSE;
    utf8proc_ssize_t count = utf8proc_decompose(bytes, 0, NULL, 0, options);
    if (count < 0) {
        die("the text is not UTF-8: %s", text);
    }
    int32_t *characters = allocate(count + 1, sizeof *characters);
    utf8proc_decompose(bytes, 0, characters, count, options);
    int32_t *end = characters;
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        if (is_space(characters[i]) || !is_dropped(characters[i])) {
            *end++ = utf8proc_tolower(characters[i]);
        }
    }
    *end = 0;
    return characters;
}

static int64_t find_piece(const wordpiece *tokenizer, const int32_t *word, size_t start,
                          size_t end) {
    char text[sizeof "##" + (size_t)MAX_WORD * MAX_UTF8] = "##";
    size_t length = start > 0 ? strlen(text) : 0;
    for (size_t i = start; i < end; i++) {
        length += utf8proc_encode_char(word[i], (utf8proc_uint8_t *)text + length);
    }
    text[length] = '\0';
    return dictionary_find(&tokenizer->tokens, text);
}

/* Returns the number of pieces. If any part of the word has none, all of it is unknown. */
static size_t encode_word(const wordpiece *tokenizer, const int32_t *word, size_t length,
                          int64_t pieces[MAX_WORD]) {
    size_t count = 0;
    for (size_t start = 0, end = length; start < length;) {
        if (length > MAX_WORD || end == start) {
            pieces[0] = tokenizer->unknown;
            return 1;
        }
        int64_t id = find_piece(tokenizer, word, start, end);
        if (id < 0) {
            end--;
        } else {
            pieces[count++] = id;
            start = end;
            end = length;
        }
    }
    return count;
}

size_t wordpiece_encode(const wordpiece *tokenizer, const char *text, int64_t *ids,
                        size_t capacity) {
    int32_t *characters = normalize(text);
    size_t count = 0;
    ids[count++] = tokenizer->first;
    for (const int32_t *word = characters, *end; *word; word = end) {
        end = word + 1;
        while (*end && joins_word(*word) && joins_word(*end)) {
            end++;
        }
        int64_t pieces[MAX_WORD];
        size_t piece_count = is_space(*word) ? 0 : encode_word(tokenizer, word, end - word, pieces);
        for (size_t i = 0; i < piece_count && count < capacity - 1; i++) {
            ids[count++] = pieces[i];
        }
    }
    ids[count++] = tokenizer->last;
    free(characters);
    return count;
}
