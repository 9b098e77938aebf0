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
__device__ inline u32 next_offset(u64 mask, u32 k) {
  const u64 rest = mask >> k % 64;
  return (rest ? k : k / 64 * 64 + 64) + __ffsll(rest ? rest : mask) - 1;
}

// A tile takes zeros for a row's absent offsets, and an infinite weight makes NaN of them. This sum does not.
__device__ __noinline__ Value over_present_offsets(const int* sources, i64 rows, int offsets,
                                                   const Value* features, int channels, const Value* weights,
                                                   i64 width, Sum sum) {
  for (int k = 0; k < offsets && !isnan(sum); ++k) {
    const i64 source = sources[k * rows];
    for (int channel = 0; source >= 0 && channel < channels && !isnan(sum); ++channel) {
      sum += widen(features[source * channels + channel]) *
             widen(weights[(i64(k) * channels + channel) * width]);
    }
  }
  return narrow<Value>(sum);
}

__global__ void __launch_bounds__(THREADS, 2) sparse_conv(Layer layer) {
  extern __shared__ __align__(128) Stage stages[];
  __shared__ u32 rows[ROWS];  // the last one is repeated to fill the last tile
  __shared__ u64 warp_masks[THREADS / WARP];
  const u32 offsets = layer.offsets, channels = layer.channels, width = layer.width;
  const u32 across = (width + COLUMNS - 1) / COLUMNS, first_column = blockIdx.x % across * COLUMNS;
  const u32 first_place = blockIdx.x / across * ROWS, lines = u32(layer.rows) - first_place;
  static_assert(ROWS <= THREADS);
  u64 mask = 0;
  if (threadIdx.x < ROWS)
    mask = layer.masks[rows[threadIdx.x] = layer.order[first_place + min(threadIdx.x, lines - 1)]];
  for (int step = 1; step < WARP; step *= 2) mask |= __shfl_xor_sync(ALL_LANES, mask, step);
  if (lane_number() == 0) warp_masks[threadIdx.x / WARP] = mask;
  __syncthreads();
  for (const u64 other : warp_masks) mask |= other;
  const int taken = __popcll(mask) * (offsets / 64) + __popcll(mask & ((1ull << offsets % 64) - 1));

  Gather<Left> outputs, sources, next_sources;  // read an offset ahead, so that no copy waits for them
  outputs.choose([&](u32 line, int) { return rows[line]; });
  u32 k = 0, next_k = ~0u, first_channel = 0;
  const auto look_ahead = [&] {
    next_k = min(next_offset(mask, next_k + 1), offsets - 1);
    const int* column = layer.table + u64(next_k) * u32(layer.rows);
    next_sources.choose([&](u32, int copy) { return column[u32(outputs.rows[copy])]; });
  };
  look_ahead();
  Tile tile;
  if (layer.bias) {
    tile.for_each([&](u32, u32, u32 place, Sum& sum) {
      sum = widen(layer.bias[min(first_column + place, width - 1)]);
    });
  }
  multiply_stages(tile, stages, taken * ((channels + DEPTH - 1) / DEPTH), [&](Stage& stage) {
    if (first_channel == 0) sources = next_sources, k = next_k, look_ahead();
    Gather<Right> steps;
    steps.choose([&](u32 line, int) {
      return first_channel + line < channels ? int(k * channels + first_channel + line) : -1;
    });
    sources.begin(stage.left, layer.features, channels, first_channel);
    steps.begin(stage.right, layer.weights, width, first_column);
    first_channel = first_channel + DEPTH < channels ? first_channel + DEPTH : 0;
  });

  // The sums go through shared memory, to be stored in whole pieces.
  using Result = Panel<ROWS, COLUMNS>;
  Result& result = *(Result*)stages;
  __syncthreads();
  Sum total = 0;
  tile.for_each([&](u32 line, u32 further, u32 place, Sum sum) {
    total += sum, result.value(line, place, further) = narrow<Value>(sum);
  });
  if (__syncthreads_or(isnan(total))) {
#pragma unroll 1
    for (u32 item = threadIdx.x; item < ROWS * COLUMNS; item += THREADS) {
      const u32 column = first_column + item % COLUMNS;
      Value& value = result.value(item / COLUMNS, item % COLUMNS);
      if (column >= width || !isnan(widen(value))) continue;
      value = over_present_offsets(
          layer.table + rows[item / COLUMNS], layer.rows, offsets, (const Value*)layer.features, channels,
          (const Value*)layer.weights + column, width, layer.bias ? widen(layer.bias[column]) : 0);
    }
    __syncthreads();
  }
  const u32 place = threadIdx.x % Result::PIECES, piece = first_column / PIECE + place,
            line = threadIdx.x / Result::PIECES;
#pragma unroll
  for (u32 further = 0; further < ROWS; further += THREADS / Result::PIECES) {
    if (line + further >= min(lines, u32(ROWS)) || piece >= width / PIECE) break;
    Piece<Value>* target = layer.out + piece + u64(rows[line + further]) * (width / PIECE);
    *(uint4*)target = *(const uint4*)&result.piece(line, place, further);
  }
}
