/* The manifest: all of a program but its code and weights, which it names by section. */
#ifndef PB_SERIALIZE_MANIFEST_H
#define PB_SERIALIZE_MANIFEST_H

#include "runtime/program.h"
#include "serialize/format.h"

/* A module or constant of the program, and the section that holds it. */
typedef struct pb_section_use {
    pb_bytes *bytes;
    pb_section_kind kind;
    int32_t section;
} pb_section_use;

typedef struct pb_manifest {
    pb_arena *scratch;
    pb_program *program;
    pb_section_vector sections;
    PB_VECTOR(pb_section_use) uses;

    /* When writing: adds a use, and its section if that is new, and gives the section's number. */
    int32_t (*place)(struct pb_manifest *manifest, pb_section_use use);
} pb_manifest;

/* The text, in the scratch arena. The program is only read. */
pb_bytes pb_manifest_write(pb_manifest *manifest);

/* Fills an empty program, in its own arena, but for the bytes of its modules and constants. It
 * checks only the form: what the numbers mean is for the caller to check. */
void pb_manifest_read(pb_manifest *manifest, pb_bytes text);

#endif
