/* The prelude defines some 700 functions, and reading them takes the C compiler twice as long as
 * compiling a small kernel does. Macros make most of them, and most calls of them, so only the
 * preprocessor's output shows which a kernel needs.
 *
 * One run of the preprocessor therefore expands a prelude, and then all the kernels that have it,
 * each followed by the end of its own macros. A unit's text is its kernels' expansions, after those
 * declarations of the prelude that are not functions, and the functions that they reach. */
#include "cpu/compile/prune.h"

#include <string.h>

#include "base/map.h"
#include "codegen/custom.h"
#include "cpu/compile/c_source.h"
#include "cpu/compile/toolchain.h"

/* Between the parts of the preprocessor's input, and so of its output. */
#define BORDER "pb_border_of_parts"

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* ---- The expanded prelude ---- */

typedef struct declaration {
    pb_c_declaration source;
    int32_t user; /* the last unit that needs it, from 1 */
} declaration;

typedef struct prelude {
    PB_VECTOR(declaration) declarations;
    pb_map functions; /* places among those, by name */
    pb_map names;     /* all that it has at file scope */
} prelude;

static bool is_new(pb_arena *arena, pb_map *seen, pb_c_text word) {
    bool was_seen = pb_map_get(seen, word.start, pb_c_length(word), false);
    pb_map_set(arena, seen, word.start, pb_c_length(word), true);
    return !was_seen;
}

static prelude read_prelude(pb_arena *arena, pb_c_text rest) {
    prelude all = {0};
    pb_map_set(arena, &all.names, "index_t", strlen("index_t"), true); /* from the head */
    pb_c_text_vector names = pb_c_outer_names(arena, rest);
    PB_EACH (name, names) {
        pb_map_set(arena, &all.names, name->start, pb_c_length(*name), true);
    }
    while (rest.start < rest.end) {
        pb_c_declaration next = pb_c_next_declaration(&rest);
        if (next.function.start) {
            pb_map_set(arena, &all.functions, next.function.start, pb_c_length(next.function),
                       all.declarations.count);
        }
        PB_PUSH(arena, all.declarations, {next});
    }
    return all;
}

/* The recursion is as deep as the prelude's calls are. */
static void mark_needed(prelude *all, pb_c_text text, int32_t user) {
    for (pb_c_text word; pb_c_length(word = pb_c_next_word(&text)) > 0;) {
        int64_t place = pb_map_get(&all->functions, word.start, pb_c_length(word), -1);
        declaration *called = place >= 0 ? all->declarations.items + place : NULL;
        if (called && called->user != user) {
            called->user = user;
            mark_needed(all, called->source.text, user);
        }
    }
}

static void append(pb_text *text, pb_c_text more) {
    pb_append(text, more.start, pb_c_length(more));
}

/* What a kernel declares gets a suffix, but for the symbols by which others know it. */
static void append_renamed(pb_text *text, const prelude *all, pb_c_text body, int32_t suffix) {
    pb_text endings = {.arena = text->arena};
    pb_map seen = {0};
    pb_c_text_vector names = pb_c_outer_names(text->arena, body);
    PB_EACH (name, names) {
        int length = (int)pb_c_length(*name);
        if (!starts_with(name->start, "pb_") &&
            !pb_map_get(&all->names, name->start, (size_t)length, false) &&
            is_new(text->arena, &seen, *name)) {
            pb_print(text, "\n#define %.*s %.*s__%d", length, name->start, length, name->start,
                     suffix);
            pb_print(&endings, "\n#undef %.*s", length, name->start);
        }
    }
    pb_print(text, "\n%.*s%s\n", (int)pb_c_length(body), body.start, pb_text_string(&endings));
}

static const char *join_needed(pb_arena *arena, prelude *all, pb_c_text head,
                               pb_c_text_vector bodies, int32_t user) {
    pb_text text = {.arena = arena};
    PB_EACH (body, bodies) {
        mark_needed(all, *body, user);
    }
    append(&text, head);
    PB_EACH (each, all->declarations) {
        if (!each->source.function.start || each->user == user) {
            append(&text, each->source.text);
            pb_print(&text, "\n");
        }
    }
    for (int32_t i = 0; i < bodies.count; i++) {
        if (i == 0) {
            append(&text, bodies.items[i]);
        } else {
            append_renamed(&text, all, bodies.items[i], i);
        }
    }
    return pb_text_string(&text);
}

/* ---- Kernels that share a prelude ---- */

typedef struct kernel {
    pb_c_text head, prelude, body;
} kernel;

/* All its parts are empty if it holds a user's source. That stays whole, so that the compiler's
 * messages quote it as it was written. */
static kernel parts_of(const char *source) {
    const char *start = strstr(source, PB_PRELUDE_MARK);
    const char *end = start ? strstr(start, PB_HOOKS_MARK) : NULL;
    return end && !strstr(end, PB_USER_SOURCE_MARK)
               ? (kernel){{source, start}, {start, end}, {end, end + strlen(end)}}
               : (kernel){0};
}

