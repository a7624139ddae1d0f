/* Values are appended straight to the text; the only state is whether a comma is due. */
#include "base/json.h"

#include <inttypes.h>
#include <string.h>

static void append_quoted(pb_text *text, const char *string) {
    pb_append(text, "\"", 1);
    for (; *string; string++) {
        if ((unsigned char)*string < ' ') {
            pb_print(text, "\\u%04x", (unsigned)*string);
            continue;
        }
        if (*string == '"' || *string == '\\') {
            pb_append(text, "\\", 1);
        }
        pb_append(text, string, 1);
    }
    pb_append(text, "\"", 1);
}

static void begin_value(pb_json *json, const char *key) {
    if (json->needs_comma) {
        pb_append(&json->text, ",", 1);
    }
    if (key) {
        append_quoted(&json->text, key);
        pb_append(&json->text, ":", 1);
    }
    json->needs_comma = true;
}

void pb_json_open(pb_json *json, const char *key, char bracket) {
    begin_value(json, key);
    pb_append(&json->text, &bracket, 1);
    json->needs_comma = false;
}

void pb_json_close(pb_json *json, char bracket) {
    pb_append(&json->text, &bracket, 1);
    json->needs_comma = true;
}

void pb_json_string(pb_json *json, const char *key, const char *value) {
    begin_value(json, key);
    append_quoted(&json->text, value ? value : "");
}

void pb_json_integer(pb_json *json, const char *key, int64_t value) {
    begin_value(json, key);
    pb_print(&json->text, "%" PRId64, value);
}

void pb_json_dimension(pb_json *json, const char *name, int64_t minimum, int64_t typical,
                       int64_t maximum) {
    pb_json_open(json, NULL, '{');
    pb_json_string(json, "name", name);
    pb_json_integer(json, "minimum", minimum);
    pb_json_integer(json, "typical", typical);
    pb_json_integer(json, "maximum", maximum);
    pb_json_close(json, '}');
}

void pb_json_literal(pb_json *json, const char *key, const char *literal) {
    begin_value(json, key);
    pb_append(&json->text, literal, strlen(literal));
}

typedef struct document {
    pb_json json;
    void (*write)(pb_json *json, const void *subject);
    const void *subject;
    char **text;
} document;

static void write_document(void *data) {
    document *wanted = data;
    wanted->write(&wanted->json, wanted->subject);
    *wanted->text = pb_text_export(&wanted->json.text);
}

pb_error *pb_json_export(void (*write)(pb_json *json, const void *subject), const void *subject,
                         char **text) {
    if (!text) {
        return pb_error_new(PB_INVALID, "the place for the JSON text is NULL");
    }
    *text = NULL;
    pb_arena arena = {0};
    document wanted = {{{.arena = &arena}}, write, subject, text};
    pb_error *error = pb_try(&arena, write_document, &wanted);
    pb_arena_release(&arena);
    return error;
}
