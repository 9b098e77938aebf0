// Whole-array passes that come before an operator's real work.
//
// Values are mapped to unsigned ranks in the same order, and a minimum is kept as the maximum of the
// inverted ranks, so that every result starts from zeroed memory and needs only atomicMax.

// result: the inverted rank of the lowest value, the rank of the highest, and the number of descents.
template <class Integer>
__global__ void survey(const Integer* __restrict__ values, i64 count, u64* result) {
  u64 lowest = 0, highest = 0;
  u32 descents = 0;
#pragma unroll 4
  for (i64 index = thread_number(); index < count; index += thread_count()) {
    const i64 value = values[index];
    lowest = max(lowest, ~rank_of(value));
    highest = max(highest, rank_of(value));
    descents |= value < values[max(index - 1, 0ll)];
  }
  block_raise(result, lowest);
  block_raise(result + 1, highest);
  block_add(result + 2, descents);
}

// result: the inverted ranks of the lowest x, y and z, then the ranks of the highest, all as doubles.
template <class Real>
__global__ void finite_extent(const Real* __restrict__ points, i64 rows, i64 columns, u64* result) {
  u64 lowest[3] = {}, highest[3] = {};
  for (i64 row = thread_number(); row < rows; row += thread_count()) {
    const Real* point = points + row * columns;
    if (!(isfinite(point[0]) & isfinite(point[1]) & isfinite(point[2]))) continue;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const u64 rank = rank_of(exact::convert<double>(point[axis]));
      lowest[axis] = max(lowest[axis], ~rank);
      highest[axis] = max(highest[axis], rank);
    }
  }
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    block_raise(result + axis, lowest[axis]);
    block_raise(result + 3 + axis, highest[axis]);
  }
}
