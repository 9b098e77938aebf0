// Sparse convolution as an implicit matrix product. Each output is summed by one thread, in a fixed order.
//
// The output rows are sorted by which offsets they have, so that a tile of them skips most of the others.
// `order` gives each sorted row's own number, and `table` is in sorted order.

__global__ void find_masks(const int* __restrict__ table, i64 offsets, i64 rows, u64* masks) {
  const i64 row = thread_number();
  if (row >= rows) return;
  u64 mask = 0;
  for (i64 k = 0; k < offsets; ++k) mask |= u64(table[k * rows + row] >= 0) << k % 64;
  masks[row] = mask;
}

struct Layer {
  i64 offsets, rows, channels, width;  // the output has `rows` by `width`
};

template <class Real, int COLUMNS>
__global__ void __launch_bounds__(THREADS) sparse_conv(Layer layer, const Real* __restrict__ features,
                                                    const Real* __restrict__ weights, const Real* bias,
                                                    const int* __restrict__ table,
                                                    const int* __restrict__ order, Real* out) {
  using Tile = FmaTile<Real, BLOCK_ROWS, COLUMNS>;
  __shared__ typename Tile::Stage stage;
  __shared__ int sources[BLOCK_ROWS];
  const i64 across = (layer.width + COLUMNS - 1) / COLUMNS;
  const i64 first_row = blockIdx.x / across * BLOCK_ROWS, first_column = blockIdx.x % across * COLUMNS;
  Tile tile;
  for (i64 k = 0; k < layer.offsets; ++k) {
    const bool reads = threadIdx.x < BLOCK_ROWS && first_row + threadIdx.x < layer.rows;
    const int source = reads ? table[k * layer.rows + first_row + threadIdx.x] : -1;
    if (threadIdx.x < BLOCK_ROWS) sources[threadIdx.x] = source;
    if (!__syncthreads_or(source >= 0)) continue;
    for (i64 first = 0; first < layer.channels; first += Tile::DEPTH) {
#pragma unroll
      for (int item = threadIdx.x; item < BLOCK_ROWS * Tile::DEPTH; item += THREADS) {
        const int step = item % Tile::DEPTH, row = item / Tile::DEPTH;
        const bool present = sources[row] >= 0 && first + step < layer.channels;
        stage.left(step, row) = present ? features[sources[row] * layer.channels + first + step] : 0;
      }
#pragma unroll
      for (int item = threadIdx.x; item < COLUMNS * Tile::DEPTH; item += THREADS) {
        const i64 channel = first + item / COLUMNS, column = first_column + item % COLUMNS;
        const bool present = channel < layer.channels && column < layer.width;
        stage.right(item / COLUMNS, item % COLUMNS) =
            present ? weights[(k * layer.channels + channel) * layer.width + column] : 0;
      }
      __syncthreads();
      tile.multiply(stage);
      __syncthreads();
    }
  }
  tile.for_each([&](int row, int own_column, Real sum) {
    const i64 column = first_column + own_column;
    if (first_row + row >= layer.rows || column >= layer.width) return;
    out[order[first_row + row] * layer.width + column] = bias ? sum + bias[column] : sum;
  });
}

// For float16, each warp takes 32 rows on its own, and loads its operands straight into the tensor cores'
// layout. Rows are whole groups of eight halves, and the weights are transposed: (offsets, width, channels).
template <int COLUMNS>
__global__ void __launch_bounds__(THREADS) convolve_halves(Layer layer, const uint4* __restrict__ features,
                                                           const uint4* __restrict__ weights,
                                                           const Half* bias, const int* __restrict__ table,
                                                           const int* __restrict__ order, Half* out) {
  const i64 across = (layer.width + COLUMNS - 1) / COLUMNS, groups = layer.channels / 8;
  const i64 own_row = blockIdx.x / across * THREADS + threadIdx.x,
            first_column = blockIdx.x % across * COLUMNS;
  const int line = lane_number() / 4, quarter = lane_number() % 4;
  float sums[2][COLUMNS / 8][4] = {};
  for (i64 k = 0; k < layer.offsets; ++k) {
    const int source = own_row < layer.rows ? table[k * layer.rows + own_row] : -1;
    if (!__any_sync(ALL_LANES, source >= 0)) continue;
    int sources[4];
#pragma unroll
    for (int part = 0; part < 4; ++part) sources[part] = __shfl_sync(ALL_LANES, source, part * 8 + line);
    for (i64 group = quarter; group - quarter < groups; group += 4) {
      uint4 rows[4];
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        rows[part] =
            sources[part] >= 0 && group < groups ? features[sources[part] * groups + group] : uint4{};
      }
#pragma unroll
      for (int piece = 0; piece < COLUMNS / 8; ++piece) {
        const i64 column = min(first_column + piece * 8 + line, layer.width - 1);
        const uint4 right = group < groups ? weights[(k * layer.width + column) * groups + group] : uint4{};
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const uint4 upper = rows[2 * half], lower = rows[2 * half + 1];
          warp_multiply({upper.x, upper.y}, {lower.x, lower.y}, {right.x, right.y}, sums[half][piece]);
          warp_multiply({upper.z, upper.w}, {lower.z, lower.w}, {right.z, right.w}, sums[half][piece]);
        }
      }
    }
  }
#pragma unroll
  for (int part = 0; part < 4; ++part) {
    const i64 row = own_row - lane_number() + part * 8 + line;
    if (row >= layer.rows) break;
    Half* target = out + order[row] * layer.width;
#pragma unroll
    for (int own = 0; own < COLUMNS / 4; ++own) {
      const i64 column = first_column + own / 2 * 8 + quarter * 2 + own % 2;
      const float sum = sums[part / 2][own / 2][part % 2 * 2 + own % 2];
      if (column < layer.width) target[column] = to_half(bias ? sum + to_float(bias[column]) : sum);
    }
  }
}
