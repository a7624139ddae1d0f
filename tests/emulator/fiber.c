/* On x86-64 a switch is a few instructions; ucontext, elsewhere, makes a system call for each and
 * is ten times slower. */
#include "emulator/fiber.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    STACK_BYTES = 256 * 1024,
    GUARD_BYTES = 64 * 1024, /* the largest page */
    SAVED_REGISTERS = 6,
};

static void make_stack(fiber *owner) {
    char *mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping, GUARD_BYTES, PROT_NONE) != 0) {
        abort();
    }
    owner->stack = mapping + GUARD_BYTES;
}

#ifdef __x86_64__

__asm__(".text\n"
        ".globl fiber_switch\n"
        ".hidden fiber_switch\n"
        "fiber_switch:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov (%rsi), %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n");

void fiber_start(fiber *started, void (*body)(void)) {
    if (!started->stack) {
        make_stack(started);
    }
    /* Stacks start at different cache lines, or all would compete for the same few sets. Under the
     * body's address lie the registers that a switch pops; over it, its own return address. */
    size_t stagger = (uintptr_t)started->stack / GUARD_BYTES % 251 * 64;
    void (**top)(void) = (void (**)(void))(started->stack + STACK_BYTES - stagger);
    top[-1] = NULL;
    top[-2] = body;
    started->stack_pointer = top - 2 - SAVED_REGISTERS;
}

#else

void fiber_start(fiber *started, void (*body)(void)) {
    if (!started->stack) {
        make_stack(started);
    }
    getcontext(&started->context);
    started->context.uc_stack = (stack_t){.ss_sp = started->stack, .ss_size = STACK_BYTES};
    makecontext(&started->context, body, 0);
}

void fiber_switch(fiber *from, fiber *to) {
    swapcontext(&from->context, &to->context);
}

#endif
