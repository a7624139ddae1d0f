/* The prelude defines some 700 functions, and reading them takes the C compiler twice as long as
 * compiling a small kernel does. Macros make most of them, and most calls of them, so only the
 * preprocessor's output shows which a kernel needs.
 *
 * One run of the preprocessor therefore expands a prelude, and then all the kernels that have it,
 * each followed by the end of its own macros. A kernel's new source is its expansion, after those
 * declarations of the prelude that are not functions, and the functions that it reaches. */
#include "cpu/compile/prune.h"

#include <string.h>

#include "codegen/backend.h"
#include "codegen/custom.h"
#include "cpu/compile/toolchain.h"

/* Between the parts of the preprocessor's input, and so of its output. */
#define BORDER "pb_border_of_parts"

typedef struct span {
    const char *start, *end;
} span;

static size_t length_of(span text) {
    return (size_t)(text.end - text.start);
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_in_word(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || letter == '_';
}

/* Each of these takes its result off the front of *rest. At the end, that is empty. */
static span next_word(span *rest) {
    while (rest->start < rest->end && !is_in_word(*rest->start)) {
        rest->start++;
    }
    const char *start = rest->start;
    while (rest->start < rest->end && is_in_word(*rest->start)) {
        rest->start++;
    }
    return (span){start, rest->start};
}

static span next_line(span *rest) {
    const char *start = rest->start;
    const char *newline = memchr(start, '\n', length_of(*rest));
    rest->start = newline ? newline + 1 : rest->end;
    return (span){start, rest->start};
}

/* ---- The expanded prelude ---- */

typedef struct declaration {
    span text;
    span function; /* the name of the static one that it defines; otherwise empty */
    int32_t user;  /* the last kernel that needs it, from 1 */
} declaration;

typedef struct prelude {
    PB_VECTOR(declaration) declarations;
    pb_map functions; /* places among those, by name */
} prelude;

static const char *closing_quote(const char *opening, const char *end) {
    const char *at = opening + 1;
    while (at < end - 1 && *at != *opening) {
        at += *at == '\\' ? 2 : 1;
    }
    return at;
}

/* A function's body is a brace that follows its parameters, which follow its name. */
static declaration next_declaration(span *rest) {
    declaration found = {{rest->start + strspn(rest->start, " \n"), rest->end}};
    span word = {0};
    span called = {0};
    char previous = 0;
    int32_t depth = 0;
    for (const char *at = found.text.start; at < found.text.end; at++) {
        if (*at == '"' || *at == '\'') {
            at = closing_quote(at, rest->end);
        } else if (depth == 0 && is_in_word(*at)) {
            word = (span){word.end == at ? word.start : at, at + 1};
        } else if (depth == 0 && *at == '(') {
            called = word;
        } else if (depth == 0 && *at == '{' && previous == ')' &&
                   starts_with(found.text.start, "static ")) {
            found.function = called;
        }
        depth += (*at == '(' || *at == '{') - (*at == ')' || *at == '}');
        if (depth == 0 && (*at == ';' || (*at == '}' && found.function.start))) {
            found.text.end = at + 1;
        }
        previous = *at == ' ' || *at == '\n' ? previous : *at;
    }
    rest->start = found.text.end;
    return found;
}

static prelude read_prelude(pb_arena *arena, span rest) {
    prelude all = {0};
    while (rest.start < rest.end) {
        declaration next = next_declaration(&rest);
        if (next.function.start) {
            pb_map_set(arena, &all.functions, next.function.start, length_of(next.function),
                       all.declarations.count);
        }
        PB_PUSH(arena, all.declarations, next);
    }
    return all;
}

/* The recursion is as deep as the prelude's calls are. */
static void mark_needed(prelude *all, span text, int32_t user) {
    for (span word; length_of(word = next_word(&text)) > 0;) {
        int64_t place = pb_map_get(&all->functions, word.start, length_of(word), -1);
        declaration *called = place >= 0 ? all->declarations.items + place : NULL;
        if (called && called->user != user) {
            called->user = user;
            mark_needed(all, called->text, user);
        }
    }
}

static const char *join_needed(pb_arena *arena, prelude *all, span head, span body, int32_t user) {
    pb_text text = {.arena = arena};
    mark_needed(all, body, user);
    pb_append(&text, head.start, length_of(head));
    PB_EACH (each, all->declarations) {
        if (!each->function.start || each->user == user) {
            pb_append(&text, each->text.start, length_of(each->text));
            pb_append(&text, "\n", 1);
        }
    }
    pb_append(&text, body.start, length_of(body));
    return pb_text_string(&text);
}

/* ---- Kernels that share a prelude ---- */

typedef struct kernel {
    const char **source;
    span head, prelude, body;
} kernel;

typedef PB_VECTOR(kernel) kernel_vector;

/* The macro that a line defines, or nothing. */
static span macro_of(span line) {
    static const char directive[] = "#define ";
    if (!starts_with(line.start, directive)) {
        return (span){line.start, line.start};
    }
    line.start += strlen(directive);
    return next_word(&line);
}

static pb_map words_in_conditions(pb_arena *arena, span text) {
    pb_map words = {0};
    for (span line; length_of(line = next_line(&text)) > 0;) {
        bool is_condition = starts_with(line.start, "#if") || starts_with(line.start, "#elif");
        for (span word; is_condition && length_of(word = next_word(&line)) > 0;) {
            pb_map_set(arena, &words, word.start, length_of(word), true);
        }
    }
    return words;
}

/* The prelude, after the lines of the head that it depends on. */
static void write_prelude(pb_text *text, span head, span files) {
    pb_map conditions = words_in_conditions(text->arena, files);
    for (span line; length_of(line = next_line(&head)) > 0;) {
        span macro = macro_of(line);
        if (pb_map_get(&conditions, macro.start, length_of(macro), false)) {
            pb_append(text, line.start, length_of(line));
        }
    }
    pb_append(text, files.start, length_of(files));
}

static void append_part(pb_text *text, span part) {
    pb_append(text, part.start, length_of(part));
    pb_print(text, "\n" BORDER "\n");
}

static void end_macros(pb_text *text, span part) {
    for (span line; length_of(line = next_line(&part)) > 0;) {
        span macro = macro_of(line);
        if (length_of(macro) > 0) {
            pb_print(text, "#undef %.*s\n", (int)length_of(macro), macro.start);
        }
    }
}

static span next_part(pb_arena *arena, const char **rest) {
    span part = {*rest, strstr(*rest, BORDER)};
    PB_ASSERT(arena, part.end);
    *rest = part.end + strlen(BORDER);
    return part;
}

static void prune_together(pb_arena *arena, const pb_target *target, kernel_vector kernels) {
    pb_text text = {.arena = arena};
    write_prelude(&text, kernels.items[0].head, kernels.items[0].prelude);
    pb_print(&text, "\n" BORDER "\n");
    PB_EACH (each, kernels) {
        append_part(&text, each->head);
        append_part(&text, each->body);
        end_macros(&text, each->head);
        end_macros(&text, each->body);
    }
    pb_buffer output;
    pb_raise_if(arena, pb_cpu_preprocess(target, pb_text_string(&text), &output));
    text.size = 0;
    pb_append(&text, pb_adopt(arena, output.data), output.size);

    const char *rest = pb_text_string(&text);
    prelude all = read_prelude(arena, next_part(arena, &rest));
    for (int32_t i = 0; i < kernels.count; i++) {
        span head = next_part(arena, &rest);
        span body = next_part(arena, &rest);
        *kernels.items[i].source = join_needed(arena, &all, head, body, i + 1);
    }
}

/* A user's source stays whole, so that the compiler's messages quote it as it was written. */
void pb_cpu_prune(pb_arena *arena, const pb_target *target, const char **sources, int32_t count) {
    pb_text key = {.arena = arena};
    pb_map group_numbers = {0};
    kernel_vector *groups = PB_NEW(arena, kernel_vector, count);
    for (int32_t i = 0; i < count; i++) {
        const char *source = sources[i];
        const char *start = strstr(source, PB_PRELUDE_MARK);
        const char *end = strstr(source, PB_HOOKS_MARK);
        if (!start || !end || strstr(end, PB_USER_SOURCE_MARK)) {
            continue;
        }
        kernel next = {&sources[i], {source, start}, {start, end}, {end, end + strlen(end)}};
        key.size = 0;
        write_prelude(&key, next.head, next.prelude);
        int64_t group =
            pb_map_get(&group_numbers, key.data, key.size, (int64_t)group_numbers.count);
        pb_map_set(arena, &group_numbers, key.data, key.size, group);
        PB_PUSH(arena, groups[group], next);
    }
    for (size_t group = 0; group < group_numbers.count; group++) {
        prune_together(arena, target, groups[group]);
    }
}
