/* cJSON, with a message in place of each NULL. */
#include "json_file.h"

#include <stdlib.h>

#include "common.h"

cJSON *read_json(const char *path) {
    pb_buffer contents = read_file(path);
    cJSON *value = cJSON_Parse(contents.data);
    free(contents.data);
    if (!value) {
        die("%s is not JSON", path);
    }
    return value;
}

const cJSON *member(const cJSON *object, const char *key) {
    const cJSON *found = cJSON_GetObjectItemCaseSensitive(object, key);
    if (!found) {
        die("the model's files lack \"%s\"; this example reads models like SmolLM2", key);
    }
    return found;
}
