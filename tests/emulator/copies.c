/* Asynchronous copies into shared memory, and the barriers that count their bytes.
 *
 * A real copy may land at any time between its start and the wait for it. So here its destination
 * is poisoned at the start, and its data lands at the last moment. */
#include <stdlib.h>
#include <string.h>

#include "emulator/cluster.h"
#include "emulator/tensor_map.h"

/* ---- A thread's own copies ---- */

void emulate_copy_async(void *shared, const void *global, int bytes, int valid) {
    shared_bytes(emulate_shared_address(shared), (size_t)bytes);
    if ((uintptr_t)shared % (size_t)bytes != 0 ||
        (valid && (uintptr_t)global % (size_t)bytes != 0)) {
        fail_launch("an asynchronous copy is misaligned");
    }
    if (valid) {
        (void)*(const volatile char *)global; /* it must be readable already */
    }
    memset(shared, POISON, (size_t)bytes);
    thread *self = active.running;
    APPEND(self->copies, (async_copy){shared, valid ? global : NULL, bytes, self->copy_groups});
}

void emulate_commit_copies(void) {
    active.running->copy_groups++;
}

void emulate_wait_for_copies(int pending) {
    static const char zeros[16];
    thread *self = active.running;
    size_t kept = 0;
    for (size_t i = 0; i < self->copies.count; i++) {
        async_copy copy = self->copies.items[i];
        if (copy.group < self->copy_groups - pending) {
            memcpy(copy.to, copy.from ? copy.from : zeros, (size_t)copy.bytes);
        } else {
            self->copies.items[kept++] = copy;
        }
    }
    self->copies.count = kept;
}

/* ---- Barriers in shared memory. A phase ends when it lacks neither arrivals nor bytes. ---- */

typedef struct mbarrier {
    unsigned parity : 1, arrivals : 15, missing_arrivals : 16;
    int missing_bytes;
} mbarrier;

static mbarrier *barrier_at(unsigned address) {
    mbarrier *barrier = (mbarrier *)shared_bytes(address, sizeof *barrier);
    if (address % sizeof *barrier != 0 || barrier->missing_arrivals > barrier->arrivals) {
        fail_launch("a barrier is used before it is initialised");
    }
    return barrier;
}

static void end_phase_if_complete(mbarrier *barrier) {
    if (barrier->missing_arrivals != 0 || barrier->missing_bytes != 0) {
        return;
    }
    barrier->parity ^= 1;
    barrier->missing_arrivals = barrier->arrivals;
    gate woken = {0};
    for (thread **link = &active.mbarriers.waiting; *link;) {
        thread *waiter = *link;
        if (waiter->awaited == barrier) {
            *link = waiter->next;
            waiter->next = woken.waiting;
            woken.waiting = waiter;
        } else {
            link = &waiter->next;
        }
    }
    open_gate(&woken);
}

void emulate_barrier_init(unsigned address, int arrivals) {
    *(mbarrier *)shared_bytes(address, sizeof(mbarrier)) =
        (mbarrier){0, (unsigned)arrivals, (unsigned)arrivals};
}

void emulate_barrier_arrive(unsigned address, int expected_bytes) {
    mbarrier *barrier = barrier_at(address);
    if (barrier->missing_arrivals == 0) {
        fail_launch("a barrier gets more arrivals than its phase expects");
    }
    barrier->missing_bytes += expected_bytes;
    barrier->missing_arrivals--;
    end_phase_if_complete(barrier);
}

void emulate_barrier_wait(unsigned address, int parity) {
    const mbarrier *barrier = barrier_at(address);
    while (barrier->parity == (unsigned)parity) {
        active.running->awaited = barrier;
        wait_at(&active.mbarriers, "a barrier in shared memory");
    }
}

/* ---- Bulk copies, and stores to other blocks ---- */

typedef struct bulk_copy {
    thread *issuer;
    unsigned to, barrier, swizzle_span;
    size_t size;
    unsigned char *bytes; /* from malloc */
} bulk_copy;

static LIST(bulk_copy) in_flight;

static void start_bulk_copy(unsigned to, unsigned barrier, unsigned swizzle_span, const void *bytes,
                            size_t size) {
    barrier_at(barrier);
    memset(shared_bytes(to, size), POISON, size);
    APPEND(in_flight, (bulk_copy){active.running, to, barrier, swizzle_span, size,
                                  memcpy(grow(NULL, 0, size), bytes, size)});
}

void emulate_load_box(const emulated_box_load *load) {
    static unsigned char bytes[256 * 1024];
    const tensor_map *map = load->map;
    if (map->magic != TENSOR_MAP_MAGIC || map->rank != load->rank ||
        !map->pixels != !load->offsets) {
        fail_launch("a bulk copy does not match its tensor map");
    }
    if (load->to % 128 != 0) {
        fail_launch("a bulk copy's destination is misaligned");
    }
    size_t size = box_bytes(map);
    shared_bytes(load->to, size);
    read_box(map, load->corner, load->offsets, bytes);

    unsigned blocks = load->blocks ? load->blocks : 1u << active.running->block->rank;
    unsigned local = (1u << EMULATED_RANK_SHIFT) - 1;
    for (unsigned rank = 0; blocks >> rank != 0; rank++) {
        if (blocks >> rank & 1) {
            unsigned base = rank << EMULATED_RANK_SHIFT;
            start_bulk_copy(base | (load->to & local), base | (load->barrier & local),
                            map->swizzle_span, bytes, size);
        }
    }
}

void emulate_store_remote(unsigned to, const void *bytes, int size, unsigned barrier) {
    if (to % (unsigned)size != 0 || to >> EMULATED_RANK_SHIFT != barrier >> EMULATED_RANK_SHIFT) {
        fail_launch("a remote store is misaligned, or its barrier is in another block");
    }
    start_bulk_copy(to, barrier, 0, bytes, (size_t)size);
}

bool land_bulk_copy(void) {
    if (in_flight.count == 0) {
        return false;
    }
    size_t pick = random_below((unsigned)in_flight.count);
    bulk_copy copy = in_flight.items[pick];
    active.running = copy.issuer;
    for (unsigned done = 0; done < copy.size; done += 16) {
        memcpy(shared_bytes(swizzled(copy.to + done, copy.swizzle_span), 16), copy.bytes + done,
               16);
    }
    in_flight.items[pick] = in_flight.items[--in_flight.count];
    free(copy.bytes);
    mbarrier *barrier = barrier_at(copy.barrier);
    barrier->missing_bytes -= (int)copy.size;
    end_phase_if_complete(barrier);
    return true;
}

void forget_bulk_copies(void) {
    while (in_flight.count > 0) {
        free(in_flight.items[--in_flight.count].bytes);
    }
}
