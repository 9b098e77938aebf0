// The ground in a spinning sensor's scan, on a polar grid.

template <class Real>
__global__ void polar_columns(const Real* __restrict__ points, i64 rows, i64 columns, int* out) {
  const i64 row = thread_number();
  if (row >= rows) return;
  const Real* point = points + row * columns;
  const double x = exact::convert<double>(point[0]), y = exact::convert<double>(point[1]);
  const double radius = exact::square_root(x * x + y * y), sine = y / (fabs(x) + fabs(y));
  const double turn =
      min((x >= 0 ? sine + 1 : 3 - sine) * (SECTORS / 4), SECTORS - 0.125);  // around a diamond
  const double reach = min(radius / (radius + MIDDLE_RADIUS) * RINGS, RINGS - 0.125);
  const double ring = floor(reach), sector = floor(turn);
  const double cut = floor((reach - ring) * CELL_CUTS) * CELL_CUTS + floor((turn - sector) * CELL_CUTS);
  const bool is_seen = radius > 0 && isfinite(radius) && isfinite(point[2]);
  out[row] = is_seen ? int((ring * SECTORS + sector) * (CELL_CUTS * CELL_CUTS) + cut) : -1;
}

struct Tilt { double x, y; };

template <class Real>
__global__ void polar_heights(const Real* __restrict__ points, i64 rows, i64 columns,
                              const int* __restrict__ polar_columns, Tilt tilt,
                              const double* __restrict__ lines, float* out) {
  const i64 row = thread_number();
  if (row >= rows) return;
  const Real* point = points + row * columns;
  const double x = exact::convert<double>(point[0]), y = exact::convert<double>(point[1]);
  const double* line = lines + (max(polar_columns[row], 0) >> CUT_BITS) * 2;
  const double ground = x * tilt.x + y * tilt.y + line[0] + line[1] * exact::square_root(x * x + y * y);
  const float height = exact::convert<float>(exact::convert<double>(point[2]) - ground);
  out[row] = polar_columns[row] >= 0 ? height : not_a_number<float>();
}

// The chosen rows mark their groups; and in a second launch, with `out`, every row reads its group's mark.
__global__ void share_marks(const unsigned char* __restrict__ chosen, const int* __restrict__ groups,
                            i64 rows, int* marks, unsigned char* out) {
  const i64 row = thread_number();
  if (row >= rows) return;
  if (out) out[row] = groups[row] >= 0 && marks[groups[row]];
  else if (chosen[row] && groups[row] >= 0) atomicOr(marks + groups[row], 1);
}
