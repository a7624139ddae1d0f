/* Language models, from a Hugging Face folder or a GGUF file. The graph gets the entry points of
 * generate/interface.h. */
#ifndef PB_IMPORT_CHECKPOINT_CHECKPOINT_H
#define PB_IMPORT_CHECKPOINT_CHECKPOINT_H

#include "graph/graph.h"
#include "import/model_files.h"

/* `files` has the folder's path. */
void pb_import_folder(pb_graph *graph, pb_model_files files, const pb_options *options);

/* The weights stay in `file`, which must live as long as the graph. */
void pb_import_gguf(pb_graph *graph, pb_bytes file, const pb_options *options);

#endif
