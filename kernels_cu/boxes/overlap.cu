// The overlap of boxes, by the method and arithmetic of _cpu/boxes/overlap.py, and non-maximum suppression.

__device__ inline double clamped(double value, double half) { return min(max(value, -half), half); }

// An edge's rise within the box, times the mean of clamped x over that part.
__device__ inline double edge_integral(double x0, double y0, double x1, double y1, double half_x,
                                       double half_y) {
  const double from_y = clamped(y0, half_y), to_y = clamped(y1, half_y);
  if (from_y == to_y) return 0;
  const double from_x = exact::add(x0, exact::multiply((from_y - y0) / (y1 - y0), x1 - x0));
  const double to_x = exact::add(x0, exact::multiply((to_y - y0) / (y1 - y0), x1 - x0));
  const double low = min(from_x, to_x), high = max(from_x, to_x);
  const double inner_low = clamped(low, half_x), inner_high = clamped(high, half_x);
  const double beyond = (max(high, half_x) - max(low, half_x)) - (min(high, -half_x) - min(low, -half_x));
  const double squares = exact::multiply(inner_high - inner_low, inner_high + inner_low);
  const double integral = dot(squares, 0.5, half_x, beyond);
  return exact::multiply(to_y - from_y, high > low ? integral / (high - low) : inner_low);
}

__device__ inline double shared_area(Box a, Box b) {
  const double east = b[BOX_X] - a[BOX_X], north = b[BOX_Y] - a[BOX_Y];
  if (!(fabs(east) <= a[REACH_X] + b[REACH_X] && fabs(north) <= a[REACH_Y] + b[REACH_Y])) return 0;
  const double x = dot(east, a[BOX_COS], north, a[BOX_SIN]), y = dot(north, a[BOX_COS], -east, a[BOX_SIN]);
  const double sin = dot(b[BOX_SIN], a[BOX_COS], -b[BOX_COS], a[BOX_SIN]);
  const double cos = sin != 0 ? dot(a[BOX_COS], b[BOX_COS], a[BOX_SIN], b[BOX_SIN]) : 1;
  const double half_x = a[HALF_LENGTH], half_y = a[HALF_WIDTH];
  const double length = b[HALF_LENGTH], width = b[HALF_WIDTH];
  const bool overlap = fabs(x) < half_x + dot(length, fabs(cos), width, fabs(sin)) &&
                       fabs(y) < half_y + dot(length, fabs(sin), width, fabs(cos)) &&
                       fabs(dot(x, cos, y, sin)) < length + dot(half_x, fabs(cos), half_y, fabs(sin)) &&
                       fabs(dot(y, cos, -x, sin)) < width + dot(half_x, fabs(sin), half_y, fabs(cos));
  if (!overlap) return 0;
  double corner_x[4], corner_y[4], parts[4];
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const double ahead = corner % 3 ? -length : length, left = corner < 2 ? width : -width;
    corner_x[corner] = dot(ahead, cos, -left, sin) + x, corner_y[corner] = dot(ahead, sin, left, cos) + y;
  }
#pragma unroll
  for (int edge = 0; edge < 4; ++edge) {
    const int end = (edge + 1) % 4;
    parts[edge] = edge_integral(corner_x[edge], corner_y[edge], corner_x[end], corner_y[end], half_x, half_y);
  }
  return (parts[0] + parts[2]) + (parts[1] + parts[3]);
}

__device__ inline double iou(Box a, Box b, bool bev) {
  double shared = shared_area(a, b);
  if (!(shared > 0)) return 0;
  double size_a = exact::multiply(4 * a[HALF_LENGTH], a[HALF_WIDTH]);
  double size_b = exact::multiply(4 * b[HALF_LENGTH], b[HALF_WIDTH]);
  if (!bev) {
    const double rise = b[BOX_Z] - a[BOX_Z], half_a = a[HALF_HEIGHT], half_b = b[HALF_HEIGHT];
    shared = exact::multiply(shared, max(min(half_a, rise + half_b) - max(-half_a, rise - half_b), 0.0));
    size_a = exact::multiply(size_a, 2 * half_a), size_b = exact::multiply(size_b, 2 * half_b);
  }
  shared = min(shared, min(size_a, size_b));
  const double ratio = shared / (size_a + size_b - shared);
  return ratio > 0 ? ratio : 0;
}

template <class Real>
__global__ void box_iou(const double* __restrict__ a, i64 rows, const i64* __restrict__ splits, i64 clouds,
                        const double* __restrict__ b, i64 columns, const i64* __restrict__ b_splits, i64 bev,
                        Real* out) {
  const i64 row = thread_number() / columns, column = thread_number() % columns;
  if (row >= rows) return;
  const i64 cloud = splits ? segment_of(splits, clouds, row) : 0;
  const bool together = !splits || (b_splits[cloud] <= column && column < b_splits[cloud + 1]);
  const double overlap = together ? iou(Box(a, rows, row), Box(b, columns, column), bev) : 0;
  out[thread_number()] = exact::convert<Real>(overlap);
}

// ---- Suppression takes the candidates a tile at a time, so that only one tile's pairs are ever stored.

struct Candidates {
  const double* table;
  i64 boxes;
  const int *order, *clouds;
  i64 count;

  __device__ bool clash(i64 better, i64 worse, double threshold) const {
    const int first = order[better], second = order[worse];
    return clouds[first] == clouds[second] &&
           iou(Box(table, boxes, first), Box(table, boxes, second), true) > threshold;
  }
};

struct Threshold { double value; };

// A word of `clashes` for each warp: which of 32 later candidates of the tile one candidate would suppress.
__global__ void compare_tile(Candidates all, Threshold threshold, i64 first, const unsigned char* is_dropped,
                             u32* clashes) {
  const i64 better = first + thread_number() / TILE, worse = first + thread_number() % TILE;
  const bool matters = better < worse && worse < all.count && !is_dropped[better] && !is_dropped[worse];
  const u32 lanes = __ballot_sync(ALL_LANES, matters && all.clash(better, worse, threshold.value));
  if (lane_number() == 0) clashes[thread_number() / WARP] = lanes;
}

// One warp goes through the tile in order. Each lane holds which of 32 candidates are suppressed.
__global__ void settle_tile(const u32* __restrict__ clashes, i64 first, i64 count,
                            unsigned char* is_dropped) {
  u32 suppressed = 0;
  for (int place = 0; place < count; ++place) {
    const u32 word = __shfl_sync(ALL_LANES, suppressed, place / WARP);
    const u32 own = clashes[place * WARP + lane_number()];
    if (!(word >> place % WARP & 1)) suppressed |= own;
  }
  for (; suppressed; suppressed &= suppressed - 1) {
    is_dropped[first + lane_number() * WARP + __ffs(suppressed) - 1] = 1;
  }
}

// A warp for each later candidate, whose lanes share out the tile's kept ones.
__global__ void suppress_later(Candidates all, Threshold threshold, i64 first, unsigned char* is_dropped) {
  const i64 worse = first + TILE + thread_number() / WARP;
  if (worse >= all.count || is_dropped[worse]) return;
  bool loses = false;
  for (i64 better = first + lane_number(); better < first + TILE && !loses; better += WARP) {
    loses = !is_dropped[better] && all.clash(better, worse, threshold.value);
  }
  __syncwarp();
  if (__ballot_sync(ALL_LANES, loses) && lane_number() == 0) is_dropped[worse] = 1;
}
