/* Reads tokens straight from the text, and expressions by recursive descent of bounded depth.
 * Nothing here depends on the locale. */
#include "graph/text/syntax.h"

#include <inttypes.h>
#include <string.h>

enum {
    DEEPEST_BRACKETS = 200,
    MOST_DIVISIONS = 1000, /* in one expression, which is walked recursively */
    LONGEST_QUOTATION = 40 /* bytes of the text that an error repeats */
};

const char *const pb_symbol_keywords[] = {[PB_SYMBOL_DIMENSION] = "dim",
                                          [PB_SYMBOL_DATA] = "size",
                                          [PB_SYMBOL_COUNTER] = "counter",
                                          [PB_SYMBOL_CAPACITY] = "capacity"};

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

size_t pb_word_length(const char *text) {
    return *text && strchr(LETTERS, *text) ? strspn(text, LETTERS DIGITS ".") : 0;
}

bool pb_is_numbered(const char *word, char letter) {
    return word[0] == letter && word[1] && word[1 + strspn(word + 1, DIGITS)] == '\0';
}

bool pb_is_reserved(const char *word) {
    return pb_is_numbered(word, 'i') || strcmp(word, "min") == 0 || strcmp(word, "max") == 0 ||
           strcmp(word, "as") == 0;
}

/* ---- Tokens ---- */

char pb_scan_peek(pb_scanner *in) {
    for (;;) {
        in->cursor += strspn(in->cursor, " \t\r");
        in->cursor += *in->cursor == '#' ? strcspn(in->cursor, "\n") : 0;
        if (*in->cursor != '\n' || in->brackets == 0) {
            return *in->cursor;
        }
        pb_scan_move_to(in, in->cursor + 1);
    }
}

void pb_scan_fail(pb_scanner *in, const char *what) {
    char next = pb_scan_peek(in);
    if (next == '\0' || next == '\n') {
        pb_fail(in->pool->arena, PB_CORRUPT, "expected %s, but the %s ends", what,
                next ? "line" : "text");
    }
    size_t length = strcspn(in->cursor, " \t\r\n");
    pb_fail(in->pool->arena, PB_CORRUPT, "expected %s, but found '%.*s'", what,
            length < LONGEST_QUOTATION ? (int)length : LONGEST_QUOTATION, in->cursor);
}

bool pb_scan_accept(pb_scanner *in, const char *token) {
    pb_scan_peek(in);
    size_t length = strlen(token);
    bool found = strncmp(in->cursor, token, length) == 0 &&
                 (pb_word_length(token) == 0 || pb_word_length(in->cursor) == length);
    in->cursor += found ? length : 0;
    return found;
}

void pb_scan_expect(pb_scanner *in, const char *token) {
    if (!pb_scan_accept(in, token)) {
        pb_scan_fail(in, pb_format(in->pool->arena, "'%s'", token));
    }
}

static void open_bracket(pb_scanner *in, const char *token) {
    pb_scan_expect(in, token);
    if (++in->brackets > DEEPEST_BRACKETS) {
        pb_fail(in->pool->arena, PB_LIMIT, "brackets are nested more than %d deep",
                DEEPEST_BRACKETS);
    }
}

static void close_bracket(pb_scanner *in, const char *token) {
    pb_scan_expect(in, token);
    in->brackets--;
}

void pb_scan_move_to(pb_scanner *in, const char *place) {
    while (in->cursor < place) {
        in->line += *in->cursor++ == '\n';
    }
}

void pb_scan_end_line(pb_scanner *in) {
    if (pb_scan_peek(in) != '\n' && *in->cursor != '\0') {
        pb_scan_fail(in, "the end of the line");
    }
    while (pb_scan_peek(in) == '\n') {
        pb_scan_move_to(in, in->cursor + 1);
    }
}

