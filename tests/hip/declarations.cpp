/* Compiles only if what pb declares agrees with AMD's header for the part that is defined: RUNTIME,
 * HIPRTC or COMGR. */
#include "../gpu/declarations.hpp"

#include "gpu/compile/compiler.h"
#include "gpu/run/calls.h"
#include "hip/compile/hiprtc_symbols.h"
#include "hip/run/symbols.h"

#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__

#if defined(HIPRTC)
#include <hip/hiprtc.h>

PB_HIPRTC_FUNCTIONS(STATUS_CALL)
CONSTANT(HIPRTC_ERROR_OUT_OF_MEMORY, PB_GPU_COMPILER_OUT_OF_MEMORY)
CONSTANT(HIPRTC_ERROR_COMPILATION, PB_GPU_COMPILER_BAD_SOURCE)

#elif defined(COMGR)
#include <amd_comgr/amd_comgr.h>

PB_COMGR_FUNCTIONS(STATUS_CALL)
static_assert(std::is_same_v<pb_comgr_version_function, decltype(&amd_comgr_get_version)>);

#elif defined(RUNTIME)
#include <hip/hip_runtime_api.h>

#define OWN_CALL(result, name, ...) CHECK(result (*)(__VA_ARGS__), name)
PB_HIP_SHARED_CALLS(SHARED_CALL)
PB_HIP_OWN_CALLS(OWN_CALL)

PB_HIP_CONSTANTS(CONSTANT)
CONSTANT(hipErrorOutOfMemory, PB_GPU_OUT_OF_MEMORY)
CONSTANT(hipHostMallocMapped, PB_GPU_HOST_MEMORY_MAPPED)
CONSTANT(hipStreamNonBlocking, PB_GPU_STREAM_NON_BLOCKING)
CONSTANT(hipEventDisableTiming, PB_GPU_EVENT_DISABLE_TIMING)
CONSTANT(hipStreamCaptureModeRelaxed, PB_GPU_CAPTURE_MODE_RELAXED)
CONSTANT(hipStreamCaptureStatusNone, 0)

FIELD(pb_hip_properties, name, hipDeviceProp_tR0600, name)
FIELD(pb_hip_properties, memory_bytes, hipDeviceProp_tR0600, totalGlobalMem)
FIELD(pb_hip_properties, block_shared_bytes, hipDeviceProp_tR0600, sharedMemPerBlock)
FIELD(pb_hip_properties, architecture, hipDeviceProp_tR0600, gcnArchName)
FIELD(pb_hip_pointer, type, hipPointerAttribute_t, type)
FIELD(pb_hip_pointer, device, hipPointerAttribute_t, device)
FIELD(pb_hip_kernel_node, block, hipKernelNodeParams, blockDim)
FIELD(pb_hip_kernel_node, extra, hipKernelNodeParams, extra)
FIELD(pb_hip_kernel_node, function, hipKernelNodeParams, func)
FIELD(pb_hip_kernel_node, grid, hipKernelNodeParams, gridDim)
FIELD(pb_hip_kernel_node, parameters, hipKernelNodeParams, kernelParams)
FIELD(pb_hip_kernel_node, shared_bytes, hipKernelNodeParams, sharedMemBytes)
#else
#error "define the part to check"
#endif
