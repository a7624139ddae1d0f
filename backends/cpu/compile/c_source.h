/* Reads the C that pb itself generates, as far as finding its declarations needs. */
#ifndef PB_CPU_COMPILE_C_SOURCE_H
#define PB_CPU_COMPILE_C_SOURCE_H

#include "base/vector.h"

typedef struct pb_c_text {
    const char *start, *end;
} pb_c_text;

static inline size_t pb_c_length(pb_c_text text) {
    return (size_t)(text.end - text.start);
}

typedef struct pb_c_declaration {
    pb_c_text text;
    pb_c_text function; /* the name of the static one that it defines; otherwise empty */
} pb_c_declaration;

/* Each takes its result off the front of *rest. At the end, that is empty. Declarations must have
 * been preprocessed. */
pb_c_text pb_c_next_word(pb_c_text *rest);
pb_c_text pb_c_next_line(pb_c_text *rest);
pb_c_declaration pb_c_next_declaration(pb_c_text *rest);

typedef PB_VECTOR(pb_c_text) pb_c_text_vector;

/* The names that preprocessed text declares at file scope, and those that it uses there. */
pb_c_text_vector pb_c_outer_names(pb_arena *arena, pb_c_text text);

#endif
