// The copy engine's view of a tensor. The host compiles this file too.
#pragma once

namespace ferrule::device {

/// The copy engine and the matrix units agree on rows of this many bytes.
constexpr int row_bytes = 128;

/// As the card has encoded it. It must stay in the kernel's parameter.
struct alignas(64) TensorMap {
  unsigned long long words[16];
};

/// What a map says. The emulator's encoding is this itself. Axes are listed innermost first, and each copy
/// takes 128 bytes along the first.
struct TensorMapFields {
  const void* address;
  int element_bytes;
  bool rounds_to_tf32, is_unswizzled;
  int rank;
  long long sizes[4];
  /// In bytes: multiples of 16, but for the first.
  long long strides[4];
  /// How many rows a copy takes.
  int rows;

  /// Whether the rows are pixels of a [C, W, H, N] tensor. If not, they lie along the second axis.
  bool is_image;
  /// Along W, then H: the first place, the last as counted from the last pixel, and the step. Places follow
  /// each other across rows and images.
  int first[2], last[2], step[2];
};

static_assert(sizeof(TensorMapFields) <= sizeof(TensorMap));

}  // namespace ferrule::device
