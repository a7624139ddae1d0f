/* Fibers: stacks that take turns on one host thread. */
#ifndef PB_EMULATOR_FIBER_H
#define PB_EMULATOR_FIBER_H

#ifndef __x86_64__
#include <ucontext.h>
#endif

/* A zeroed fiber stands for the host thread's own stack. */
typedef struct fiber {
#ifdef __x86_64__
    void *stack_pointer;
#else
    ucontext_t context;
#endif
    char *stack; /* made by its first start, and kept */
} fiber;

/* The next switch to it calls `body`, which must not return. */
void fiber_start(fiber *started, void (*body)(void));
void fiber_switch(fiber *from, fiber *to);

#endif
