// The gradients of a convolution's weights and bias. Both are summed in parts, which are then added in order.

// A map's pairs, offset after offset, are cut into `shares` of one length, and again where an offset ends.
struct Parts {
  const i64* splits;  // with `stride` between one offset's first pair and the next one's
  i64 stride, offsets, shares;

  __device__ i64 first_pair(i64 k) const { return splits[k * stride]; }
  __device__ i64 length() const { return first_pair(offsets) / shares + 1; }
  __device__ i64 first_part(i64 k) const { return u32(first_pair(k)) / u32(length()) + k; }

  __device__ i64 offset_of(i64 part) const {
    i64 low = 0, high = offsets;
    while (high - low > 1) {
      const i64 middle = (low + high) / 2;
      if (first_part(middle) <= part) low = middle; else high = middle;
    }
    return low;
  }
};

// A block sums one tile over one part. The rows of `features` and `grad` are whole pieces.
__global__ void __launch_bounds__(THREADS)
sum_outer_products(Parts parts, const int2* __restrict__ pairs, const Piece<Value>* features, i64 channels,
                   const Piece<Value>* grad, i64 width, Sum* part_sums) {
  extern __shared__ __align__(128) Stage stages[];
  const u32 down = (channels + ROWS - 1) / ROWS, across = (width + COLUMNS - 1) / COLUMNS;
  const int first_column = blockIdx.x % across * COLUMNS, first_channel = blockIdx.x / across % down * ROWS;
  const i64 part = blockIdx.x / across / down, k = parts.offset_of(part),
            share_start = (part - k) * parts.length();
  const i64 start = max(parts.first_pair(k), share_start);
  int left = max(min(parts.first_pair(k + 1), share_start + parts.length()) - start, 0ll);
  pairs += start;

  Gather<Left> inputs;  // read a stage ahead, so that no copy waits for them
  Gather<Right> outputs;
  const auto look_ahead = [&] {
    inputs.choose([&](int line, int) { return line < left ? pairs[line].x : -1; });
    outputs.choose([&](int line, int) { return line < left ? pairs[line].y : -1; });
    pairs += DEPTH, left -= DEPTH;
  };
  const int count = (left + DEPTH - 1) / DEPTH;
  look_ahead();
  Tile tile;
  multiply_stages(tile, stages, count, [&](Stage& stage) {
    inputs.begin(stage.left, features, channels, first_channel);
    outputs.begin(stage.right, grad, width, first_column);
    look_ahead();
  });
  Sum* corner = part_sums + (part * channels + first_channel) * width + first_column;
  const u32 rows = channels - first_channel, columns = width - first_column;
  tile.for_each([&](u32 row, u32 further, u32 column, Sum sum) {
    if (row + further < rows && column < columns) corner[u64(row + further) * u32(width) + column] = sum;
  });
}

// In float64, unless the result will have only 16 bits.
template <class From>
__device__ Sum add_up(const From* __restrict__ first, i64 count, i64 stride) {
  const auto add = [=](auto sum) {
#pragma unroll 16
    for (i64 index = 0; index < count; ++index) sum += widen(first[index * stride]);
    return Sum(sum);
  };
  return sizeof(Value) == 2 ? add(0.f) : add(0.);
}

__global__ void add_parts(Parts parts, const Sum* __restrict__ part_sums, i64 size, Value* out) {
  const i64 k = thread_number() / size;
  if (k >= parts.offsets) return;
  const i64 first = parts.first_part(k), count = parts.first_part(k + 1) - first;
  out[thread_number()] = narrow<Value>(add_up(part_sums + (first - k) * size + thread_number(), count, size));
}

// Row r of the result is the sum of the rows r, r + out_rows and so on. The first of several folds takes
// `values`, and the others the `sums` of the one before. The last has one row, which goes to `out`.
__global__ void fold_rows(const Value* values, const Sum* sums, i64 rows, i64 width, i64 out_rows,
                          Sum* new_sums, Value* out) {
  const i64 item = thread_number(), row = item / width;
  if (row >= out_rows) return;
  const i64 count = (rows - row + out_rows - 1) / out_rows, stride = out_rows * width;
  const Sum sum = sums ? add_up(sums + item, count, stride) : add_up(values + item, count, stride);
  if (out_rows > 1) new_sums[item] = sum; else out[item] = narrow<Value>(sum);
}
