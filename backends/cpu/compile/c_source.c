#include "cpu/compile/c_source.h"

#include <string.h>

static bool is_in_word(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '_';
}

pb_c_text pb_c_next_word(pb_c_text *rest) {
    while (rest->start < rest->end && !is_in_word(*rest->start)) {
        rest->start++;
    }
    const char *start = rest->start;
    while (rest->start < rest->end && is_in_word(*rest->start)) {
        rest->start++;
    }
    return (pb_c_text){start, rest->start};
}

pb_c_text pb_c_next_line(pb_c_text *rest) {
    const char *start = rest->start;
    const char *newline = memchr(start, '\n', pb_c_length(*rest));
    rest->start = newline ? newline + 1 : rest->end;
    return (pb_c_text){start, rest->start};
}

static const char *closing_quote(const char *opening, const char *end) {
    const char *at = opening + 1;
    while (at < end - 1 && *at != *opening) {
        at += *at == '\\' ? 2 : 1;
    }
    return at;
}

/* A function's body is a brace that follows its parameters, which follow its name. */
pb_c_declaration pb_c_next_declaration(pb_c_text *rest) {
    pb_c_declaration found = {{rest->start + strspn(rest->start, " \n"), rest->end}};
    pb_c_text word = {0};
    pb_c_text called = {0};
    char previous = 0;
    int32_t depth = 0;
    for (const char *at = found.text.start; at < found.text.end; at++) {
        if (*at == '"' || *at == '\'') {
            at = closing_quote(at, rest->end);
        } else if (depth == 0 && is_in_word(*at)) {
            word = (pb_c_text){word.end == at ? word.start : at, at + 1};
        } else if (depth == 0 && *at == '(') {
            called = word;
        } else if (depth == 0 && *at == '{' && previous == ')' &&
                   strncmp(found.text.start, "static ", strlen("static ")) == 0) {
            found.function = called;
        }
        depth += (*at == '(' || *at == '{') - (*at == ')' || *at == '}');
        if (depth == 0 && (*at == ';' || (*at == '}' && found.function.start))) {
            found.text.end = at + 1;
        }
        previous = *at == ' ' || *at == '\n' ? previous : *at;
    }
    rest->start = found.text.end;
    return found;
}

static bool is_word(pb_c_text word, const char *text) {
    return pb_c_length(word) == strlen(text) && memcmp(word.start, text, strlen(text)) == 0;
}

/* Not a number, a keyword, or a word of the compiler's own. */
static bool is_name(pb_c_text word) {
    static const char *const keywords[] = {"char",   "const",  "double",   "enum",     "extern",
                                           "float",  "inline", "int",      "long",     "short",
                                           "signed", "sizeof", "static",   "struct",   "typedef",
                                           "union",  "void",   "volatile", "restrict", "unsigned"};
    bool found = *word.start != '_' && (*word.start < '0' || *word.start > '9');
    for (int32_t i = 0; found && i < PB_COUNT(keywords); i++) {
        found = !is_word(word, keywords[i]);
    }
    return found;
}

/* An enumeration's braces open no scope. */
pb_c_text_vector pb_c_outer_names(pb_arena *arena, pb_c_text text) {
    pb_c_text_vector names = {0};
    int32_t depth = 0;
    bool is_in_enumeration = false;
    while (text.start < text.end) {
        char letter = *text.start;
        if (is_in_word(letter)) {
            pb_c_text word = pb_c_next_word(&text);
            is_in_enumeration |= depth == 0 && is_word(word, "enum");
            if (depth <= is_in_enumeration && is_name(word)) {
                PB_PUSH(arena, names, word);
            }
        } else if (letter == '#') {
            pb_c_next_line(&text);
        } else {
            bool is_quote = letter == '"' || letter == '\'';
            text.start = (is_quote ? closing_quote(text.start, text.end) : text.start) + 1;
            depth += (letter == '(' || letter == '{') - (letter == ')' || letter == '}');
            is_in_enumeration &= letter != '}' && letter != ';';
        }
    }
    return names;
}
