/* The command line. One table gives each flag's commands, its help and its option key. */
#ifndef PB_CLI_ARGUMENTS_H
#define PB_CLI_ARGUMENTS_H

#include "description.h"
#include "support.h"

/* The commands, and the library's calls that take options, as masks. */
enum {
    COMPILE = 1,
    RUN = 2,
    BENCH = 4,
    INSPECT = 8,
    CHECK = 16,
    DEVICES = 32
};
enum {
    FOR_IMPORT = 1,
    FOR_COMPILE = 2,
    FOR_LOAD = 4,
    FOR_CONTEXT = 8
};

typedef struct setting {
    const struct flag *flag;
    const char *value;
} setting;

typedef struct arguments {
    const char *path; /* the model or the artifact */
    setting *settings;
    size_t setting_count;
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

/* All of its values, followed by NULL. */
const char **flag_values(const arguments *call, const char *name);

/* A value of the form NAME=VALUE. Of several "=", the one that splits it is the last that follows
 * the name of a described tensor, or else the last before the path of a file, or else the last. */
typedef struct binding {
    const char *name;
    const char *value;
} binding;

/* The flag's values, followed by one with no name. Only the first lets a name come twice. `tensors`
 * is NULL where they are not known yet. */
const binding *repeated_bindings(const arguments *call, const char *name, const cJSON *tensors);
const binding *flag_bindings(const arguments *call, const char *name, const cJSON *tensors);

pb_options *new_options(void);

/* The flags that are options of the calls in `uses`. */
pb_options *options_from_flags(const arguments *call, unsigned uses);

/* One a file. */
void compile_command(const arguments *call);
void run_command(const arguments *call);
void bench_command(const arguments *call);
void inspect_command(const arguments *call);
void check_command(const arguments *call);
void devices_command(const arguments *call);

#endif
