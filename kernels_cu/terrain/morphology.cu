// Filters over a raster of heights, in which an empty cell is inf. A thread takes a cell.

struct Heights {
  const float* values;
  i64 rows, columns;

  __device__ float at(i64 row, i64 column) const {
    const bool inside = row >= 0 && row < rows && column >= 0 && column < columns;
    return inside ? values[row * columns + column] : infinity<float>();
  }
};

__global__ void erode(Heights heights, i64 is_square, float* out) {
  const i64 row = thread_number() / heights.columns, column = thread_number() % heights.columns;
  if (row >= heights.rows) return;
  float least = infinity<float>();
  for (int part = 0; part < 9; ++part) {
    const int dy = part / 3 - 1, dx = part % 3 - 1;
    if (is_square || dy == 0 || dx == 0) least = exact::smaller(least, heights.at(row + dy, column + dx));
  }
  out[thread_number()] = least;
}

__global__ void find_pits(Heights heights, i64 reach, i64 depth, i64 peers, unsigned char* out) {
  const i64 row = thread_number() / heights.columns, column = thread_number() % heights.columns;
  if (row >= heights.rows) return;
  const double level = exact::convert<double>(heights.at(row, column)) + depth;
  int low = 0, high = 0;
  for (i64 y = row - reach; y <= row + reach && low <= peers && isfinite(level); ++y) {
    for (i64 x = column - reach; x <= column + reach; ++x) {
      const double height = exact::convert<double>(heights.at(y, x));
      low += height < level, high += level <= height && isfinite(height);
    }
  }
  out[thread_number()] = low <= peers && high > 2 * peers;
}
