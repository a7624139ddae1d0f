/* A sequence as a GPU graph: a node for each step that has work, and edges from the steps' `after`
 * lists, so that independent branches run side by side.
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

/* Set k of `ancestors` gets all the steps that must end before step k starts. */
static void find_ancestors(const pb_gpu_sequence *sequence, step_sets ancestors) {
    for (int32_t step = 0; step < sequence->count; step++) {
        uint64_t *set = set_at(ancestors, step);
        PB_EACH (after, sequence->records[step].step->after) {
            int32_t earlier = *after - sequence->first_step;
            if (earlier >= 0 && earlier < step) {
                set[earlier / 64] |= UINT64_C(1) << earlier % 64;
                set_add_all(ancestors, set, set_at(ancestors, earlier));
            }
        }
    }
}

/* Going back from a step, each ancestor with a node gets an edge, unless one that got an edge
 * already comes after it. `implied` is an empty set to work in. */
static int add_edges(const pb_gpu_image *image, const pb_gpu_sequence *sequence,
                     step_sets ancestors, uint64_t *implied, int32_t step) {
    const pb_gpu_record *to = &sequence->records[step];
    for (int32_t earlier = step - 1; earlier >= 0; earlier--) {
        const pb_gpu_record *from = &sequence->records[earlier];
        if (!set_has(set_at(ancestors, step), earlier) || set_has(implied, earlier) ||
            from->is_empty) {
            continue;
        }
        set_add_all(ancestors, implied, set_at(ancestors, earlier));
        bool early = from->work.function && to->work.traits.starts_early;
        int status = image->vendor->add_edge(sequence->graph, from->node, to->node, early);
        if (status != 0) {
            return status;
        }
    }
    return 0;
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
    int32_t count = sequence->count;
    step_sets sets = {.words = (size_t)count / 64 + 1}; /* ancestors, then those to work in */
    sets.bits = calloc(2 * (size_t)count * sets.words, sizeof *sets.bits);
    if (!sets.bits) {
        return pb_out_of_memory();
    }
    find_ancestors(sequence, sets);

    int status = image->calls->create_graph(&sequence->graph, 0);
    for (int32_t i = 0; status == 0 && i < count; i++) {
        pb_gpu_record *record = &sequence->records[i];
        record->node = NULL;
        record->is_stale = false;
        if (!record->is_empty) {
            status = image->vendor->add_node(sequence->graph, image->context, &record->work,
                                             &record->node);
            status = status ? status : add_edges(image, sequence, sets, set_at(sets, count + i), i);
        }
    }
    free(sets.bits);
    status = status ? status : image->calls->instantiate(&sequence->executable, sequence->graph, 0);
    if (status != 0) {
        pb_gpu_drop_graph(image, sequence);
    }
    return pb_gpu_check(image->vendor, status, "build a graph of kernels");
}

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
        if (!patch_graph(image, sequence)) {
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
