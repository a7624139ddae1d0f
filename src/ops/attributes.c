/* Attributes as text. One reader serves the caller's "name=a,b" and the table's declarations, which
 * add the marks `!` and `|`. Text has no types: a list is read in every way that fits it, and the
 * builder picks one. */
#include <string.h>

#include "ops/call.h"

typedef PB_VECTOR(const char *) word_vector;

static const char blanks[] = " \t\r\n";

static const char *copy_of(pb_arena *arena, const char *start, size_t size) {
    char *copy = PB_NEW(arena, char, size + 1);
    memcpy(copy, start, size);
    return copy;
}

/* Empty pieces are kept. */
static word_vector split(pb_arena *arena, const char *text, const char *separators) {
    word_vector pieces = {0};
    for (char *rest = pb_duplicate_string(arena, text); rest;) {
        PB_PUSH(arena, pieces, pb_next_field(&rest, separators));
    }
    return pieces;
}

static const char *join(pb_arena *arena, word_vector words) {
    pb_text text = {.arena = arena};
    for (int32_t i = 0; i < words.count; i++) {
        pb_print(&text, "%s%s", i > 0 ? ", " : "", words.items[i]);
    }
    return pb_text_string(&text);
}

static pb_attribute read_values(pb_arena *arena, const char *name, const char *text) {
    word_vector words = split(arena, text, ",");
    int32_t count = *text ? words.count : 0;
    int64_t *integers = PB_NEW(arena, int64_t, count);
    double *reals = PB_NEW(arena, double, count);
    pb_attribute attribute = {name, count, integers, reals, words.items};
    for (int32_t i = 0; i < count; i++) {
        const char *cursor = words.items[i];
        if (!pb_parse_integer(&cursor, &integers[i]) || *cursor) {
            attribute.integers = NULL;
        }
        cursor = words.items[i];
        if (!pb_parse_real(arena, &cursor, &reals[i]) || *cursor) {
            attribute.reals = NULL;
        }
    }
    return attribute;
}

/* One word, whatever it holds. The cursor moves from the opening quote to past the closing one. */
static pb_attribute read_quoted(pb_graph *graph, const char *name, const char **cursor) {
    pb_text word = {.arena = graph->arena};
    for ((*cursor)++; **cursor != '"'; (*cursor)++) {
        *cursor += **cursor == '\\';
        PB_REQUIRE(graph, **cursor, "attribute '%s' has no closing quote", name);
        pb_append(&word, *cursor, 1);
    }
    (*cursor)++;
    const char **words = PB_NEW(graph->arena, const char *, 1);
    words[0] = pb_text_string(&word);
    return (pb_attribute){name, 1, .words = words};
}

pb_attribute_vector pb_attributes_parse(pb_graph *graph, const char *text) {
    pb_arena *arena = graph->arena;
    pb_attribute_vector attributes = {0};
    const char *cursor = text ? text : "";
    while (*(cursor += strspn(cursor, blanks))) {
        const char *entry = copy_of(arena, cursor, strcspn(cursor, blanks));
        const char *equals = strchr(entry, '=');
        PB_REQUIRE(graph, equals && equals > entry,
                   "cannot read '%s' in the attributes \"%s\": write each as name=value or "
                   "name=1,2 with no spaces inside",
                   entry, text);
        const char *name = copy_of(arena, entry, (size_t)(equals - entry));
        if (equals[1] == '"') {
            cursor += equals + 1 - entry;
            PB_PUSH(arena, attributes, read_quoted(graph, name, &cursor));
        } else {
            cursor += strlen(entry);
            PB_PUSH(arena, attributes, read_values(arena, name, equals + 1));
        }
    }
    return attributes;
}

const char *pb_find_declaration(const char *list, const char *name) {
    for (const char *entry = list; *entry; entry += strspn(entry, " ")) {
        size_t size = strcspn(entry, "!= ");
        if (size == strlen(name) && strncmp(entry, name, size) == 0) {
            return entry + size;
        }
        entry += strcspn(entry, " ");
    }
    return NULL;
}

bool pb_op_has_attribute(const pb_op_info *op, const char *name) {
    return pb_find_declaration(op->attributes, name) != NULL;
}

static _Noreturn void fail_unknown(pb_graph *graph, const pb_op_info *op, const char *name) {
    PB_REQUIRE(graph, *op->attributes, "%s takes no attributes, but is given '%s'", op->name, name);
    word_vector names = split(graph->arena, op->attributes, " ");
    PB_EACH (entry, names) {
        *entry = copy_of(graph->arena, *entry, strcspn(*entry, "!="));
    }
    const char *nearest = pb_nearest_word(name, names.items, names.count);
    if (nearest) {
        pb_graph_fail(graph, PB_INVALID, "%s has no attribute '%s'; did you mean '%s'?", op->name,
                      name, nearest);
    }
    pb_graph_fail(graph, PB_INVALID, "%s has no attribute '%s'; it has %s", op->name, name,
                  join(graph->arena, names));
}

static void check_choice(pb_graph *graph, word_vector choices, const pb_attribute *given) {
    const char *word = given->words && given->count == 1 ? given->words[0] : NULL;
    PB_EACH (choice, choices) {
        if (word && strcmp(word, *choice) == 0) {
            return;
        }
    }
    pb_graph_fail(graph, PB_INVALID, "attribute '%s' must be one of %s%s", given->name,
                  join(graph->arena, choices),
                  word ? pb_format(graph->arena, ", but is '%s'", word) : "");
}

static const pb_attribute *find_once(pb_graph *graph, pb_attribute_vector given, const char *name) {
    const pb_attribute *found = NULL;
    PB_EACH (attribute, given) {
        if (strcmp(attribute->name, name) == 0) {
            PB_REQUIRE(graph, !found, "attribute '%s' is given twice", name);
            found = attribute;
        }
    }
    return found;
}

pb_attribute_vector pb_attributes_complete(pb_graph *graph, const pb_op_info *op,
                                           pb_attribute_vector given) {
    pb_arena *arena = graph->arena;
    PB_EACH (attribute, given) {
        if (!pb_op_has_attribute(op, attribute->name)) {
            fail_unknown(graph, op, attribute->name);
        }
    }
    pb_attribute_vector complete = {0};
    word_vector entries = split(arena, op->attributes, " ");
    PB_EACH (entry, entries) {
        const char *name = copy_of(arena, *entry, strcspn(*entry, "!="));
        const pb_attribute *attribute = find_once(graph, given, name);
        PB_REQUIRE(graph, attribute || !strchr(*entry, '!'), "%s needs the attribute '%s'",
                   op->name, name);
        /* The default comes first, and stands alone if any value will do. */
        const char *equals = strchr(*entry, '=');
        word_vector choices = equals ? split(arena, equals + 1, "|") : (word_vector){0};
        if (attribute && choices.count > 1) {
            check_choice(graph, choices, attribute);
        }
        if (attribute) {
            PB_PUSH(arena, complete, *attribute);
        } else if (choices.count > 0) {
            PB_PUSH(arena, complete, read_values(arena, name, choices.items[0]));
        }
    }
    return complete;
}
