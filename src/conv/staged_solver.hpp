#pragma once

#include "conv/staged.hpp"

namespace ferrule::conv {

using Refusal = std::optional<std::string>;

/// A solver of convolutions by a Recipe. A configuration is one of its variants, a choice of who does its
/// product, or both: "4x4", "via gemm", "4x4 via gemm 96x256".
class StagedSolver : public Solver {
 public:
  explicit StagedSolver(Target& target) : target_(target) {}

  Refusal refusal(const Problem& problem) const final;
  std::unique_ptr<Kernel> build(const Problem& problem, const std::string& configuration) const final;
  std::vector<std::string> configurations(const Problem& problem, Effort effort) const final;

 protected:
  virtual Refusal why_not(const ConvProblem& conv, bool fast_math) const = 0;
  /// `variant` is empty, or one of those offered for `Effort::Tune`.
  virtual Recipe recipe(const ConvProblem& conv, bool fast_math, const std::string& variant) const = 0;
  virtual std::vector<std::string> variants(const ConvProblem& /*conv*/, bool /*fast_math*/,
                                            Effort /*effort*/) const {
    return {};
  }

  Target& target() const { return target_; }

 private:
  Target& target_;
};

/// One whose recipes have a matrix product.
class ProductSolver : public StagedSolver {
 public:
  using StagedSolver::StagedSolver;

  std::string library() const final;

 protected:
  /// Of dense matrices, with no epilogue.
  static Problem plain_product(DType dtype, Dim batch, Dim rows, Dim depth, Dim columns, bool fast_math);

  /// Whether a solver that is no last resort takes the product, or any product of this type.
  bool is_quick(const Problem& product) const;
  bool has_quick_products(DType dtype) const;

  double product_ms(const Problem& product) const;
  /// For a product and `passes` more stages that read and write `bytes` in all. Never below the estimate of
  /// an implicit GEMM, which these beat only on shapes that it takes a measurement to tell.
  double stages_ms(const Problem& problem, const Problem& product, int passes, double bytes) const;
};

/// For this many operations done one by one in a region: a multiply-add costs two loads and their indices.
double unblocked_ms(const Roofline& roofline, const Problem& contraction, double operations);

std::unique_ptr<Solver> make_naive_solver(Target& target);
std::unique_ptr<Solver> make_depthwise_solver(Target& target);
std::unique_ptr<Solver> make_1x1_solver(Target& target);
std::unique_ptr<Solver> make_im2col_solver(Target& target);
std::unique_ptr<Solver> make_winograd_solver(Target& target);

}  // namespace ferrule::conv
