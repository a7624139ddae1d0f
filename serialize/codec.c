/* cJSON reads numbers as doubles, so an integer that a double might not keep travels as a string of
 * digits. No number has a fraction, so the locale never matters. */
#include "serialize/codec.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define LARGEST_EXACT ((INT64_C(1) << 53) - 1)

static void delete_tree(void *tree) {
    cJSON_Delete(tree);
}

pb_codec pb_codec_parse(pb_arena *arena, pb_arena *scratch, pb_bytes text) {
    /* Before 1.7.18, cJSON reads a byte past an object that ends in a comma. */
    char *terminated = pb_allocate(scratch, text.size + 1, 1);
    memcpy(terminated, text.data, text.size);
    errno = 0;
    cJSON *tree = cJSON_ParseWithLength(terminated, text.size);
    if (!tree && errno == ENOMEM) { /* cJSON itself does not tell the two failures apart */
        pb_raise(arena, pb_out_of_memory());
    }
    if (!tree) {
        pb_fail(arena, PB_CORRUPT, "its description is not JSON");
    }
    pb_defer(scratch, delete_tree, tree);
    return (pb_codec){.arena = arena, .next_item = tree};
}

/* The value to read. NULL if there is none. */
static cJSON *take(pb_codec *codec, const char *key) {
    if (key) {
        return cJSON_GetObjectItemCaseSensitive(codec->container, key);
    }
    cJSON *item = codec->next_item;
    codec->next_item = item ? item->next : NULL;
    return item;
}

static _Noreturn void reject(const pb_codec *codec, const char *key, const char *expected) {
    pb_fail(codec->arena, PB_CORRUPT, "%s is not %s", key ? key : "an item of a list", expected);
}

static pb_json output(const pb_codec *codec) {
    return (pb_json){codec->arena, codec->container};
}

pb_codec pb_codec_enter(pb_codec *codec, const char *key, char bracket) {
    pb_codec inside = *codec;
    if (codec->is_writing) {
        inside.container =
            (bracket == '{' ? pb_json_object : pb_json_list)(output(codec), key).node;
        return inside;
    }
    cJSON *item = take(codec, key);
    if (!item || !(bracket == '{' ? cJSON_IsObject(item) : cJSON_IsArray(item))) {
        reject(codec, key, bracket == '{' ? "an object" : "a list");
    }
    inside.container = item;
    inside.next_item = item->child;
    inside.member = NULL;
    return inside;
}

void pb_codec_end_list(const pb_codec *list) {
    if (list->next_item) {
        pb_fail(list->arena, PB_CORRUPT, "a list has too many items");
    }
}

bool pb_codec_has(const pb_codec *object, const char *key, char start) {
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object->container, key);
    return start == '{'   ? cJSON_IsObject(item)
           : start == '[' ? cJSON_IsArray(item)
                          : cJSON_IsTrue(item);
}

const char *pb_codec_next_key(pb_codec *object) {
    object->member = object->member ? object->member->next : object->container->child;
    object->next_item = object->member;
    return object->member ? object->member->string : NULL;
}

static int64_t read_integer(pb_codec *codec, const char *key) {
    const cJSON *item = take(codec, key);
    const char *digits = cJSON_GetStringValue(item);
    int64_t value;
    if (digits && pb_parse_integer(&digits, &value) && !*digits) {
        return value;
    }
    double number = cJSON_GetNumberValue(item); /* NaN for anything else */
    if (number >= (double)-LARGEST_EXACT && number <= (double)LARGEST_EXACT &&
        number == (double)(int64_t)number) {
        return (int64_t)number;
    }
    reject(codec, key, "an integer");
}

void pb_codec_integer(pb_codec *codec, const char *key, int64_t *value) {
    if (!codec->is_writing) {
        *value = read_integer(codec, key);
    } else if (*value >= -LARGEST_EXACT && *value <= LARGEST_EXACT) {
        pb_json_integer(output(codec), key, *value);
    } else {
        pb_json_string(output(codec), key, pb_format(codec->arena, "%" PRId64, *value));
    }
}

void pb_codec_int32(pb_codec *codec, const char *key, int32_t *value) {
    if (codec->is_writing) {
        pb_json_integer(output(codec), key, *value);
        return;
    }
    int64_t wide = read_integer(codec, key);
    if (wide < INT32_MIN || wide > INT32_MAX) {
        reject(codec, key, "a 32-bit integer");
    }
    *value = (int32_t)wide;
}

void pb_codec_flag(pb_codec *codec, const char *key, bool *value) {
    if (codec->is_writing) {
        pb_json_flag(output(codec), key, *value);
        return;
    }
    const cJSON *item = take(codec, key);
    if (!cJSON_IsBool(item)) {
        reject(codec, key, "true or false");
    }
    *value = cJSON_IsTrue(item);
}

static const char *read_string(pb_codec *codec, const char *key) {
    const char *string = cJSON_GetStringValue(take(codec, key));
    if (!string) {
        reject(codec, key, "a string");
    }
    return string;
}

void pb_codec_string(pb_codec *codec, const char *key, const char **value) {
    if (codec->is_writing) {
        pb_json_string(output(codec), key, *value);
    } else {
        *value = pb_duplicate_string(codec->arena, read_string(codec, key));
    }
}

int32_t pb_codec_name(pb_codec *codec, const char *key, const char *const *names, int32_t count,
                      int32_t position) {
    if (codec->is_writing) {
        pb_json_string(output(codec), key, names[position]);
        return position;
    }
    const char *name = read_string(codec, key);
    for (int32_t i = 0; i < count; i++) {
        if (strcmp(names[i], name) == 0) {
            return i;
        }
    }
    pb_fail(codec->arena, PB_CORRUPT, "'%s' is unknown where a name such as '%s' belongs", name,
            names[0]);
}
