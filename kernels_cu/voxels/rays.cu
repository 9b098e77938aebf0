// Trace rays through a grid, a face at a time, with a thread for each ray. The method and its arithmetic are
// those of _cpu/voxels/rays.py. All the threads of a kernel write one value, so their order does not matter.

struct Volume { double lower[3], size[3], cells[3]; };

// In cells, and in the points' precision, as a voxel's cell is found.
template <class Real>
__device__ double position_of(Real coordinate, const Volume& volume, int axis) {
  const Real offset = exact::subtract(coordinate, exact::convert<Real>(volume.lower[axis]));
  return exact::convert<double>(exact::divide(offset, exact::convert<Real>(volume.size[axis])));
}

__device__ inline int cell_at(double start, double end, double cells, double time) {
  const double position = time == 1 ? end : exact::add(start, exact::multiply(time, end - start));
  return int(min(max(position, 0.0), cells - 1));
}

// Narrow the times, from 0 to 1, between which a ray is in the grid, by one axis.
__device__ inline void narrow(double start, double end, double cells, double& enters, double& leaves) {
  const double length = end - start;
  if (!isfinite(length) || max(start, end) < 0 || min(start, end) >= cells) {
    enters = 1, leaves = 0;
  } else if (length != 0) {
    const double at_zero = -start / length, at_end = (cells - start) / length;
    enters = max(enters, min(at_zero, at_end)), leaves = min(leaves, max(at_zero, at_end));
  }
}

template <class Real>
__global__ void free_cells(const Real* __restrict__ points, i64 rows, i64 columns,
                           const i64* __restrict__ splits, i64 clouds, Volume volume, unsigned char* out,
                           const Real* __restrict__ origins, i64 origin_rows) {
  const i64 row = thread_number();
  if (row >= rows) return;
  double start[3], end[3], enters = 0, leaves = 1;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    start[axis] = position_of(origins[3 * min(row, origin_rows - 1) + axis], volume, axis);
    end[axis] = position_of(points[row * columns + axis], volume, axis);
    narrow(start[axis], end[axis], volume.cells[axis], enters, leaves);
  }
  if (enters >= leaves) return;

  i64 cell = splits ? segment_of(splits, clouds, row) : 0, steps = 0;
  i64 stride[3] = {i64(volume.cells[1]) * i64(volume.cells[2]), i64(volume.cells[2]), 1};
  int left[3];
  double time[3], interval[3];
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const int first = cell_at(start[axis], end[axis], volume.cells[axis], enters);
    const int last = cell_at(start[axis], end[axis], volume.cells[axis], leaves);
    const double length = end[axis] - start[axis];
    cell = cell * i64(volume.cells[axis]) + first;
    steps += left[axis] = abs(last - first);
    if (last < first) stride[axis] = -stride[axis];
    time[axis] = left[axis] ? (first + (last > first) - start[axis]) / length : infinity<double>();
    interval[axis] = 1 / fabs(length);
  }
  volatile unsigned char* cells = out;
  for (; steps >= 0; --steps) {
    if (!cells[cell]) cells[cell] = FREE_CELL;
    const bool along_z = time[2] <= time[0] && time[2] <= time[1] && left[2];
    const int along = along_z ? 2 : time[1] <= time[0] && left[1] ? 1 : 0;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      if (axis != along || !left[axis]) continue;
      cell += stride[axis];
      time[axis] = --left[axis] ? time[axis] + interval[axis] : infinity<double>();
    }
  }
}

template <class Real>
__global__ void occupy_cells(const Real* __restrict__ points, i64 rows, i64 columns,
                             const i64* __restrict__ splits, i64 clouds, Volume volume, unsigned char* out) {
  const i64 row = thread_number();
  if (row >= rows) return;
  i64 cell = splits ? segment_of(splits, clouds, row) : 0;
#pragma unroll
  for (int axis = 0; axis < 3; ++axis) {
    const double position = position_of(points[row * columns + axis], volume, axis);
    if (!(position >= 0 && position < volume.cells[axis])) return;
    cell = cell * i64(volume.cells[axis]) + i64(position);
  }
  static_cast<volatile unsigned char*>(out)[cell] = OCCUPIED_CELL;
}
