/* Splits and parses the import options. Names come from models and may hold anything, '=' too. */
#include "import/settings.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "graph/text/syntax.h"

enum {
    MOST_NAMES_LISTED = 12 /* beyond that, a list buries the message */
};

void pb_setting_fail(const pb_setting *setting, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    pb_error *error = pb_error_new_list(PB_INVALID, format, arguments);
    va_end(arguments);
    pb_raise(setting->arena,
             pb_error_wrap(error, "%s %s%s%s", setting->key, setting->name,
                           setting->value ? "=" : "", setting->value ? setting->value : ""));
}

int32_t pb_setting_require_name(const pb_setting *setting, const char *name, pb_name_vector names,
                                const char *what) {
    for (int32_t i = 0; i < names.count; i++) {
        if (strcmp(names.items[i], name) == 0) {
            return i;
        }
    }
    const char *nearest = pb_nearest_word(name, names.items, names.count);
    if (nearest) {
        pb_setting_fail(setting, "the model has no %s '%s'; did you mean '%s'?", what, name,
                        nearest);
    }
    pb_text known = {.arena = setting->arena};
    for (int32_t i = 0; i < names.count && i < MOST_NAMES_LISTED; i++) {
        pb_print(&known, "%s'%s'", i ? ", " : "", names.items[i]);
    }
    pb_setting_fail(setting, "the model has no %s '%s'; it has %s%s", what, name,
                    names.count ? pb_text_string(&known) : "none",
                    names.count > MOST_NAMES_LISTED ? " and more" : "");
}

static pb_setting split_setting(pb_arena *arena, const char *key, const char *given) {
    char *text = pb_duplicate_string(arena, given);
    pb_setting setting = {.arena = arena, .key = key, .name = text};
    char *equals = strrchr(text, '=');
    if (!equals) {
        pb_setting_fail(&setting, "this must have the form NAME=VALUE");
    }
    *equals = '\0';
    setting.value = equals + 1;
    return setting;
}

pb_setting_vector pb_settings_read(pb_arena *arena, const pb_options *options, const char *key,
                                   pb_name_vector names, const char *what) {
    pb_setting_vector settings = {0};
    for (const char *given; (given = pb_options_get_nth(options, key, settings.count));) {
        pb_setting setting = split_setting(arena, key, given);
        pb_setting_require_name(&setting, setting.name, names, what);
        PB_PUSH(arena, settings, setting);
    }
    return settings;
}

/* Adds the setting as it is for `name`, if that is its name or matches it. */
static void add_match(pb_setting_vector *settings, pb_setting setting, const char *name) {
    const char *star = strchr(setting.name, '*');
    const char *place = strchr(setting.value, '*');
    if (strcmp(setting.name, name) == 0) {
        PB_PUSH(setting.arena, *settings, setting);
        return;
    }
    if (!star || !place) {
        return;
    }
    size_t before = (size_t)(star - setting.name);
    size_t after = strlen(star + 1);
    size_t length = strlen(name);
    if (length >= before + after && strncmp(name, setting.name, before) == 0 &&
        strcmp(name + length - after, star + 1) == 0) {
        setting.name = name;
        setting.value =
            pb_format(setting.arena, "%.*s%.*s%s", (int)(place - setting.value), setting.value,
                      (int)(length - before - after), name + before, place + 1);
        PB_PUSH(setting.arena, *settings, setting);
    }
}

pb_setting_vector pb_settings_expand(pb_arena *arena, const pb_options *options, const char *key,
                                     pb_name_vector names, const char *what) {
    pb_setting_vector settings = {0};
    const char *given;
    for (int32_t i = 0; (given = pb_options_get_nth(options, key, i)); i++) {
        pb_setting setting = split_setting(arena, key, given);
        int32_t count = settings.count;
        PB_EACH (name, names) {
            add_match(&settings, setting, *name);
        }
        const char *star = strchr(setting.name, '*');
        if (settings.count > count) {
            continue;
        }
        if (star && (strchr(star + 1, '*') || !strchr(setting.value, '*'))) {
            pb_setting_fail(&setting, "a pattern has one * on each side, as in past.*=present.*");
        }
        pb_setting_require_name(&setting, setting.name, names, what);
    }
    return settings;
}

