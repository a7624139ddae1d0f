/* Parses flags as "--name value" or "--name=value", in any order, until "--". The library checks
 * the values of its own options; a flag's name gives the option's key. */
#include "arguments.h"

#include <stdio.h>
#include <string.h>

#include "table.h"

typedef struct flag {
    const char *name;
    const char *value; /* its form, or NULL if it takes none */
    unsigned commands;
    unsigned use; /* the call whose option it is, or 0 if the command itself reads it */
    const char *help;
} flag;

enum {
    COMPILING = COMPILE | CHECK,
    RUNNING = RUN | BENCH | CHECK
};

static const flag flags[] = {
    {"-o", "OUT.pbart", COMPILE, 0, "where to save the artifact"},
    {"--emit", "FORM", COMPILE, 0, "artifact (the default), or lib: -o libNAME.a, with NAME.h"},
    {"--output-dir", "DIR", RUN, 0, "where to write 0.npy, 1.npy, ..."},
    {"--target", "TARGET", COMPILING, PB_FOR_COMPILE,
     "cpu (the default), cpu:x86-64-v3, cuda, cuda:sm_90, hip:gfx942, portable, ...; repeatable"},
    {"--precision", "PRECISION", COMPILING, PB_FOR_COMPILE, "f32 (the default), tf32, f16 or bf16"},
    {"--accumulate", "TYPE", COMPILING, PB_FOR_COMPILE,
     "f32 (the default), or f16 for products of f16"},
    {"--keep", "PATTERN", COMPILING, PB_FOR_COMPILE, "layers that stay f32, by name; repeatable"},
    {"--quantize", "MODE", COMPILING, PB_FOR_COMPILE,
     "int8-weights, int4-weights, int8-dynamic, int4-dynamic, int8 or fp8"},
    {"--group-size", "N", COMPILING, PB_FOR_COMPILE,
     "weights that share a scale: 16, 32, 64 or 128; by default 32 for int4, else 64"},
    {"--sample", "INPUT=FILE", COMPILING, 0, "a typical input, for --quantize; repeatable"},
    {"--model-format", "FORMAT", COMPILING | INSPECT, PB_FOR_IMPORT,
     "onnx, or text; a model may hold native code only with text, or with a name in .txt"},
    {"--data-folder", "DIR", COMPILING | INSPECT, PB_FOR_IMPORT,
     "a folder that a model's external data may be linked into"},
    {"--shape", "INPUT=1x3x224x224", COMPILING | INSPECT, PB_FOR_IMPORT, "fix an input's shape"},
    {"--shape", "INPUT=1x3x224x224", BENCH, 0, "the shape of a random input"},
    {"--dim", "NAME=N|MIN:TYPICAL:MAX", COMPILING | INSPECT, PB_FOR_IMPORT,
     "fix or bound a symbolic dimension"},
    {"--constant", "INPUT=FILE|NUMBERS", COMPILING | INSPECT, 0, "fix an input's value"},
    {"--layout", "NAME=ORDER", COMPILING | INSPECT, PB_FOR_IMPORT,
     "the order of an input's or output's axes in memory, such as 0,2,3,1"},
    {"--state", "INPUT=OUTPUT", COMPILING | INSPECT, PB_FOR_IMPORT,
     "make a variable of an input and the output that feeds it; each may have a *"},
    {"--output", "NAME", COMPILING | INSPECT, PB_FOR_IMPORT,
     "keep only these outputs, or values inside the model, by name or pattern; repeatable"},
    {"--seed", "N", COMPILING | INSPECT, PB_FOR_IMPORT, "where a model's random numbers start"},
    {"--kv-cache", "TYPE", COMPILING | INSPECT, PB_FOR_IMPORT,
     "f32 (the default), f16 or bf16, for a checkpoint's keys and values"},
    {"--in-place", "INPUT=OUTPUT", COMPILING, PB_FOR_COMPILE,
     "compute an output by changing an input, if a run gives both one address"},
    {"--ops", "FILE", COMPILING | INSPECT, PB_FOR_IMPORT,
     "definitions of ops that pb lacks; repeatable"},
    {"--weights", "KIND", COMPILE, PB_FOR_COMPILE, "stored, replaceable, external or unpacked"},
    {"--save-weights", "FILE", COMPILE, PB_FOR_COMPILE, "write the weights as safetensors"},
    {"--cc", "COMPILER", COMPILING, PB_FOR_COMPILE, "the C compiler for CPU kernels"},
    {"--tune", NULL, COMPILING, PB_FOR_COMPILE,
     "time the best few kernels on this machine's device"},
    {"--dump", "DIR", COMPILING, PB_FOR_COMPILE,
     "write the graph after each pass, and the kernels"},
    {"--input", "NAME=FILE", RUNNING, 0,
     "an input, from a .npy or an ONNX .pb file, or one number; repeatable"},
    {"--weights", "FILE", RUN | BENCH, PB_FOR_LOAD,
     "take weights from a safetensors file, or the index of its shards; repeatable"},
    {"--ignore-extra-weights", NULL, RUN | BENCH, PB_FOR_LOAD,
     "skip weights that the artifact lacks"},
    {"--entry", "NAME", RUN | BENCH, 0, "the entry point; the default is the first"},
    {"--device", "DEVICE", RUNNING, PB_FOR_CONTEXT, "auto (the default), cpu, cuda:0, hip:0, ..."},
    {"--threads", "N", RUNNING, PB_FOR_LOAD | PB_FOR_CONTEXT, "CPU threads"},
    {"--profile", NULL, BENCH, 0, "also time each kernel"},
    {"--trace", "FILE", BENCH, 0, "write the kernels' times as a Chrome trace"},
    {"--json", NULL, BENCH | INSPECT | DEVICES, 0, "print JSON"},
    {"--dot", NULL, INSPECT, 0, "print the graph for Graphviz"},
};

