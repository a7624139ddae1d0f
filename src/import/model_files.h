/* The files of a model: its own, and those beside it that hold its weights. */
#ifndef PB_IMPORT_MODEL_FILES_H
#define PB_IMPORT_MODEL_FILES_H

#include "base/map.h"
#include "platform/file.h"
#include "platform/file_set.h"

/* Contents last until the arena is released. */
typedef struct pb_model_files {
    pb_arena *arena;
    const char *path;        /* NULL for a model in memory */
    const char *data_folder; /* the option, or NULL */
    pb_mappings *mappings;   /* gets those that are mapped, unless it is NULL */
    bool are_mapped;         /* and not copied */
    pb_file_set *read;       /* where to note each file, or NULL */

    PB_VECTOR(pb_bytes) opened;
    pb_map opened_positions; /* by resolved path, so that no spelling makes a second copy */
} pb_model_files;

/* The model's own file. */
pb_bytes pb_model_files_open_model(const pb_model_files *files);

/* Fails, naming the cause, if the contents are something that is often mistaken for a model. */
void pb_refuse_stand_in(pb_arena *arena, pb_bytes contents);

/* The file at a location relative to the model's folder, which it must not leave. */
pb_bytes pb_model_files_open(pb_model_files *files, const char *location);

#endif
