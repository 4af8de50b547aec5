#include "tune/families.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace ferrule {
namespace {

constexpr std::array table = std::to_array<ConvSolverEntry>({
    {1, "ConvDirectNaive", Family::Direct},
    {2, "ConvDirectDepthwise", Family::Direct},
    {3, "ConvGemm1x1", Family::Gemm},
    {4, "ConvGemmIm2col", Family::Gemm},
    {5, "ConvWinograd", Family::Winograd},
    {6, "ConvImplicitGemmPanels", Family::ImplicitGemm},
    {7, "ConvImplicitGemmOneDnn", Family::ImplicitGemm},
    {8, "ConvImplicitGemmCudnn", Family::ImplicitGemm},
    {9, "ConvWinogradCudnn", Family::Winograd},
    {10, "ConvFftCudnn", Family::Fft},
    {11, "ConvWinogradPanels", Family::Winograd},
    {12, "ConvImplicitGemmWgmma", Family::ImplicitGemm},
    {13, "ConvDirectLines", Family::Direct},
    {14, "ConvImplicitGemmBytes", Family::ImplicitGemm},
    {15, "ConvDirectSliding", Family::Direct},
});

}  // namespace

std::string_view name_of(Family family) {
  switch (family) {
    case Family::Gemm: return "GEMM";
    case Family::Direct: return "Direct";
    case Family::Fft: return "FFT";
    case Family::Winograd: return "Winograd";
    case Family::ImplicitGemm: return "Implicit GEMM";
  }
  FERRULE_UNREACHABLE();
}

std::span<const ConvSolverEntry> conv_solver_table() { return table; }

const ConvSolverEntry* find_conv_solver(std::string_view name_or_id) {
  const auto* found = std::ranges::find_if(table, [&](const ConvSolverEntry& entry) {
    return entry.name == name_or_id || std::to_string(entry.id) == name_or_id;
  });
  return found == table.end() ? nullptr : found;
}

}  // namespace ferrule
