/* Building and reading text. Numbers never depend on the locale. What ISO C cannot do is in
 * platform/text.c. */
#ifndef PB_BASE_TEXT_H
#define PB_BASE_TEXT_H

#include "base/arena.h"

/* A growing string. Start one as `pb_text text = {.arena = arena}`. */
typedef struct pb_text {
    pb_arena *arena;
    char *data;
    size_t size;
    size_t capacity;
} pb_text;

void pb_append(pb_text *text, const char *bytes, size_t size);

/* Do not pass floating-point numbers, which printf localises: use pb_format_real. */
void pb_print(pb_text *text, const char *format, ...) PB_PRINTF(2, 3);
void pb_print_list(pb_text *text, const char *format, va_list arguments) PB_PRINTF(2, 0);
const char *pb_format(pb_arena *arena, const char *format, ...) PB_PRINTF(2, 3);

/* The terminated contents, valid until the text grows. */
const char *pb_text_string(const pb_text *text);

/* A copy for the API's caller, who frees it with pb_string_free. */
char *pb_text_export(const pb_text *text);

/* As "%.*g" prints it. 9 digits keep any f32, and 17 any f64. */
const char *pb_format_real(pb_arena *arena, double value, int digits);

/* Each reads a number at *cursor and moves past it. False if there is none, or it does not fit. */
bool pb_parse_integer(const char **cursor, int64_t *value);
bool pb_parse_real(pb_arena *arena, const char **cursor, double *value);

/* Whether the text matches a shell's pattern, with * ? and [ ]. */
bool pb_matches_pattern(const char *text, const char *pattern);
bool pb_matches_any(const char *text, const char *const *patterns); /* they end with NULL */

bool pb_equal_in_any_case(const char *a, const char *b);
bool pb_contains_in_any_case(const char *text, const char *part);

/* Cuts off and returns what comes before the first separator. *rest becomes what follows that, or
 * NULL if there is none. */
char *pb_next_field(char **rest, const char *separators);

/* How many bytes of UTF-8's byte order mark the contents start with: all of them, or 0. */
size_t pb_byte_order_mark_size(pb_bytes contents);

/* The candidate that `word` is probably a misspelling of, or NULL. */
const char *pb_nearest_word(const char *word, const char *const *candidates, int32_t count);

#endif
