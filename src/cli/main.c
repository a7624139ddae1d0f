/* The pb command. Apart from the helpers of src/base and src/platform, it is written
 * against the public API, so whatever it does, any program can. docs/command.md is its manual. */
#include <stdio.h>
#include <string.h>

#include "arguments.h"
#include "table.h"

static const command commands[] = {
    {"compile", COMPILE, "MODEL", "-o",
     "Compiles ONNX, GGUF, a Hugging Face folder or pb's text form.", compile_command},
    {"run", RUN, "ARTIFACT", "--output-dir", "Runs an artifact on tensor files.", run_command},
    {"bench", BENCH, "ARTIFACT", NULL, "Times an artifact, on random inputs where none are given.",
     bench_command},
    {"inspect", INSPECT, "ARTIFACT_OR_MODEL", NULL,
     "Describes an artifact or a model, and runs none of it.", inspect_command},
    {"check", CHECK, "MODEL", NULL, "Compares the compiled model with the reference interpreter.",
     check_command},
    {"devices", DEVICES, NULL, NULL, "Lists this machine's devices.", devices_command},
};

static const char *command_names(void) {
    const char *names = commands[0].name;
    for (int32_t i = 1; i < PB_COUNT(commands); i++) {
        names = format_text("%s, %s", names, commands[i].name);
    }
    return names;
}

static const command *find_command(const char *name) {
    for (int32_t i = 0; i < PB_COUNT(commands); i++) {
        if (strcmp(commands[i].name, name) == 0) {
            return &commands[i];
        }
    }
    fail_usage("there is no command \"%s\"; the commands are %s", name, command_names());
}

static void print_help(void) {
    puts("usage: pb COMMAND [ARGUMENTS]\n");
    table rows = {"ll"};
    for (int32_t i = 0; i < PB_COUNT(commands); i++) {
        add_row(&rows, commands[i].name, commands[i].summary);
    }
    print_table(&rows);
    puts("\n\"pb COMMAND --help\" lists a command's flags.");
}

static void print_manual(void) {
    printf(".TH PB 1 \"\" \"pb %s\"\n.SH NAME\npb \\- compile, run and inspect tensor programs\n"
           ".SH SYNOPSIS\n.B pb\n.I COMMAND\n[ARGUMENTS]\n.SH COMMANDS\n",
           pb_version());
    for (int32_t i = 0; i < PB_COUNT(commands); i++) {
        print_manual_section(&commands[i]);
    }
    puts(".SH EXIT STATUS\n0 for success, 1 for a failure, and 2 for a wrong call.");
}

static void dispatch(void *data) {
    char **words = data;
    if (!words[0] || !words[1]) {
        fail_usage("give a command: %s. \"pb --help\" describes them.", command_names());
    }
    if (strcmp(words[1], "help") == 0 || strcmp(words[1], "--help") == 0 ||
        strcmp(words[1], "-h") == 0) {
        print_help();
    } else if (strcmp(words[1], "--man") == 0) {
        print_manual();
    } else if (strcmp(words[1], "--version") == 0) {
        printf("pb %s\n", pb_version());
    } else {
        const command *chosen = find_command(words[1]);
        arguments call = parse_arguments(chosen, words + 2);
        chosen->run(&call);
    }
}

int main(int count, char **words) {
    (void)count;
    require(pb_try(&command_arena, dispatch, (void *)words));
    finish();
}
