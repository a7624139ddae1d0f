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
    MAX_WORD = 100,    /* characters; BERT treats a longer word as unknown */
    MAX_UTF8 = 4,      /* bytes of a character */
    MAX_DECOMPOSED = 4 /* characters that one canonically decomposes into */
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

typedef struct encoder {
    const wordpiece *tokenizer;
    int32_t word[MAX_WORD];
    size_t word_length; /* it counts on past MAX_WORD */
    int64_t *ids;
    size_t count, room;
} encoder;

static void emit(encoder *e, int64_t id) {
    if (e->count < e->room) {
        e->ids[e->count++] = id;
    }
}

static int64_t find_piece(const encoder *e, size_t start, size_t end) {
    char text[sizeof "##" + (size_t)MAX_WORD * MAX_UTF8] = "##";
    size_t length = start > 0 ? strlen(text) : 0;
    for (size_t i = start; i < end; i++) {
        length += utf8proc_encode_char(e->word[i], (utf8proc_uint8_t *)text + length);
    }
    text[length] = '\0';
    return dictionary_find(&e->tokenizer->tokens, text);
}

static bool emit_pieces(encoder *e) {
    for (size_t start = 0, end = 0; start < e->word_length; start = end) {
        int64_t id = -1;
        for (end = e->word_length; end > start; end--) {
            if ((id = find_piece(e, start, end)) >= 0) {
                break;
            }
        }
        if (id < 0) {
            return false;
        }
        emit(e, id);
    }
    return true;
}

static void end_word(encoder *e) {
    size_t before = e->count;
    if (e->word_length > MAX_WORD || !emit_pieces(e)) {
        e->count = before;
        emit(e, e->tokenizer->unknown);
    }
    e->word_length = 0;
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

static void take(encoder *e, int32_t character) {
    if (is_space(character)) {
        end_word(e);
    } else if (!is_dropped(character)) {
        if (stands_alone(character)) {
            end_word(e);
        }
        if (e->word_length < MAX_WORD) {
            e->word[e->word_length] = utf8proc_tolower(character);
        }
        e->word_length++;
        if (stands_alone(character)) {
            end_word(e);
        }
    }
}

size_t wordpiece_encode(const wordpiece *tokenizer, const char *text, int64_t *ids,
                        size_t capacity) {
    encoder e = {.tokenizer = tokenizer, .ids = ids, .room = capacity - 1};
    emit(&e, tokenizer->first);
    for (const char *rest = text; *rest;) {
        int32_t character = 0;
        utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)rest, -1, &character);
        if (size < 0) {
            die("the text is not UTF-8: %s", text);
        }
        rest += size;

        int32_t parts[MAX_DECOMPOSED];
        utf8proc_ssize_t count =
            utf8proc_decompose_char(character, parts, MAX_DECOMPOSED, UTF8PROC_DECOMPOSE, NULL);
        for (utf8proc_ssize_t i = 0; i < count && i < MAX_DECOMPOSED; i++) {
            take(&e, parts[i]);
        }
    }
    end_word(&e);
    ids[e.count] = tokenizer->last;
    return e.count + 1;
}
