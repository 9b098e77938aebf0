// The kinds of number that a convolution multiplies, and the instructions that move and multiply them.
// They are inline PTX, because cuda_fp16.h and mma.h need headers that a user may lack.

struct Half { unsigned short bits; };
struct BrainFloat { unsigned short bits; };
struct TensorFloat { float value; };  // a float32 that is rounded to ten bits of fraction to be multiplied

__device__ inline float widen(float value) { return value; }
__device__ inline double widen(double value) { return value; }
__device__ inline float widen(TensorFloat number) { return number.value; }
__device__ inline float widen(BrainFloat number) { return real_of(u32(number.bits) << 16); }
__device__ inline float widen(Half number) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(number.bits));
  return result;
}

template <class Value>
using SumOf = decltype(widen(Value()));

template <class Value>
__device__ Value narrow(SumOf<Value> sum) { return Value{sum}; }
template <>
__device__ inline Half narrow(float sum) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(sum));
  return {bits};
}
template <>
__device__ inline BrainFloat narrow(float sum) {
  const u32 bits = bits_of(sum), to_even = 0x7fff + (bits >> 16 & 1);
  return {(unsigned short)(isnan(sum) ? 0x7fff : (bits + to_even) >> 16)};
}

// Sixteen bytes of a row: what one instruction moves.
template <class Value>
struct __align__(16) Piece {
  static constexpr int SIZE = 16 / sizeof(Value);
  Value values[SIZE];
};

// ---- Copies to shared memory, which from compute capability 8.0 run while the thread goes on.

template <class Value>
__device__ void begin_copy(Piece<Value>& target, const void* source, bool present) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :: "r"(u32(__cvta_generic_to_shared(&target))), "l"(source), "r"(present ? 16 : 0) : "memory");
#else
  *(uint4*)&target = present ? *(const uint4*)source : uint4{};
#endif
}

__device__ inline void close_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Wait for all but this thread's last UNFINISHED groups of copies.
template <int UNFINISHED>
__device__ void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" :: "n"(UNFINISHED) : "memory");
#endif
}

// ---- Tensor cores. Lane 4 g + t has word t of line g of each matrix of eight lines of one piece.

struct Fragments {
  u32 words[4];
};

// Lane 8 m + g gives line g of matrix m. Only matrices of 16-bit numbers can be TRANSPOSED.
template <bool TRANSPOSED>
__device__ Fragments load_matrices(const void* line) {
  const u32 address = __cvta_generic_to_shared(line);
  u32 a, b, c, d;
  if constexpr (TRANSPOSED) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(address) : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(address) : "memory");
  }
  return {{a, b, c, d}};
}

// A warp adds a matrix of 16 rows times one of 8 columns, two pieces deep, to its sums. Those of lane 4 g + t
// are columns 2 t and 2 t + 1 of row g, and then of row g + 8. The first argument only chooses the kind.
#if __CUDA_ARCH__ >= 800
#define DEFINE_WARP_MULTIPLY(Value, shape, kind)                                                     \
  __device__ inline void warp_multiply(Value, Fragments left, u32 near, u32 far, float (&sums)[4]) { \
    asm("mma.sync.aligned." shape ".row.col.f32." kind "." kind                                      \
        ".f32 "                                                                                      \
        "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"                                      \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                 \
        : "r"(left.words[0]), "r"(left.words[1]), "r"(left.words[2]), "r"(left.words[3]), "r"(near), \
          "r"(far));                                                                                 \
  }
DEFINE_WARP_MULTIPLY(Half, "m16n8k16", "f16")
DEFINE_WARP_MULTIPLY(BrainFloat, "m16n8k16", "bf16")
DEFINE_WARP_MULTIPLY(TensorFloat, "m16n8k8", "tf32")

__device__ inline u32 round_to_tensor_float(u32 word) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(real_of(word)));
  return word;
}
#else
__device__ inline void warp_multiply(Half, Fragments left, u32 near, u32 far, float (&sums)[4]) {
  const u32 operands[2][3] = {{left.words[0], left.words[1], near}, {left.words[2], left.words[3], far}};
#pragma unroll
  for (const auto& part : operands) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(part[0]), "r"(part[1]), "r"(part[2]));
  }
}

__device__ u32 round_to_tensor_float(u32 word);  // never called
#endif
