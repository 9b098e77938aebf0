// As `Frame` in _types.py, with every field a double.
struct Frame {
  double west, south, cell, rows, columns;
};
