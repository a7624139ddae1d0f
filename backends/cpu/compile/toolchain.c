/* Finds and runs gcc or clang.
 *
 * A compiler is asked what it is by preprocessing a few lines with the flags that kernels will get,
 * which also shows at once whether it can generate code for the machine. Sources go in through
 * standard input and objects are linked by number, so no path reaches the machine code and equal
 * kernels give equal bytes. */
#include "cpu/compile/toolchain.h"

#include <string.h>

#include "base/text.h"
#include "platform/file.h"
#include "platform/folder.h"
#include "platform/process.h"
#include "platform/processor.h"

typedef PB_VECTOR(const char *) word_vector;

static const char *const kernel_flags[] = {
    "-std=gnu11",
    "-O2",
    "-w",
    "-pipe",
    "-fPIC",
    "-ffreestanding",
    "-fvisibility=hidden",
    "-fwrapv",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fno-math-errno", /* or a square root calls libm */
    "-fno-trapping-math",
    "-fno-tree-slp-vectorize", /* gcc 12 turns a lane loop that yields 0 or 1 into 0 or -1 */
    "-fno-stack-protector",
    "-fno-asynchronous-unwind-tables",
    "-fno-ident",
};

/* -z defs turns a stray call to libc into an error here, and not when the artifact is loaded. */
static const char *const link_flags[] = {
    "-shared", "-nostdlib", "-s", "-Wl,-z,defs", "-Wl,-z,noexecstack", "-Wl,--build-id=none",
};

static const char install_advice[] =
    "install gcc or clang (on Debian or Ubuntu: apt install gcc), or name one with the option "
    "\"cc\" or the variable CC";
static const char upgrade_advice[] =
    "it is too old for this processor: choose a lower level, or name gcc 11, clang 12 or a later "
    "one with the option \"cc\" or the variable CC";

static void append_words(pb_arena *arena, word_vector *words, const char *const *more,
                         int32_t limit) {
    for (int32_t i = 0; i < limit && more[i]; i++) {
        PB_PUSH(arena, *words, more[i]);
    }
}

/* Runs the words as a command. Its output is the arena's. */
static pb_outcome run(pb_arena *arena, word_vector words, const char *input, const char *product) {
    PB_PUSH(arena, words, NULL);
    return pb_process_run(arena, &(pb_command){words.items, {input, strlen(input)}, product});
}

/* ---- Finding one ---- */

/* A program, or a program and its arguments as in CC="ccache gcc". Empty if there is none. */
static word_vector find_command(pb_arena *arena, const char *name) {
    word_vector words = {0};
    const char *path = pb_process_find(arena, name);
    if (path) {
        PB_PUSH(arena, words, path);
        return words;
    }
    for (char *rest = pb_duplicate_string(arena, name); rest;) {
        const char *word = pb_next_field(&rest, " \t");
        if (*word) {
            PB_PUSH(arena, words, words.count ? word : pb_process_find(arena, word));
        }
    }
    return words.count && words.items[0] ? words : (word_vector){0};
}

/* The compiler's name and version, or NULL, with what it said in *complaint. */
static const char *identify(pb_arena *arena, word_vector command, const pb_cpu_machine *machine,
                            const char **complaint) {
    const char *probe = pb_format(arena,
                                  "#if !defined(__%s__)\n#error it is for another processor\n"
                                  "#elif defined(__clang__)\npb_compiler __VERSION__\n"
                                  "#elif defined(__GNUC__)\npb_compiler \"gcc \" __VERSION__\n"
                                  "#endif\n",
                                  machine->family);
    append_words(arena, &command, (const char *[]){"-E", "-P", "-x", "c", "-"}, 5);
    pb_outcome outcome = run(arena, command, probe, NULL);
    const char *line = strstr(outcome.output, "pb_compiler \"");
    *complaint = outcome.output[0] ? outcome.output : "it is neither gcc nor clang";
    if (!line || strstr(outcome.output, "error: ")) {
        return NULL;
    }
    pb_text identity = {.arena = arena};
    bool quoted = false;
    for (; *line && *line != '\n'; line++) {
        quoted ^= *line == '"';
        pb_append(&identity, line, quoted && *line != '"');
    }
    return pb_text_string(&identity);
}

static bool is_native(const pb_cpu_machine *machine) {
    return (strcmp(machine->family, "aarch64") == 0) ==
           (strstr(pb_host_architecture(), "aarch64") != NULL);
}

/* Completes the target if the compiler `name` suits it. Otherwise says why not. */
static const char *try_compiler(pb_arena *arena, const char *name, const pb_cpu_machine *machine,
                                pb_target *target) {
    word_vector command = find_command(arena, name);
    if (command.count == 0) {
        return "there is no such program";
    }
    append_words(arena, &command, kernel_flags, PB_COUNT(kernel_flags));
    append_words(arena, &command, machine->flags, PB_COUNT(machine->flags));
    const char *complaint;
    const char *identity = identify(arena, command, machine, &complaint);
    if (!identity && !is_native(machine)) {
        /* One clang serves every processor, once it is told which. */
        const char *ignored;
        PB_PUSH(arena, command, pb_format(arena, "--target=%s-linux-gnu", machine->family));
        identity = identify(arena, command, machine, &ignored);
    }
    if (!identity) {
        return pb_format(arena, "%.*s", (int)strcspn(complaint, "\n"), complaint);
    }

    pb_text key = {.arena = arena};
    pb_print(&key, "%s", identity);
    PB_EACH (word, command) {
        pb_print(&key, "\n%s", *word);
    }
    PB_PUSH(arena, command, NULL);
    pb_cpu_details details = {machine, command.items};
    target->details = pb_duplicate(arena, &details, 1, sizeof details);
    target->toolchain = identity;
    target->cache_key = pb_text_string(&key);
    return NULL;
}

