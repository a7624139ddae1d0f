/* Building a JSON document in an arena, for cJSON to print. Each call adds a value to an object or
 * a list, under a key that is NULL in a list. Keys are not copied. */
#ifndef PB_BASE_JSON_H
#define PB_BASE_JSON_H

#include <cjson/cJSON.h>

#include "base/text.h"

/* An object or a list. */
typedef struct pb_json {
    pb_arena *arena;
    cJSON *node;
} pb_json;

/* An empty document, to which one value is added as to a list; and then its text, in the arena. */
pb_json pb_json_document(pb_arena *arena);
const char *pb_json_print(pb_json document);

pb_json pb_json_object(pb_json parent, const char *key);
pb_json pb_json_list(pb_json parent, const char *key);
void pb_json_string(pb_json parent, const char *key, const char *value); /* NULL is "" */
void pb_json_integer(pb_json parent, const char *key, int64_t value);    /* with every digit */
void pb_json_real(pb_json parent, const char *key, double value);        /* to 9 digits */
void pb_json_flag(pb_json parent, const char *key, bool value);

/* Any value. What is inside it is shared, and not copied. */
pb_json pb_json_add(pb_json parent, const char *key, cJSON value);

/* A symbolic dimension, as graphs and programs both describe one. */
void pb_json_dimension(pb_json list, const char *name, int64_t minimum, int64_t typical,
                       int64_t maximum);

/* Calls `write` with a new document, and hands its text to the API's caller. */
pb_error *pb_json_export(void (*write)(pb_json document, const void *subject), const void *subject,
                         char **text);

#endif
