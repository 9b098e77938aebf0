// Boxes as the other kernels take them, by the arithmetic of _cpu/boxes/table.py.

struct Margin { double value; };

template <class Real>
__global__ void box_table(const Real* __restrict__ boxes, i64 count, i64 columns, Margin margin,
                          double* table) {
  if (thread_number() >= count) return;
  const Real* box = boxes + thread_number() * columns;
  bool is_present = is_finite(box, 7);
  double fields[REACH_Y + 1];
  for (int axis = 0; axis < 3; ++axis) {
    const double size = exact::convert<double>(box[3 + axis]);
    is_present &= size >= 0;
    fields[BOX_X + axis] = exact::convert<double>(box[axis]);
    fields[HALF_LENGTH + axis] = exact::add(exact::multiply(size, 0.5), margin.value);
  }
  const auto without_noise = [](double value) { return fabs(value) > NEARLY_ZERO ? value : 0; };
  const double heading = exact::convert<double>(box[6]);
  fields[BOX_COS] = without_noise(cos(heading)), fields[BOX_SIN] = without_noise(sin(heading));
  const double along = fabs(fields[BOX_COS]) * ROUNDED_UP, across = fabs(fields[BOX_SIN]) * ROUNDED_UP;
  fields[REACH_X] = dot(fields[HALF_LENGTH], along, fields[HALF_WIDTH], across);
  fields[REACH_Y] = dot(fields[HALF_LENGTH], across, fields[HALF_WIDTH], along);
  for (int field = 0; field <= REACH_Y; ++field) {
    table[field * count + thread_number()] = is_present ? fields[field] : not_a_number<double>();
  }
}
