/* The files of a model: its own, and those beside it that hold its weights. */
#ifndef PB_IMPORT_MODEL_FILES_H
#define PB_IMPORT_MODEL_FILES_H

#include "base/map.h"
#include "base/vector.h"

/* Start one as `pb_model_files files = {.arena = arena, .path = path}`. Contents stay mapped until
 * the arena is released. */
typedef struct pb_model_files {
    pb_arena *arena;
    const char *path;
    PB_VECTOR(pb_bytes) opened;
    pb_map opened_positions; /* by location */
} pb_model_files;

/* Fails, naming the cause, if the contents are something that is often mistaken for a model. */
void pb_refuse_stand_in(pb_arena *arena, pb_bytes contents);

/* The file at a location relative to the model's folder, which it must not leave. */
pb_bytes pb_model_files_open(pb_model_files *files, const char *location);

#endif