bool pb_scan_start(pb_scanner *in, pb_index_pool *pool, pb_bytes contents) {
    pb_text copy = {.arena = pool->arena};
    pb_append(&copy, contents.data, contents.size);
    *in = (pb_scanner){pool, pb_text_string(&copy) + pb_byte_order_mark_size(contents), 1};
    if (pb_scan_peek(in) == '\n') {
        pb_scan_end_line(in);
    }
    return strlen(pb_text_string(&copy)) == contents.size;
}

const char *pb_scan_word(pb_scanner *in, const char *what) {
    pb_scan_peek(in);
    size_t length = pb_word_length(in->cursor);
    if (length == 0) {
        pb_scan_fail(in, what);
    }
    char *word = memcpy(PB_NEW(in->pool->arena, char, length + 1), in->cursor, length);
    in->cursor += length;
    return word;
}

/* -1 for any other character. */
static int hex_digit(char c) {
    return c >= '0' && c <= '9'   ? c - '0'
           : c >= 'a' && c <= 'f' ? c - 'a' + 10
           : c >= 'A' && c <= 'F' ? c - 'A' + 10
                                  : -1;
}

static int scan_hex_byte(pb_scanner *in) {
    if (hex_digit(in->cursor[0]) < 0 || hex_digit(in->cursor[1]) < 0) {
        pb_scan_fail(in, "two hexadecimal digits");
    }
    in->cursor += 2;
    return 16 * hex_digit(in->cursor[-2]) + hex_digit(in->cursor[-1]);
}

const char *pb_scan_name(pb_scanner *in) {
    if (!pb_scan_accept(in, "\"")) {
        return pb_scan_word(in, "a name");
    }
    pb_text text = {.arena = in->pool->arena};
    while (*in->cursor != '"') {
        char c = *in->cursor;
        if (c == '\0' || c == '\n') {
            pb_scan_fail(in, "a closing quote");
        }
        in->cursor++;
        if (c == '\\') {
            c = *in->cursor;
            if (c != 'x' && c != '"' && c != '\\') {
                pb_scan_fail(in, "a quote, a backslash or x after a backslash");
            }
            in->cursor++;
            c = (char)(c == 'x' ? scan_hex_byte(in) : c);
        }
        pb_append(&text, &c, 1);
    }
    in->cursor++;
    return pb_text_string(&text);
}

void pb_scan_skip_past(pb_scanner *in, const char *word) {
    int32_t outer = in->brackets;
    while (in->brackets > outer || !pb_scan_accept(in, word)) {
        char next = pb_scan_peek(in);
        if (next == '\0' || next == '\n') {
            pb_scan_expect(in, word);
        } else if (next == '"' || pb_word_length(in->cursor) > 0) {
            pb_scan_name(in);
        } else {
            in->brackets += (next == '[' || next == '(') -
                            ((next == ']' || next == ')') && in->brackets > outer);
            in->cursor++;
        }
    }
}

/* ---- Numbers ---- */

int64_t pb_scan_integer(pb_scanner *in, int64_t minimum, int64_t maximum) {
    pb_scan_peek(in);
    const char *end = in->cursor;
    int64_t value;
    if (!pb_parse_integer(&end, &value) || value < minimum || value > maximum || *end == '.') {
        pb_scan_fail(in, pb_format(in->pool->arena, "a whole number from %" PRId64 " to %" PRId64,
                                   minimum, maximum));
    }
    in->cursor = end;
    return value;
}

static uint64_t scan_unsigned(pb_scanner *in, int base, uint64_t maximum) {
    pb_scan_peek(in);
    const char *end = in->cursor;
    uint64_t value = 0;
    bool fits = true;
    for (; hex_digit(*end) >= 0 && hex_digit(*end) < base; end++) {
        fits &= !__builtin_mul_overflow(value, base, &value) &&
                !__builtin_add_overflow(value, hex_digit(*end), &value);
    }
    if (end == in->cursor || !fits || value > maximum) {
        pb_scan_fail(in, pb_format(in->pool->arena, "a whole number from 0 to %" PRIu64, maximum));
    }
    in->cursor = end;
    return value;
}

