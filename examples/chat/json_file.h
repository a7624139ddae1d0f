/* JSON files whose members must be there. */
#ifndef PB_EXAMPLES_JSON_FILE_H
#define PB_EXAMPLES_JSON_FILE_H

#include <cjson/cJSON.h>

/* The caller frees it with cJSON_Delete. */
cJSON *read_json(const char *path);

const cJSON *member(const cJSON *object, const char *key);

#endif
