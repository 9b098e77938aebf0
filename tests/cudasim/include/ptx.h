// The inline PTX instructions that source.py turns into calls. None of them flushes subnormals.
#pragma once

#include "arithmetic.h"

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

}  // namespace cudasim::ptx
