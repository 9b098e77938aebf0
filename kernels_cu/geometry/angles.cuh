// atan2 of finite numbers, with the bits of _cpu/geometry/angles.py, which explains the method.

constexpr double PI = 3.141592653589793;

__device__ inline double arctangent(double y, double x) {
  constexpr double TAN_1_16 = 0.198912367379658, TAN_2_16 = 0.41421356237309503;
  constexpr double TAN_3_16 = 0.6681786379192989;
  double low = min(fabs(x), fabs(y)), high = max(fabs(x), fabs(y));
  if (high > 1e300) low /= 4, high /= 4;
  if (high < 1e-200) low *= 0x1p200, high *= 0x1p200;
  const bool is_steep = low > high * TAN_3_16, is_flat = low <= high * TAN_1_16;
  const double slope = is_steep ? 1 : is_flat ? 0 : TAN_2_16, turn = is_steep ? PI / 4 : is_flat ? 0 : PI / 8;
  const double rise = exact::subtract(low, exact::multiply(high, slope));
  const double rest = high > 0 ? rise / exact::add(high, exact::multiply(low, slope)) : 0;
  const double square = exact::multiply(rest, rest);
  double series = 0;
#pragma unroll
  for (int term = ARCTANGENT_TERMS - 1; term >= 0; --term) {
    series = exact::subtract(1.0 / (2 * term + 1), exact::multiply(series, square));
  }
  double angle = exact::add(turn, exact::multiply(rest, series));
  if (fabs(y) > fabs(x)) angle = PI / 2 - angle;
  if (bits_of(x) & SIGN_BIT) angle = PI - angle;
  return real_of(bits_of(angle) | (bits_of(y) & SIGN_BIT));
}
