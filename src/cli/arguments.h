/* The command line. One table gives each flag's commands, its help and its option key. */
#ifndef PB_CLI_ARGUMENTS_H
#define PB_CLI_ARGUMENTS_H

#include "base/options.h"
#include "support.h"

/* The commands, as a mask. */
enum {
    COMPILE = 1,
    RUN = 2,
    BENCH = 4,
    INSPECT = 8,
    CHECK = 16,
    DEVICES = 32
};

typedef struct setting {
    const struct flag *flag;
    const char *value;
} setting;

typedef struct arguments {
    const char *path; /* the model or the artifact */
    PB_VECTOR(setting) settings;
} arguments;

typedef struct command {
    const char *name;
    unsigned mask;
    const char *operand;  /* what `path` is, or NULL if it takes none */
    const char *required; /* the flag that it cannot do without, or NULL */
    const char *summary;
    void (*run)(const arguments *call);
} command;

/* `words` follow the command's name, and end with NULL. For --help, prints it and finishes. */
arguments parse_arguments(const command *chosen, char **words);

/* What --help says, as part of a man page. */
void print_manual_section(const command *chosen);

/* A flag's last value, "1" if it takes none, or NULL if it was not given. */
const char *flag_value(const arguments *call, const char *name);

/* All of its values, in order. */
typedef PB_VECTOR(const char *) text_vector;
text_vector flag_values(const arguments *call, const char *name);

/* The flags that are options of the calls in `uses`. */
pb_options *options_from_flags(const arguments *call, unsigned uses);

void compile_command(const arguments *call);
void run_command(const arguments *call);
void bench_command(const arguments *call);
void inspect_command(const arguments *call);
void check_command(const arguments *call);
void devices_command(const arguments *call);

#endif
