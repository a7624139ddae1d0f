/* A sequence as a GPU graph: a node for each record that has work. Between two barriers, edges come
 * from the steps' `after` lists, so that independent work runs side by side. A branch or a loop is
 * its decision and then a conditional node, whose bodies are graphs of their own.
 *
 * An edge that others imply is left out. That turns a residual network into a plain chain, which
 * is what a driver runs fastest. It is sound for kernels that start early too, since each waits
 * for its own predecessors before it ends. */
#include <stdlib.h>

#include "gpu/run/sequence.h"

enum {
    /* Building a graph takes as long as several runs of its steps, so it waits for signs of use. */
    STEADY_RUNS = 8
};

/* Sets of a sequence's steps, one bit a step. */
typedef struct step_sets {
    uint64_t *bits;
    size_t words; /* in each */
} step_sets;

static uint64_t *set_at(step_sets sets, int32_t number) {
    return sets.bits + (size_t)number * sets.words;
}

static bool set_has(const uint64_t *set, int32_t step) {
    return set[step / 64] >> step % 64 & 1;
}

static void set_add_all(step_sets sets, uint64_t *set, const uint64_t *others) {
    for (size_t i = 0; i < sets.words; i++) {
        set[i] |= others[i];
    }
}

/* ---- Building ---- */

/* One graph, or one body, as far as it has been built. */
typedef struct builder {
    const pb_gpu_image *image;
    void *graph;

    /* What comes after the next barrier must follow: a conditional node, or else those of some
     * records that nothing follows yet. */
    void *conditional;
    const pb_gpu_record *last;
    int32_t last_count;
} builder;

static int join(const builder *state, const pb_gpu_record *from, const pb_gpu_record *to) {
    bool early = from->work.function && to->work.traits.starts_early;
    return state->image->vendor->add_edge(state->graph, from->node, to->node, early);
}

static int join_across_barrier(const builder *state, const pb_gpu_record *to) {
    if (state->conditional) {
        return state->image->vendor->add_edge(state->graph, state->conditional, to->node, false);
    }
    int status = 0;
    for (int32_t i = 0; status == 0 && i < state->last_count; i++) {
        const pb_gpu_record *from = &state->last[i];
        status = from->is_empty || from->is_followed ? 0 : join(state, from, to);
    }
    return status;
}

/* Set k of `ancestors` gets all the records that must end before record k starts. */
static void find_ancestors(const pb_gpu_record *records, int32_t count, step_sets ancestors) {
    for (int32_t step = 0; step < count; step++) {
        uint64_t *set = set_at(ancestors, step);
        PB_EACH (after, records[step].step->after) {
            int32_t earlier = *after - records->position;
            if (earlier >= 0 && earlier < step) {
                set[earlier / 64] |= UINT64_C(1) << earlier % 64;
                set_add_all(ancestors, set, set_at(ancestors, earlier));
            }
        }
    }
}

/* Going back from a record, each ancestor with a node gets an edge, unless one that got an edge
 * already comes after it. `implied` is an empty set to work in. */
static int add_edges(const builder *state, pb_gpu_record *records, step_sets ancestors,
                     uint64_t *implied, int32_t step) {
    bool is_first = true;
    for (int32_t earlier = step - 1; earlier >= 0; earlier--) {
        if (!set_has(set_at(ancestors, step), earlier) || set_has(implied, earlier) ||
            records[earlier].is_empty) {
            continue;
        }
        set_add_all(ancestors, implied, set_at(ancestors, earlier));
        records[earlier].is_followed = true;
        is_first = false;
        int status = join(state, &records[earlier], &records[step]);
        if (status != 0) {
            return status;
        }
    }
    return is_first ? join_across_barrier(state, &records[step]) : 0;
}

/* Adds the records from one barrier to the next. */
static int add_unordered(builder *state, pb_gpu_record *records, int32_t count) {
    const pb_gpu_image *image = state->image;
    step_sets sets = {.words = (size_t)count / 64 + 1}; /* ancestors, then those to work in */
    sets.bits = calloc(2 * (size_t)count * sets.words, sizeof *sets.bits);
    if (!sets.bits) {
        return PB_GPU_OUT_OF_MEMORY;
    }
    find_ancestors(records, count, sets);
    int status = 0;
    bool has_work = false;
    for (int32_t i = 0; status == 0 && i < count; i++) {
        pb_gpu_record *record = &records[i];
        record->node = NULL;
        record->is_stale = record->is_followed = false;
        if (!record->is_empty) {
            has_work = true;
            status =
                image->vendor->add_node(state->graph, image->context, &record->work, &record->node);
            status = status ? status : add_edges(state, records, sets, set_at(sets, count + i), i);
        }
    }
    free(sets.bits);
    if (has_work) {
        *state = (builder){image, state->graph, NULL, records, count};
    }
    return status;
}

/* Gives the decisions of a branch or a loop the handle of the node that it is about to get. */
static int create_handle(const pb_gpu_image *image, void *graph, pb_gpu_record *decision) {
    uint64_t handle = 0;
    int status = image->conditionals->create_handle(graph, image->context, &handle);
    pb_gpu_record_set_handle(decision, handle);
    if (decision->step->kind == PB_STEP_LOOP) {
        pb_gpu_record_set_handle(decision + decision->lengths[0], handle);
    }
    return status;
}

static int add_records(builder *state, pb_gpu_record *records, int32_t count);

