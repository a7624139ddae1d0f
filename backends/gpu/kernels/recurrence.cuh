/* The recurrence skeleton: all the steps of a small recurrent layer, for one row.
 *
 * The row's CLUSTER blocks hold the weights in their registers. MEMBERS neighbouring threads share
 * a unit's sums, one for each of its GATES, and all of them then compute its cell. So a step
 * touches global memory only for the next step's inputs and for stores, and waits for neither. What
 * the units pass each other is the state, a vector in shared memory. It has two halves, which the
 * steps read in turn, and an Exchange says how it gets there:
 *
 *     open()                    once every thread has written its part of the first state
 *     send(step, unit, value)   an element of the state that this step will read
 *     receive(step)             waits for all of those
 *     close() */
#ifndef PB_GPU_RECURRENCE_CUH
#define PB_GPU_RECURRENCE_CUH

#include "gpu/kernels/fetched.cuh"

constexpr int CHUNK = 4;
constexpr int BLOCK_UNITS = THREADS / MEMBERS;
static_assert(2 * STATE_SIZE * sizeof(f32) <= SHARED_BYTES && BLOCK_UNITS % CHUNK == 0);

HOOK f32 *state_of(index_t step) {
    return (f32 *)shared_memory() + (step & 1) * STATE_SIZE;
}

struct carried_values {
    f32 first, second, third, fourth;

    static HOOK carried_values initial(const arguments *a, index_t row, index_t unit) {
        return {initial_0(a, row, unit), initial_1(a, row, unit), initial_2(a, row, unit),
                initial_3(a, row, unit)};
    }

    HOOK f32 as_operand(const arguments *a) const {
        return operand(a, first, second, third, fourth);
    }
};

/* A thread's share of one unit's weights: every MEMBERS-th chunk of each gate's sum. */
struct held_weights {
    f32 at[GATES][CHUNKS_EACH][CHUNK];

    HOOK void load(const arguments *a, index_t row, index_t unit, int member) {
        UNROLL
        for (int gate = 0; gate < GATES; gate++) {
            UNROLL
            for (int chunk = 0; chunk < CHUNKS_EACH; chunk++) {
                EACH_LANE (CHUNK) {
                    int place = (chunk * MEMBERS + member) * CHUNK + lane;
                    f32 value = weight(a, row, unit, gate, smaller(place, UNITS - 1));
                    at[gate][chunk][lane] = place < UNITS ? value : 0;
                }
            }
        }
    }

    /* Every member gets the same sums. Each has two chains, so that a lone gate's is not too long.
     */
    HOOK lanes<f32, 4> multiply(const f32 *state, int member) const {
        const f32 *own = state + member * CHUNK;
        f32 chains[GATES][2] = {};
        UNROLL
        for (int chunk = 0; chunk < CHUNKS_EACH; chunk++) {
            auto part = load_lanes<f32, CHUNK>(own + chunk * MEMBERS * CHUNK);
            EACH_LANE (CHUNK) {
                UNROLL
                for (int gate = 0; gate < GATES; gate++) {
                    chains[gate][lane % 2] += at[gate][chunk][lane] * part[lane];
                }
            }
        }
        lanes<f32, 4> sums = {};
        EACH_LANE (GATES) {
            sums[lane] = chains[lane][0] + chains[lane][1];
        }
        UNROLL
        for (int distance = 1; distance < MEMBERS; distance *= 2) {
            EACH_LANE (GATES) {
                sums[lane] += shuffle_xor(sums[lane], distance);
            }
        }
        return sums;
    }
};

/* Every block works out the whole of the first state for itself. */
HOOK void write_first_state(const arguments *a, index_t row) {
    for (int place = thread_id(); place < STATE_SIZE; place += THREADS) {
        state_of(0)[place] =
            place < UNITS ? carried_values::initial(a, row, place).as_operand(a) : 0;
        state_of(1)[place] = 0;
    }
}

/* Calls work(values...) with each 16-bit load widened. The hooks of a step share much of their
 * arithmetic, which a compiler would not see if each widened for itself. */
template <auto... widen> struct widening {
    template <typename Work>
    static HOOK void apply(const STEP_LOADS &loads, const arguments *a, Work work) {
        work(loads.template call<widen>(a)...);
    }
};

/* Computes a unit's cell, sends its part of the next state, and makes its stores. */
template <typename Exchange, typename... Inputs>
HOOK carried_values finish_step(const STEP_LOADS &loads, const arguments *a, index_t row, int place,
                                index_t step, Inputs... inputs) {
    index_t unit = smaller(place, UNITS - 1);
    carried_values next = {loads.template call<next_0>(a, row, unit, step, inputs...),
                           loads.template call<next_1>(a, row, unit, step, inputs...),
                           loads.template call<next_2>(a, row, unit, step, inputs...),
                           loads.template call<next_3>(a, row, unit, step, inputs...)};
    if (step + 1 < STEPS) {
        Exchange::send(step + 1, place, place < UNITS ? next.as_operand(a) : 0);
    }
    if (thread_id() % MEMBERS == 0 && place < UNITS) {
        loads.template call<store_step>(a, row, unit, step, inputs...);
    }
    return next;
}

template <typename Exchange> HOOK void run_recurrence(const arguments *a) {
    index_t row = (u32)block_id(0) / CLUSTER;
    int member = (u32)thread_id() % MEMBERS;
    int place = (u32)block_id(0) % CLUSTER * BLOCK_UNITS + (u32)thread_id() / MEMBERS;
    index_t unit = smaller(place, UNITS - 1); /* threads past the last repeat it, and send zeros */

    held_weights weights;
    STEP_LOADS loads;
    if constexpr (WEIGHTS_ARE_EARLY) {
        weights.load(a, row, unit, member);
    }
    start_in_order();
    if constexpr (!WEIGHTS_ARE_EARLY) {
        weights.load(a, row, unit, member);
    }
    loads.fetch<EARLY_AND_LATE>(a, row, unit, 0);
    carried_values carried = carried_values::initial(a, row, unit);
    write_first_state(a, row);
    Exchange::open();

#pragma unroll 1
    for (index_t step = 0; step < STEPS; step++) {
        STEP_LOADS coming = loads;
        coming.fetch<EACH_STEP>(a, row, unit, smaller(step + 1, STEPS - 1));
        if (step > 0) {
            Exchange::receive(step);
        }
        lanes<f32, 4> sums = weights.multiply(state_of(step), member);
        widening<WIDENINGS>::apply(loads, a, [&](auto... widened) {
            carried = finish_step<Exchange>(loads, a, row, place, step, sums[0], sums[1], sums[2],
                                            sums[3], carried.first, carried.second, carried.third,
                                            carried.fourth, widened...);
        });
        loads = coming;
    }
    Exchange::close();
}

#endif
