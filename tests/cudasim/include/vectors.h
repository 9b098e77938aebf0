// Vector types, aligned as in CUDA.
#pragma once

#include "language.h"

#define CUDASIM_PAIR(Name, T)              \
    struct __align__(2 * sizeof(T)) Name { \
        T x, y;                            \
    };                                     \
    inline Name make_##Name(T x, T y) { return {x, y}; }

#define CUDASIM_TRIPLE(Name, T) \
    struct Name {               \
        T x, y, z;              \
    };                          \
    inline Name make_##Name(T x, T y, T z) { return {x, y, z}; }

#define CUDASIM_QUAD(Name, T)              \
    struct __align__(4 * sizeof(T)) Name { \
        T x, y, z, w;                      \
    };                                     \
    inline Name make_##Name(T x, T y, T z, T w) { return {x, y, z, w}; }

CUDASIM_PAIR(int2, int)
CUDASIM_PAIR(uint2, unsigned)
CUDASIM_PAIR(longlong2, long long)
CUDASIM_PAIR(ulonglong2, unsigned long long)
CUDASIM_PAIR(float2, float)
CUDASIM_PAIR(double2, double)
CUDASIM_TRIPLE(int3, int)
CUDASIM_TRIPLE(float3, float)
CUDASIM_TRIPLE(double3, double)
CUDASIM_QUAD(int4, int)
CUDASIM_QUAD(uint4, unsigned)
CUDASIM_QUAD(float4, float)
