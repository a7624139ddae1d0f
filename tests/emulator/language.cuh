/* CUDA C++ for the host's compiler: the keywords, types and functions that NVRTC has built in. An
 * emulated compiler puts this before each source, and EMULATED_ENTRY after it. */
#include "interface.h"

#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

typedef decltype(sizeof 0) size_t;

#define VECTOR_TYPES(name, T)                                                                      \
    struct alignas(8) name##2 {                                                                    \
        T x, y;                                                                                    \
    };                                                                                             \
    struct alignas(16) name##4 {                                                                   \
        T x, y, z, w;                                                                              \
    };
VECTOR_TYPES(uint, unsigned)
VECTOR_TYPES(float, float)

#define MATH_UNARY(name)                                                                           \
    extern "C" double name(double);                                                                \
    extern "C" float name##f(float);
#define MATH_BINARY(name)                                                                          \
    extern "C" double name(double, double);                                                        \
    extern "C" float name##f(float, float);
MATH_UNARY(fabs)
MATH_UNARY(floor)
MATH_UNARY(ceil)
MATH_UNARY(trunc)
MATH_UNARY(rint)
MATH_UNARY(sqrt)
MATH_UNARY(exp)
MATH_UNARY(exp2)
MATH_UNARY(expm1)
MATH_UNARY(log)
MATH_UNARY(log2)
MATH_UNARY(log1p)
MATH_UNARY(tanh)
MATH_UNARY(erf)
MATH_UNARY(sin)
MATH_UNARY(cos)
MATH_UNARY(tan)
MATH_UNARY(atan)
MATH_BINARY(fmod)
MATH_BINARY(pow)
MATH_BINARY(fmin)
MATH_BINARY(fmax)
MATH_BINARY(copysign)
extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
extern "C" void *memcpy(void *, const void *, size_t);

static const emulated_machine *emulator;

#include "instructions.cuh"

#ifdef __AMDGCN__
#include "amd/instructions.cuh"
#else
#include "hopper_instructions.cuh"
#endif

template <typename Parameter> Parameter emulated_parameter(void (*)(Parameter));

#define EMULATED_NAME(name) #name
#define EMULATED_ENTRY(kernel)                                                                     \
    typedef decltype(emulated_parameter(kernel)) emulated_arguments;                               \
    extern "C" __attribute__((visibility("default"))) const emulated_entry emulated_kernel = {     \
        EMULATED_NAME(kernel), sizeof(emulated_arguments),                                         \
        [](const emulated_machine *machine, const void *parameter) {                               \
            emulator = machine;                                                                    \
            kernel(*(const emulated_arguments *)parameter);                                        \
        }};
