// The boxes that hold each point. A warp reads one box at a time, so the table's loads are broadcasts.

__device__ inline bool holds(Box box, double x, double y, double z) {
  const double east = x - box[BOX_X];
  if (!(fabs(east) <= box[REACH_X])) return false;
  const double north = y - box[BOX_Y];
  return fabs(dot(east, box[BOX_COS], north, box[BOX_SIN])) <= box[HALF_LENGTH] &&
         fabs(dot(north, box[BOX_COS], -east, box[BOX_SIN])) <= box[HALF_WIDTH] &&
         fabs(z - box[BOX_Z]) <= box[HALF_HEIGHT];
}

template <class Real>
__global__ void find_boxes(const Real* __restrict__ points, i64 rows, i64 columns,
                           const i64* __restrict__ splits, i64 clouds, const double* __restrict__ table,
                           i64 boxes, const i64* __restrict__ box_splits, i64 wanted,
                           const i64* __restrict__ row_splits, int* out) {
  const i64 row = thread_number();
  if (row >= rows) return;
  const Real* point = points + row * columns;
  const double x = exact::convert<double>(point[0]), y = exact::convert<double>(point[1]);
  const double z = exact::convert<double>(point[2]);
  const i64 cloud = splits ? segment_of(splits, clouds, row) : 0;
  const i64 end = splits ? box_splits[cloud + 1] : boxes;
  int found = 0, lowest = -1;
  for (i64 box = splits ? box_splits[cloud] : 0; box < end && lowest < 0; ++box) {
    if (!holds(Box(table, boxes, box), x, y, z)) continue;
    if (wanted == FIRST_BOX) lowest = box;
    if (wanted == LIST_BOXES) out[row_splits[row] + found] = box;
    ++found;
  }
  if (wanted != LIST_BOXES) out[row] = wanted == FIRST_BOX ? lowest : found;
}