pb_type pb_scan_type(pb_scanner *in) {
    for (pb_type type = 1; type < PB_TYPE_END; type++) {
        if (pb_scan_accept(in, pb_type_name(type))) {
            return type;
        }
    }
    pb_scan_fail(in, "a type such as f32");
}

pb_bits pb_scan_element(pb_scanner *in, pb_type type) {
    uint64_t all_ones = UINT64_MAX >> (64 - pb_type_bits(type));
    if (type == PB_BOOL) {
        bool is_true = pb_scan_accept(in, "true");
        if (!is_true && !pb_scan_accept(in, "false")) {
            pb_scan_fail(in, "true or false");
        }
        return is_true;
    }
    if (pb_type_is(type, PB_UNSIGNED)) {
        return scan_unsigned(in, 10, all_ones);
    }
    if (pb_type_is(type, PB_SIGNED)) {
        int64_t highest = (int64_t)(all_ones / 2);
        return pb_bits_from_integer(type, pb_scan_integer(in, -highest - 1, highest));
    }
    if (pb_scan_accept(in, "bits")) {
        open_bracket(in, "(0x");
        pb_bits bits = scan_unsigned(in, 16, all_ones);
        close_bracket(in, ")");
        return bits;
    }
    double value;
    if (!pb_parse_real(in->pool->arena, &in->cursor, &value)) {
        pb_scan_fail(in, "a number");
    }
    return pb_bits_from_real(type, value);
}

static const void *scan_bytes(pb_scanner *in, pb_type type, int64_t count) {
    pb_scan_expect(in, "\"");
    size_t size = (size_t)count * pb_type_size(type);
    size_t digits = strcspn(in->cursor, "\"\n");
    if (digits != 2 * size) {
        pb_fail(in->pool->arena, PB_CORRUPT, "the shape needs %zu hexadecimal digits, not %zu",
                2 * size, digits);
    }
    unsigned char *bytes = pb_allocate_tensor(in->pool->arena, size);
    for (size_t i = 0; i < size; i++) {
        int byte = scan_hex_byte(in);
        bytes[i] = (unsigned char)(type == PB_BOOL ? byte != 0 : byte);
    }
    pb_scan_expect(in, "\"");
    return bytes;
}

const void *pb_scan_data(pb_scanner *in, pb_type type, int64_t count) {
    if (pb_scan_accept(in, "bytes")) {
        return scan_bytes(in, type, count);
    }
    PB_VECTOR(pb_bits) listed = {0};
    open_bracket(in, "{");
    for (bool more = true; more && pb_scan_peek(in) != '}'; more = pb_scan_accept(in, ",")) {
        PB_PUSH(in->pool->arena, listed, pb_scan_element(in, type));
    }
    close_bracket(in, "}");
    if (listed.count != count && listed.count != 1) {
        pb_fail(in->pool->arena, PB_CORRUPT, "the shape needs %" PRId64 " elements, not %d", count,
                listed.count);
    }
    void *data = pb_allocate(in->pool->arena, (size_t)count, pb_type_size(type));
    for (int64_t i = 0; i < count; i++) {
        pb_bits_store(type, data, i, listed.items[i % listed.count]);
    }
    return data;
}

/* ---- Expressions ---- */

static pb_index scan_named(pb_scanner *in, const pb_tuple *shape) {
    pb_index_pool *pool = in->pool;
    bool is_bare = pb_scan_peek(in) != '"';
    if (is_bare && pb_word_length(in->cursor) == 0) {
        pb_scan_fail(in, "an expression");
    }
    const char *name = pb_scan_name(in);
    if (is_bare && pb_is_numbered(name, 'i')) {
        const char *digits = name + 1;
        int64_t axis;
        if (!shape || !pb_parse_integer(&digits, &axis) || axis >= shape->rank) {
            pb_fail(pool->arena, PB_CORRUPT, "there is no coordinate %s here", name);
        }
        return pb_index_variable(pool, (int32_t)axis, shape->at[axis]);
    }
    pb_index symbol = (pb_index)pb_map_get(&in->symbols, name, strlen(name), PB_NO_INDEX);
    if (!symbol) {
        pb_fail(pool->arena, PB_CORRUPT,
                "'%s' is not declared; add a line such as: dim %s = 1:8:64", name, name);
    }
    return symbol;
}

