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

static void read_definition(pb_graph *graph, pb_scanner *in) {
    pb_scan_expect(in, "op");
    pb_definition made = {pb_scan_word(in, "the op's name"), .line = in->line};
    const char *end = find_next_definition(in->cursor);
    made.text = pb_format(graph->arena, "%.*s", (int)(end - in->cursor), in->cursor);

    const pb_definition *known = pb_definition_find(graph, made.name);
    PB_REQUIRE(graph, !pb_op_find(made.name) && (!known || strcmp(known->text, made.text) == 0),
               "there is already an op named '%s'", made.name);
    if (!known) {
        PB_PUSH(graph->arena, graph->definitions,
                pb_duplicate(graph->arena, &made, 1, sizeof made));
    }
    pb_scan_move_to(in, end);
}

pb_error *pb_definitions_add(pb_graph *graph, pb_bytes text) {
    pb_scanner *in = PB_NEW(graph->arena, pb_scanner, 1);
    if (!pb_scan_start(in, graph->indices, text)) {
        return pb_error_new(PB_INVALID,
                            "there is a zero byte in the definitions; save them as UTF-8");
    }
    PB_CATCH(graph->arena, error) {
        return pb_error_wrap(error, "line %d of the ops' definitions", in->line);
    }
    do {
        read_definition(graph, in);
    } while (*in->cursor);
    return NULL;
}

void pb_define_ops(pb_graph *graph, const char *text) {
    PB_CATCH_IN_GRAPH(graph) {
        return;
    }
    graph->origin = "";
    PB_REQUIRE(graph, text, "pb_define_ops: the text is NULL");
    pb_raise_if(graph->arena, pb_definitions_add(graph, (pb_bytes){text, strlen(text)}));
}
