/* A decision: one thread tells a conditional node which body of a branch to run, or whether a loop
 * goes on. runtime/decision.h says what it shares with the host. */

#if IS_LOOP
struct loop_status {
    i32 status, symbol;
    i64 done, limit;
};

HOOK bool decide(const arguments *a) {
    /* This is the host's memory, and slow to read. So the read overlaps the last kernel of the
     * body, whose own fault then ends the loop one iteration later. */
    volatile loop_status *host = (volatile loop_status *)a->status;
    i32 status = host->status;
    start_in_order();

    i64 counter = a->is_first ? 0 : *a->counter + 1;
    i64 trips = *a->trips;
    if (!*a->condition || counter >= trips) {
        return false;
    }
    if (status != 0) {
        if (status == CANCELLING) {
            host->status = CANCELLED;
        }
        return false;
    }
    host->symbol = (i32)a->symbol;
    host->done = counter;
    host->limit = trips;
    if (counter > a->last_counter) {
        host->status = OVERRUN;
        return false;
    }
    *a->counter = counter;
    return true;
}
#else
HOOK bool decide(const arguments *a) {
    start_in_order();
    return *a->condition;
}
#endif

extern "C" __global__ void __launch_bounds__(THREADS)
    KERNEL(const __grid_constant__ arguments given) {
    set_condition(given.handle, decide(&given));
}
