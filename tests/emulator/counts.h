/* What the emulated driver has seen, for tests. It exports one, as `emulator_counts`. */
#ifndef PB_EMULATOR_COUNTS_H
#define PB_EMULATOR_COUNTS_H

typedef struct emulated_counts {
    int kernels_run, graphs_built, graphs_run, nodes_patched;
    int early_launches;     /* on a stream, outside pb's own graphs */
    int edges, early_edges; /* added to graphs; the first includes the second */
    int live_objects;       /* allocations, modules, streams, events, graphs and contexts */
    int entered_contexts;   /* pushed and not popped */
    int device_waits, stream_waits;
    int argument_slots; /* that patches have taken, and only their graph's end gives back */
    int misuses;        /* calls whose effect on a real GPU is undefined */
} emulated_counts;

#endif
