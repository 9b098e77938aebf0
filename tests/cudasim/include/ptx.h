// The inline PTX instructions that source.py turns into calls. None of them flushes subnormals.
#pragma once

#include "arithmetic.h"
#include "collectives.h"

#define CUDASIM_UNSUPPORTED_ASM(...) static_assert(false, "the simulator does not know this inline PTX")

namespace cudasim::ptx {

// PTX converts nothing: an operand must have the very type that its constraint names.
template <class Register, class T>
Register input(T value) {
    static_assert(__is_same(Register, T), "an inline PTX input does not match its constraint");
    return value;
}

template <class Register>
Register& output(Register& variable) {
    return variable;
}

#define CUDASIM_BINARY_PTX(name, expression)                                                 \
    inline float name(float first, float second) {                                           \
        return unflushed([](float left, float right) { return expression; }, first, second); \
    }

#define CUDASIM_UNARY_PTX(name, Result, Operand, expression)                           \
    inline Result name(Operand operand) {                                              \
        return unflushed([](Operand value) -> Result { return expression; }, operand); \
    }

CUDASIM_BINARY_PTX(add, left + right)
CUDASIM_BINARY_PTX(subtract, left - right)
CUDASIM_BINARY_PTX(multiply, left * right)
CUDASIM_BINARY_PTX(divide, left / right)
CUDASIM_BINARY_PTX(minimum, smaller(left, right))
CUDASIM_BINARY_PTX(maximum, larger(left, right))
CUDASIM_UNARY_PTX(square_root, float, float, __builtin_sqrtf(value))
CUDASIM_UNARY_PTX(round_down, float, float, __builtin_floorf(value))
CUDASIM_UNARY_PTX(widen, double, float, value)
CUDASIM_UNARY_PTX(narrow, float, double, value)

// Float16, as its bits. Older compilers have no type for it.
inline float from_half(unsigned short bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31 ? (fraction ? __builtin_nanf("") : __builtin_inff())
                 : exponent     ? __builtin_ldexpf(fraction + 1024, exponent - 25)
                                : __builtin_ldexpf(fraction, -24);
    return bits >> 15 ? -size : size;
}

inline unsigned short to_half(float value) {
    unsigned bits = __float_as_uint(value), sign = bits >> 31 << 15;
    if (value != value) return 0x7FFF;
    float size = __builtin_fabsf(value);
    if (size >= 65520) return sign | 0x7C00;
    int exponent = max(int(bits >> 23 & 255) - 127, -14);
    return sign | (((exponent + 14) << 10) + int(__builtin_rintf(__builtin_ldexpf(size, 10 - exponent))));
}

// C += A B, for a 16 x 8 A and an 8 x 8 B. Lane 4 g + t holds A[g] and A[g + 8] at columns 2 t and 2 t + 1,
// B at those rows of column g, and C[g] and C[g + 8] at those columns.
inline void mma_m16n8k8(float& c0, float& c1, float& c2, float& c3, unsigned a0, unsigned a1, unsigned b) {
    float* sums[2][2] = {{&c0, &c1}, {&c2, &c3}};
    for (int t = 0; t < 4; t++) {
        Bits rows = __shfl_sync(~0u, Bits(a1) << 32 | a0, cudasim_lane / 4 * 4 + t);
        for (int side = 0; side < 2; side++) {
            unsigned column = __shfl_sync(~0u, b, (cudasim_lane % 4 * 2 + side) * 4 + t);
            for (int half = 0; half < 4; half++) {
                *sums[half / 2][side] += from_half(rows >> 16 * half) * from_half(column >> half % 2 * 16);
            }
        }
    }
}

// Lane 8 m + r names row r of the 8 x 8 matrix m. Lane 4 g + t gets columns 2 t and 2 t + 1 of each one's row g.
inline void load_matrices(unsigned& m0, unsigned& m1, unsigned& m2, unsigned& m3, unsigned address, bool transposed) {
    unsigned* words[] = {&m0, &m1, &m2, &m3};
    for (int matrix = 0; matrix < 4; matrix++) {
        *words[matrix] = 0;
        for (int side = 0; side < 2; side++) {
            int g = cudasim_lane / 4, place = cudasim_lane % 4 * 2 + side;
            unsigned row = __shfl_sync(~0u, address, 8 * matrix + (transposed ? place : g));
            auto halves = reinterpret_cast<const unsigned short*>(dynamic_shared + row);
            *words[matrix] |= unsigned(halves[transposed ? g : place]) << 16 * side;
        }
    }
}

}  // namespace cudasim::ptx

// Only dynamic shared memory has addresses here.
inline size_t __cvta_generic_to_shared(const void* pointer) {
    return static_cast<const char*>(pointer) - cudasim::dynamic_shared;
}
