// The sums for one Gauss-Newton step of a registration. A thread takes a run of pairs.

struct Vector {
  double x, y, z;

  __device__ Vector operator+(Vector other) const { return {x + other.x, y + other.y, z + other.z}; }
  __device__ Vector operator-(Vector other) const { return {x - other.x, y - other.y, z - other.z}; }
  __device__ double dot(Vector other) const { return x * other.x + y * other.y + z * other.z; }
};

struct Pairs {
  const Vector *points, *partners, *normals, *partner_normals;
  i64 count, method;
};

struct Pivot {
  Vector centre;
  double scale;
};

// The terms of a gap that is measured along one direction.
__device__ inline void add_direction(double (&sums)[ALIGNMENT_SUMS], Vector arm, Vector along, double gap,
                                     double weight) {
  const double slopes[] = {arm.y * along.z - arm.z * along.y, arm.z * along.x - arm.x * along.z,
                           arm.x * along.y - arm.y * along.x, along.x, along.y, along.z};
#pragma unroll
  for (int row = 0; row < 6; ++row) {
    const double weighted = slopes[row] * weight;
#pragma unroll
    for (int column = 0; column <= row; ++column)
      sums[row * (row + 1) / 2 + column] += weighted * slopes[column];
    sums[21 + row] += weighted * gap;
  }
}

// The inverse of two discs' covariances is a multiple of the identity, plus terms along a + b and a - b.
__global__ void alignment_sums(Pairs pairs, Pivot pivot, double* out) {
  constexpr double SQUEEZE = (1 - 1.0 / FLATNESS) / 4;
  const i64 start = thread_number() * ALIGNMENT_RUN;
  if (start >= pairs.count) return;
  double sums[ALIGNMENT_SUMS] = {};
  for (i64 row = start; row < min(start + ALIGNMENT_RUN, pairs.count); ++row) {
    const Vector a = pairs.normals[row], b = pairs.partner_normals[row];
    if (pairs.partners[row].x * 0 * a.x * b.x != 0) continue;
    const Vector arm = pairs.points[row] - pivot.centre, gap = pairs.points[row] - pairs.partners[row];
    Vector first = b, second = b;
    double even = pairs.method != POINT_TO_PLANE, of_first = pairs.method == POINT_TO_PLANE, of_second = 0;
    if (pairs.method == PLANE_TO_PLANE) {
      first = a + b, second = a - b, even = 1.0 / FLATNESS;
      of_first = SQUEEZE * even / (1 - first.dot(first) * SQUEEZE);
      of_second = SQUEEZE * even / (1 - second.dot(second) * SQUEEZE);
    }
    const double along_first = gap.dot(first), along_second = gap.dot(second);
    const double square =
        gap.dot(gap) * even + of_first * along_first * along_first + of_second * along_second * along_second;
    const double excess = square / (pivot.scale * pivot.scale) + 1, weight = 1 / (excess * excess);
    if (pairs.method != POINT_TO_PLANE) {
      add_direction(sums, arm, {1, 0, 0}, gap.x, weight * even);
      add_direction(sums, arm, {0, 1, 0}, gap.y, weight * even);
      add_direction(sums, arm, {0, 0, 1}, gap.z, weight * even);
    }
    if (pairs.method >= POINT_TO_PLANE) add_direction(sums, arm, first, along_first, weight * of_first);
    if (pairs.method == PLANE_TO_PLANE) add_direction(sums, arm, second, along_second, weight * of_second);
    sums[27] += weight * exact::square_root(exact::square_root(square)), sums[28] += weight;
  }
#pragma unroll
  for (int place = 0; place < ALIGNMENT_SUMS; ++place)
    out[thread_number() * ALIGNMENT_SUMS + place] = sums[place];
}
