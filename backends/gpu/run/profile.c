/* Timing each step of a sequence. The steps run once, since they may change state, in a chain with
 * an event after each. The chain is a graph, so that the host's pace is no part of the times. It
 * opens with events that have nothing between them, and what such a gap takes is taken off. */
#include <stdlib.h>

#include "gpu/run/sequence.h"

enum {
    EMPTY_GAPS = 5 /* the shortest counts: the first ones include the graph's own start */
};

typedef struct timed_chain {
    const pb_gpu_image *image;
    void *graph, *executable;
    void *last_node;
    void **events;
    int32_t event_count;
} timed_chain;

static int append_event(timed_chain *chain) {
    const pb_gpu_calls *calls = chain->image->calls;
    int status = calls->create_event(&chain->events[chain->event_count], 0);
    if (status != 0) {
        return status;
    }
    void *before = chain->last_node;
    return calls->add_event_node(&chain->last_node, chain->graph, &before, before != NULL,
                                 chain->events[chain->event_count++]);
}

static int append_work(timed_chain *chain, const pb_gpu_work *work) {
    const pb_gpu_vendor *vendor = chain->image->vendor;
    void *before = chain->last_node;
    int status = vendor->add_node(chain->graph, chain->image->context, work, &chain->last_node);
    status = status ? status : vendor->add_edge(chain->graph, before, chain->last_node, false);
    return status ? status : append_event(chain);
}

static int run_chain(timed_chain *chain, const pb_gpu_sequence *sequence, void *stream) {
    const pb_gpu_calls *calls = chain->image->calls;
    int status = calls->create_graph(&chain->graph, 0);
    for (int32_t i = 0; status == 0 && i <= EMPTY_GAPS; i++) {
        status = append_event(chain);
    }
    for (int32_t i = 0; status == 0 && i < sequence->count; i++) {
        status = sequence->records[i].is_empty ? 0 : append_work(chain, &sequence->records[i].work);
    }
    status = status ? status : calls->instantiate(&chain->executable, chain->graph, 0);
    status = status ? status : calls->launch_graph(chain->executable, stream);
    return status ? status : calls->wait_for_stream(stream);
}

static int read_times(const timed_chain *chain, const pb_gpu_sequence *sequence, double *seconds) {
    float overhead = 0;
    int32_t step = 0;
    for (int32_t gap = 0; gap + 1 < chain->event_count; gap++) {
        float milliseconds = 0;
        int status = chain->image->calls->time_between(&milliseconds, chain->events[gap],
                                                       chain->events[gap + 1]);
        if (status != 0) {
            return status;
        }
        if (gap < EMPTY_GAPS) {
            overhead = gap == 0 || milliseconds < overhead ? milliseconds : overhead;
            continue;
        }
        while (sequence->records[step].is_empty) {
            step++;
        }
        seconds[sequence->first_step + step++] +=
            milliseconds > overhead ? (milliseconds - overhead) / 1e3 : 0;
    }
    return 0;
}

pb_error *pb_gpu_run_timed(const pb_gpu_image *image, const pb_gpu_sequence *sequence, void *stream,
                           double *seconds) {
    timed_chain chain = {image};
    chain.events = calloc((size_t)sequence->count + EMPTY_GAPS + 1, sizeof *chain.events);
    if (!chain.events) {
        return pb_out_of_memory();
    }
    int status = run_chain(&chain, sequence, stream);
    status = status ? status : read_times(&chain, sequence, seconds);

    if (chain.executable) {
        image->calls->destroy_executable(chain.executable);
    }
    if (chain.graph) {
        image->calls->destroy_graph(chain.graph);
    }
    for (int32_t i = 0; i < chain.event_count; i++) {
        image->calls->destroy_event(chain.events[i]);
    }
    free(chain.events);
    return pb_gpu_check(image->vendor, status, "time the kernels");
}
