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
  u64* extent = extents + segment * 2 * axes;
  u64 kept = 0;  // by the lane of the field's number, if the warp has one segment
  for (int axis = 0; axis < axes; ++axis) {
    const u64 rank = rank_of(exact::convert<double>(point[axis]));
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const u64 value = !finite ? 0 : side ? rank : ~rank;
      if (together) {
        const u64 largest = warp_max(value);
        kept = lane_number() == 2 * axis + side ? largest : kept;
      } else if (value > peek(extent + 2 * axis + side)) {
        atomicMax(extent + 2 * axis + side, value);
      }
    }
  }
  if (kept && kept > peek(extent + lane_number())) atomicMax(extent + lane_number(), kept);
}

__device__ inline double half_of_rank(u64 rank) {
  return exact::multiply(real_of(rank & SIGN_BIT ? rank ^ SIGN_BIT : ~rank), 0.5);
}

// Bit b of a cell becomes bit `b * axes`. For three axes, halves of the bits move together, then quarters.
__device__ inline i64 spread_bits(i64 cell, int bits, int axes) {
  if (axes == 3) {
    cell = (cell | cell << 32) & 0x1f00000000ffff, cell = (cell | cell << 16) & 0x1f0000ff0000ff;
    cell = (cell | cell << 8) & 0x100f00f00f00f00f, cell = (cell | cell << 4) & 0x10c30c30c30c30c3;
    return (cell | cell << 2) & 0x1249249249249249;
  }
  i64 spread = 0;
  for (int bit = 0; bit < bits; ++bit) spread |= (cell >> bit & 1) << bit * axes;
  return spread;
}

// The code of a finite point, whose axes are `stride` apart, among `size` that have this extent.
template <class Real>
__device__ i64 code_of(const Real* point, int stride, int axes, const u64* extent, i64 size) {
  if (size <= LEAF_SIZE) return 0;
  double side = 0;
  for (int axis = 0; axis < axes; ++axis) {
    side = max(side, exact::subtract(half_of_rank(extent[2 * axis + 1]), half_of_rank(~extent[2 * axis])));
  }
  const int bits = min((__clzll(size - 1) - 1) / axes, MAX_AXIS_BITS);
  const double cells = 1 << bits, scale = min(exact::divide(cells, side), 1e300);
  i64 code = 0;
  for (int axis = 0; axis < axes; ++axis) {
    const double half = exact::multiply(exact::convert<double>(point[axis * stride]), 0.5);
    const double offset = exact::subtract(half, half_of_rank(~extent[2 * axis]));
    const i64 cell = max(min(exact::multiply(offset, scale), cells - 1), 0.0);
    code |= spread_bits(cell, bits, axes) << (axes - 1 - axis);
  }
  return code;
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
  const int axes = min(int(dimensions), CURVE_AXES);
  codes[position] =
      is_finite(point, dimensions) ? code_of(point, 1, axes, extents + segment * 2 * axes, size) : MISSING;
}

// Put the rows in sorted order, and mark the first of each run: 1, or for a short dense one its length.
// `*dense_cells` gets the flags SHORT_RUNS and LONG_RUNS.
__global__ void mark_runs(const i64* __restrict__ codes, const i64* __restrict__ sorted, i64 count,
                          const int* order, const i64* __restrict__ splits, i64 segments, const int* missing,
                          int* new_order, int* runs, int* dense_cells) {
  const i64 position = thread_number();
  if (position >= count) return;
  const i64 segment = segment_of(splits, segments, position), first = splits[segment];
  const i64 end = splits[segment + 1] - missing[segment], code = codes[sorted[position]];
  new_order[position] = order ? order[sorted[position]] : sorted[position];
  const auto reaches = [&](int length) {
    return position + length <= end && codes[sorted[position + length - 1]] == code;
  };
  int run = position == first || codes[sorted[position - 1]] != code;
  if (run && reaches(LEAF_SIZE + 1) && codes[sorted[first]] != codes[sorted[end - 1]]) {
    const bool is_long = reaches(BLOCK + 1);
    for (int step = BLOCK / 2; step && !is_long; step /= 2) run += step * reaches(run + step);
    atomicOr(dense_cells, is_long ? LONG_RUNS : SHORT_RUNS);
  }
  runs[position] = run;
}

