/* Thin wrappers of cJSON that own what they make. */
#include "json.h"

#include <string.h>

#include "support.h"

static void release_json(void *value) {
    cJSON_Delete(value);
}

static cJSON *keep_json(cJSON *value) {
    if (!value) {
        fail("out of memory");
    }
    pb_defer(&command_arena, release_json, value);
    return value;
}

cJSON *parse_description(char *text) {
    return keep_json(cJSON_Parse(keep(text)));
}

cJSON *new_json_object(void) {
    return keep_json(cJSON_CreateObject());
}

const char *json_to_text(const cJSON *value) {
    return keep(cJSON_PrintUnformatted(value));
}

cJSON *json_member(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

const char *json_string(const cJSON *object, const char *key) {
    const cJSON *member = json_member(object, key);
    return cJSON_IsString(member) ? member->valuestring : "";
}

double json_number(const cJSON *object, const char *key) {
    const cJSON *member = json_member(object, key);
    return cJSON_IsNumber(member) ? member->valuedouble : 0;
}

const cJSON *json_find_named(const cJSON *list, const char *name) {
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, list) {
        if (strcmp(json_string(item, "name"), name) == 0) {
            return item;
        }
    }
    return NULL;
}
