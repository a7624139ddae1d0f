/* The functions of base/text.h for which ISO C has nothing. */
#include "base/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static locale_t plain_locale(pb_arena *arena) {
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!locale) {
        pb_raise(arena, pb_out_of_memory());
    }
    return locale;
}

const char *pb_format_real(pb_arena *arena, double value, int digits) {
    char buffer[64];
    locale_t plain = plain_locale(arena);
    locale_t previous = uselocale(plain);
    snprintf(buffer, sizeof buffer, "%.*g", digits, value);
    uselocale(previous);
    freelocale(plain);
    return pb_duplicate_string(arena, buffer);
}

bool pb_parse_real(pb_arena *arena, const char **cursor, double *value) {
    if (isspace((unsigned char)**cursor)) {
        return false;
    }
    char *end;
    locale_t plain = plain_locale(arena);
    *value = strtod_l(*cursor, &end, plain);
    freelocale(plain);
    bool found = end != *cursor;
    *cursor = end;
    return found;
}

bool pb_matches_pattern(const char *text, const char *pattern) {
    return fnmatch(pattern, text, 0) == 0;
}

bool pb_equal_in_any_case(const char *a, const char *b) {
    return strcasecmp(a, b) == 0;
}

bool pb_contains_in_any_case(const char *text, const char *part) {
    return strcasestr(text, part) != NULL;
}

char *pb_next_field(char **rest, const char *separators) {
    return strsep(rest, separators);
}
