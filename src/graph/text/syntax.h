/* The text form's words, numbers and index expressions, which users' ops are written in too.
 *
 * Reading functions skip spaces first. Those that accept say whether they found their token; the
 * others fail with PB_CORRUPT. */
#ifndef PB_GRAPH_TEXT_SYNTAX_H
#define PB_GRAPH_TEXT_SYNTAX_H

#include "index/shape.h"

#define PB_TEXT_MAGIC "pb graph"
enum {
    PB_TEXT_VERSION = 1
};

extern const char *const pb_symbol_keywords[PB_SYMBOL_CAPACITY + 1];

/* Of the word that starts here: a letter or _, then also digits and dots. */
size_t pb_word_length(const char *text);

/* Whether the word is this letter and a number, such as i0. */
bool pb_is_numbered(const char *word, char letter);

/* Whether the bare word means something other than a symbol in an expression. */
bool pb_is_reserved(const char *word);

typedef struct pb_scanner {
    pb_index_pool *pool;
    const char *cursor;
    int32_t line;
    int32_t brackets; /* open ones, within which a statement goes on to the next line */
    pb_map symbols;   /* from names to expressions */
} pb_scanner;

/* Starts on a copy of a file's contents, at its first statement. False if they hold a zero byte. */
bool pb_scan_start(pb_scanner *in, pb_index_pool *pool, pb_bytes contents);

/* "expected <what>, but found <the next token>" */
_Noreturn void pb_scan_fail(pb_scanner *in, const char *what);

char pb_scan_peek(pb_scanner *in); /* a newline at the end of a statement, 0 at that of the text */
bool pb_scan_accept(pb_scanner *in, const char *token);
void pb_scan_expect(pb_scanner *in, const char *token);

/* Moves on to a later place in the text, and counts the lines on the way. */
void pb_scan_move_to(pb_scanner *in, const char *place);

/* Moves past the end of this statement and any empty lines. */
void pb_scan_end_line(pb_scanner *in);

const char *pb_scan_word(pb_scanner *in, const char *what);
const char *pb_scan_name(pb_scanner *in); /* a word or a quoted string */
int64_t pb_scan_integer(pb_scanner *in, int64_t minimum, int64_t maximum);
pb_type pb_scan_type(pb_scanner *in);
pb_bits pb_scan_element(pb_scanner *in, pb_type type);

/* A tensor's elements, as a list in braces or as bytes. */
const void *pb_scan_data(pb_scanner *in, pb_type type, int64_t count);

/* i0, i1, ... are the coordinates of `shape`, which is NULL where there are none. */
pb_index pb_scan_index(pb_scanner *in, const pb_tuple *shape);
pb_tuple pb_scan_tuple(pb_scanner *in, const pb_tuple *shape);

/* A comparison of two expressions, as one that is nonnegative where it holds. */
pb_index pb_scan_condition(pb_scanner *in, const pb_tuple *shape);

/* Moves to just after the next `word` outside brackets. */
void pb_scan_skip_past(pb_scanner *in, const char *word);

#endif