static const flag *find_flag(unsigned commands, const char *name, size_t length) {
    for (const flag *f = flags; f < flags + PB_COUNT(flags); f++) {
        if ((f->commands & commands) && strncmp(f->name, name, length) == 0 && !f->name[length]) {
            return f;
        }
    }
    return NULL;
}

static const char *flag_form(const flag *f) {
    return f->value ? format_text("%s %s", f->name, f->value) : f->name;
}

static const char *usage(const command *chosen) {
    const char *text = format_text("usage: pb %s", chosen->name);
    if (chosen->operand) {
        text = format_text("%s %s", text, chosen->operand);
    }
    if (chosen->required) {
        const flag *f = find_flag(chosen->mask, chosen->required, strlen(chosen->required));
        text = format_text("%s %s", text, flag_form(f));
    }
    return format_text("%s [FLAGS]", text);
}

static _Noreturn void print_help(const command *chosen) {
    printf("%s\n\n%s\n\n", usage(chosen), chosen->summary);
    table rows = {"ll"};
    for (const flag *f = flags; f < flags + PB_COUNT(flags); f++) {
        if (f->commands & chosen->mask) {
            add_row(&rows, flag_form(f), f->help);
        }
    }
    print_table(&rows);
    finish();
}

/* A line of roff, in which a hyphen would be no minus sign. */
static void print_roff(const char *text) {
    for (const char *letter = text; *letter; letter++) {
        printf("%s%c", *letter == '-' ? "\\" : "", *letter);
    }
    putchar('\n');
}

void print_manual_section(const command *chosen) {
    print_roff(format_text(".SS %s", usage(chosen) + strlen("usage: ")));
    print_roff(chosen->summary);
    for (const flag *f = flags; f < flags + PB_COUNT(flags); f++) {
        if (f->commands & chosen->mask) {
            print_roff(format_text(".TP\n.B %s\n%s", flag_form(f), f->help));
        }
    }
}

static _Noreturn void refuse(const command *chosen, const char *problem) {
    fail_usage("%s\n%s\n\"pb %s --help\" lists the flags.", problem, usage(chosen), chosen->name);
}

static _Noreturn void refuse_flag(const command *chosen, const char *name) {
    const char *known[PB_COUNT(flags)];
    int32_t count = 0;
    for (const flag *f = flags; f < flags + PB_COUNT(flags); f++) {
        if (f->commands & chosen->mask) {
            known[count++] = f->name;
        }
    }
    const char *nearest = pb_nearest_word(name, known, count);
    refuse(chosen, format_text("%s has no flag %s%s", chosen->name, name,
                               nearest ? format_text("; did you mean %s?", nearest) : ""));
}

/* Leaves *cursor at the last word that it took. */
static setting parse_flag(const command *chosen, char ***cursor) {
    const char *word = **cursor;
    size_t length = strcspn(word, "=");
    const flag *f = find_flag(chosen->mask, word, length);
    if (!f) {
        refuse_flag(chosen, format_text("%.*s", (int)length, word));
    }
    if (!f->value && word[length]) {
        refuse(chosen, format_text("%s takes no value", f->name));
    }
    if (!f->value) {
        return (setting){f, "1"};
    }

    const char *value = word[length] ? word + length + 1 : *++*cursor;
    if (!value || !*value) {
        refuse(chosen, format_text("%s needs a value: %s", f->name, flag_form(f)));
    }
    const char *equals = strrchr(value, '=');
    if (strchr(f->value, '=') && (!equals || equals == value || !equals[1])) {
        refuse(chosen, format_text("%s takes %s, not \"%s\"", f->name, f->value, value));
    }
    return (setting){f, value};
}

arguments parse_arguments(const command *chosen, char **words) {
    arguments call = {0};
    bool flags_ended = false;
    for (char **word = words; *word; word++) {
        if (flags_ended || **word != '-') {
            if (call.path || !chosen->operand) {
                refuse(chosen, format_text("\"%s\" is one argument too many", *word));
            }
            call.path = *word;
        } else if (strcmp(*word, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
            print_help(chosen);
        } else {
            PB_PUSH(&command_arena, call.settings, parse_flag(chosen, &word));
        }
    }
    if (chosen->operand && !call.path) {
        refuse(chosen, format_text("%s is missing", chosen->operand));
    }
    if (chosen->required && !flag_value(&call, chosen->required)) {
        refuse(chosen, format_text("%s is missing", chosen->required));
    }
    return call;
}

const char *flag_value(const arguments *call, const char *name) {
    text_vector values = flag_values(call, name);
    return values.count > 0 ? values.items[values.count - 1] : NULL;
}

text_vector flag_values(const arguments *call, const char *name) {
    text_vector values = {0};
    PB_EACH (given, call->settings) {
        if (strcmp(given->flag->name, name) == 0) {
            PB_PUSH(&command_arena, values, given->value);
        }
    }
    return values;
}

static void release_options(void *options) {
    pb_options_free(options);
}

/* The key of --save-weights is save_weights. */
static const char *option_key(const flag *f) {
    char *key = pb_duplicate_string(&command_arena, f->name + strlen("--"));
    for (char *dash = strchr(key, '-'); dash; dash = strchr(dash, '-')) {
        *dash = '_';
    }
    return key;
}

pb_options *options_from_flags(const arguments *call, unsigned uses) {
    pb_options *options = pb_options_create();
    pb_defer(&command_arena, release_options, options);
    show_progress(options);
    PB_EACH (given, call->settings) {
        if (given->flag->use & uses) {
            pb_options_set(options, option_key(given->flag), given->value);
        }
    }
    return options;
}
