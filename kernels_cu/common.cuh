// Shared by every .cu file. The launcher prepends it, with the constants that Python defines:
// BLOCK, and those of _types.py.

typedef long long i64;
typedef unsigned int u32;
typedef unsigned long long u64;

constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

__device__ inline i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline i64 thread_count() { return i64(gridDim.x) * blockDim.x; }
__device__ inline int lane_number() { return threadIdx.x % WARP; }
__device__ inline u32 lanes_before() { return (1u << lane_number()) - 1; }

// A value that other threads may be changing with atomics.
template <class T>
__device__ T peek(const T* address) { return *(const volatile T*)address; }

// The last of `count` segments that starts at or before `row`.
__device__ inline i64 segment_of(const i64* splits, i64 count, i64 row) {
  i64 low = 0, high = count;
  while (high - low > 1) {
    const i64 middle = (low + high) / 2;
    if (splits[middle] <= row) low = middle; else high = middle;
  }
  return low;
}

// Ranks are unsigned, and in the same order as their values.
constexpr u64 SIGN_BIT = 1ull << 63;

__device__ inline u64 rank_of(i64 value) { return u64(value) ^ SIGN_BIT; }

__device__ inline u64 rank_of(double value) {
  const u64 bits = __double_as_longlong(value);
  return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

// Arithmetic with the CPU's bits. CuPy compiles with subnormal floats flushed to zero and with multiplies
// fused into adds; neither applies to inline PTX, and doubles are never flushed.
namespace exact {

__device__ inline float add(float a, float b) {
  float result;
  asm("add.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
__device__ inline float subtract(float a, float b) {
  float result;
  asm("sub.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
__device__ inline float divide(float a, float b) {
  float result;
  asm("div.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
__device__ inline float multiply(float a, float b) {
  float result;
  asm("mul.rn.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
__device__ inline float smaller(float a, float b) {
  float result;
  asm("min.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
__device__ inline float larger(float a, float b) {
  float result;
  asm("max.f32 %0, %1, %2;" : "=f"(result) : "f"(a), "f"(b));
  return result;
}
__device__ inline float square_root(float a) {
  float result;
  asm("sqrt.rn.f32 %0, %1;" : "=f"(result) : "f"(a));
  return result;
}
__device__ inline float round_down(float a) {
  float result;
  asm("cvt.rmi.f32.f32 %0, %1;" : "=f"(result) : "f"(a));
  return result;
}
__device__ inline double add(double a, double b) { return __dadd_rn(a, b); }
__device__ inline double subtract(double a, double b) { return __dsub_rn(a, b); }
__device__ inline double divide(double a, double b) { return __ddiv_rn(a, b); }
__device__ inline double multiply(double a, double b) { return __dmul_rn(a, b); }
__device__ inline double smaller(double a, double b) { return fmin(a, b); }
__device__ inline double larger(double a, double b) { return fmax(a, b); }
__device__ inline double square_root(double a) { return __dsqrt_rn(a); }
__device__ inline double round_down(double a) { return floor(a); }
__device__ inline i64 add(i64 a, i64 b) { return i64(u64(a) + u64(b)); }
__device__ inline u64 add(u64 a, u64 b) { return a + b; }
__device__ inline i64 multiply(i64 a, i64 b) { return i64(u64(a) * u64(b)); }
__device__ inline u64 multiply(u64 a, u64 b) { return a * b; }

template <class To, class From>
__device__ To convert(From a) { return a; }
template <>
__device__ inline double convert<double, float>(float a) {
  double result;
  asm("cvt.f64.f32 %0, %1;" : "=d"(result) : "f"(a));
  return result;
}
template <>
__device__ inline float convert<float, double>(double a) {
  float result;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(result) : "d"(a));
  return result;
}

// For floats, whether the difference is above zero and not NaN: a comparison would flush subnormals.
template <class T>
__device__ bool less(T a, T b) { return a < b; }
__device__ inline bool less(float a, float b) { return __float_as_uint(subtract(b, a)) - 1 < 0x7f800000u; }

}  // namespace exact

// The bits of floats from zero up have the same order, are never flushed, and put NaN last.
__device__ inline u32 bits_of(float value) { return __float_as_uint(value); }
__device__ inline u64 bits_of(double value) { return __double_as_longlong(value); }
__device__ inline float real_of(u32 bits) { return __uint_as_float(bits); }
__device__ inline double real_of(u64 bits) { return __longlong_as_double(bits); }

template <class Real>
using BitsOf = decltype(bits_of(Real()));

template <class Real>
__device__ Real infinity() { return exact::convert<Real>(real_of(0x7f800000u)); }
template <class Real>
__device__ Real not_a_number() { return real_of(BitsOf<Real>(~BitsOf<Real>(0) >> 1)); }
template <class Real>
__device__ Real magnitude(Real value) { return real_of(BitsOf<Real>(bits_of(value) << 1 >> 1)); }

template <class Real>
__device__ bool is_finite(const Real* point, i64 dimensions) {
  bool finite = true;
  if (dimensions == 3) return isfinite(point[0]) & isfinite(point[1]) & isfinite(point[2]);
  for (i64 axis = 0; axis < dimensions; ++axis) finite &= isfinite(point[axis]);
  return finite;
}

// ---- Collectives: every thread of the warp, or of the block, must call them.

template <class Unsigned>
__device__ Unsigned warp_max(Unsigned value) {
#if __CUDA_ARCH__ >= 800
  const u32 high = value >> (8 * sizeof(Unsigned) - 32), highest = __reduce_max_sync(ALL_LANES, high);
  if constexpr (sizeof(Unsigned) == 4) return highest;
  else return u64(highest) << 32 | __reduce_max_sync(ALL_LANES, high == highest ? u32(value) : 0);
#else
  for (int step = 1; step < WARP; step *= 2) value = max(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
#endif
}

template <class T>
struct Scan {
  T before;  // the sum over the threads before this one
  T total;   // the sum over the block
};

template <class T>
__device__ Scan<T> block_scan(T value) {
  __shared__ T warp_totals[WARP];
  T running = value;
  for (int step = 1; step < WARP; step *= 2) {
    const T earlier = __shfl_up_sync(ALL_LANES, running, step);
    if (lane_number() >= step) running += earlier;
  }
  __syncthreads();  // a previous call may still be reading
  if (lane_number() == WARP - 1) warp_totals[threadIdx.x / WARP] = running;
  __syncthreads();
  Scan<T> scan = {running - value, 0};
  for (u32 warp = 0; warp < blockDim.x / WARP; ++warp) {
    if (warp < threadIdx.x / WARP) scan.before += warp_totals[warp];
    scan.total += warp_totals[warp];
  }
  return scan;
}

// Add the block's values to `*target`, with one atomic.
__device__ inline void block_add(u64* target, u32 value) {
  if (!__syncthreads_or(value != 0)) return;
  const u32 total = block_scan(value).total;
  if (threadIdx.x == 0) atomicAdd(target, u64(total));
}

// Raise `*target` to the largest of the block's values, with one atomic.
__device__ inline void block_raise(u64* target, u64 value) {
  __shared__ u64 warp_maxima[WARP];
  value = warp_max(value);
  __syncthreads();  // a previous call may still be reading
  if (lane_number() == 0) warp_maxima[threadIdx.x / WARP] = value;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (u32 warp = 1; warp < blockDim.x / WARP; ++warp) value = max(value, warp_maxima[warp]);
  atomicMax(target, value);
}
