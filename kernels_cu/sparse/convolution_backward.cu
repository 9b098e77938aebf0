// The gradient of a convolution's weights. A block sums one tile of one offset over one part of the rows,
// whose pairs it first packs together. The parts are added up afterwards, in order.

// Stage the columns from `first` on of the next DEPTH of `count` rows.
template <int WIDTH, int DEPTH, class Value, class Slot>
__device__ void stage_rows(const Value* __restrict__ values, i64 columns, i64 first, const int* rows,
                           int count, Slot slot) {
#pragma unroll
  for (int item = threadIdx.x; item < WIDTH * DEPTH; item += THREADS) {
    const int step = item / WIDTH, column = item % WIDTH;
    slot(step, column) =
        step < count && first + column < columns ? values[rows[step] * columns + first + column] : 0;
  }
}

template <class Tile>
__global__ void __launch_bounds__(THREADS, 2) sparse_conv_weight_grad(const typename Tile::Value* features,
                                                        const typename Tile::Value* grad,
                                                        const int* __restrict__ table, i64 offsets, i64 rows,
                                                        i64 channels, i64 width, i64 part_rows,
                                                        typename Tile::Sum* parts) {
  constexpr int ROWS_PER_THREAD = 4;  // so that few of the tile's steps are padding
  __shared__ typename Tile::Stage stage;
  __shared__ int inputs[THREADS * ROWS_PER_THREAD], outputs[THREADS * ROWS_PER_THREAD];
  const i64 down = (channels + Tile::ROWS - 1) / Tile::ROWS,
            across = (width + Tile::COLUMNS - 1) / Tile::COLUMNS;
  const i64 first_column = blockIdx.x % across * Tile::COLUMNS,
            first_channel = blockIdx.x / across % down * Tile::ROWS;
  const i64 item = blockIdx.x / across / down, part = item / offsets, end = min((part + 1) * part_rows, rows);
  const int* sources = table + item % offsets * rows;

  Tile tile;
  for (i64 round = part * part_rows; round < end; round += THREADS * ROWS_PER_THREAD) {
    const i64 first = round + threadIdx.x * ROWS_PER_THREAD, last = min(first + ROWS_PER_THREAD, end);
    int own = 0;
    for (i64 row = first; row < last; ++row) own += sources[row] >= 0;
    Scan<int> pairs = block_scan(own);
    for (i64 row = first; row < last; ++row) {
      if (sources[row] >= 0) inputs[pairs.before] = sources[row], outputs[pairs.before++] = row;
    }
    for (int pair = 0; pair < pairs.total; pair += Tile::DEPTH) {
      __syncthreads();
      stage_rows<Tile::ROWS, Tile::DEPTH>(features, channels, first_channel, inputs + pair,
                                          pairs.total - pair,
                                          [&](int step, int row) -> auto& { return stage.left(step, row); });
      stage_rows<Tile::COLUMNS, Tile::DEPTH>(
          grad, width, first_column, outputs + pair, pairs.total - pair,
          [&](int step, int column) -> auto& { return stage.right(step, column); });
      __syncthreads();
      tile.multiply(stage);
    }
  }
  tile.for_each([&](int row, int column, typename Tile::Sum sum) {
    if (first_channel + row >= channels || first_column + column >= width) return;
    parts[(item * channels + first_channel + row) * width + first_column + column] = sum;
  });
}