/* Adds the conditional node that follows a decision's own, and fills its bodies. */
static int add_conditional(builder *state, pb_gpu_record *decision) {
    const pb_gpu_image *image = state->image;
    int32_t body_count = decision->step->kind == PB_STEP_LOOP ? 1 : 2;
    void *bodies[2];
    int status =
        image->conditionals->add_node(state->graph, image->context, decision->decision.handle,
                                      body_count, &state->conditional, bodies);
    status = status
                 ? status
                 : image->vendor->add_edge(state->graph, decision->node, state->conditional, false);
    pb_gpu_record *records = decision + 1;
    for (int32_t i = 0; status == 0 && i < body_count; records += decision->lengths[i++]) {
        status = add_records(&(builder){image, bodies[i]}, records, decision->lengths[i]);
    }
    return status;
}

static int add_records(builder *state, pb_gpu_record *records, int32_t count) {
    int status = 0;
    for (int32_t first = 0, end = 0; status == 0 && first < count; first = end) {
        pb_gpu_record *record = &records[first];
        end = first + pb_gpu_record_length(record);
        if (record->decision.is_first) {
            status = create_handle(state->image, state->graph, record);
            status = status ? status : add_unordered(state, record, 1);
            status = status ? status : add_conditional(state, record);
            continue;
        }
        while (end < count && !records[end].is_barrier) {
            end++;
        }
        status = add_unordered(state, record, end - first);
    }
    return status;
}

pb_error *pb_gpu_capture_conditional(const pb_gpu_image *image, pb_gpu_record *decision,
                                     void *stream) {
    const pb_gpu_conditionals *calls = image->conditionals;
    builder state = {image};
    int status = calls->find_capture(stream, &state.graph, &decision->node);
    status = status ? status : create_handle(image, state.graph, decision);
    status = status ? status : image->vendor->launch(&decision->work, stream);
    status = status ? status : calls->find_capture(stream, &state.graph, &decision->node);
    status = status ? status : add_conditional(&state, decision);
    status = status ? status : calls->resume_capture(stream, state.conditional);
    return pb_gpu_check(image->vendor, status, "capture a branch or a loop");
}

void pb_gpu_drop_graph(const pb_gpu_image *image, pb_gpu_sequence *sequence) {
    if (sequence->executable) {
        image->calls->destroy_executable(sequence->executable);
    }
    if (sequence->graph) {
        image->calls->destroy_graph(sequence->graph);
    }
    sequence->executable = NULL;
    sequence->graph = NULL;
}

static pb_error *build_graph(const pb_gpu_image *image, pb_gpu_sequence *sequence) {
    sequence->is_restructured = false;
    int status = image->calls->create_graph(&sequence->graph, 0);
    builder state = {image, sequence->graph};
    status = status ? status : add_records(&state, sequence->records, sequence->count);
    status = status ? status : image->calls->instantiate(&sequence->executable, sequence->graph, 0);
    if (status != 0) {
        pb_gpu_drop_graph(image, sequence);
    }
    return pb_gpu_check(image->vendor, status, "build a graph of kernels");
}

/* ---- Running ---- */

/* False if the graph must be built again: a step has gained or lost its work, or the driver
 * refuses the change, as it does when a copy moves to another kind of memory. */
static bool patch_graph(const pb_gpu_image *image, pb_gpu_sequence *sequence) {
    for (int32_t i = 0; i < sequence->count; i++) {
        pb_gpu_record *record = &sequence->records[i];
        if (!record->is_stale) {
            continue;
        }
        if (record->is_empty != !record->node) {
            return false;
        }
        if (record->node && image->vendor->update_node(sequence->executable, image->context,
                                                       record->node, &record->work) != 0) {
            return false;
        }
        record->is_stale = false;
    }
    return true;
}

/* For a graph that cannot be patched: whether its records have changed in the last few runs. */
static bool is_unsteady(pb_gpu_sequence *sequence) {
    if (sequence->is_restructured) {
        sequence->is_restructured = false;
        sequence->runs_until_rebuild = STEADY_RUNS;
    }
    for (int32_t i = 0; i < sequence->count; i++) {
        if (sequence->records[i].is_stale) {
            sequence->records[i].is_stale = false;
            sequence->runs_until_rebuild = STEADY_RUNS;
        }
    }
    return sequence->runs_until_rebuild > 0;
}

/* Runs the steps in place of a graph that is out of date, and at last drops that. ROCm 6.0 and 6.1
 * free a destroyed graph even while it runs, hence the wait. */
static pb_error *run_around_graph(const pb_gpu_image *image, pb_gpu_sequence *sequence,
                                  void *stream) {
    if (sequence->runs_until_rebuild == 1) {
        PB_RETURN_IF_ERROR(
            pb_gpu_check(image->vendor, image->calls->wait_for_stream(stream), "finish the work"));
        pb_gpu_drop_graph(image, sequence);
    }
    sequence->runs_until_rebuild--;
    return pb_gpu_run_steps(image, sequence, stream);
}

pb_error *pb_gpu_run_graph(const pb_gpu_image *image, pb_gpu_sequence *sequence, void *stream) {
    if (sequence->executable && image->vendor->update_node) {
        if (sequence->is_restructured || !patch_graph(image, sequence)) {
            pb_gpu_drop_graph(image, sequence);
        }
    } else if (sequence->executable && is_unsteady(sequence)) {
        return run_around_graph(image, sequence, stream);
    }
    if (!sequence->executable) {
        PB_RETURN_IF_ERROR(build_graph(image, sequence));
    }
    return pb_gpu_check(image->vendor, image->calls->launch_graph(sequence->executable, stream),
                        "run the kernels");
}
