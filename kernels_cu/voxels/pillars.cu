// Decorate each pillar's points, with a thread for each element of the result.

struct Frame { double lower[3], size[3]; };

template <class Real>
__global__ void pillar_means(const Real* __restrict__ points, i64 voxels, i64 width, i64 columns,
                             const int* __restrict__ counts, double* means) {
  const i64 voxel = thread_number() / 3, axis = thread_number() % 3;
  if (voxel >= voxels) return;
  double total = 0;
  for (i64 slot = 0; slot < counts[voxel]; ++slot) {
    total += exact::convert<double>(points[(voxel * width + slot) * columns + axis]);
  }
  means[thread_number()] = total / counts[voxel];
}

template <class Real>
__global__ void pillar_features(const Real* __restrict__ points, i64 voxels, i64 width, i64 columns,
                                const int* __restrict__ counts, const double* __restrict__ means,
                                const int* __restrict__ coords, Frame frame, Real* out) {
  const i64 slot = thread_number() / (columns + 6), column = thread_number() % (columns + 6);
  const i64 voxel = slot / width;
  if (voxel >= voxels) return;
  Real value = 0;
  if (slot % width < counts[voxel]) {
    if (column < columns) value = points[slot * columns + column];
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      if (column != columns + axis && column != columns + 3 + axis) continue;
      const double cell = coords[3 * voxel + axis] + 0.5;
      const double centre = exact::add(exact::multiply(cell, frame.size[axis]), frame.lower[axis]);
      const double origin = column == columns + axis ? means[3 * voxel + axis] : centre;
      value = exact::convert<Real>(exact::convert<double>(points[slot * columns + axis]) - origin);
    }
  }
  out[thread_number()] = value;
}
