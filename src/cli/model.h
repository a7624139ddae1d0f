/* Opening the two kinds of file that the commands take. */
#ifndef PB_CLI_MODEL_H
#define PB_CLI_MODEL_H

#include "arguments.h"
#include "description.h"

/* The flags that pb_import takes, with the files of --constant read. */
pb_options *import_options(const arguments *call);
pb_options *compile_options(const arguments *call, unsigned other_uses);

const pb_graph *import_model(const char *path, const pb_options *options);
const pb_program *load_artifact(const char *path, const pb_options *options);
const pb_program *keep_program(pb_program *program);

cJSON *describe_graph(const pb_graph *graph);
cJSON *describe_program(const pb_program *program);

/* The items' names, quoted and separated by commas, or "none". */
const char *names_of(const cJSON *list);

/* What a flag such as --input gives for each input of a described entry point, or NULL where it
 * gives nothing. A name that is not an input's is a failure. */
const char **values_by_input(const arguments *call, const char *flag, const cJSON *entry);

#endif
