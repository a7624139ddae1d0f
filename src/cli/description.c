#include "description.h"

#include <string.h>

#include "support.h"

static void release_json(void *value) {
    cJSON_Delete(value);
}

cJSON *parse_description(char *text) {
    cJSON *value = cJSON_Parse(keep(text));
    if (!value) {
        fail("out of memory");
    }
    pb_defer(&command_arena, release_json, value);
    return value;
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