const pb_setting *pb_setting_find(pb_setting_vector settings, const char *name) {
    for (int32_t i = settings.count - 1; i >= 0; i--) {
        if (strcmp(settings.items[i].name, name) == 0) {
            return &settings.items[i];
        }
    }
    return NULL;
}

/* The count of numbers, none of them negative, or -1 if the text is not such a list. */
static int32_t parse_list(const char *text, char separator, int64_t numbers[PB_MAX_RANK]) {
    int32_t count = 0;
    while (*text) {
        if (count == PB_MAX_RANK || (count > 0 && *text++ != separator) ||
            !pb_parse_integer(&text, &numbers[count]) || numbers[count] < 0) {
            return -1;
        }
        count++;
    }
    return count;
}

int32_t pb_setting_shape(const pb_setting *setting, int64_t shape[PB_MAX_RANK]) {
    int32_t rank = parse_list(setting->value, 'x', shape);
    if (rank < 0) {
        pb_setting_fail(setting, "a shape is written like 1x3x224x224");
    }
    return rank;
}

pb_bytes pb_setting_elements(const pb_setting *setting, pb_index_pool *pool, pb_type type) {
    PB_CATCH(pool->arena, error) {
        pb_raise_if(pool->arena, pb_error_code(error) == PB_OUT_OF_MEMORY ? error : NULL);
        pb_error_free(error);
        pb_setting_fail(setting, "the input is %s: give %s, with commas between",
                        pb_type_name(type), type == PB_BOOL ? "true or false" : "such numbers");
    }
    pb_scanner in = {pool, setting->value};
    pb_text bytes = {.arena = setting->arena};
    do {
        char element[sizeof(pb_bits)];
        pb_scan_peek(&in); /* past any spaces */
        pb_bits_store(type, element, 0, pb_scan_element(&in, type));
        pb_append(&bytes, element, pb_type_size(type));
    } while (pb_scan_accept(&in, ","));
    if (*in.cursor) {
        pb_scan_fail(&in, "a comma");
    }
    return (pb_bytes){bytes.data, bytes.size};
}

pb_size_range pb_setting_range(const pb_setting *setting) {
    int64_t sizes[PB_MAX_RANK];
    bool is_open = *setting->value && setting->value[strlen(setting->value) - 1] == ':';
    const char *text = is_open
                           ? pb_format(setting->arena, "%s%" PRId64, setting->value, PB_UNBOUNDED)
                           : setting->value;
    int32_t count = parse_list(text, ':', sizes);
    if (count == 1) {
        return (pb_size_range){sizes[0], sizes[0], sizes[0]};
    }
    if (count != 3 || sizes[0] > sizes[1] || sizes[1] > sizes[2]) {
        pb_setting_fail(
            setting,
            "a dimension is a size, or MIN:TYPICAL:MAX in rising order, where MAX may be left out");
    }
    return (pb_size_range){sizes[0], sizes[1], sizes[2]};
}

/* A letter's axis is the number of the other letters that come before it in "ncdhw". */
static int32_t parse_letters(const char *text, int64_t axes[PB_MAX_RANK]) {
    static const char usual[] = "nNcCdDhHwW";
    size_t count = strlen(text);
    if (count > PB_MAX_RANK || strspn(text, usual) != count) {
        return -1;
    }
    for (size_t i = 0; i < count; i++) {
        axes[i] = 0;
        for (size_t other = 0; other < count; other++) {
            axes[i] +=
                (strchr(usual, text[other]) - usual) / 2 < (strchr(usual, text[i]) - usual) / 2;
        }
    }
    return (int32_t)count;
}

void pb_setting_order(const pb_setting *setting, int32_t rank, int32_t order[PB_MAX_RANK]) {
    int64_t axes[PB_MAX_RANK];
    int32_t count = parse_list(setting->value, ',', axes);
    count = count < 0 ? parse_letters(setting->value, axes) : count;
    uint32_t seen = 0;
    for (int32_t i = 0; count == rank && i < count && axes[i] < rank; i++) {
        seen |= 1U << axes[i];
        order[i] = (int32_t)axes[i];
    }
    if (count != rank || __builtin_popcount(seen) != rank) {
        pb_setting_fail(setting,
                        "an order names each of the tensor's %d axes once, like 0,2,3,1 "
                        "or nhwc",
                        rank);
    }
}
