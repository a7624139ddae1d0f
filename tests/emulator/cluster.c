/* Scheduling a cluster's threads, and the barriers between them.
 *
 * The thread woken last runs first. So a warp runs as far ahead of the others as the kernel's
 * barriers let it, and one that is missing shows. Only when no thread can run does a bulk copy
 * land, or do the kernel's predecessors end; if neither is left, that is a deadlock. */
#include "emulator/cluster.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

cluster active;

#define INSTRUCTION_FIELD(result, name, ...) .name = emulate_##name,
static emulated_machine machine = {EMULATED_INSTRUCTIONS(INSTRUCTION_FIELD)};

static const launch *running_launch;
static const void *running_parameter;
static int status;
static fiber scheduler;
static thread *ready[MOST_BLOCKS * MOST_THREADS];
static int ready_count;

void make_ready(thread *woken) {
    ready[ready_count++] = woken;
}

static void switch_to_next(fiber *from) {
    if (ready_count == 0) {
        fiber_switch(from, &scheduler);
        return;
    }
    thread *next = active.running = ready[--ready_count];
    machine.thread = next->id;
    machine.block = next->block->id;
    machine.shared = next->block->shared.start;
    fiber_switch(from, &next->fiber);
}

void fail_launch(const char *format, ...) {
    char words[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    const thread *culprit = active.running;
    const int *id = culprit->block->id;
    status = refuse(LAUNCH_FAILED, "in %s, block (%d, %d, %d), thread %d: %s",
                    running_launch->kernel->entry->name, id[0], id[1], id[2], culprit->id, words);
    static fiber abandoned;
    fiber_switch(&abandoned, &scheduler);
    __builtin_unreachable();
}

/* ---- Gates ---- */

void wait_at(gate *place, const char *name) {
    thread *self = active.running;
    self->waits_at = name;
    self->next = place->waiting;
    place->waiting = self;
    switch_to_next(&self->fiber);
}

/* Shuffles the threads made ready since `first`, a warp's worth at a time. */
static void shuffle_ready(int first) {
    thread **threads = ready + first;
    unsigned size = (unsigned)active.warp_size;
    for (unsigned warps = (unsigned)(ready_count - first) / size; warps > 1; warps--) {
        thread **last = threads + (size_t)(warps - 1) * size;
        thread **other = threads + (size_t)random_below(warps) * size;
        for (unsigned lane = 0; lane < size; lane++) {
            thread *swapped = last[lane];
            last[lane] = other[lane];
            other[lane] = swapped;
        }
    }
}

void open_gate(gate *place) {
    int first = ready_count;
    for (thread *waiter = place->waiting; waiter; waiter = waiter->next) {
        make_ready(waiter);
    }
    *place = (gate){0};
    shuffle_ready(first);
}

static void run_warp_instruction(warp *own) {
    void *operands[MOST_LANES];
    for (int lane = 0; lane < active.warp_size; lane++) {
        operands[lane] = own->lanes[lane].operands;
        own->lanes[lane].operands = NULL;
    }
    own->instruction(operands);
    open_gate(&own->gate);
}

void join_warp(warp_instruction instruction, void *operands, const char *name) {
    warp *own = active.running->warp;
    if (own->gate.arrived > 0 && own->instruction != instruction) {
        fail_launch("it is at %s, but others of its warp are at %s", name,
                    own->gate.waiting->waits_at);
    }
    own->instruction = instruction;
    active.running->operands = operands;
    if (++own->gate.arrived == own->live) {
        run_warp_instruction(own);
    } else {
        wait_at(&own->gate, name);
    }
}

void emulate_sync_named(int barrier, int threads, int waits) {
    block *own = active.running->block;
    if (barrier < 0 || barrier >= NAMED_BARRIERS || threads % active.warp_size != 0) {
        fail_launch("there is no barrier %d for %d threads", barrier, threads);
    }
    if (threads > 0) {
        emulate_sync_warp(); /* a GPU counts whole warps, so no lane can arrive twice */
    }
    gate *place = &own->barriers[barrier];
    if (++place->arrived == (threads ? threads : own->live)) {
        open_gate(place);
    } else if (waits) {
        wait_at(place, "a barrier of its block");
    }
}

static void complete_cluster_barrier(void) {
    if (active.barrier.arrived > 0 && active.barrier.arrived == active.live) {
        active.generation++;
        open_gate(&active.barrier);
    }
}

void emulate_arrive_cluster(void) {
    if (active.running->cluster_generation >= 0) {
        fail_launch("it arrives at the cluster's barrier twice without waiting");
    }
    active.running->cluster_generation = active.generation;
    active.barrier.arrived++;
    complete_cluster_barrier();
}

void emulate_wait_cluster(void) {
    thread *self = active.running;
    if (self->cluster_generation < 0) {
        fail_launch("it waits at the cluster's barrier without arriving");
    }
    if (self->cluster_generation == active.generation) {
        wait_at(&active.barrier, "the cluster's barrier");
    }
    self->cluster_generation = -1;
}

void emulate_wait_for_predecessors(void) {
    active.running->block->has_waited = true;
    if (active.is_held) {
        wait_at(&active.predecessors, "the wait for predecessors");
    }
}

/* ---- Shared memory ---- */

unsigned emulate_shared_address(const void *pointer) {
    const block *own = active.running->block;
    size_t offset = (uintptr_t)pointer - (uintptr_t)own->shared.start;
    if (offset > own->shared.size) {
        fail_launch("an address is outside its %zu bytes of shared memory", own->shared.size);
    }
    return (unsigned)(SHARED_ALIGNMENT + offset) | (unsigned)own->rank << EMULATED_RANK_SHIFT;
}

unsigned char *shared_bytes(unsigned address, size_t size) {
    unsigned rank = address >> EMULATED_RANK_SHIFT;
    if (rank >= (unsigned)active.size || active.blocks[rank]->live == 0) {
        fail_launch("it uses the shared memory of block %u, which has ended or never was", rank);
    }
    guarded shared = active.blocks[rank]->shared;
    size_t offset = address % (1u << EMULATED_RANK_SHIFT) - SHARED_ALIGNMENT;
    if (offset + size > shared.size) {
        fail_launch("an access is outside its %zu bytes of shared memory", shared.size);
    }
    return shared.start + offset;
}

void *emulate_cluster_shared(const void *own, int rank) {
    unsigned address = emulate_shared_address(own) % (1u << EMULATED_RANK_SHIFT);
    return shared_bytes(address | (unsigned)rank << EMULATED_RANK_SHIFT, 0);
}

/* ---- A thread's life ---- */

static void end_block(const block *own) {
    if (!margins_are_whole(own->shared)) {
        fail_launch("its block wrote outside its %zu bytes of shared memory", own->shared.size);
    }
    if (running_launch->is_early && !own->has_waited) {
        fail_launch("its block may start early, but never waits for its predecessors");
    }
    memset(own->shared.start, POISON, own->shared.size);
}

/* Those who wait for all the others no longer wait for one that has returned. */
static void run_thread(void) {
    running_launch->kernel->entry->run(&machine, running_parameter);
    thread *self = active.running;
    block *own = self->block;
    self->has_returned = true;
    if (--self->warp->live > 0 && self->warp->gate.arrived == self->warp->live) {
        run_warp_instruction(self->warp);
    }
    if (--own->live == 0) {
        end_block(own);
    } else if (own->barriers[0].arrived == own->live) {
        open_gate(&own->barriers[0]);
    }
    active.live--;
    active.barrier.arrived -= self->cluster_generation == active.generation;
    complete_cluster_barrier();
    switch_to_next(&self->fiber);
}

static void start_block(block *own, int threads) {
    own->live = threads;
    own->has_waited = false;
    memset(own->barriers, 0, sizeof own->barriers);
    for (int first = 0; first < threads; first += active.warp_size) {
        warp *group = &own->warps[first / active.warp_size];
        *group = (warp){own->threads + first};
        int order = (int)random_below((unsigned)active.warp_size);
        for (int i = 0; i < active.warp_size; i++) {
            int id = first + (i ^ order);
            thread *each = &own->threads[id];
            each->operands = NULL;
            if (id >= threads) {
                continue;
            }
            each->block = own;
            each->warp = group;
            each->id = id;
            each->has_returned = false;
            each->cluster_generation = -1;
            each->copies.count = each->products.count = 0;
            fiber_start(&each->fiber, run_thread);
            make_ready(each);
            group->live++;
        }
    }
}

static void report_deadlock(int threads) {
    for (int rank = 0; rank < active.size; rank++) {
        for (int id = 0; id < threads; id++) {
            if (!active.blocks[rank]->threads[id].has_returned) {
                active.running = &active.blocks[rank]->threads[id];
                fail_launch("deadlock at %s, with %d threads waiting", active.running->waits_at,
                            active.live);
            }
        }
    }
}

/* On a fiber of its own, so that it can fail like a thread. */
static void unblock(void) {
    bool landed = land_bulk_copy();
    if (!landed && active.is_held) {
        active.is_held = false;
        withhold_device_memory(false);
        open_gate(&active.predecessors);
    } else if (!landed) {
        report_deadlock((int)running_launch->geometry.block[0]);
    }
    static fiber finished;
    fiber_switch(&finished, &scheduler);
}

int run_cluster(const launch *request, const void *parameter) {
    static fiber helper;
    static int grid[3];
    for (int axis = 0; axis < 3; axis++) {
        grid[axis] = (int)request->geometry.grid[axis];
    }
    machine.grid = grid;
    running_launch = request;
    running_parameter = parameter;
    status = ready_count = 0;
    active.barrier = active.predecessors = active.mbarriers = (gate){0};
    active.live = active.size * (int)request->geometry.block[0];
    for (int rank = 0; rank < active.size; rank++) {
        start_block(active.blocks[rank], (int)request->geometry.block[0]);
    }
    shuffle_ready(0);

    forget_bulk_copies();
    bool is_over = false;
    while (status == 0 && !is_over) {
        if (ready_count > 0) {
            switch_to_next(&scheduler);
            continue;
        }
        is_over = active.live == 0;
        fiber_start(&helper, unblock);
        fiber_switch(&scheduler, &helper);
    }
    return status;
}
