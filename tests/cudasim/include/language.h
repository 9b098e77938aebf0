// CUDA's keywords and built-in variables.
#pragma once

#include "interface.h"

// Everything is inlined into the kernel: g++ reports no access for a struct that a real call copies.
#define __global__ __attribute__((flatten))
#define __forceinline__ inline
#define __noinline__

#define __device__
#define __host__
#define __constant__
#define __restrict__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

// One block runs at a time, so a module's thread-local segment can serve as its static shared memory.
#define __shared__ thread_local

// Marks a function whose own loads and stores are hidden from the memory checks.
#define CUDASIM_UNCHECKED __attribute__((no_sanitize("thread", "undefined")))

using size_t = cudasim::Size;
using dim3 = uint3;

constexpr int warpSize = cudasim::warp_size;

// The runtime rewrites these at each switch, so any one thread does see constants.
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;
extern const int cudasim_lane;

template <class T>
T __ldg(const T* address) {
    return *address;
}

// Memory is sequentially consistent here.
inline void __threadfence() {}
inline void __threadfence_block() {}
