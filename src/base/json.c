/* The nodes are the arena's, so no caller checks for failure or deletes a tree. Numbers are raw
 * text: cJSON's own are doubles, which would round a 64-bit integer. */
#include "base/json.h"

#include <inttypes.h>

enum {
    REAL_DIGITS = 9
};

pb_json pb_json_document(pb_arena *arena) {
    return (pb_json){arena, PB_NEW(arena, cJSON, 1)};
}

const char *pb_json_print(pb_json document) {
    char *text = cJSON_PrintUnformatted(document.node->child);
    if (!text) {
        pb_raise(document.arena, pb_out_of_memory());
    }
    pb_defer(document.arena, cJSON_free, text); /* the host may have given cJSON an allocator */
    return text;
}

pb_json pb_json_add(pb_json parent, const char *key, cJSON value) {
    value.string = (char *)key;
    value.next = value.prev = NULL;
    cJSON *node = pb_duplicate(parent.arena, &value, 1, sizeof value);
    cJSON_AddItemToArray(parent.node, node); /* an object too is a list, of nodes with keys */
    return (pb_json){parent.arena, node};
}

pb_json pb_json_object(pb_json parent, const char *key) {
    return pb_json_add(parent, key, (cJSON){.type = cJSON_Object});
}

pb_json pb_json_list(pb_json parent, const char *key) {
    return pb_json_add(parent, key, (cJSON){.type = cJSON_Array});
}

static void add_text(pb_json parent, const char *key, int type, const char *text) {
    pb_json_add(parent, key, (cJSON){.type = type, .valuestring = (char *)text});
}

void pb_json_string(pb_json parent, const char *key, const char *value) {
    add_text(parent, key, cJSON_String, pb_duplicate_string(parent.arena, value ? value : ""));
}

void pb_json_integer(pb_json parent, const char *key, int64_t value) {
    add_text(parent, key, cJSON_Raw, pb_format(parent.arena, "%" PRId64, value));
}

void pb_json_real(pb_json parent, const char *key, double value) {
    add_text(parent, key, cJSON_Raw, pb_format_real(parent.arena, value, REAL_DIGITS));
}

void pb_json_flag(pb_json parent, const char *key, bool value) {
    pb_json_add(parent, key, (cJSON){.type = value ? cJSON_True : cJSON_False});
}

void pb_json_dimension(pb_json list, const char *name, int64_t minimum, int64_t typical,
                       int64_t maximum) {
    pb_json fields = pb_json_object(list, NULL);
    pb_json_string(fields, "name", name);
    pb_json_integer(fields, "minimum", minimum);
    pb_json_integer(fields, "typical", typical);
    pb_json_integer(fields, "maximum", maximum);
}

pb_error *pb_json_export(void (*write)(pb_json document, const void *subject), const void *subject,
                         char **text) {
    if (!text) {
        return pb_error_new(PB_INVALID, "the place for the JSON text is NULL");
    }
    *text = NULL;
    PB_LOCAL_ARENA(arena);
    PB_CATCH(&arena, error) {
        return error;
    }
    pb_json document = pb_json_document(&arena);
    write(document, subject);
    pb_text printed = {.arena = &arena};
    pb_print(&printed, "%s", pb_json_print(document));
    *text = pb_text_export(&printed);
    return NULL;
}