/* The macro that a line defines, or nothing. */
static pb_c_text macro_of(pb_c_text line) {
    static const char directive[] = "#define ";
    if (!starts_with(line.start, directive)) {
        return (pb_c_text){line.start, line.start};
    }
    line.start += strlen(directive);
    return pb_c_next_word(&line);
}

static pb_map words_in_conditions(pb_arena *arena, pb_c_text text) {
    pb_map words = {0};
    for (pb_c_text line; pb_c_length(line = pb_c_next_line(&text)) > 0;) {
        bool is_condition = starts_with(line.start, "#if") || starts_with(line.start, "#elif");
        for (pb_c_text word; is_condition && pb_c_length(word = pb_c_next_word(&line)) > 0;) {
            pb_map_set(arena, &words, word.start, pb_c_length(word), true);
        }
    }
    return words;
}

/* The lines of a head that the prelude's conditions depend on. */
static void write_settings(pb_text *text, pb_c_text head, const pb_map *conditions) {
    for (pb_c_text line; pb_c_length(line = pb_c_next_line(&head)) > 0;) {
        pb_c_text macro = macro_of(line);
        if (pb_map_get(conditions, macro.start, pb_c_length(macro), false)) {
            append(text, line);
        }
    }
}

/* Its place among the different ones that a map has been given. */
static int32_t number_of(pb_arena *arena, pb_map *numbers, const char *key, size_t size) {
    int64_t number = pb_map_get(numbers, key, size, (int64_t)numbers->count);
    pb_map_set(arena, numbers, key, size, number);
    return (int32_t)number;
}

const int32_t *pb_cpu_find_families(pb_arena *arena, const char *const *sources, int32_t count) {
    int32_t *families = PB_NEW(arena, int32_t, count);
    pb_map preludes = {0};
    PB_VECTOR(pb_map) conditions = {0}; /* by prelude */
    pb_map numbers = {0};
    pb_text key = {.arena = arena};
    for (int32_t i = 0; i < count; i++) {
        kernel parts = parts_of(sources[i]);
        if (!parts.prelude.start) {
            families[i] = PB_NO_FAMILY;
            continue;
        }
        int32_t files =
            number_of(arena, &preludes, parts.prelude.start, pb_c_length(parts.prelude));
        if (files == conditions.count) {
            PB_PUSH(arena, conditions, words_in_conditions(arena, parts.prelude));
        }
        key.size = 0;
        pb_print(&key, "%d\n", files);
        write_settings(&key, parts.head, &conditions.items[files]);
        families[i] = number_of(arena, &numbers, key.data, key.size);
    }
    return families;
}

static void append_part(pb_text *text, pb_c_text part) {
    append(text, part);
    pb_print(text, "\n" BORDER "\n");
}

static void end_macros(pb_text *text, pb_c_text part) {
    for (pb_c_text line; pb_c_length(line = pb_c_next_line(&part)) > 0;) {
        pb_c_text macro = macro_of(line);
        if (pb_c_length(macro) > 0) {
            pb_print(text, "#undef %.*s\n", (int)pb_c_length(macro), macro.start);
        }
    }
}

static pb_c_text next_part(pb_arena *arena, const char **rest) {
    pb_c_text part = {*rest, strstr(*rest, BORDER)};
    PB_ASSERT(arena, part.end);
    *rest = part.end + strlen(BORDER);
    return part;
}

static const char *preprocess(pb_arena *arena, const pb_target *target, pb_unit *const *units,
                              int32_t count) {
    pb_text text = {.arena = arena};
    kernel first = parts_of(units[0]->sources.items[0]);
    pb_map conditions = words_in_conditions(arena, first.prelude);
    write_settings(&text, first.head, &conditions);
    append_part(&text, first.prelude);
    for (int32_t i = 0; i < count; i++) {
        PB_EACH (source, units[i]->sources) {
            kernel parts = parts_of(*source);
            append_part(&text, parts.head);
            append_part(&text, parts.body);
            end_macros(&text, parts.head);
            end_macros(&text, parts.body);
        }
    }
    pb_buffer output;
    pb_raise_if(arena, pb_cpu_preprocess(target, pb_text_string(&text), &output));
    text.size = 0;
    pb_append(&text, pb_adopt(arena, output.data), output.size);
    return pb_text_string(&text);
}

/* Once it is expanded, a head holds only the type of indices, which is the same in all. */
void pb_cpu_write_units(pb_arena *arena, const pb_target *target, pb_unit *const *units,
                        int32_t count) {
    const char *rest = preprocess(arena, target, units, count);
    prelude all = read_prelude(arena, next_part(arena, &rest));
    for (int32_t i = 0; i < count; i++) {
        pb_c_text head = {0};
        pb_c_text_vector bodies = {0};
        while (bodies.count < units[i]->sources.count) {
            head = next_part(arena, &rest);
            PB_PUSH(arena, bodies, next_part(arena, &rest));
        }
        units[i]->text = join_needed(arena, &all, head, bodies, i + 1);
    }
}