static pb_index scan_factor(pb_scanner *in, const pb_tuple *shape) {
    pb_index_pool *pool = in->pool;
    char next = pb_scan_peek(in);
    if (strspn(in->cursor + (next == '-'), DIGITS) > 0) {
        return pb_index_constant(pool, pb_scan_integer(in, INT64_MIN, INT64_MAX));
    }
    int64_t sign = pb_scan_accept(in, "-") ? -1 : 1;
    bool is_min = pb_scan_accept(in, "min");
    bool chooses = is_min || pb_scan_accept(in, "max");
    if (!chooses && pb_scan_peek(in) != '(') {
        return pb_index_times(pool, scan_named(in, shape), sign);
    }
    open_bracket(in, "(");
    pb_index value = pb_scan_index(in, shape);
    if (chooses) {
        pb_scan_expect(in, ",");
        value = (is_min ? pb_index_min : pb_index_max)(pool, value, pb_scan_index(in, shape));
    }
    close_bracket(in, ")");
    return pb_index_times(pool, value, sign);
}

static pb_index scan_product(pb_scanner *in, const pb_tuple *shape) {
    pb_index_pool *pool = in->pool;
    pb_index value = scan_factor(in, shape);
    for (char op; (op = pb_scan_peek(in)) && strchr("*/%", op);) {
        in->cursor++;
        pb_index other = scan_factor(in, shape);
        if (op != '*' && !pb_index_proves_nonnegative(pool, other)) {
            pb_fail(pool->arena, PB_INVALID, "the divisor %s may be negative",
                    pb_index_format(pool, other));
        }
        value = (op == '*'   ? pb_index_mul
                 : op == '/' ? pb_index_div
                             : pb_index_mod)(pool, value, other);
        if (pb_index_at(pool, value)->complexity > MOST_DIVISIONS) {
            pb_fail(pool->arena, PB_LIMIT, "an expression has more than %d divisions",
                    MOST_DIVISIONS);
        }
    }
    return value;
}

pb_index pb_scan_index(pb_scanner *in, const pb_tuple *shape) {
    pb_index value = scan_product(in, shape);
    for (char op; (op = pb_scan_peek(in)) == '+' || op == '-';) {
        in->cursor++;
        value = (op == '+' ? pb_index_add : pb_index_sub)(in->pool, value, scan_product(in, shape));
    }
    return value;
}

pb_tuple pb_scan_tuple(pb_scanner *in, const pb_tuple *shape) {
    pb_tuple tuple = {0};
    open_bracket(in, "[");
    for (bool more = true; more && pb_scan_peek(in) != ']'; more = pb_scan_accept(in, ",")) {
        pb_tuple_append(in->pool, &tuple, pb_scan_index(in, shape));
    }
    close_bracket(in, "]");
    return tuple;
}

pb_index pb_scan_condition(pb_scanner *in, const pb_tuple *shape) {
    pb_index left = pb_scan_index(in, shape);
    bool is_less = pb_scan_accept(in, "<");
    if (!is_less && !pb_scan_accept(in, ">")) {
        pb_scan_fail(in, "<, <=, > or >=");
    }
    bool is_strict = !pb_scan_accept(in, "=");
    pb_index excess = pb_index_sub(in->pool, left, pb_scan_index(in, shape));
    return pb_index_plus(in->pool, pb_index_times(in->pool, excess, is_less ? -1 : 1), -is_strict);
}
