#include "import/checkpoint/contents.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "serialize/codec.h"

/* Gives the key the next number. */
static void enter_key(pb_arena *arena, pb_map *numbers, const char *key, const char *what) {
    if (numbers->count == PB_MOST_CHECKPOINT_ITEMS) {
        pb_fail(arena, PB_LIMIT, "it has more than %d %s", PB_MOST_CHECKPOINT_ITEMS, what);
    }
    pb_map_set(arena, numbers, key, strlen(key), (int64_t)numbers->count);
}

static bool is_whole(const cJSON *value, double most) {
    double number = cJSON_GetNumberValue(value); /* NaN for anything else */
    return number >= 0 && number <= most && number == floor(number);
}

/* ---- Settings ---- */

static pb_model_setting *find_setting(const pb_contents *contents, const char *key) {
    int64_t number = pb_map_get(&contents->setting_numbers, key, strlen(key), -1);
    return number < 0 ? NULL : &contents->settings.items[number];
}

void pb_add_setting(pb_contents *contents, const char *key, const char *name, const cJSON *value) {
    pb_model_setting *earlier = find_setting(contents, key);
    if (!earlier) {
        enter_key(contents->arena, &contents->setting_numbers, key, "settings");
        PB_PUSH(contents->arena, contents->settings, {key, name, value});
    } else if (cJSON_IsNull(earlier->value)) {
        *earlier = (pb_model_setting){key, name, value};
    } else if (!cJSON_IsNull(value) &&
               (value->child || !cJSON_Compare(earlier->value, value, true))) {
        pb_fail(contents->arena, PB_INVALID, "the settings '%s' and '%s' disagree: remove one",
                earlier->name, name);
    }
}

void pb_add_end_token(pb_contents *contents, int64_t id) {
    enum {
        MOST_END_TOKENS = 1 << 10
    };
    PB_EACH (each, contents->end_tokens) {
        if (*each == id) {
            return;
        }
    }
    if (contents->end_tokens.count == MOST_END_TOKENS) {
        pb_fail(contents->arena, PB_LIMIT, "it has more than %d end tokens", MOST_END_TOKENS);
    }
    PB_PUSH(contents->arena, contents->end_tokens, id);
}

void pb_add_end_tokens(pb_contents *contents, const char *name, const cJSON *ids) {
    bool is_list = cJSON_IsArray(ids);
    for (const cJSON *id = is_list ? ids->child : ids; id && !cJSON_IsNull(id);
         id = is_list ? id->next : NULL) {
        if (!is_whole(id, INT32_MAX)) {
            pb_fail(contents->arena, PB_CORRUPT, "the setting '%s' is no token's id", name);
        }
        pb_add_end_token(contents, (int64_t)id->valuedouble);
    }
}

void pb_add_defaults(pb_contents *contents, const char *json) {
    pb_arena *arena = contents->arena;
    const cJSON *defaults = pb_codec_parse(arena, arena, (pb_bytes){json, strlen(json)}).next_item;
    for (const cJSON *each = defaults->child; each; each = each->next) {
        if (!find_setting(contents, each->string)) {
            pb_add_setting(contents, each->string, each->string, each);
            find_setting(contents, each->string)->is_read = true;
        }
    }
}

const cJSON *pb_model_value(pb_contents *contents, const char *key) {
    pb_model_setting *setting = find_setting(contents, key);
    if (!setting) {
        return NULL;
    }
    setting->is_read = true;
    return cJSON_IsNull(setting->value) ? NULL : setting->value;
}

static const char *value_text(pb_arena *arena, const cJSON *value) {
    enum {
        DIGITS = 9
    };
    if (!value || cJSON_IsNull(value)) {
        return "missing";
    }
    return cJSON_IsString(value)   ? pb_format(arena, "'%.100s'", value->valuestring)
           : cJSON_IsNumber(value) ? pb_format_real(arena, value->valuedouble, DIGITS)
           : cJSON_IsBool(value)   ? (cJSON_IsTrue(value) ? "true" : "false")
           : cJSON_IsArray(value)  ? "a list"
                                   : "an object";
}

void pb_refuse_setting(pb_contents *contents, pb_code code, const char *key, const char *reason) {
    const pb_model_setting *setting = find_setting(contents, key);
    pb_fail(contents->arena, code, "the setting '%s' is %s, %s", setting ? setting->name : key,
            value_text(contents->arena, setting ? setting->value : NULL), reason);
}

