#include "conv/staged_solver.hpp"

#include <algorithm>

#include "tune/families.hpp"

namespace ferrule::conv {
namespace {

constexpr std::string_view via = "via ";

std::pair<std::string, std::string> split_at(const std::string& text, std::string_view separator) {
  const size_t at = text.find(separator);
  if (at == std::string::npos) return {text, ""};
  return {text.substr(0, at), text.substr(at + separator.size())};
}

}  // namespace

Refusal StagedSolver::refusal(const Problem& problem) const {
  const auto* conv = problem.as<ConvProblem>();
  return conv == nullptr ? "not a convolution" : why_not(*conv, problem.fast_math);
}

std::unique_ptr<Kernel> StagedSolver::build(const Problem& problem, const std::string& configuration) const {
  const auto& conv = std::get<ConvProblem>(problem.work);
  auto [variant, choice] = split_at(configuration, via);
  if (variant.ends_with(' ')) variant.pop_back();
  if (!variant.empty() && std::ranges::count(variants(conv, problem.fast_math, Effort::Tune), variant) == 0) {
    fail<Declined>("{} is no configuration for this problem", quote(configuration));
  }
  const auto [solver, its_configuration] = split_at(choice, " ");
  return make_staged_kernel(target_, recipe(conv, problem.fast_math, variant), {solver, its_configuration});
}

std::vector<std::string> StagedSolver::configurations(const Problem& problem, Effort effort) const {
  if (effort == Effort::Immediate) return {};
  const auto& conv = std::get<ConvProblem>(problem.work);
  std::vector<std::string> all = variants(conv, problem.fast_math, effort);
  const Recipe usual = recipe(conv, problem.fast_math, "");
  const Problem* product = usual.product();
  if (product == nullptr) return all;
  const std::vector<const Solver*> solvers = target_.solvers_for(*product);
  for (const Solver* solver : solvers) {
    if (solver->is_last_resort(*product)) continue;
    if (solver != solvers[0]) all.push_back(format("{}{}", via, solver->name()));
    for (const std::string& configuration : solver->configurations(*product, effort)) {
      all.push_back(ferrule::format("{}{} {}", via, solver->name(), configuration));
    }
  }
  return all;
}

std::string ProductSolver::library() const {
  const Problem product = plain_product(DType::F32, 1, 64, 64, 64, false);
  for (const auto& solver : target().solvers()) {
    if (!solver->refusal(product) && !solver->library().empty()) return solver->library();
  }
  return {};
}

Problem ProductSolver::plain_product(DType dtype, Dim batch, Dim rows, Dim depth, Dim columns,
                                     bool fast_math) {
  const DType result = is_float(dtype) ? dtype : accumulator_type(dtype, DType::I32);
  return {
      MatMulProblem{View::dense({dtype, {batch, rows, depth}}), View::dense({dtype, {batch, depth, columns}}),
                    plain_epilogue(dtype, View::dense({result, {batch, rows, columns}}))},
      fast_math};
}

bool ProductSolver::is_quick(const Problem& product) const {
  return std::ranges::any_of(target().solvers_for(product),
                             [&](const Solver* solver) { return !solver->is_last_resort(product); });
}

bool ProductSolver::has_quick_products(DType dtype) const {
  return is_quick(plain_product(dtype, 1, 64, 64, 64, false));
}

double ProductSolver::product_ms(const Problem& product) const {
  for (const Solver* solver : target().solvers_for(product)) {
    if (!solver->is_last_resort(product)) return solver->estimate_ms(product);
  }
  return unblocked_ms(target().roofline(), product, operation_count(product));
}

double ProductSolver::stages_ms(const Problem& problem, const Problem& product, int passes,
                                double bytes) const {
  const Roofline roofline = target().roofline();
  // Gathers and scatters reach about half of the bandwidth.
  double ms = product_ms(product) + passes * roofline.launch_ms + 2 * bytes / roofline.bytes_per_ms;
  for (const auto& solver : target().solvers()) {
    const ConvSolverEntry* entry = find_conv_solver(solver->name());
    if (entry != nullptr && entry->family == Family::ImplicitGemm && !solver->refusal(problem)) {
      ms = std::max(ms, 1.05 * solver->estimate_ms(problem));
    }
  }
  return ms;
}

double unblocked_ms(const Roofline& roofline, const Problem& contraction, double operations) {
  constexpr double efficiency = 0.02;
  return roofline.launch_ms + byte_count(contraction) / roofline.bytes_per_ms +
         operations / (efficiency * roofline.f32_rate);
}

}  // namespace ferrule::conv
