/* The results of layout, fusion and memory planning as text, for people. Nothing parses it back.
 * A value is %7, by its place in the target's graph, and a storage is named for its region. */
#ifndef PB_COMPILE_EXPLAIN_H
#define PB_COMPILE_EXPLAIN_H

#include "base/text.h"
#include "fuse/fuse.h"
#include "memory/memory.h"

void pb_explain_layout(pb_text *text, const pb_graph *graph, const pb_layout_plan *layout);
void pb_explain_fusion(pb_text *text, const pb_fusion *fusion);
void pb_explain_schedule(pb_text *text, pb_schedule *schedule);
void pb_explain_memory(pb_text *text, const pb_schedule *schedule, const pb_memory_plan *plan);

/* A label as a line comment, with nothing in it that could end or continue the line. */
const char *pb_as_comment(pb_arena *arena, const char *label);

#endif
