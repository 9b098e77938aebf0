// Included before every kernel source. It brings in no libc header, because NVRTC has none.
#pragma once

#include "arithmetic.h"
#include "atomics.h"
#include "bits.h"
#include "collectives.h"
#include "language.h"
#include "ptx.h"
#include "signature.h"
#include "vectors.h"
