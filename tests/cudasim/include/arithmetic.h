// CUDA's mathematical functions, as compiled with -ftz=true.
//
// The CPU flushes subnormals while a kernel runs. That covers the operators; functions that may work on the
// bits or call libm flush their float operands by hand, and suspend the mode for doubles.
#pragma once

#include "bits.h"
#include "language.h"

namespace cudasim {

inline float flushed(float value) {
    constexpr unsigned sign = 0x80000000, exponent = 0x7F800000;
    unsigned bits = __float_as_uint(value);
    return __uint_as_float(bits & exponent ? bits : bits & sign);
}

// `volatile` keeps the operation between the two changes of mode.
template <class Operation, class... Operands>
CUDASIM_UNCHECKED auto unflushed(Operation operation, volatile Operands... operands) {
    flush_subnormals(false);
    volatile auto result = operation(operands...);
    flush_subnormals(true);
    return result;
}

// As on a GPU, a NaN loses to any number, and -0 is less than +0.
template <class Real>
Real smaller(Real left, Real right) {
    if (left == right) return __builtin_signbit(left) ? left : right;
    return left < right || right != right ? left : right;
}

template <class Real>
Real larger(Real left, Real right) {
    if (left == right) return __builtin_signbit(left) ? right : left;
    return left > right || right != right ? left : right;
}

}  // namespace cudasim

inline float __fadd_rn(float left, float right) { return left + right; }
inline float __fsub_rn(float left, float right) { return left - right; }
inline float __fmul_rn(float left, float right) { return left * right; }
inline float __fdiv_rn(float left, float right) { return left / right; }
inline float __fsqrt_rn(float value) { return __builtin_sqrtf(value); }

inline double __dadd_rn(double left, double right) { return left + right; }
inline double __dsub_rn(double left, double right) { return left - right; }
inline double __dmul_rn(double left, double right) { return left * right; }
inline double __ddiv_rn(double left, double right) { return left / right; }
inline double atan2(double y, double x) { return __builtin_atan2(y, x); }
inline double __dsqrt_rn(double value) { return __builtin_sqrt(value); }

// Each macro defines `namef(float)`, `name(float)` and `name(double)`.
#define CUDASIM_UNARY(name)                                                                     \
    inline float name##f(float value) { return __builtin_##name##f(cudasim::flushed(value)); }  \
    inline float name(float value) { return name##f(value); }                                   \
    inline double name(double value) {                                                          \
        return cudasim::unflushed([](double exact) { return __builtin_##name(exact); }, value); \
    }

#define CUDASIM_EXTREME(name, choose)                                           \
    inline float name##f(float left, float right) {                             \
        return choose(cudasim::flushed(left), cudasim::flushed(right));         \
    }                                                                           \
    inline float name(float left, float right) { return name##f(left, right); } \
    inline double name(double left, double right) { return choose(left, right); }

CUDASIM_UNARY(floor)
CUDASIM_UNARY(ceil)
CUDASIM_UNARY(fabs)
CUDASIM_UNARY(sqrt)
CUDASIM_UNARY(cos)
CUDASIM_UNARY(sin)
CUDASIM_UNARY(acos)
CUDASIM_EXTREME(fmin, cudasim::smaller)
CUDASIM_EXTREME(fmax, cudasim::larger)

inline float fmaf(float left, float right, float addend) {
    using cudasim::flushed;
    return flushed(__builtin_fmaf(flushed(left), flushed(right), flushed(addend)));
}

inline float fma(float left, float right, float addend) { return fmaf(left, right, addend); }

inline double fma(double left, double right, double addend) {
    return cudasim::unflushed([](auto... exact) { return __builtin_fma(exact...); }, left, right, addend);
}

inline bool isfinite(float value) { return __builtin_isfinite(value); }
inline bool isfinite(double value) { return __builtin_isfinite(value); }
inline bool isinf(float value) { return __builtin_isinf(value); }
inline bool isinf(double value) { return __builtin_isinf(value); }
inline bool isnan(float value) { return __builtin_isnan(value); }
inline bool isnan(double value) { return __builtin_isnan(value); }

// Overloads and not a template, so that a mix such as `min(int, long long)` is ambiguous, as in CUDA.
#define CUDASIM_MIN_MAX(T)                                                \
    inline T min(T left, T right) { return right < left ? right : left; } \
    inline T max(T left, T right) { return left < right ? right : left; }

CUDASIM_MIN_MAX(int)
CUDASIM_MIN_MAX(unsigned)
CUDASIM_MIN_MAX(long)
CUDASIM_MIN_MAX(unsigned long)
CUDASIM_MIN_MAX(long long)
CUDASIM_MIN_MAX(unsigned long long)

inline unsigned min(unsigned left, int right) { return min(left, static_cast<unsigned>(right)); }
inline unsigned max(unsigned left, int right) { return max(left, static_cast<unsigned>(right)); }
inline unsigned min(int left, unsigned right) { return min(right, left); }
inline unsigned max(int left, unsigned right) { return max(right, left); }
inline float min(float left, float right) { return fmin(left, right); }
inline float max(float left, float right) { return fmax(left, right); }
inline double min(double left, double right) { return fmin(left, right); }
inline double max(double left, double right) { return fmax(left, right); }

inline int abs(int value) { return value < 0 ? -value : value; }
inline long long abs(long long value) { return value < 0 ? -value : value; }
inline float abs(float value) { return fabs(value); }
inline double abs(double value) { return fabs(value); }
