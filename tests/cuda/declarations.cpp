/* Compiles only if what pb declares of the CUDA driver and NVRTC agrees with NVIDIA's headers. */
#include "../gpu/declarations.hpp"

#include "cuda/compile/nvrtc_symbols.h"
#include "cuda/run/symbols.h"
#include "gpu/compile/compiler.h"
#include "gpu/run/calls.h"

#include <cuda.h>
#include <nvrtc.h>

/* cuda.h gives these names to later forms, and declares the first ones only for the driver's own
 * build. The driver still exports them. */
#undef cuEventElapsedTime
#undef cuGraphAddDependencies
extern "C" CUresult cuEventElapsedTime(float *, CUevent, CUevent);
extern "C" CUresult cuGraphAddDependencies(CUgraph, const CUgraphNode *, const CUgraphNode *,
                                           size_t);

#define OWN_CALL(name, version, ...) CHECK(int (*)(__VA_ARGS__), name)
PB_CUDA_SHARED_CALLS(SHARED_CALL)
PB_CUDA_OWN_CALLS(OWN_CALL)
PB_NVRTC_FUNCTIONS(STATUS_CALL)

PB_CUDA_CONSTANTS(CONSTANT)
CONSTANT(CU_MEMHOSTALLOC_DEVICEMAP, PB_GPU_HOST_MEMORY_MAPPED)
CONSTANT(CU_STREAM_NON_BLOCKING, PB_GPU_STREAM_NON_BLOCKING)
CONSTANT(CU_EVENT_DISABLE_TIMING, PB_GPU_EVENT_DISABLE_TIMING)
CONSTANT(CU_STREAM_CAPTURE_MODE_RELAXED, PB_GPU_CAPTURE_MODE_RELAXED)
CONSTANT(CUDA_ERROR_OUT_OF_MEMORY, PB_GPU_OUT_OF_MEMORY)
CONSTANT(NVRTC_ERROR_OUT_OF_MEMORY, PB_GPU_COMPILER_OUT_OF_MEMORY)
CONSTANT(NVRTC_ERROR_COMPILATION, PB_GPU_COMPILER_BAD_SOURCE)

FIELD(pb_cuda_attribute, id, CUlaunchAttribute, id)
FIELD(pb_cuda_attribute, value.numbers[2], CUlaunchAttribute, value.clusterDim.z)
FIELD(pb_cuda_attribute, value.numbers[0], CUlaunchAttribute,
      value.programmaticStreamSerializationAllowed)
FIELD(pb_cuda_launch, geometry.grid[0], CUlaunchConfig, gridDimX)
FIELD(pb_cuda_launch, geometry.block[0], CUlaunchConfig, blockDimX)
FIELD(pb_cuda_launch, geometry.shared_bytes, CUlaunchConfig, sharedMemBytes)
FIELD(pb_cuda_launch, stream, CUlaunchConfig, hStream)
FIELD(pb_cuda_launch, attributes, CUlaunchConfig, attrs)
FIELD(pb_cuda_launch, attribute_count, CUlaunchConfig, numAttrs)
FIELD(pb_cuda_kernel_node, function, CUDA_KERNEL_NODE_PARAMS_v2, func)
FIELD(pb_cuda_kernel_node, geometry.grid[0], CUDA_KERNEL_NODE_PARAMS_v2, gridDimX)
FIELD(pb_cuda_kernel_node, geometry.shared_bytes, CUDA_KERNEL_NODE_PARAMS_v2, sharedMemBytes)
FIELD(pb_cuda_kernel_node, parameters, CUDA_KERNEL_NODE_PARAMS_v2, kernelParams)
FIELD(pb_cuda_copy_node, from.memory_type, CUDA_MEMCPY3D, srcMemoryType)
FIELD(pb_cuda_copy_node, from.device, CUDA_MEMCPY3D, srcDevice)
FIELD(pb_cuda_copy_node, to.memory_type, CUDA_MEMCPY3D, dstMemoryType)
FIELD(pb_cuda_copy_node, to.device, CUDA_MEMCPY3D, dstDevice)
FIELD(pb_cuda_copy_node, extents[0], CUDA_MEMCPY3D, WidthInBytes)
FIELD(pb_cuda_copy_node, extents[2], CUDA_MEMCPY3D, Depth)
FIELD(pb_cuda_conditional_node, node_type, CUgraphNodeParams, type)
FIELD(pb_cuda_conditional_node, handle, CUgraphNodeParams, conditional.handle)
FIELD(pb_cuda_conditional_node, type, CUgraphNodeParams, conditional.type)
FIELD(pb_cuda_conditional_node, body_count, CUgraphNodeParams, conditional.size)
FIELD(pb_cuda_conditional_node, bodies, CUgraphNodeParams, conditional.phGraph_out)
FIELD(pb_cuda_conditional_node, context, CUgraphNodeParams, conditional.ctx)
FIELD(pb_cuda_conditional_node, padding[25], CUgraphNodeParams, reserved2)
FIELD(pb_cuda_edge, from_port, CUgraphEdgeData, from_port)
FIELD(pb_cuda_edge, type, CUgraphEdgeData, type)