int64_t pb_model_size(pb_contents *contents, const char *key, int64_t fallback) {
    const cJSON *value = pb_model_value(contents, key);
    if (value ? !is_whole(value, PB_LARGEST_SETTING) : fallback == PB_REQUIRED) {
        pb_refuse_setting(
            contents, PB_CORRUPT, key,
            pb_format(contents->arena, "but must be a whole number up to %d", PB_LARGEST_SETTING));
    }
    return value ? (int64_t)value->valuedouble : fallback;
}

double pb_model_real(pb_contents *contents, const char *key, double fallback) {
    const cJSON *value = pb_model_value(contents, key);
    double number = value ? cJSON_GetNumberValue(value) : fallback;
    if (!(number >= 0 && isfinite(number))) {
        pb_refuse_setting(contents, PB_CORRUPT, key, "but must be a number that is not negative");
    }
    return number;
}

bool pb_model_flag(pb_contents *contents, const char *key, bool fallback) {
    const cJSON *value = pb_model_value(contents, key);
    if (value && !cJSON_IsBool(value)) {
        pb_refuse_setting(contents, PB_CORRUPT, key, "but must be true or false");
    }
    return value ? cJSON_IsTrue(value) : fallback;
}

const char *pb_model_word(pb_contents *contents, const char *key, const char *fallback) {
    const cJSON *value = pb_model_value(contents, key);
    if (value && !cJSON_IsString(value)) {
        pb_refuse_setting(contents, PB_CORRUPT, key, "but must be a string");
    }
    return value ? value->valuestring : fallback;
}

/* ---- Tensors ---- */

void pb_stored_shape(const pb_model_tensor *tensor, int64_t shape[PB_MOST_STORED_AXES]) {
    memcpy(shape, tensor->shape, sizeof tensor->shape);
    if (tensor->blocks) {
        int64_t *last = &shape[tensor->rank - 1];
        *last = *last / tensor->blocks->weights * tensor->blocks->bytes;
    }
}

void pb_add_tensor(pb_contents *contents, const char *key, pb_model_tensor tensor) {
    if (pb_map_get(&contents->tensor_numbers, key, strlen(key), -1) >= 0) {
        pb_fail(contents->arena, PB_CORRUPT, "it has the tensor '%s' twice", tensor.name);
    }
    enter_key(contents->arena, &contents->tensor_numbers, key, "tensors");
    PB_PUSH(contents->arena, contents->tensors, tensor);
}

const pb_model_tensor *pb_find_tensor(pb_contents *contents, const char *key) {
    int64_t number = pb_map_get(&contents->tensor_numbers, key, strlen(key), -1);
    if (number < 0) {
        return NULL;
    }
    contents->tensors.items[number].is_read = true;
    return &contents->tensors.items[number];
}

static const char *shape_text(pb_arena *arena, const int64_t *shape, int32_t rank) {
    pb_text text = {.arena = arena};
    for (int32_t axis = 0; axis < rank; axis++) {
        pb_print(&text, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    }
    return pb_text_string(&text);
}

const pb_model_tensor *pb_require_tensor(pb_contents *contents, const char *key,
                                         const int64_t *shape, int32_t rank) {
    pb_arena *arena = contents->arena;
    const pb_model_tensor *tensor = pb_find_tensor(contents, key);
    if (!tensor) {
        pb_fail(arena, PB_CORRUPT, "it lacks the tensor '%s'", key);
    }
    if (tensor->rank != rank || memcmp(tensor->shape, shape, (size_t)rank * sizeof *shape) != 0) {
        pb_fail(arena, PB_CORRUPT, "the tensor '%s' is [%s], but the settings make it [%s]",
                tensor->name, shape_text(arena, tensor->shape, tensor->rank),
                shape_text(arena, shape, rank));
    }
    return tensor;
}

/* A setting that is null or false turns nothing on. In GGUF, a feature may be turned off so. */
void pb_refuse_unread(const pb_contents *contents) {
    PB_EACH (setting, contents->settings) {
        bool is_off = cJSON_IsNull(setting->value) || cJSON_IsFalse(setting->value);
        if (!setting->is_read && (contents->is_gguf || !is_off)) {
            pb_fail(contents->arena, PB_UNSUPPORTED,
                    "the setting '%s', which is %s, is unknown for the architecture '%s'; if it "
                    "does not change what the model computes, remove it",
                    setting->name, value_text(contents->arena, setting->value),
                    contents->architecture);
        }
    }
    PB_EACH (tensor, contents->tensors) {
        if (!tensor->is_read) {
            pb_fail(contents->arena, PB_UNSUPPORTED,
                    "the tensor '%s' is no part of the architecture '%s', with these settings",
                    tensor->name, contents->architecture);
        }
    }
}