/* gcc and clang both quote a flag that they do not know. */
static const char *advise(const pb_cpu_machine *machine, const char *obstacles) {
    for (int32_t i = 0; i < PB_COUNT(machine->flags) && machine->flags[i]; i++) {
        if (is_native(machine) && strstr(obstacles, machine->flags[i])) {
            return upgrade_advice;
        }
    }
    return install_advice;
}

const char *pb_cpu_find_compiler(pb_arena *arena, const pb_cpu_machine *machine,
                                 const pb_options *options, pb_target *target) {
    /* CC is the compiler for this machine, so it says nothing about another kind. */
    const char *chosen =
        pb_options_get(options, "cc", is_native(machine) ? pb_environment("CC") : NULL);
    if (chosen && chosen[0]) {
        const char *obstacle = try_compiler(arena, chosen, machine, target);
        return obstacle
                   ? pb_format(arena, "the C compiler \"%s\" cannot build for cpu:%s (%s): %s",
                               chosen, machine->architecture, obstacle, advise(machine, obstacle))
                   : NULL;
    }

    const char *cross = pb_format(arena, "%s-linux-gnu-gcc", machine->family);
    const char *names[] = {is_native(machine) ? "cc" : cross, "gcc", "clang"};
    pb_text text = {.arena = arena};
    for (int32_t i = 0; i < PB_COUNT(names); i++) {
        const char *obstacle = try_compiler(arena, names[i], machine, target);
        if (!obstacle) {
            return NULL;
        }
        pb_print(&text, "%s%s: %s", i > 0 ? "; " : "", names[i], obstacle);
    }
    const char *obstacles = pb_text_string(&text);
    return pb_format(arena, "no C compiler on the PATH can build for cpu:%s (%s): %s",
                     machine->architecture, obstacles,
                     is_native(machine)
                         ? advise(machine, obstacles)
                         : pb_format(arena,
                                     "install %s, or name a cross compiler with the option \"cc\"",
                                     cross));
}

/* ---- Running it ---- */

/* The objects are named in a file, since there may be more than a command line holds. */
static const char *write_objects(pb_arena *arena, const char *folder, const pb_bytes *objects,
                                 int32_t count) {
    pb_text list = {.arena = arena};
    for (int32_t i = 0; i < count; i++) {
        if (objects[i].size == 0) {
            continue;
        }
        const char *path = pb_format(arena, "%s/%d.o", folder, i);
        pb_raise_if(arena, pb_file_replace(path, &objects[i], 1, false));
        for (const char *letter = path; *letter; letter++) {
            pb_print(&list, "\\%c", *letter);
        }
        pb_print(&list, "\n");
    }
    const char *path = pb_format(arena, "%s/objects", folder);
    pb_raise_if(arena, pb_file_replace(path, &(pb_bytes){list.data, list.size}, 1, false));
    return pb_format(arena, "@%s", path);
}

/* Takes the source as far as the flag `stop` says, or if that is NULL links the objects. */
static pb_error *build(const pb_target *target, const char *stop, const char *source,
                       const pb_bytes *objects, int32_t count, pb_buffer *result) {
    PB_LOCAL_ARENA(arena);
    PB_CATCH(&arena, error) {
        return error;
    }
    const char *folder = pb_temporary_folder(&arena);
    const char *product = pb_format(&arena, "%s/product", folder);

    const pb_cpu_details *details = target->details;
    word_vector command = {0};
    append_words(&arena, &command, details->command, INT32_MAX);
    append_words(&arena, &command, (const char *[]){"-o", product}, 2);
    if (source) {
        append_words(&arena, &command, (const char *[]){stop, "-P", "-x", "c", "-"}, 5);
    } else {
        append_words(&arena, &command, link_flags, PB_COUNT(link_flags));
        PB_PUSH(&arena, command, write_objects(&arena, folder, objects, count));
    }

    pb_outcome outcome = run(&arena, command, source ? source : "", product);
    if (!outcome.succeeded) {
        return pb_error_new(PB_UNAVAILABLE, "the C compiler %s (%s) %s while %s:\n%.4000s",
                            command.items[0], target->toolchain, outcome.ending,
                            source ? "compiling" : "linking", outcome.output);
    }
    return pb_file_read(product, result);
}

pb_error *pb_cpu_preprocess(const pb_target *target, const char *source, pb_buffer *text) {
    return build(target, "-E", source, NULL, 0, text);
}

pb_error *pb_cpu_compile(const pb_target *target, const char *source, pb_buffer *code) {
    return build(target, "-c", source, NULL, 0, code);
}

pb_error *pb_cpu_link(const pb_target *target, const pb_bytes *codes, int32_t count,
                      pb_buffer *module) {
    return build(target, NULL, NULL, codes, count, module);
}
