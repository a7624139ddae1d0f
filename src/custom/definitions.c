/* Cuts a text into definitions by the first word of each line, passing over kernels' source. */
#include "custom/definitions.h"

#include <string.h>

#include "graph/text/syntax.h"
#include "ops/call.h"

static const char *next_line(const char *text) {
    text += strcspn(text, "\n");
    return text + (*text == '\n');
}

/* What follows the word, if the line starts with it and a space; else NULL. */
static const char *after_word(const char *line, const char *word) {
    line += strspn(line, " \t");
    size_t length = strlen(word);
    return strncmp(line, word, length) == 0 && strchr(" \t\r\n", line[length]) ? line + length
                                                                               : NULL;
}

const char *pb_find_kernel_end(const char *text) {
    for (; *text; text = next_line(text)) {
        const char *rest = after_word(text, "end");
        if (rest && strchr("\n", rest[strspn(rest, " \t\r")])) {
            return text;
        }
    }
    return NULL;
}

const pb_definition *pb_definition_find(const pb_graph *graph, const char *name) {
    PB_EACH (definition, graph->definitions) {
        if (strcmp((*definition)->name, name) == 0) {
            return *definition;
        }
    }
    return NULL;
}

static const char *find_next_definition(const char *text) {
    for (text = next_line(text); *text && !after_word(text, "op"); text = next_line(text)) {
        const char *end = after_word(text, "kernel") ? pb_find_kernel_end(text) : NULL;
        text = end ? end : text;
    }
    return text;
}

typedef struct reader {
    pb_scanner in;
    pb_graph *graph;
} reader;

static void read_definition(reader *text) {
    pb_graph *graph = text->graph;
    pb_scanner *in = &text->in;
    pb_scan_expect(in, "op");
    pb_definition made = {pb_scan_word(in, "the op's name"), .line = in->line};
    const char *end = find_next_definition(in->cursor);
    pb_text own = {.arena = graph->arena};
    pb_append(&own, in->cursor, (size_t)(end - in->cursor));
    made.text = pb_text_string(&own);

    const pb_definition *known = pb_definition_find(graph, made.name);
    PB_REQUIRE(graph, !pb_op_find(made.name) && (!known || strcmp(known->text, made.text) == 0),
               "there is already an op named '%s'", made.name);
    if (!known) {
        PB_PUSH(graph->arena, graph->definitions,
                pb_duplicate(graph->arena, &made, 1, sizeof made));
    }
    pb_scan_move_to(in, end);
}

static void read_definitions(void *data) {
    reader *text = data;
    if (pb_scan_peek(&text->in) == '\n') {
        pb_scan_end_line(&text->in);
    }
    do {
        read_definition(text);
    } while (*text->in.cursor);
}

pb_error *pb_definitions_add(pb_graph *graph, pb_bytes text) {
    pb_text copy = {.arena = graph->arena};
    pb_append(&copy, text.data, text.size);
    reader state = {{graph->indices, pb_text_string(&copy), 1}, graph};
    if (strlen(state.in.cursor) != text.size) {
        return pb_error_new(PB_INVALID,
                            "there is a zero byte in the definitions; save them as UTF-8");
    }
    state.in.cursor += pb_byte_order_mark_size(text);
    pb_error *error = pb_try(graph->arena, read_definitions, &state);
    return pb_error_wrap(error, "line %d of the ops' definitions", state.in.line);
}

static void define(void *data) {
    const reader *asked = data;
    const char *text = asked->in.cursor;
    asked->graph->origin = "";
    PB_REQUIRE(asked->graph, text, "pb_define_ops: the text is NULL");
    pb_raise_if(asked->graph->arena,
                pb_definitions_add(asked->graph, (pb_bytes){text, strlen(text)}));
}

void pb_define_ops(pb_graph *graph, const char *text) {
    pb_graph_attempt(graph, define, &(reader){{.cursor = text}, graph});
}
