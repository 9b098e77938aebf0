// A block's tile of a matrix product. The threads stage DEPTH steps of both operands in shared memory, and
// then `multiply`. FmaTile does that with multiply-adds, and MmaTile, for float16, with tensor cores.

typedef unsigned short Half;  // its bits; cuda_fp16.h needs headers that a user may lack

__device__ inline Half to_half(float value) {
  Half result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result) : "f"(value));
  return result;
}
__device__ inline float to_float(Half value) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(value));
  return result;
}

// A warp adds a (16 x 16) times a (16 x 8) matrix to its sums. Lane 4 g + t has pairs of halves: of `upper`
// for row g, of `lower` for row g + 8, and of `right` for column g, all at the same four steps of the sum,
// which differ with t. Its sums are columns 2 t and 2 t + 1 of row g, and then of row g + 8.
__device__ inline void warp_multiply(uint2 upper, uint2 lower, uint2 right, float (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(right.x), "r"(right.y));
#else
  const u32 operands[2][3] = {{upper.x, lower.x, right.x}, {upper.y, lower.y, right.y}};
#pragma unroll
  for (const auto& part : operands) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(part[0]), "r"(part[1]), "r"(part[2]));
  }
#endif
}

template <class Real, int TILE_ROWS, int TILE_COLUMNS>
struct FmaTile {
  using Value = Real;
  using Sum = Real;
  static constexpr int ROWS = TILE_ROWS, COLUMNS = TILE_COLUMNS, DEPTH = 16;
  static constexpr int ACROSS = COLUMNS / 4, OWN_ROWS = ROWS * ACROSS / THREADS;  // a thread has four columns

  struct __align__(16) Stage {
    Real lefts[DEPTH][ROWS + 4], rights[DEPTH][COLUMNS];  // padded against bank conflicts
    __device__ Real& left(int step, int row) { return lefts[step][row]; }
    __device__ Real& right(int step, int column) { return rights[step][column]; }
  };
  Real sums[OWN_ROWS][4] = {};

  __device__ void multiply(const Stage& stage) {
#pragma unroll
    for (int step = 0; step < DEPTH; ++step) {
      for_each([&](int row, int column, Real& sum) {
        sum += stage.lefts[step][row] * stage.rights[step][column];
      });
    }
  }

  template <class Visit>
  __device__ void for_each(Visit visit) {
#pragma unroll
    for (int own = 0; own < OWN_ROWS * 4; ++own) {
      visit(threadIdx.x / ACROSS * OWN_ROWS + own / 4, threadIdx.x % ACROSS * 4 + own % 4,
            sums[own / 4][own % 4]);
    }
  }
};

template <int TILE_ROWS, int TILE_COLUMNS>
struct MmaTile {
  using Value = Half;
  using Sum = float;
  static constexpr int ROWS = TILE_ROWS, COLUMNS = TILE_COLUMNS, DEPTH = 16;
  static constexpr int DOWN = ROWS / 16,
                       PIECES = COLUMNS / 8 * DOWN / (THREADS / WARP);  // of 16 x 8, to a warp

  struct __align__(8) Stage {
    Half lefts[ROWS][DEPTH + 4], rights[COLUMNS][DEPTH + 4];
    __device__ Half& left(int step, int row) { return lefts[row][step]; }
    __device__ Half& right(int step, int column) { return rights[column][step]; }
  };
  float sums[PIECES][4] = {};

  __device__ static int first_row() { return threadIdx.x / WARP % DOWN * 16; }
  __device__ static int first_column() { return threadIdx.x / WARP / DOWN * PIECES * 8; }
  __device__ static uint2 fragment(const Half (*lines)[DEPTH + 4], int first) {
    const Half* own = lines[first + lane_number() / 4] + lane_number() % 4 * 4;
    return {own[0] | u32(own[1]) << 16, own[2] | u32(own[3]) << 16};
  }

  __device__ void multiply(const Stage& stage) {
    const uint2 upper = fragment(stage.lefts, first_row()), lower = fragment(stage.lefts, first_row() + 8);
#pragma unroll
    for (int piece = 0; piece < PIECES; ++piece) {
      warp_multiply(upper, lower, fragment(stage.rights, first_column() + piece * 8), sums[piece]);
    }
  }

  template <class Visit>
  __device__ void for_each(Visit visit) {
    const int row = first_row() + lane_number() / 4, column = first_column() + lane_number() % 4 * 2;
#pragma unroll
    for (int own = 0; own < PIECES * 4; ++own) {
      visit(row + own % 4 / 2 * 8, column + own / 4 * 8 + own % 2, sums[own / 4][own % 4]);
    }
  }
};
