// Between points and the cells of a raster.

// A point's distances from the west and the south edge, in cells.
struct Place {
  double east, north;
  bool inside;

  template <class Real>
  __device__ Place(const Real* point, const Frame& frame)
      : east((exact::convert<double>(point[0]) - frame.west) / frame.cell),
        north((exact::convert<double>(point[1]) - frame.south) / frame.cell),
        inside(east >= 0 && east < frame.columns && north >= 0 && north < frame.rows && isfinite(point[2])) {}
};

__device__ inline i64 cell_number(double column, double from_south, const Frame& frame) {
  return (frame.rows - 1 - floor(from_south)) * frame.columns + floor(column);
}

template <class Real>
__global__ void raster_cells(const Real* __restrict__ points, i64 rows, i64 columns, Frame frame,
                             int* cells) {
  const i64 row = thread_number();
  if (row >= rows) return;
  const Place place(points + row * columns, frame);
  cells[row] = place.inside ? cell_number(place.east, place.north, frame) : -1;
}

// The rows raise their groups' ranks; and in a second launch, with `winners`, those that reached them bid.
template <class Real>
__global__ void bid_for_groups(const Real* __restrict__ values, i64 rows, i64 columns, i64 column, i64 sign,
                               const int* __restrict__ groups, u64* ranks, int* winners) {
  const i64 row = thread_number();
  if (row >= rows || groups[row] < 0) return;
  const u64 rank = rank_of(exact::convert<double>(values[row * columns + column]) * sign + 0.0);
  if (!winners && rank > peek(ranks + groups[row])) atomicMax(ranks + groups[row], rank);
  if (winners && rank == ranks[groups[row]]) atomicMin((u32*)winners + groups[row], u32(row));
}

template <class Real>
__global__ void sample_raster(const double* __restrict__ values, const Real* __restrict__ points, i64 rows,
                              i64 columns, Frame frame, Real* out) {
  const i64 row = thread_number();
  if (row >= rows) return;
  const Place place(points + row * columns, frame);
  double blend = not_a_number<double>();
  if (place.inside) {
    const double column = max(min(floor(place.east - 0.5), frame.columns - 2), 0.0);
    const double from_south = max(min(floor(place.north - 0.5), frame.rows - 2), 0.0);
    const double across = place.east - 0.5 - column, up = place.north - 0.5 - from_south;
    const i64 to_east = frame.columns > 1, to_north = frame.rows > 1 ? -frame.columns : 0;
    const double* corner = values + cell_number(column, from_south, frame);
    const double south = corner[0] + (corner[to_east] - corner[0]) * across;
    const double north = corner[to_north] + (corner[to_north + to_east] - corner[to_north]) * across;
    blend = south + (north - south) * up;
    if (isnan(blend)) blend = values[cell_number(place.east, place.north, frame)];
  }
  out[row] = exact::convert<Real>(blend);
}
