/* Reading the library's descriptions, which are JSON. */
#ifndef PB_CLI_DESCRIPTION_H
#define PB_CLI_DESCRIPTION_H

#include <cjson/cJSON.h>

/* Takes over a string that the library handed over, and parses it. */
cJSON *parse_description(char *text);

/* A missing member gives NULL, which has no items, or "", or 0. */
cJSON *json_member(const cJSON *object, const char *key);
const char *json_string(const cJSON *object, const char *key);
double json_number(const cJSON *object, const char *key);

/* The item of a list whose member "name" is `name`, or NULL. */
const cJSON *json_find_named(const cJSON *list, const char *name);

#endif
