// Sparse convolution as an implicit matrix product. Each output is summed by one thread, in a fixed order.
//
// A tile takes output rows in the plan's `order`, and skips the offsets that none of them has.

struct Layer {
  const Piece<Value>*features, *weights;
  const Value* bias;
  const int *table, *order;
  const u64* masks;
  Piece<Value>* out;
  i64 offsets, rows, channels, width;  // the output has `rows` by `width`; the last two are whole pieces
};

// The first offset from `k` on that a mask has. Its bit b stands for the offsets b, b + 64 and so on.
__device__ inline int next_offset(u64 mask, int k) {
  const u64 rest = mask >> k % 64;
  return rest ? k + __ffsll(rest) - 1 : k / 64 * 64 + 63 + __ffsll(mask);
}

// A tile takes zeros for a row's absent offsets, and an infinite weight makes NaN of them. This sum does not.
__device__ __noinline__ Value over_present_offsets(const int* sources, i64 rows, int offsets, const Value* features,
                                                   int channels, const Value* weights, i64 width, Sum sum) {
  for (int k = 0; k < offsets && !isnan(sum); ++k) {
    const i64 source = sources[k * rows];
    for (int channel = 0; source >= 0 && channel < channels && !isnan(sum); ++channel) {
      sum += widen(features[source * channels + channel]) * widen(weights[(i64(k) * channels + channel) * width]);
    }
  }
  return narrow<Value>(sum);
}

__global__ void __launch_bounds__(THREADS) sparse_conv(Layer layer) {
  extern __shared__ Stage stages[];
  __shared__ int rows[ROWS];
  __shared__ u64 warp_masks[THREADS / WARP];
  const int offsets = layer.offsets, channels = layer.channels, width = layer.width;
  const int across = (width + COLUMNS - 1) / COLUMNS, first_column = blockIdx.x % across * COLUMNS;
  u64 mask = 0;
  for (int line = threadIdx.x; line < ROWS; line += THREADS) {
    const i64 place = i64(blockIdx.x / across) * ROWS + line;
    const int row = rows[line] = place < layer.rows ? layer.order[place] : -1;
    if (row >= 0) mask |= layer.masks[row];
  }
  for (int step = 1; step < WARP; step *= 2) mask |= __shfl_xor_sync(ALL_LANES, mask, step);
  if (lane_number() == 0) warp_masks[threadIdx.x / WARP] = mask;
  __syncthreads();
  for (const u64 other : warp_masks) mask |= other;
  const int taken = __popcll(mask) * (offsets / 64) + __popcll(mask & ((1ull << offsets % 64) - 1));

  Gather<Left> sources, next_sources;  // read an offset ahead, so that no copy waits for them
  int k = 0, next_k = -1, first_channel = 0;
  const auto look_ahead = [&] {
    next_k = next_offset(mask, next_k + 1);
    const int* column = layer.table + next_k * layer.rows;
    next_sources.choose([&](int line) { return next_k < offsets && rows[line] >= 0 ? column[rows[line]] : -1; });
  };
  look_ahead();
  const Tile tile = multiply_stages(stages, taken * ((channels + DEPTH - 1) / DEPTH), [&](Stage& stage) {
    if (first_channel == 0) sources = next_sources, k = next_k, look_ahead();
    Gather<Right> steps;
    steps.choose([&](int line) { return first_channel + line < channels ? k * channels + first_channel + line : -1; });
    sources.begin(stage.left, layer.features, channels, first_channel);
    steps.begin(stage.right, layer.weights, width, first_column);
    first_channel = first_channel + DEPTH < channels ? first_channel + DEPTH : 0;
  });

  // The sums go through shared memory, to be stored in whole pieces.
  using Result = Panel<ROWS, COLUMNS>;
  Result& result = *(Result*)stages;
  const auto bias = [&](int column) { return layer.bias && column < width ? widen(layer.bias[column]) : Sum(0); };
  __syncthreads();
  bool has_nan = false;
  tile.for_each([&](int line, int place, Sum sum) {
    has_nan |= isnan(sum);
    result.value(line, place) = narrow<Value>(sum + bias(first_column + place));
  });
  if (__syncthreads_or(has_nan)) {
    for (int item = threadIdx.x; item < ROWS * COLUMNS; item += THREADS) {
      const int row = rows[item / COLUMNS], column = first_column + item % COLUMNS;
      Value& value = result.value(item / COLUMNS, item % COLUMNS);
      if (row < 0 || column >= width || !isnan(widen(value))) continue;
      value = over_present_offsets(layer.table + row, layer.rows, offsets, (const Value*)layer.features, channels,
                                   (const Value*)layer.weights + column, width, bias(column));
    }
    __syncthreads();
  }
  for (int item = threadIdx.x; item < Result::SIZE; item += THREADS) {
    const int line = item / Result::PIECES, place = item % Result::PIECES, piece = first_column / PIECE + place;
    if (rows[line] < 0 || piece >= width / PIECE) continue;
    *(uint4*)&layer.out[i64(rows[line]) * (width / PIECE) + piece] = *(const uint4*)&result.piece(line, place);
  }
}
