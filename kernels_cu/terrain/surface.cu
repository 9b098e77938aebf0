// The levels of the pyramid of `ops/terrain/_surface.py`, with a thread for each cell.

// Of a level of `rows` by `columns`, as _types.py lays them out.
struct Samples {
  double* values;
  i64 rows, columns;

  __device__ double& at(int field, i64 row, i64 column) const {
    return values[(field * (rows + 3) + row + 1) * (columns + SAMPLE_MARGIN) + column + 1];
  }
};

template <class Real>
__global__ void take_samples(const Real* __restrict__ points, i64 columns, const int* __restrict__ chosen,
                             Frame frame, Samples samples) {
  const i64 row = thread_number() / samples.columns, column = thread_number() % samples.columns;
  if (row >= samples.rows || chosen[thread_number()] < 0) return;
  const Real* point = points + chosen[thread_number()] * columns;
  const double east = (exact::convert<double>(point[0]) - frame.west) / frame.cell;
  const double north = (exact::convert<double>(point[1]) - frame.south) / frame.cell;
  samples.at(SAMPLE_WEIGHT, row, column) = 1;
  samples.at(SAMPLE_ACROSS, row, column) = east - (column + 0.5);
  samples.at(SAMPLE_DOWN, row, column) = (frame.rows - row - 0.5) - north;
  samples.at(SAMPLE_HEIGHT, row, column) = exact::convert<double>(point[2]);
}

__global__ void coarsen_samples(Samples fine, Samples coarse) {
  const i64 row = thread_number() / coarse.columns, column = thread_number() % coarse.columns;
  if (row >= coarse.rows) return;
  double total = 0, across = 0, down = 0, height = 0;
  for (int part = 0; part < 4; ++part) {
    const i64 y = 2 * row + part / 2, x = 2 * column + part % 2;
    const double weight = fine.at(SAMPLE_WEIGHT, y, x);
    total += weight, height += weight * fine.at(SAMPLE_HEIGHT, y, x);
    across += weight * (fine.at(SAMPLE_ACROSS, y, x) + (part % 2 - 0.5));
    down += weight * (fine.at(SAMPLE_DOWN, y, x) + (part / 2 - 0.5));
  }
  const double share = total != 0 ? 1 / total : 0;
  coarse.at(SAMPLE_WEIGHT, row, column) = min(total, 1.0);
  coarse.at(SAMPLE_ACROSS, row, column) = across * share * 0.5;
  coarse.at(SAMPLE_DOWN, row, column) = down * share * 0.5;
  coarse.at(SAMPLE_HEIGHT, row, column) = height * share;
}

struct Plane {
  double height, across, down;
};

// The four nearest coarser planes, blended. Following half of their slopes suits a parabola.
__device__ inline Plane from_coarser(const double* coarse, i64 rows, i64 columns, i64 row, i64 column) {
  Plane plane = {};
  for (int part = 0; part < 4; ++part) {
    const i64 y = min(max(row / 2 + part / 2 * (2 * (row & 1) - 1), 0ll), rows - 1);
    const i64 x = min(max(column / 2 + part % 2 * (2 * (column & 1) - 1), 0ll), columns - 1);
    const double share = (0.75 - 0.5 * (part / 2)) * (0.75 - 0.5 * (part % 2)),
                 *own = coarse + y * columns + x;
    const double east = own[rows * columns] * 0.5, south = own[2 * rows * columns] * 0.5;
    plane.height += share * (*own + (east * (column - 2 * x - 0.5) + south * (row - 2 * y - 0.5)));
    plane.across += share * east, plane.down += share * south;
  }
  return plane;
}

// Weighted least squares corrects that guess, by Cramer's rule.
__global__ void fit_planes(Samples samples, const double* __restrict__ coarse, double* planes) {
  const i64 row = thread_number() / samples.columns, column = thread_number() % samples.columns;
  if (row >= samples.rows) return;
  const Plane guess = from_coarser(coarse, (samples.rows + 1) / 2, (samples.columns + 1) / 2, row, column);
  double n = 1.0 / HEIGHT_YIELD, xx = 1.0 / SLOPE_YIELD, yy = xx, sx = 0, sy = 0, xy = 0, sz = 0, xz = 0,
         yz = 0;
  for (int part = 0; part < 9; ++part) {
    const int dy = part / 3 - 1, dx = part % 3 - 1;
    const auto field = [&](int which) { return samples.at(which, row + dy, column + dx); };
    const double x = field(SAMPLE_ACROSS) + dx, y = field(SAMPLE_DOWN) + dy;
    const double z = field(SAMPLE_HEIGHT) - (guess.height + guess.across * x + guess.down * y);
    const double nearness = max(1 - (x * x + y * y) * (1 / 2.25), 0.0);
    const double weight = field(SAMPLE_WEIGHT) * (nearness * nearness), wx = weight * x, wy = weight * y;
    n += weight, sx += wx, sy += wy, sz += weight * z;
    xx += wx * x, xy += wx * y, yy += wy * y, xz += wx * z, yz += wy * z;
  }
  const double mean_x = sx / n, mean_y = sy / n;
  xx -= sx * mean_x, xy -= sx * mean_y, yy -= sy * mean_y, xz -= sz * mean_x, yz -= sz * mean_y;
  const double determinant = xx * yy - xy * xy;
  const double east = (xz * yy - yz * xy) / determinant, south = (yz * xx - xz * xy) / determinant;
  const i64 size = samples.rows * samples.columns;
  planes[thread_number()] = guess.height + (sz / n - east * mean_x - south * mean_y);
  planes[size + thread_number()] = guess.across + east,
                planes[2 * size + thread_number()] = guess.down + south;
}
