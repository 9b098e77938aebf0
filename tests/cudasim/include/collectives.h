// Block barriers, and warp shuffles and votes.
#pragma once

#include "language.h"

namespace cudasim {

inline int is_unanimous(Votes votes) { return votes.in_favour == votes.cast; }

template <class T>
Bits to_bits(T value) {
    static_assert(!__is_class(T) && sizeof(T) >= 4, "lanes exchange only 32-bit and 64-bit numbers");
    if constexpr (sizeof(T) == 4) return __builtin_bit_cast(unsigned, value);
    else return __builtin_bit_cast(Bits, value);
}

template <class T>
T from_bits(Bits bits) {
    if constexpr (sizeof(T) == 4) return __builtin_bit_cast(T, static_cast<unsigned>(bits));
    else return __builtin_bit_cast(T, bits);
}

// Unary plus promotes bool, char and short to int, as CUDA's overloads do.
template <class T>
auto shuffle(unsigned mask, T value, int source_lane) {
    Bits received = warp_collective(Collective::shuffle, mask, to_bits(+value), source_lane);
    return from_bits<decltype(+value)>(received);
}

// A shuffle splits the warp into groups of `width` lanes.
inline int group_start(int width) { return cudasim_lane & -width; }
inline int group_end(int width) { return group_start(width) + width; }

}  // namespace cudasim

#define CUDASIM_BARRIER(predicate) cudasim::block_barrier(__COUNTER__, static_cast<int>(predicate) != 0)
#define __syncthreads() static_cast<void>(CUDASIM_BARRIER(0))
#define __syncthreads_count(...) (CUDASIM_BARRIER((__VA_ARGS__)).in_favour)
#define __syncthreads_or(...) static_cast<int>(CUDASIM_BARRIER((__VA_ARGS__)).in_favour > 0)
#define __syncthreads_and(...) cudasim::is_unanimous(CUDASIM_BARRIER((__VA_ARGS__)))

inline void __syncwarp(unsigned mask = ~0u) {
    cudasim::warp_collective(cudasim::Collective::sync, mask, 0, 0);
}

template <class T>
auto __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {
    return cudasim::shuffle(mask, value, cudasim::group_start(width) + (lane & (width - 1)));
}

template <class T>
auto __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = warpSize) {
    int source = cudasim_lane - distance % warpSize;
    return cudasim::shuffle(mask, value, source >= cudasim::group_start(width) ? source : cudasim_lane);
}

template <class T>
auto __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = warpSize) {
    int source = cudasim_lane + distance % warpSize;
    return cudasim::shuffle(mask, value, source < cudasim::group_end(width) ? source : cudasim_lane);
}

template <class T>
auto __shfl_xor_sync(unsigned mask, T value, int flipped_bits, int width = warpSize) {
    int source = cudasim_lane ^ (flipped_bits & (warpSize - 1));
    return cudasim::shuffle(mask, value, source < cudasim::group_end(width) ? source : cudasim_lane);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
    return cudasim::warp_collective(cudasim::Collective::ballot, mask, predicate != 0, 0);
}

inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
    return cudasim::warp_collective(cudasim::Collective::match, mask, cudasim::to_bits(+value), 0);
}
