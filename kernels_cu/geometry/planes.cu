// Count and mark the points near planes.

struct Slab { double origin[3], reach; };
struct Band { double plane[4], reach; };

template <class Real>
__global__ void mark_near_plane(const Real* __restrict__ points, i64 rows, i64 columns, Band band,
                                unsigned char* near) {
  const i64 row = thread_number();
  if (row < rows) near[row] = fabs(affine(band.plane, points + row * columns)) <= band.reach;
}

// A block tries one group of planes on one run of points.
template <class Real>
__global__ void count_near_planes(const Real* __restrict__ points, i64 rows, i64 columns, Slab slab,
                                  const Real* __restrict__ planes, i64 count, u64* counts) {
  __shared__ u32 totals[PLANES_PER_BLOCK];
  const i64 groups = (count + PLANES_PER_BLOCK - 1) / PLANES_PER_BLOCK;
  const i64 first_plane = blockIdx.x % groups * PLANES_PER_BLOCK;
  const int tried = min(count - first_plane, i64(PLANES_PER_BLOCK));
  if (threadIdx.x < PLANES_PER_BLOCK) totals[threadIdx.x] = 0;

  Real xyz[POINTS_PER_THREAD][3];
#pragma unroll
  for (int turn = 0; turn < POINTS_PER_THREAD; ++turn) {
    const i64 row = (blockIdx.x / groups * POINTS_PER_THREAD + turn) * BLOCK + threadIdx.x;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      const Real value = row < rows ? points[row * columns + axis] : not_a_number<Real>();
      xyz[turn][axis] = exact::subtract(value, exact::convert<Real>(slab.origin[axis]));
    }
  }
  __syncthreads();

  const BitsOf<Real> reach = bits_of(exact::convert<Real>(slab.reach));
  for (int number = 0; number < tried; ++number) {
    const Real* plane = planes + 4 * (first_plane + number);
    u32 near = 0;
#pragma unroll
    for (int turn = 0; turn < POINTS_PER_THREAD; ++turn) {
      Real height = exact::multiply(xyz[turn][0], plane[0]);
      height = exact::add(height, exact::multiply(xyz[turn][1], plane[1]));
      height = exact::add(exact::add(height, exact::multiply(xyz[turn][2], plane[2])), plane[3]);
      near += __popc(__ballot_sync(ALL_LANES, bits_of(magnitude(height)) <= reach));
    }
    if (lane_number() == 0 && near) atomicAdd(totals + number, near);
  }
  __syncthreads();
  if (int(threadIdx.x) < tried) atomicAdd(counts + first_plane + threadIdx.x, u64(totals[threadIdx.x]));
}