// Do all the further rounds of the short dense runs that start among a block's positions. A thread has a
// point.
template <class Real>
__global__ void sort_short_runs(const Real* __restrict__ points, i64 count, i64 dimensions,
                                const int* __restrict__ runs, int* order) {
  __shared__ int lengths[BLOCK], rows[BLOCK];
  __shared__ i64 codes[BLOCK];
  const int axes = min(int(dimensions), CURVE_AXES), own = threadIdx.x;
  lengths[own] = thread_number() < count ? runs[thread_number()] : 0;
  if (!__syncthreads_or(lengths[own] > 1)) return;
  for (int start = 0; start < BLOCK; ++start) {
    const int length = lengths[start];
    if (length <= 1) continue;
    int* run = order + i64(blockIdx.x) * BLOCK + start;
    const int row = own < length ? run[own] : -1;
    int place = own, first = 0, size = length;  // this point's, and its segment's
    for (bool is_dense = own < length; rows[place] = row, __syncthreads_or(is_dense);) {
      i64 code = 0;
      if (is_dense) {
        u64 extent[2 * CURVE_AXES] = {};
        for (int item = 0; item < size * axes; ++item) {
          const u64 rank =
              rank_of(exact::convert<double>(points[rows[first + item / axes] * dimensions + item % axes]));
          u64* ends = extent + item % axes * 2;
          ends[0] = max(ends[0], ~rank), ends[1] = max(ends[1], rank);
        }
        code = codes[place] = code_of(points + row * dimensions, 1, axes, extent, size);
      }
      __syncthreads();
      if (is_dense) {
        int lower = 0, equal = 0, equal_before = 0;
        for (int other = first; other < first + size; ++other) {
          lower += codes[other] < code, equal += codes[other] == code;
          equal_before += codes[other] == code && other < place;
        }
        is_dense = equal > LEAF_SIZE && equal < size;
        first += lower, size = equal, place = first + equal_before;
      }
    }
    if (own < length) run[place] = row;
  }
}

// Each query's home: the last leaf of its cloud whose first point is before it on the curve, or else the
// first.
template <class Real>
__global__ void find_homes(Tree<Real> tree, const u64* extents, const i64* __restrict__ codes,
                           Tree<Real> queries, int* homes) {
  const i64 slot = thread_number(), leaf = slot / WARP;
  if (leaf >= queries.leaves) return;
  const i64 cloud = segment_of(queries.leaf_splits, queries.clouds, leaf), size = tree.sizes[cloud];
  const Real* point = queries.coordinates + leaf * queries.dimensions * WARP + slot % WARP;
  if (!size || isnan(*point)) return;
  const int axes = min(int(tree.dimensions), CURVE_AXES);
  const i64 code = code_of(point, WARP, axes, extents + cloud * 2 * axes, size);
  i64 low = tree.leaf_splits[cloud], high = low + nodes_for(size);
  while (high - low > 1) {
    const i64 middle = (low + high) / 2;
    if (codes[tree.rows[middle * WARP]] < code) low = middle; else high = middle;
  }
  homes[slot] = low;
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
  points += max(row, 0ll) * dimensions, coordinates += leaf * dimensions * WARP + lane_number();
#pragma unroll 1
  for (i64 axis = 0; axis < dimensions; ++axis)
    coordinates[axis * WARP] = present ? points[axis] : not_a_number<Real>();
}

// The lanes' largest or smallest number, by its rank; or NaN if they all have that.
template <bool LARGEST, class Real>
__device__ Real extreme_of_warp(Real value) {
  using Bits = BitsOf<Real>;
  constexpr Bits ALL = ~Bits(0), SIGN = ~(ALL >> 1), FLIP = LARGEST ? 0 : ALL;
  const Bits own = bits_of(value) ^ (bits_of(value) & SIGN ? ALL : SIGN);
  const Bits rank = warp_max(isnan(value) ? 0 : own ^ FLIP) ^ FLIP;
  return real_of(Bits(rank ^ (rank & SIGN ? SIGN : ALL)));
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
#pragma unroll 1
  for (i64 axis = 0; axis < dimensions; ++axis) {
    const i64 at = (entry * dimensions + axis) * corners * WARP + lane_number();
    const Real low = extreme_of_warp<false>(entry < entries ? below[at] : not_a_number<Real>());
    const Real high =
        extreme_of_warp<true>(entry < entries ? below[at + (corners - 1) * WARP] : not_a_number<Real>());
    Real* box = boxes + (entry / WARP * dimensions + axis) * 2 * WARP + entry % WARP;
    if (lane_number() < 2) box[lane_number() * WARP] = lane_number() ? high : low;
  }
}
