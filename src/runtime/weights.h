/* Making a program's constants from weights: when it is compiled, and when weights are bound. */
#ifndef PB_RUNTIME_WEIGHTS_H
#define PB_RUNTIME_WEIGHTS_H

#include "base/options.h"
#include "platform/file.h"
#include "runtime/program.h"
#include "serialize/safetensors.h"

/* Where a weight's elements are. Without a source, the weight is not given. */
typedef struct pb_supply {
    const pb_source *source;
    uint64_t offset;
    pb_mappings mappings; /* in which the source may lie. Its pages are dropped once it is read */
} pb_supply;

/* `supplies` has a place for each of the program's weights. This makes anew, in the program's own
 * memory, each constant that a given weight goes into, and leaves the others as they are. Every
 * input of a recipe that it follows must be given or stored. Of the options, it reads only those
 * for threads and progress. */
void pb_constants_make(pb_arena *arena, pb_program *program, const pb_supply *supplies,
                       const pb_options *options);

/* A derived program with the constants that one of an unpacked program's targets reads. */
pb_program *pb_constants_prepare(pb_arena *arena, const pb_program *unpacked,
                                 const pb_program_target *target);

/* The derived program that pb_program_bind gives, for options that have been verified. */
pb_program *pb_weights_bind(pb_arena *arena, const pb_program *program, const pb_options *options);

/* Fails unless a tensor has the type and shape of a weight or variable, which `kind` says. */
void pb_require_match(pb_arena *arena, const pb_port *port, const int64_t *shape, const char *kind,
                      const pb_stored_tensor *tensor);

#endif
