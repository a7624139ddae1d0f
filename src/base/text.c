#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Makes room for `extra` more bytes and a terminator. */
static void reserve(pb_text *text, size_t extra) {
    if (text->size + extra < text->capacity) {
        return;
    }
    size_t capacity = 2 * text->size + extra + 1;
    char *data = PB_NEW(text->arena, char, capacity);
    memcpy(data, pb_text_string(text), text->size);
    text->data = data;
    text->capacity = capacity;
}

void pb_append(pb_text *text, const char *bytes, size_t size) {
    if (size == 0) {
        return;
    }
    reserve(text, size);
    memcpy(text->data + text->size, bytes, size);
    text->size += size;
    text->data[text->size] = '\0';
}

void pb_print_list(pb_text *text, const char *format, va_list arguments) {
    va_list measured;
    va_copy(measured, arguments);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    if (length < 0) {
        pb_raise(text->arena, pb_out_of_memory());
    }
    reserve(text, (size_t)length);
    vsnprintf(text->data + text->size, (size_t)length + 1, format, arguments);
    text->size += (size_t)length;
}

void pb_print(pb_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pb_print_list(text, format, arguments);
    va_end(arguments);
}

const char *pb_format(pb_arena *arena, const char *format, ...) {
    pb_text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    pb_print_list(&text, format, arguments);
    va_end(arguments);
    return pb_text_string(&text);
}

const char *pb_text_string(const pb_text *text) {
    return text->data ? text->data : "";
}

char *pb_text_export(const pb_text *text) {
    char *copy = malloc(text->size + 1);
    if (!copy) {
        pb_raise(text->arena, pb_out_of_memory());
    }
    return memcpy(copy, pb_text_string(text), text->size + 1);
}

void pb_string_free(char *string) {
    free(string);
}

bool pb_parse_integer(const char **cursor, int64_t *value) {
    if (isspace((unsigned char)**cursor)) {
        return false;
    }
    char *end;
    errno = 0;
    *value = strtoll(*cursor, &end, 10);
    if (end == *cursor || errno == ERANGE) {
        return false;
    }
    *cursor = end;
    return true;
}

enum {
    LONGEST_WORD = 63
};

/* Levenshtein's distance, ignoring case, one row at a time. */
static size_t edit_distance(const char *word, size_t length, const char *candidate) {
    size_t row[LONGEST_WORD + 1];
    for (size_t i = 0; i <= length; i++) {
        row[i] = i;
    }
    for (; *candidate; candidate++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            bool same = tolower((unsigned char)word[i - 1]) == tolower((unsigned char)*candidate);
            size_t replaced = diagonal + !same;
            size_t shifted = (row[i] < row[i - 1] ? row[i] : row[i - 1]) + 1;
            diagonal = row[i];
            row[i] = replaced < shifted ? replaced : shifted;
        }
    }
    return row[length];
}

const char *pb_nearest_word(const char *word, const char *const *candidates, int32_t count) {
    size_t length = strlen(word);
    if (length > LONGEST_WORD) {
        return NULL;
    }
    const char *nearest = NULL;
    size_t too_far = length / 2 + 1; /* past half of its letters, it is another word */
    for (int32_t i = 0; i < count; i++) {
        size_t distance = edit_distance(word, length, candidates[i]);
        if (distance < too_far) {
            nearest = candidates[i];
            too_far = distance;
        }
    }
    return nearest;
}

size_t pb_byte_order_mark_size(pb_bytes contents) {
    static const char mark[] = "\xef\xbb\xbf";
    size_t size = strlen(mark);
    return contents.size >= size && memcmp(contents.data, mark, size) == 0 ? size : 0;
}

bool pb_matches_any(const char *text, const char *const *patterns) {
    while (*patterns && !pb_matches_pattern(text, *patterns)) {
        patterns++;
    }
    return *patterns != NULL;
}
