/* Writing JSON, compactly and whatever the locale. Start as `pb_json json = {{.arena = arena}}`.
 * Each call takes the value's key, which is NULL in an array and at the top. */
#ifndef PB_BASE_JSON_H
#define PB_BASE_JSON_H

#include "base/text.h"

typedef struct pb_json {
    pb_text text;
    bool needs_comma;
} pb_json;

/* `bracket` is one of { [ and of } ]. */
void pb_json_open(pb_json *json, const char *key, char bracket);
void pb_json_close(pb_json *json, char bracket);

void pb_json_string(pb_json *json, const char *key, const char *value); /* NULL is written as "" */
void pb_json_integer(pb_json *json, const char *key, int64_t value);

/* A value that is JSON already, such as `true`. */
void pb_json_literal(pb_json *json, const char *key, const char *literal);

/* A symbolic dimension, as graphs and programs both describe one. */
void pb_json_dimension(pb_json *json, const char *name, int64_t minimum, int64_t typical,
                       int64_t maximum);

/* Calls `write` with a new writer, and hands the text to the API's caller. */
pb_error *pb_json_export(void (*write)(pb_json *json, const void *subject), const void *subject,
                         char **text);

#endif
