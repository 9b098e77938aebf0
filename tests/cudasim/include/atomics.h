// Integer atomics, for the types that CUDA has. Float atomics are left out: their result depends on order.
#pragma once

#include "language.h"

namespace cudasim {

// Threads switch only inside the runtime, so nothing can come between this load and this store.
template <class T, class Update>
CUDASIM_UNCHECKED T replace(T* address, Update update) {
    T old = *address;
    *address = update(old);
    return old;
}

template <class T, class Update>
T atomic_update(T* address, Update update) {
    before_atomic(address, sizeof(T));
    return replace(address, update);
}

}  // namespace cudasim

#define CUDASIM_ATOMIC(name, T, updated)                                        \
    inline T name(T* address, T value) {                                        \
        return cudasim::atomic_update(address, [=](T old) { return updated; }); \
    }

#define CUDASIM_ORDER_AND_BIT_ATOMICS(T)                    \
    CUDASIM_ATOMIC(atomicMin, T, value < old ? value : old) \
    CUDASIM_ATOMIC(atomicMax, T, value > old ? value : old) \
    CUDASIM_ATOMIC(atomicAnd, T, old & value)               \
    CUDASIM_ATOMIC(atomicOr, T, old | value)                \
    CUDASIM_ATOMIC(atomicXor, T, old ^ value)

#define CUDASIM_ADD_AND_SWAP_ATOMICS(T)                                                               \
    CUDASIM_ATOMIC(atomicAdd, T, old + value)                                                         \
    CUDASIM_ATOMIC(atomicExch, T, value)                                                              \
    inline T atomicCAS(T* address, T expected, T value) {                                             \
        return cudasim::atomic_update(address, [=](T old) { return old == expected ? value : old; }); \
    }

CUDASIM_ORDER_AND_BIT_ATOMICS(int)
CUDASIM_ORDER_AND_BIT_ATOMICS(unsigned)
CUDASIM_ORDER_AND_BIT_ATOMICS(long long)
CUDASIM_ORDER_AND_BIT_ATOMICS(unsigned long long)
CUDASIM_ADD_AND_SWAP_ATOMICS(int)
CUDASIM_ADD_AND_SWAP_ATOMICS(unsigned)
CUDASIM_ADD_AND_SWAP_ATOMICS(unsigned long long)
CUDASIM_ATOMIC(atomicSub, int, old - value)
CUDASIM_ATOMIC(atomicSub, unsigned, old - value)
