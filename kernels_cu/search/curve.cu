// Sort points along a Morton curve, in the order that _types.py lays down, and build the tree on them.
//
// A round of sorting gives each point a code within its segment. The first round's segments are the clouds,
// and the next round's are the runs that share a code. A null `order` stands for 0, 1, 2 and so on.

constexpr i64 MISSING = ~0ull >> 1;  // the code of a point that is not finite

// extents: for each segment and axis, the inverted rank of the lowest value and the rank of the highest.
template <class Real>
__global__ void measure_segments(const Real* __restrict__ points, i64 count, i64 dimensions, const int* order,
                                 const i64* __restrict__ splits, i64 segments, u64* extents, int* missing) {
  const i64 position = min(thread_number(), count - 1), segment = segment_of(splits, segments, position);
  const Real* point = points + (order ? order[position] : position) * dimensions;
  const bool finite = is_finite(point, dimensions);
  if (!finite && position == thread_number()) atomicAdd(missing + segment, 1);

  const bool together = __all_sync(ALL_LANES, segment == __shfl_sync(ALL_LANES, segment, 0));
  const int axes = min(int(dimensions), CURVE_AXES);
  for (int field = 0; field < 2 * axes; ++field) {
    const u64 rank = rank_of(exact::convert<double>(point[field / 2]));
    u64 value = !finite ? 0 : field % 2 ? rank : ~rank;
    if (together) value = warp_max(value);
    u64* extent = extents + segment * 2 * axes + field;
    if ((!together || lane_number() == 0) && value > peek(extent)) atomicMax(extent, value);
  }
}

__device__ inline double half_of_rank(u64 rank) {
  return exact::multiply(real_of(rank & SIGN_BIT ? rank ^ SIGN_BIT : ~rank), 0.5);
}

template <class Real>
__global__ void encode(const Real* __restrict__ points, i64 count, i64 dimensions, const int* order,
                       const i64* __restrict__ splits, i64 segments, const u64* extents, const int* missing,
                       i64* codes) {
  const i64 position = thread_number();
  if (position >= count) return;
  const i64 segment = segment_of(splits, segments, position);
  const i64 size = splits[segment + 1] - splits[segment] - missing[segment];
  const Real* point = points + (order ? order[position] : position) * dimensions;
  i64 code = is_finite(point, dimensions) ? 0 : MISSING;
  if (code == 0 && size > LEAF_SIZE) {
    const int axes = min(int(dimensions), CURVE_AXES);
    const u64* extent = extents + segment * 2 * axes;
    double side = 0;
    for (int axis = 0; axis < axes; ++axis) {
      side = max(side, exact::subtract(half_of_rank(extent[2 * axis + 1]), half_of_rank(~extent[2 * axis])));
    }
    const int bits = min((__clzll(size - 1) - 1) / axes, MAX_AXIS_BITS);
    const double cells = 1 << bits, scale = min(exact::divide(cells, side), 1e300);
    for (int axis = 0; axis < axes; ++axis) {
      const double half = exact::multiply(exact::convert<double>(point[axis]), 0.5);
      const double offset = exact::subtract(half, half_of_rank(~extent[2 * axis]));
      const i64 cell = min(exact::multiply(offset, scale), cells - 1);
      for (int bit = 0; bit < bits; ++bit) code |= (cell >> bit & 1) << (bit * axes + axes - 1 - axis);
    }
  }
  codes[position] = code;
}

// Put the rows in sorted order, flag the first of each run, and set `*has_dense_cell` for another round.
__global__ void mark_runs(const i64* __restrict__ codes, const int* __restrict__ sorted, i64 count,
                          const int* order, const i64* __restrict__ splits, i64 segments, const int* missing,
                          int* new_order, int* run_starts, int* has_dense_cell) {
  const i64 position = thread_number();
  if (position >= count) return;
  const i64 segment = segment_of(splits, segments, position), first = splits[segment];
  const i64 end = splits[segment + 1] - missing[segment], code = codes[sorted[position]];
  new_order[position] = order ? order[sorted[position]] : sorted[position];
  const bool starts = position == first || codes[sorted[position - 1]] != code;
  run_starts[position] = starts;
  if (starts && position + LEAF_SIZE < end && codes[sorted[position + LEAF_SIZE]] == code &&
      codes[sorted[first]] != codes[sorted[end - 1]]) {
    atomicOr(has_dense_cell, 1);
  }
}

// A warp for each leaf copies its points.
template <class Real>
__global__ void lay_out(const Real* __restrict__ points, i64 dimensions, const int* order,
                        const i64* __restrict__ splits, const i64* __restrict__ leaf_splits, i64 clouds,
                        Real* coordinates, int* rows) {
  const i64 leaf = thread_number() / WARP;
  if (leaf >= leaf_splits[clouds]) return;
  const i64 cloud = segment_of(leaf_splits, clouds, leaf);
  const i64 position = splits[cloud] + (leaf - leaf_splits[cloud]) * WARP + lane_number();
  const i64 row = position >= splits[cloud + 1] ? -1 : order ? order[position] : position;
  const bool present = row >= 0 && is_finite(points + row * dimensions, dimensions);
  rows[thread_number()] = row;
  for (i64 axis = 0; axis < dimensions; ++axis) {
    coordinates[(leaf * dimensions + axis) * WARP + lane_number()] =
        present ? points[row * dimensions + axis] : not_a_number<Real>();
  }
}

// A warp for each entry of a level bounds the 32 things below it: a leaf's points, with one corner each, or a
// node's entries, with two. The unused entries of the level's last node get NaN, which bounds ignore.
template <class Real>
__global__ void bound_level(const Real* below, const int* rows_below, i64 corners, i64 entries,
                            i64 dimensions, Real* boxes, int* lowest_rows) {
  const i64 entry = thread_number() / WARP;
  if (entry >= nodes_for(entries) * WARP) return;
  const u32 row = entry < entries ? rows_below[thread_number()] : -1;
  const int lowest_row = ~warp_max(~row);
  if (lane_number() == 0) lowest_rows[entry] = lowest_row;
  for (i64 axis = 0; axis < dimensions; ++axis) {
    const i64 at = (entry * dimensions + axis) * corners * WARP + lane_number();
    Real low = entry < entries ? below[at] : not_a_number<Real>();
    Real high = entry < entries ? below[at + (corners - 1) * WARP] : low;
    for (int step = 1; step < WARP; step *= 2) {
      low = exact::smaller(low, __shfl_xor_sync(ALL_LANES, low, step));
      high = exact::larger(high, __shfl_xor_sync(ALL_LANES, high, step));
    }
    Real* box = boxes + (entry / WARP * dimensions + axis) * 2 * WARP + entry % WARP;
    if (lane_number() < 2) box[lane_number() * WARP] = lane_number() ? high : low;
  }
}
